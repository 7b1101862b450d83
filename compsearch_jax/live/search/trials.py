"""The blind test of strategies: which one a search gets, and what each cost its visitors.

Searches are balanced as in Chumbalov (2023, section 6.2). A visitor's searches are alike, so the
visitors are the independent units of an interval. Errors come from leaving out one at a time, which
stays sound when some search much more than others.
"""

import collections
import itertools
import json
import math
import sqlite3
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from compsearch_jax.live.limits import PAUSE_S
from compsearch_jax.numerics.intervals import jackknife_variance, student_interval

# With few visitors, Student's interval reaches below what a mean can be.
_LEAST = {"queries": 1.0, "seconds": 0.0}


def open_trial(db: sqlite3.Connection, strategies: Sequence[str]) -> int:
    """The number of the trial, which goes on for as long as the strategies stay the same.

    Searches get cheaper as the server learns, so only those of one trial can be compared.
    """
    wanted = json.dumps(sorted(strategies))
    number, last = db.execute("SELECT max(number), strategies FROM trials").fetchone()
    if last != wanted:
        number = db.execute("INSERT INTO trials VALUES (NULL, ?)", (wanted,)).lastrowid
    return number


class Balance:
    """Gives each visitor all strategies of a trial equally often, and each target too.

    A search is a mapping with its `trial`, `mode`, `strategy` and `target`.
    """

    def __init__(self, trial: int, strategies: Sequence[str], pictures: Sequence[int]) -> None:
        self.trial, self._strategies, self._pictures = trial, list(strategies), np.array(pictures)
        self._rows = {picture: row for row, picture in enumerate(pictures)}
        self._uses: collections.Counter[tuple[str, str]] = collections.Counter()
        self._in_trial = np.zeros((len(strategies), len(pictures)), np.int64)
        self._ever = np.zeros(len(pictures), np.int64)

    def note(self, search: Any) -> None:
        """Count a search that has begun."""
        row = self._rows.get(search["target"]) if search["mode"] == "shown" else None
        if row is not None:
            self._ever[row] += 1
        if search["trial"] == self.trial:
            self._uses[search["mode"], search["strategy"]] += 1
            if row is not None:
                self._in_trial[self._strategies.index(search["strategy"]), row] += 1

    def choose(
        self,
        rng: np.random.Generator,
        mode: str,
        earlier: Sequence[Any],
        lost: Collection[int] = (),
    ) -> dict[str, Any]:
        """The next search of a visitor who has begun those `earlier`. No target is `lost`."""
        alike = (one for one in earlier if (one["trial"], one["mode"]) == (self.trial, mode))
        own = collections.Counter(one["strategy"] for one in alike)
        uses = [self._uses[mode, name] for name in self._strategies]
        which, target = _least(rng, [own[name] for name in self._strategies], uses), None
        if mode == "shown":
            met = [self._rows[one["target"]] for one in earlier if one["target"] in self._rows]
            ahead = self._in_trial[which] - self._in_trial.max(0)
            is_lost = np.isin(self._pictures, [*lost])
            row = _least(rng, is_lost, np.bincount(met, minlength=len(ahead)), ahead, self._ever)
            target = int(self._pictures[row])
        strategy = self._strategies[which]
        return {"trial": self.trial, "mode": mode, "strategy": strategy, "target": target}


def _least(rng: np.random.Generator, *keys: Sequence[int] | np.ndarray) -> int:
    """The place of the least of the first key. Ties go to the next key, and at last to chance."""
    left = np.arange(len(keys[0]))
    for key in keys:
        values = np.asarray(key)[left]
        left = left[values == values.min()]
    return int(rng.choice(left))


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
