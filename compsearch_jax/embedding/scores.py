"""How well an embedding predicts answers, with standard errors."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from compsearch_jax.embedding.prediction import Component, as_answers, predict
from compsearch_jax.judgments.limits import FEWEST_GROUPS, PREFERENCE
from compsearch_jax.judgments.splits import split_preferences, units, with_groups
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.intervals import student_factor

_ROWS_A_BLOCK = 1_000_000
_MANY_UNITS = 30


class ByPerson(NamedTuple):
    """How many held-out rows each of `ids` has, and the accuracy on those."""

    ids: np.ndarray
    rows: np.ndarray
    accuracy: np.ndarray


@dataclasses.dataclass(frozen=True)
class Score:
    """Held-out figures, each with its standard error.

    `accuracy` and `nll` are means over rows, or for a ranking or a choice over the triplets that
    the rows imply. A tie counts as chance. `row_nll` is the mean over rows, under the likelihood of
    their kind. The errors take each row, or each group of rows, as one observation. With
    fewer than 30 of those, they are widened so that 1.96 errors to each side still hold 95%.
    """

    accuracy: float
    stderr_accuracy: float
    nll: float
    stderr_nll: float
    row_nll: float
    stderr_row_nll: float
    rows: int
    folds: tuple["Score", ...] = dataclasses.field(default=(), repr=False)
    """After a cross-validation, the figures of each fold."""
    copies: int = dataclasses.field(default=0, repr=False)
    """How many of the rows are copies of others. A copy and its original are one observation."""
    repeated: int = dataclasses.field(default=0, repr=False)
    """How many of the rows ask a question that the training rows ask too, where those are known."""
    unseen: "Score | None" = dataclasses.field(default=None, repr=False)
    """If some do, the figures for questions that training never saw, unless there are none."""
    probabilities: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    """From `cross_validate(predictions=True)`: that of each row, by the fit that did not see it."""
    new_people: "Score | None" = dataclasses.field(default=None, repr=False)
    """For preferences, the figures for people whom the fit never saw, from the crowd alone."""
    _by_person: ByPerson | None = dataclasses.field(default=None, repr=False, compare=False)


class Tally(NamedTuple):
    """Weighted sums for each independent unit."""

    contests: np.ndarray
    right: np.ndarray
    loss: np.ndarray
    rows: np.ndarray
    row_loss: np.ndarray

    @classmethod
    def join(cls, tallies: Sequence["Tally"]) -> "Tally":
        return cls(*map(np.concatenate, zip(*tallies, strict=True)))

    def score(self, rows: int, folds: Sequence[Score] = ()) -> Score:
        accuracy, error = _mean(self.right, self.contests)
        if effective_units(self.contests) < _MANY_UNITS:
            # A few units may agree by luck, but cannot be surer than independent answers are.
            contests = float(self.contests.sum())
            share = (accuracy * contests + 1) / (contests + 2)
            error = float(np.maximum(error, math.sqrt(share * (1 - share) / contests)))
        losses = *_mean(self.loss, self.contests), *_mean(self.row_loss, self.rows)
        return Score(accuracy, error, *losses, rows, tuple(folds))


NO_TALLY = Tally(*np.zeros((5, 0)))


def tally(mixture: Sequence[tuple[float, Component]], judgments: Judgments) -> Tally:
    """Predict `judgments`, and sum the outcomes within each unit."""
    return by_unit(tally_rows(mixture, judgments), judgments)


def tally_with_unseen(
    sums: Tally, judgments: Judgments, repeated: np.ndarray
) -> tuple[Tally, Tally]:
    """From `tally_rows`, the `tally` of all rows, and that of those which are not `repeated`."""
    whole = by_unit(sums, judgments)
    if not repeated.any():
        return whole, whole
    return whole, by_unit(Tally(*(column[~repeated] for column in sums)), judgments[~repeated])


def with_unseen(score: Score, unseen: Tally, repeated: np.ndarray) -> Score:
    count = int(repeated.sum())
    figures = unseen.score(score.rows - count) if 0 < count < score.rows else None
    return dataclasses.replace(score, repeated=count, unseen=figures)


def by_person(sums: Tally, judgments: Judgments, ids: np.ndarray) -> ByPerson:
    """From `tally_rows`. People who are not among `ids` are left out."""
    assert judgments._people is not None
    weights = 1 if judgments.weights is None else judgments.weights
    rows, right, contests = (
        np.bincount(judgments._people, column, len(ids))[: len(ids)]
        for column in (None, weights * sums.right, weights * sums.contests)
    )
    return ByPerson(ids, rows, right / np.where(rows, contests, np.nan))


def independent_people(judgments: Judgments) -> Judgments:
    """The preferences of a person, or of those who share a group, are one observation.

    With too few people for that, the errors are between rows or groups.
    """
    if judgments.people is None:
        return judgments
    together = split_preferences(judgments)[1]
    is_enough = np.count_nonzero(np.bincount(together)) >= FEWEST_GROUPS
    return with_groups(judgments, together) if is_enough else judgments


def by_unit(sums: Tally, judgments: Judgments) -> Tally:
    if judgments.weights is not None:
        sums = Tally(*(column * judgments.weights for column in sums))
    unit, _ = units(judgments)
    return sums if unit is None else Tally(*(np.bincount(unit, column) for column in sums))


def tally_rows(mixture: Sequence[tuple[float, Component]], judgments: Judgments) -> Tally:
    """The sums for each row, without its weight."""
    blocks = []
    for start in range(0, len(judgments), _ROWS_A_BLOCK):
        answers, rows = as_answers(judgments[start : start + _ROWS_A_BLOCK])
        own, contests = predict(mixture, answers)
        has_rivals = answers.form in ("pick", PREFERENCE)
        counted = answers.offered[1:] if has_rivals else np.ones((1, len(own)), bool)
        likeliest = contests == contests.max(0)
        right = likeliest[0] / np.maximum(likeliest.sum(0), 1)
        sums = [np.where(counted, x, 0).sum(0) for x in (1, right, -contests[0])]
        count, right, loss, row_loss = (
            np.bincount(rows, x).astype(own.dtype) for x in (*sums, -own)
        )
        blocks.append(Tally(count, right, loss, np.ones_like(count), row_loss))
    return Tally.join(blocks)


def ratio(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Σ values / Σ counts, and its standard error by the delta method."""
    total, size = counts.sum(dtype=float), len(counts)
    mean = float(values.sum(dtype=float) / total)
    if size < 2:
        return mean, math.nan
    spread = np.square(values - mean * counts).sum(dtype=float)
    return mean, math.sqrt(spread * size / (size - 1)) / float(total)


def effective_units(counts: np.ndarray) -> float:
    """How many units of one size would say as much as those with these `counts` (Kish 1965)."""
    sizes = counts.astype(float)
    return max(float(sizes.sum() ** 2 / np.square(sizes).sum()), 2.0)


def factor_over(counts: np.ndarray) -> float:
    """By how many standard errors a 95% interval over these units reaches to each side."""
    return student_factor(effective_units(counts) - 1)


def _mean(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """`ratio`, with an error that allows for being estimated from few units."""
    mean, error = ratio(values, counts)
    if effective_units(counts) < _MANY_UNITS:
        error *= factor_over(counts) / float(special.ndtri(0.975))
    return mean, error
