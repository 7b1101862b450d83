"""The people of a fit to preferences."""

import dataclasses
import math
from typing import TYPE_CHECKING

import numpy as np

from compsearch_jax.embedding.people import held_out_columns
from compsearch_jax.embedding.scores import ByPerson, Score

if TYPE_CHECKING:
    import pandas as pd

_FLAGGING_ODDS, _CLEARING_ODDS = math.log(50), math.log(10)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class IdealPoints:
    """What a fit to preferences has learnt of each person, a row each."""

    ids: np.ndarray
    """Their labels."""
    points: np.ndarray
    """(people, dim): the mean of each ideal point. With few answers it stays near the crowd's."""
    std: np.ndarray
    """(people, dim)."""
    answers: np.ndarray
    """How many rows each has."""
    _guessing: np.ndarray
    """The log of how much likelier their answers are by guessing than from one of the crowd."""
    _held_out: ByPerson | None = None

    @property
    def flagged(self) -> np.ndarray:
        """Who looks random: their answers are 50 times likelier by guessing than by any taste."""
        return self._guessing > _FLAGGING_ODDS

    @property
    def undecided(self) -> np.ndarray:
        """Who is not flagged, and has too few answers to tell their taste from guessing."""
        return ~self.flagged & (self._guessing > -_CLEARING_ODDS)

    def to_frame(self, score: Score | None = None) -> "pd.DataFrame":
        """A row for each person, with the columns that `--people` writes.

        `accuracy` is on the rows that the fit set aside, or else on those of a `score` from this
        fit's `score` or from `cross_validate`.
        """
        import pandas as pd

        columns = {"participant": self.ids.tolist(), "flagged": self.flagged.astype(int)}
        columns["answers"] = self.answers
        columns |= held_out_columns(self.ids, self._held_out if score is None else score._by_person)
        for name, table in ("x", self.points), ("sd", self.std):
            columns |= {f"{name}{axis + 1}": values for axis, values in enumerate(table.T)}
        return pd.DataFrame(columns | {"undecided": self.undecided.astype(int)})

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        doubtful = f"{self.flagged.sum():,} flagged, {self.undecided.sum():,} undecided"
        return f"IdealPoints({len(self):,}, {doubtful})"
