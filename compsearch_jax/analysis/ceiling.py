"""The noise ceiling: the accuracy of a model that knows each question's likeliest answer."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize, special, stats

from compsearch_jax.embedding.limits import FEWEST_REPEATED
from compsearch_jax.embedding.scores import ratio
from compsearch_jax.judgments.questions import question_keys
from compsearch_jax.judgments.splits import join_copies
from compsearch_jax.judgments.table import Judgments, JudgmentsLike, as_judgments
from compsearch_jax.numerics.intervals import Estimate, student_interval

_FEW_COPIES = 0.02
"""So many among the answers to repeated questions move the ceiling by about a point."""


class Ceiling(NamedTuple):
    estimate: Estimate | None
    questions: int
    """How many were answered more than once."""


def noise_ceiling(judgments: JudgmentsLike) -> Estimate | None:
    """The best accuracy that a model of the whole group could reach on the repeated questions.

    It is None unless at least 10 questions were answered more than once. It is None too if rows are
    copies, or if each distinct answer is listed only once. A ranking or a choice counts as the
    triplets that it implies, as it does in an accuracy. Whole weights are counts. Of preferences,
    only a person's own answers repeat a question, so it is the ceiling of a model of each.

    A few answers to a question cannot fix the ceiling, however many questions there are. So the
    interval runs from a bound that is too low to one that is too high, and narrows as each question
    gets more answers. The value is that of a beta-binomial fit, kept between those bounds.

    >>> import compsearch_jax as cs
    >>> cs.noise_ceiling([["tea", "coffee", "soup"], ["soup", "tea", "coffee"]]) is None
    True
    """
    return find_ceiling(as_judgments(judgments)).estimate


def find_ceiling(judgments: Judgments, copies: int | None = None) -> Ceiling:
    """`copies` is how many of the fair rows are copies, if the caller has counted them."""
    votes = repeated_votes(judgments._fair())
    if len(votes) < FEWEST_REPEATED:
        return Ceiling(None, len(votes))
    if votes.max() == 1:  # Each distinct answer is listed once.
        return Ceiling(None, 0)
    copies = join_copies(judgments._fair())[1] if copies is None else copies
    if copies > _FEW_COPIES * votes.sum():
        return Ceiling(None, 0)
    answers, outcomes = votes.sum(1), votes.shape[1]

    def share(sums: np.ndarray) -> Estimate:
        mean, low, high = student_interval(*ratio(sums, answers), len(votes) - 1)
        # Votes that are all unanimous have no spread, and still leave room for dissent.
        least = 6 / answers.sum()
        return Estimate(mean, min(low, mean - least), max(high, mean + least))

    def most_at(agreement: float) -> float:
        """The largest share that one outcome can have, if two answers agree this often."""
        spare = max(agreement - 1 / outcomes, 0)
        return 1 / outcomes + math.sqrt(spare * (outcomes - 1) / outcomes)

    others, majority = share(_right_by_the_others(votes)), share(votes.max(1))
    pairs = share((votes * (votes - 1)).sum(1) / (answers - 1))
    low = max(others.low, 1 / outcomes)
    high = max(min(majority.high, most_at(pairs.high), 1), low)
    value = min(max(_by_beta_binomial(votes), others.value), majority.value, most_at(pairs.value))
    return Ceiling(Estimate(*map(float, (np.clip(value, low, high), low, high))), len(votes))


def repeated_votes(judgments: Judgments) -> np.ndarray:
    """(questions, outcomes): how often each outcome of each repeated question was chosen."""
    simple = _as_threes(judgments) if judgments.people is None else _as_pairs(judgments)
    _, question, rows = np.unique(question_keys(simple), return_inverse=True, return_counts=True)
    if simple._form in ("pick", "preference"):
        outcomes, outcome = 2, simple._positions[:, -2] > simple._positions[:, -1]
    else:
        singled = simple._positions[:, [2 if simple._form == "odd-one-out" else 0]]
        outcomes, outcome = 3, (simple._positions < singled).sum(1)
    weights = simple.weights
    counts = weights if weights is not None and (weights % 1 == 0).all() else None
    votes = np.bincount(question * outcomes + outcome, counts, len(rows) * outcomes)
    votes = votes.reshape(-1, outcomes)
    return votes[votes.sum(1) > 1].astype(float)


def _as_threes(judgments: Judgments) -> Judgments:
    if judgments._positions.shape[1] == 3:
        return judgments
    picks, rows = judgments._decisions()
    assert rows is not None
    pick, rival = np.nonzero(picks[:, 2:] >= 0)
    triplets = np.column_stack([picks[pick, :2], picks[pick, 2 + rival]])
    weights = None if judgments.weights is None else judgments.weights[rows[pick]]
    return Judgments(triplets, items=len(judgments.ids), weights=weights)


def _as_pairs(preferences: Judgments) -> Judgments:
    picks, rows = preferences._decisions()
    if rows is None:
        return preferences
    pick, rival = np.nonzero(picks[:, 1:] >= 0)
    pairs = preferences[rows[pick]]
    pairs._positions, pairs._ranked = np.stack([picks[pick, 0], picks[pick, 1 + rival]], 1), None
    return pairs


def _right_by_the_others(votes: np.ndarray) -> np.ndarray:
    """How many of a question's answers agree with the majority of its other answers."""
    right = np.zeros(len(votes))
    for outcome, own in enumerate(np.eye(votes.shape[1])):
        leading = (others := votes - own) == others.max(1, keepdims=True)
        right += votes[:, outcome] * leading[:, outcome] / leading.sum(1)
    return right


def _by_beta_binomial(votes: np.ndarray) -> float:
    """The mean of the largest share under the symmetric Dirichlet that best explains `votes`."""
    patterns, counts = np.unique(votes, axis=0, return_counts=True)
    outcomes = votes.shape[1]

    def loss(log_alpha: float) -> float:
        alpha = np.full(outcomes, math.exp(log_alpha))
        return -counts @ stats.dirichlet_multinomial.logpmf(patterns, alpha, patterns.sum(1))

    alpha = math.exp(optimize.minimize_scalar(loss, bounds=(-5, 5)).x)
    # The shares are gamma variables over their sum, and are independent of that sum.
    largest, _ = integrate.quad(
        lambda x: 1 - special.gammainc(alpha, x) ** outcomes, 0, 2 * alpha + 50
    )
    return largest / (outcomes * alpha)
