"""What each strategy cost its visitors, with intervals.

A visitor's searches are alike, so the visitors are the independent units. Errors come from leaving
out one at a time, which stays sound when some search much more than others.
"""

import itertools
import math
import sqlite3
from typing import Any, NamedTuple

import numpy as np

from compsearch_jax.live.limits import PAUSE_S
from compsearch_jax.numerics.intervals import jackknife_variance, student_interval

# With few visitors, Student's interval reaches below what a mean can be.
_LEAST = {"queries": 1.0, "seconds": 0.0}


class Totals(NamedTuple):
    """For each unit, the sum of some values and their number."""

    sums: np.ndarray
    counts: np.ndarray


def report(db: sqlite3.Connection, mode: str | None) -> list[dict[str, Any]]:
    """A line for each strategy of each trial."""
    rows = db.execute(
        "SELECT trial, strategy, visitor, number, status = 'found' AS found, "
        "count(position) AS answers, count(position) FILTER (WHERE seconds <= :pause) AS timed, "
        "total(seconds) FILTER (WHERE seconds <= :pause) AS seconds "
        "FROM searches LEFT JOIN answers ON search = number AND NOT undone "
        "WHERE :mode IS NULL OR mode = :mode GROUP BY number ORDER BY trial",
        {"pause": PAUSE_S, "mode": mode},
    ).fetchall()
    return [
        {"trial": trial, "mode": mode} | line
        for trial, searches in itertools.groupby(rows, lambda row: row["trial"])
        for line in _compare([*searches])
    ]


def _compare(rows: list[sqlite3.Row]) -> list[dict[str, Any]]:
    """The strategies in the order of their names. The first is the baseline."""
    table = {name: np.array([row[name] for row in rows]) for name in rows[0].keys()}  # noqa: SIM118
    found, answered = table["found"] > 0, table["answers"] > 0
    alone = len(np.unique(table["visitor"][answered])) < 2
    units = np.unique(table["number" if alone else "visitor"], return_inverse=True)[1]
    measures = {
        "queries": (table["answers"] * found, found),
        "seconds": (table["seconds"], table["timed"]),
    }

    def totals(measure: str, strategy: str) -> Totals:
        own = table["strategy"] == strategy
        return Totals(*(np.bincount(units, values * own) for values in measures[measure]))

    lines, strategies = [], np.unique(table["strategy"]).tolist()
    for strategy in strategies:
        own = table["strategy"] == strategy
        line = {
            "strategy": strategy,
            "visitors": len(np.unique(table["visitor"][own & answered])),
            "searches": int((own & answered).sum()),
            "unanswered": int((own & ~answered).sum()),
            "found": int(found[own].sum()),
            "answers": int(table["answers"][own].sum()),
            "unit": "search" if alone else "visitor",
            "baseline": None if strategy == strategies[0] else strategies[0],
        }
        for measure in measures:
            ours, theirs = totals(measure, strategy), totals(measure, strategies[0])
            figures = interval(ours)
            if figures["low"] is not None:
                figures["low"] = max(figures["low"], _LEAST[measure])
            line |= {f"{name}_{measure}": value for name, value in figures.items()}
            line[f"difference_{measure}"] = line["baseline"] and interval(ours, theirs)
        lines.append(line)
    return lines


def interval(ours: Totals, baseline: Totals | None = None) -> dict[str, float | None]:
    """The mean, less that of `baseline`, with its standard error and Student's 95% interval."""
    terms = [(1, ours)] + ([] if baseline is None else [(-1, baseline)])
    figures: dict[str, float | None] = dict.fromkeys(("mean", "stderr", "low", "high"))
    fewest = min(np.count_nonzero(one.counts) for _, one in terms)
    if fewest < 1:
        return figures
    mean = float(sum(sign * one.sums.sum() / one.counts.sum() for sign, one in terms))
    if fewest < 2:
        return figures | {"mean": mean}
    used = np.any([one.counts > 0 for _, one in terms], 0)
    without = np.sum(
        [
            sign * (sums.sum() - sums[used]) / (counts.sum() - counts[used])
            for sign, (sums, counts) in terms
        ],
        0,
    )
    error = math.sqrt(jackknife_variance(without))
    _, low, high = student_interval(mean, error, int(fewest) - 1)
    return {"mean": mean, "stderr": error, "low": low, "high": high}
