"""The public data sets that the studies read, and where each comes from."""

import os
from pathlib import Path

from compsearch_jax.numerics.errors import option

SOURCES = {
    "wine/winequality-red.csv": "Cortez et al. (2009); winequality-red.csv in "
    "github.com/midiewozhy/CSCC11-Wine-Quality-Regression",
    "music-origin/database.txt": "Zhou, Claire and King (2014); database.txt in "
    "github.com/Msubasi1/Geographical-Origin-Of-Music",
    "food100/triplets.csv": "Wilber, Kwak and Belongie (2014); the distinct triplets of "
    "resources/food in github.com/mperrot/AddS-Clustering, as rows of anchor,near,far",
    "music-artists/music_triplets.mat": "Ellis et al. (2002); lib/vanderMaaten_STE/data in "
    "github.com/cblearn/cblearn-benchmark",
    "colours/answers.csv": "Palmer and Schloss (2010); CPdata.mat in "
    "github.com/gregcanal/multiuser-metric-preference, as rows of person,left,right,answer",
    "colours/items.csv": "the same CPdata.mat, as rows of id,L,a,b",
    "food10k/output-d420180509-165958.mat": "Canal et al. (2019); make-embedding/data in "
    "github.com/siplab-gt/pairsearch",
}


def find(name: str, folder: str | os.PathLike[str] | None) -> Path:
    """The file `name` in `folder`, or else in the one that COMPSEARCH_DATA names."""
    folder = folder or os.environ.get("COMPSEARCH_DATA")
    if folder and (path := Path(folder, name)).is_file():
        return path
    place = (
        f"the folder {folder} lacks it"
        if folder
        else f"name its folder with {option('data')} or COMPSEARCH_DATA"
    )
    source = f". It comes from {SOURCES[name]}" if name in SOURCES else ""
    raise FileNotFoundError(f"this study needs {name}; {place}{source}")
