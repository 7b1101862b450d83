"""The public judgments, from the folder that COMPSEARCH_DATA names."""

import os
import warnings
from pathlib import Path

import compsearch_jax as cs

# The file, how to read it, the dimension and the number of folds.
SETS = {
    "food": ("food100/triplets.csv", {}, 50, 10),
    "food-screens": ("food100/screens.csv", {}, 50, 10),
    "music": ("music-artists/triplets.csv", {}, 50, 10),
    "things": ("things/test_10.txt", {"kind": "odd-one-out"}, 20, 5),
    "birds": ("birds/judged_displays.txt", {"kind": "ranking", "ranked": 2}, 10, 5),
    "salmon": ("salmon/responses.csv", {}, 5, 5),
}


def find(file: str) -> Path:
    path = Path(os.environ.get("COMPSEARCH_DATA", "")) / file
    if not path.is_file():
        raise SystemExit(f"This needs {file} in the folder that COMPSEARCH_DATA names.")
    return path


def read(name: str) -> cs.Judgments:
    file, options, *_ = SETS[name]
    with warnings.catch_warnings(action="ignore"):
        return cs.read_judgments(find(file), **options)
