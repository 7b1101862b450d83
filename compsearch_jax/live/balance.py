"""Which strategy and which target a new search gets (Chumbalov 2023, section 6.2)."""

import collections
import json
import sqlite3
from collections.abc import Sequence
from typing import Any

import numpy as np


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

    def choose(self, rng: np.random.Generator, mode: str, earlier: Sequence[Any]) -> dict[str, Any]:
        """The next search of a visitor who has begun those `earlier`."""
        alike = (one for one in earlier if (one["trial"], one["mode"]) == (self.trial, mode))
        own = collections.Counter(one["strategy"] for one in alike)
        uses = [self._uses[mode, name] for name in self._strategies]
        which, target = _least(rng, [own[name] for name in self._strategies], uses), None
        if mode == "shown":
            met = [self._rows[one["target"]] for one in earlier if one["target"] in self._rows]
            ahead = self._in_trial[which] - self._in_trial.max(0)
            row = _least(rng, np.bincount(met, minlength=len(ahead)), ahead, self._ever)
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
