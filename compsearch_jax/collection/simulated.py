"""Whole collections with simulated people: ask, answer, refit, and compare with the truth."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from compsearch_jax.collection.propose import next_questions
from compsearch_jax.collection.random import random_questions
from compsearch_jax.embedding.objectives.likelihood import outcome_log_probs
from compsearch_jax.embedding.refit import refit_afresh
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.answers import Answers, form_of
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.pytree import Partition

_TEST_TRIPLETS, _ANSWERS_A_PIECE = 50_000, 2**13
# For each outcome of a question, the order in which its items make a row of judgments.
_ROWS = {"pick": [[0, 1, 2], [0, 2, 1]], "odd-one-out": [[0, 1, 2], [1, 2, 0], [2, 0, 1]]}


class Collection(NamedTuple):
    """One lane."""

    truth: Float[np.ndarray, "items true_dim"]
    counts: Sequence[int]
    """The numbers of answers after which it is refitted."""
    random_share: float
    rng: np.random.Generator


@dataclasses.dataclass(frozen=True)
class Setting:
    oracle: Model
    """It answers, and the fits assume it."""
    kind: str
    dim: int
    prior_std: float
    on_fit: Callable[[], object]


def collect(setting: Setting, lanes: Sequence[Collection]) -> list[np.ndarray]:
    """Each lane's error after each of its `counts`, which are the same in all."""
    items, oracle = len(lanes[0].truth), Partition.of(setting.oracle)
    tests = [TrueOrder.of(lane.rng, lane.truth) for lane in lanes]
    rows = [np.zeros((0, 3), np.int32)] * len(lanes)
    rngs = [lane.rng for lane in lanes]
    so_far: list[Judgments] = []
    fits: list[Embedding] = []
    errors = []
    for count in lanes[0].counts:
        for index, (truth, _, share, rng) in enumerate(lanes):
            new = count - len(rows[index])
            if fits:
                questions, _ = next_questions(rng, fits[index], so_far[index], new, 2, share)
            else:
                questions = random_questions(rng, items, new, 3)
            answers = answered(rng, oracle, truth, questions, setting.kind)
            rows[index] = np.concatenate([rows[index], answers])
        so_far = [Judgments(own, kind=setting.kind, items=items) for own in rows]
        fits = refit_afresh(
            rngs, so_far, setting.dim, model=setting.oracle, prior_std=setting.prior_std
        )
        errors.append([test.error(fit.points) for test, fit in zip(tests, fits, strict=True)])
        for _ in lanes:
            setting.on_fit()
    return list(np.transpose(errors))


def answered(
    rng: np.random.Generator, oracle: Partition, truth: np.ndarray, questions: np.ndarray, kind: str
) -> Int[np.ndarray, "questions 3"]:
    """The oracle's answers to questions of three items, as rows of `kind`."""
    form, pieces, points = form_of(kind), [], jax.device_put(truth)
    for start in range(0, len(questions), _ANSWERS_A_PIECE):
        piece = questions.take(np.arange(start, start + _ANSWERS_A_PIECE), 0, mode="clip")
        pieces.append(_chances(oracle, points, Answers(piece.T.astype(np.int32), form)))
    bounds = np.hstack(pieces)[:-1, : len(questions)].cumsum(0)
    outcomes = (rng.random(len(questions)) >= bounds).sum(0)
    return np.take_along_axis(questions, np.array(_ROWS[form])[outcomes], 1)


@jax.jit
def _chances(oracle: Partition, truth: Array, questions: Answers) -> Array:
    return jnp.exp(outcome_log_probs(oracle.join(), truth, questions))


class TrueOrder(NamedTuple):
    """Random triplets, without those that tie in the truth."""

    triplets: Int[np.ndarray, "triplets 3"]
    first_is_nearer: np.ndarray

    @classmethod
    def of(cls, rng: np.random.Generator, truth: np.ndarray) -> "TrueOrder":
        triplets = random_questions(rng, len(truth), _TEST_TRIPLETS, 3)
        leads = _leads(truth, triplets)
        return cls(triplets[leads != 0], leads[leads != 0] > 0)

    def error(self, points: np.ndarray) -> float:
        """The share that `points` order unlike the truth."""
        return float(np.mean((_leads(points, self.triplets) > 0) != self.first_is_nearer))


def _leads(points: np.ndarray, triplets: np.ndarray) -> np.ndarray:
    anchor, first, second = points.take(triplets.T, 0)
    return np.einsum("ij,ij->i", first - second, 2 * anchor - first - second)
