"""`plan_collection`: simulated people answer whole studies, whose fits are held to the truth."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compsearch_jax.collection import limits
from compsearch_jax.collection.forecast import Forecast
from compsearch_jax.collection.propose import next_questions
from compsearch_jax.collection.random import random_questions
from compsearch_jax.embedding.limits import MOST_DIM
from compsearch_jax.embedding.objectives.likelihood import outcome_log_probs
from compsearch_jax.embedding.refit import refit_afresh, side_by_side
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.answers import Answers, form_of
from compsearch_jax.judgments.screening import check_similarity
from compsearch_jax.judgments.splits import host_generator
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.choice import Model, is_built_in
from compsearch_jax.models.spec import checked_model, parse_model
from compsearch_jax.numerics.checks import check_count, check_number
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.items import check_items
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.numerics.pytree import Partition

_GROWTH = 1.25
"""Of the answers, between two fits of an adaptive collection."""
_RANDOM_REACH = 6
"""A random collection goes on to so many times the answers of an adaptive one."""
_FEWEST_ITEMS = 4
_BYTES_AN_ANSWER = 200
_TEST_TRIPLETS, _ANSWERS_A_PIECE = 50_000, 2**13
# For each outcome of a question, the order in which its items make a row of judgments.
_ROWS = {"pick": [[0, 1, 2], [0, 2, 1]], "odd-one-out": [[0, 1, 2], [1, 2, 0], [2, 0, 1]]}


def plan_collection(
    key: PRNGKeyArray,
    pilot: Embedding | None = None,
    *,
    items: int | None = None,
    dim: int | None = None,
    answers: int | None = None,
    kind: str = "triplet",
    model: Model | str | None = None,
    flip_rate: float | None = None,
    collections: int = limits.PLAN_COLLECTIONS,
    random_share: float = limits.RANDOM_SHARE,
    on_progress: Callable[[float], object] | None = None,
) -> Forecast:
    """Simulate whole studies, with random questions and with those of `propose`.

    Args:
        pilot: an embedding that is taken as the truth. Without one, each collection has its own
            items from a standard normal distribution.
        items: 100 by default, or the pilot's. Fewer are a sample of those, and any more are drawn
            from a normal distribution with the pilot's covariance.
        dim: of the fits, and of the truth if there is no pilot. By default 3, or the pilot's.
        answers: of an adaptive collection; by default 20 for each coordinate. A random one goes on
            to six times as many.
        kind: `triplet` or `odd-one-out`.
        model: by which the simulated people answer, and which the fits know. By default the
            pilot's, or else Probit.
        flip_rate: sets the model's noise, as the share of random triplets that it answers wrongly.
            It is 0.15 for a model that comes without its parameter.
        collections: how many of each to simulate.
        random_share: of an adaptive collection's questions, after the first five for each item.
        on_progress: is called after each fit with the share that is done, from any thread.
    """
    if kind not in limits.TASKS:
        raise BadArgument("kind", f"must be {' or '.join(limits.TASKS)}; got {kind!r}")
    known = None if pilot is None else _points_of(pilot)
    usual = (limits.PLAN_ITEMS, limits.PLAN_DIM) if known is None else known.shape
    items = usual[0] if items is None else items
    items = check_count("items", items, limits.MOST_PLAN_ITEMS, least=_FEWEST_ITEMS)
    dim = check_count("dim", usual[1] if dim is None else dim, MOST_DIM)
    answers = limits.PLAN_ANSWERS_A_COORDINATE * items * dim if answers is None else answers
    first = limits.FIRST_ANSWERS_AN_ITEM * items
    answers = check_count("answers", answers, limits.MOST_PLAN_ANSWERS, least=first + 1)
    collections = check_count("collections", collections, limits.MOST_COLLECTIONS, least=2)
    random_share = check_number("random_share", random_share, most=1)
    size = _BYTES_AN_ANSWER * max(_RANDOM_REACH * answers, items * dim * dim)
    check_memory(size, f"simulating {answers:,} answers", "plan for fewer")

    rng = host_generator(key, 5)
    truths = [_truth(rng, known, items, dim) for _ in range(collections)]
    oracle = _oracle(key, pilot, model, flip_rate, truths)
    counts = _counts(first, answers)
    fits, total = itertools.count(1), collections * sum(map(len, counts.values()))
    setting = Setting(
        oracle=oracle,
        kind=kind,
        dim=dim,
        prior_std=math.sqrt(truths[0].var(0).sum() / dim),
        on_fit=lambda: on_progress and on_progress(next(fits) / total),
    )

    def simulate(name: str, share: float) -> np.ndarray:
        own = zip(truths, rng.spawn(collections), strict=True)
        lanes = [Collection(truth, counts[name].tolist(), share, rng) for truth, rng in own]
        run = functools.partial(collect, setting)
        return np.array(side_by_side(run, lanes, size, threads=is_built_in(oracle)))

    return Forecast(
        answers=counts,
        errors={"random": simulate("random", 1.0), "adaptive": simulate("adaptive", random_share)},
        items=items,
        dim=dim,
        true_dim=truths[0].shape[1],
        kind=kind,
        model=oracle,
    )


def _points_of(pilot: Embedding) -> np.ndarray:
    if not isinstance(pilot, Embedding):
        raise BadArgument(
            "pilot", f"must be an Embedding, as embed returns; got {type(pilot).__name__}"
        )
    check_similarity(pilot._form, "plan")
    if pilot.method == "sparse":
        raise ValueError("a plan goes by distances, so fit the pilot by another method than sparse")
    points = check_items((pilot.mode or pilot).points)
    if not np.ptp(points, axis=0).any():
        raise ValueError("all items of the pilot are the same point")
    return points


def _truth(rng: np.random.Generator, known: np.ndarray | None, items: int, dim: int) -> np.ndarray:
    if known is None:
        points = rng.normal(size=(items, dim))
    else:
        covariance, more = np.atleast_2d(np.cov(known.T)), max(items - len(known), 0)
        further = rng.multivariate_normal(known.mean(0), covariance, more)
        points = np.vstack([rng.permutation(known)[:items], further])
    return points.astype(jax.dtypes.canonicalize_dtype(float))


def _oracle(
    key: PRNGKeyArray,
    pilot: Embedding | None,
    model: Model | str | None,
    flip_rate: float | None,
    truths: list[np.ndarray],
) -> Model:
    model = model or (pilot and (pilot.mode or pilot).model) or limits.PLAN_MODEL
    if isinstance(model, str) and (spec := parse_model(model)).needs_calibration:
        model, flip_rate = spec.model, limits.PLAN_FLIP_RATE if flip_rate is None else flip_rate
    oracle = checked_model(model)
    if flip_rate is None:
        return oracle
    if not is_built_in(oracle) or oracle._noise is None:
        raise BadArgument("flip_rate", "takes the model probit, gamma-ckl or logistic")
    if flip_rate == 0:
        raise BadArgument("flip_rate", "is 0, and a fit needs some noise to follow; take 0.01, say")
    return oracle.calibrate(key, np.vstack(truths) if pilot is None else truths[0], flip_rate)


def _counts(first: int, answers: int) -> dict[str, np.ndarray]:
    """Random collections are fitted half as often, since their questions do not depend on it."""
    rounds = 2 * math.ceil(math.log(answers / first, _GROWTH) / 2)
    adaptive = np.geomspace(first, answers, rounds + 1)
    further = np.geomspace(answers, _RANDOM_REACH * answers, 6)
    counts = {"random": np.concatenate([adaptive[::2], further]), "adaptive": adaptive}
    return {name: np.unique(own.round().astype(int)) for name, own in counts.items()}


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
    def of(cls, rng: np.random.Generator, truth: np.ndarray) -> TrueOrder:
        triplets = random_questions(rng, len(truth), _TEST_TRIPLETS, 3)
        leads = _leads(truth, triplets)
        return cls(triplets[leads != 0], leads[leads != 0] > 0)

    def error(self, points: np.ndarray) -> float:
        """The share that `points` order unlike the truth."""
        return float(np.mean((_leads(points, self.triplets) > 0) != self.first_is_nearer))


def _leads(points: np.ndarray, triplets: np.ndarray) -> np.ndarray:
    anchor, first, second = points.take(triplets.T, 0)
    return np.einsum("ij,ij->i", first - second, 2 * anchor - first - second)
