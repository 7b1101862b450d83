"""The figure of Learn2Search: its cost as the searches go on."""

import numpy as np
from matplotlib.figure import Figure

from compsearch_jax.learning.limits import WINDOW
from compsearch_jax.learning.result import Learned
from compsearch_jax.numerics.intervals import NORMAL_FACTOR
from compsearch_jax.plots.panels import label_plainly
from compsearch_jax.simulation.statistics import mean_and_error


def draw(learned: Learned, title: str) -> Figure:
    figure = Figure(figsize=(11, 4.5), dpi=150, layout="constrained")
    figure.suptitle(f"Simulated searches: {title}", fontsize="medium", wrap=True)
    by_batch, moving = figure.subplots(1, 2)
    batches = np.split(learned.queries, learned.refits[:-1])
    mean, error, _ = np.array([mean_and_error(batch, None) for batch in batches]).T
    by_batch.errorbar(
        learned.refits, mean, NORMAL_FACTOR * error, fmt="o-", ms=4, label="learnt embedding"
    )
    by_batch.set(xscale="log", yscale="log", ylabel="mean queries between refits (95% interval)")

    window = int(np.clip(len(learned.queries) // 4, 1, WINDOW))
    searches, mean, error = learned.curve(window)
    moving.plot(searches, mean, label="learnt embedding")
    band = NORMAL_FACTOR * error
    moving.fill_between(searches, mean - band, mean + band, alpha=0.25, lw=0)
    moving.set(ylabel=f"mean queries of the last {window:,} (95% interval)")
    for panel in by_batch, moving:
        panel.axhline(learned.true_queries.mean(), color="0.15", ls="--", label="true features")
        if learned.start_queries is not None:
            panel.axhline(
                learned.start_queries.mean(), color="0.15", ls=":", label="start features"
            )
        panel.set_xlabel("searches so far")
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(loc="best", fontsize="small", frameon=False)
        label_plainly(panel)
    moving.set_ylim(bottom=0)
    return figure
