"""Which strategy and which target a new search gets (Chumbalov 2023, section 6.2)."""

import collections
import sqlite3
from collections.abc import Sequence

import numpy as np


class Balance:
    """Gives each visitor all strategies equally often, and each target too."""

    def __init__(self, strategies: Sequence[str], pictures: Sequence[int]) -> None:
        self._strategies, self._pictures = list(strategies), np.array(pictures)
        self._rows = {picture: row for row, picture in enumerate(pictures)}
        self._uses: collections.Counter[tuple[str, str]] = collections.Counter()
        self._targets = np.zeros((len(strategies), len(pictures)), np.int64)

    def note(self, mode: str, strategy: str, target: int | None) -> None:
        """Count a search that has begun."""
        if strategy in self._strategies:
            self._uses[mode, strategy] += 1
            if mode == "shown" and target in self._rows:
                self._targets[self._strategies.index(strategy), self._rows[target]] += 1

    def choose(
        self, rng: np.random.Generator, mode: str, earlier: Sequence[sqlite3.Row]
    ) -> tuple[str, int | None]:
        """The strategy and the target for a visitor who has begun the searches `earlier`."""
        own = collections.Counter(one["strategy"] for one in earlier if one["mode"] == mode)
        uses = [self._uses[mode, name] for name in self._strategies]
        which = _least(rng, [own[name] for name in self._strategies], uses)
        if mode != "shown":
            return self._strategies[which], None
        met = [self._rows[one["target"]] for one in earlier if one["target"] in self._rows]
        ahead = self._targets[which] - self._targets.max(0)
        row = _least(rng, np.bincount(met, minlength=len(ahead)), ahead, self._targets.sum(0))
        return self._strategies[which], int(self._pictures[row])


def _least(rng: np.random.Generator, *keys: Sequence[int] | np.ndarray) -> int:
    """The place of the least of the first key. Ties go to the next key, and at last to chance."""
    left = np.arange(len(keys[0]))
    for key in keys:
        values = np.asarray(key)[left]
        left = left[values == values.min()]
    return int(rng.choice(left))
