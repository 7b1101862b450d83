"""In how many triplets each item takes part (thesis Figure 4.1)."""

import numpy as np

import compsearch_jax as cs

SETS = {"Food": "food100/triplets.csv", "Music artists": "music-artists/music_triplets.mat"}


def run(study: cs.Study) -> None:
    for name, file in SETS.items():
        judgments = cs.read_judgments(study.data(file))
        counts = np.sort(np.bincount(judgments.positions.ravel()))[::-1]
        title = f"{name}: {len(judgments):,} triplets"
        panel = study.panel(title, "items, the most judged first", "triplets with the item")
        panel.line("count", np.arange(1, len(counts) + 1), counts)
        panel.line("median", [1, len(counts)], np.median(counts), color="0.3", ls="--", marker="")
        panel.axes.set_ylim(0, None)
