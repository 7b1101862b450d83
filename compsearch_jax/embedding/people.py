"""The participants of a fit, a row each."""

import dataclasses
import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit

from compsearch_jax.embedding.objectives.participants import Traits
from compsearch_jax.embedding.scores import ByPerson, Score
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.roster import Roster

if TYPE_CHECKING:
    import pandas as pd

CLEAR_ODDS = math.log(10)
_MOST_LAPSE, _MOST_GUESSING = 0.5, math.log(50)
_NODES = 32
_LAPSE_OF_A_GUESSER, _LOGIT_STD_OF_A_GUESSER = 0.9, 0.5


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class People:
    """What a fit with `by=` has learnt of each participant, in the order of their first answers."""

    _roster: Roster
    _traits: Traits
    _held_out: ByPerson | None = None
    _guessing: np.ndarray | None = None
    """The log of how much likelier each person's held-out answers are by guessing than by care.
    It is None in a fold's fit, and in a file of version 2."""

    @property
    def ids(self) -> np.ndarray:
        """Their labels."""
        return self._roster.ids

    @property
    def weights(self) -> np.ndarray:
        """(people, dim): the factor on each axis's squared difference. Each column averages 1."""
        return np.exp(self._traits.mean + self._traits.std**2 / 2)[:-1, :-1]

    @property
    def lapse(self) -> np.ndarray:
        """The share of each person's answers that is random, as a posterior mean."""
        nodes, shares = np.polynomial.hermite_e.hermegauss(_NODES)
        mean, std = (np.asarray(x)[:-1, -1:] for x in self._traits)
        return expit(mean + std * nodes) @ shares / shares.sum()

    @property
    def flagged(self) -> np.ndarray:
        """Who looks random: their held-out answers are 10 times likelier by guessing than by care,
        or the outcomes of their attention checks 50 times."""
        by_checks = self._roster.guessing > _MOST_GUESSING
        if self._guessing is None:
            return by_checks | (self.lapse > _MOST_LAPSE)
        return by_checks | (self._guessing > CLEAR_ODDS)

    @property
    def undecided(self) -> np.ndarray:
        """Who is not flagged, and has too few answers to tell whether they guess."""
        if self._guessing is None:
            return np.zeros(len(self), bool)
        return ~self.flagged & (self._guessing > -CLEAR_ODDS)

    def _judged(self, guessing: np.ndarray) -> "People":
        """Where most people guess, the fit has taken that for the task's noise, and not a lapse."""
        mean, std = (np.array(part) for part in self._traits)
        missed = np.flatnonzero((guessing > CLEAR_ODDS) & (self.lapse <= _MOST_LAPSE))
        mean[missed, -1], std[missed, -1] = logit(_LAPSE_OF_A_GUESSER), _LOGIT_STD_OF_A_GUESSER
        return dataclasses.replace(self, _traits=Traits(mean, std), _guessing=guessing)

    def to_frame(self, score: Score | None = None) -> "pd.DataFrame":
        """A row for each person, with the columns that `--people` writes.

        `accuracy` is on the rows that were set aside for tuning, or else on those of a `score`
        from this fit's `score`, or from `cross_validate` with `by=`.
        """
        import pandas as pd

        roster, held = self._roster, self._held_out if score is None else score._by_person
        columns = {
            "participant": self.ids.tolist(),
            "flagged": self.flagged.astype(int),
            "answers": roster.answers,
            **held_out_columns(self.ids, held),
            "lapse": self.lapse,
            "median_seconds": roster.median_seconds,
            "checks": roster.checks,
            "checks_passed": roster.checks_passed,
        }
        weights = {f"weight{axis + 1}": values for axis, values in enumerate(self.weights.T)}
        return pd.DataFrame(columns | weights | {"undecided": self.undecided.astype(int)})

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        unsure = f", {self.undecided.sum():,} undecided" if self.undecided.any() else ""
        return f"People({len(self):,}, {self.flagged.sum():,} flagged{unsure})"


def held_out_columns(ids: np.ndarray, held: ByPerson | None) -> dict[str, np.ndarray]:
    """How many rows of each of `ids` were scored, and the accuracy on those."""
    rows, accuracy = np.zeros(len(ids), int), np.full(len(ids), np.nan)
    if held is not None:
        places = locate(ids, held.ids)
        known = places >= 0
        rows[known], accuracy[known] = held.rows[places[known]], held.accuracy[places[known]]
    return {"held_out": rows, "accuracy": accuracy}
