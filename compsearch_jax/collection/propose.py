"""`propose`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Literal, overload

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax.collection.choosing import choose
from compsearch_jax.collection.limits import (
    FIRST_ANSWERS_AN_ITEM,
    MOST_OPTIONS,
    MOST_QUESTIONS,
    RANDOM_SHARE,
)
from compsearch_jax.collection.random import random_questions, shuffled
from compsearch_jax.collection.uncertainty import knowledge_of
from compsearch_jax.embedding.limits import DEFAULT_DIM
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.labels import Items, as_ids, locate, united
from compsearch_jax.judgments.screening import check_kind, check_similarity
from compsearch_jax.judgments.splits import host_generator
from compsearch_jax.judgments.table import Judgments, JudgmentsLike
from compsearch_jax.numerics.alignment import energy_dim
from compsearch_jax.numerics.checks import check_count, check_number, is_traced
from compsearch_jax.numerics.errors import BadArgument, name_of, option
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.simulation.setup import check_key

_JITTER = 0.05
_BLOCKS_AN_ITEM = 8
_MOST_DIM = 40


@overload
def propose(
    key: PRNGKeyArray,
    fit: Embedding,
    judgments: JudgmentsLike,
    count: int,
    *,
    items: Items | None = ...,
    options: int | None = ...,
    random_share: float = ...,
    return_random: Literal[False] = ...,
) -> np.ndarray: ...


@overload
def propose(
    key: PRNGKeyArray,
    fit: Embedding,
    judgments: JudgmentsLike,
    count: int,
    *,
    items: Items | None = ...,
    options: int | None = ...,
    random_share: float = ...,
    return_random: Literal[True],
) -> tuple[np.ndarray, np.ndarray]: ...


def propose(
    key: PRNGKeyArray,
    fit: Embedding,
    judgments: JudgmentsLike,
    count: int,
    *,
    items: Items | None = None,
    options: int | None = None,
    random_share: float = RANDOM_SHARE,
    return_random: bool = False,
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """The next `count` questions, chosen so that their answers improve `fit` the most.

    Each row has the ids of an anchor and its options. For the kinds `odd-one-out` and
    `most-central` it has three items. The rows, and the options in each, are in a random order.

    Args:
        fit: what `embed` made of `judgments`, or of most of them.
        judgments: all answers so far. The questions are of their kind.
        items: further items to ask about, as a list of ids, or as a count with ids from 0.
        options: in a ranking or a choice. By default, as many as `judgments` have.
        random_share: of the questions that are drawn at random, and not chosen. Only those make a
            fair test set, and they expose an item that the fit has confidently misplaced.
        return_random: also return which rows those are, for `Judgments(random=)`.

    >>> import jax, compsearch_jax as cs
    >>> rows = [["tea", "coffee", "soup"], ["coffee", "tea", "soup"], ["soup", "tea", "coffee"]]
    >>> fit = cs.embed(jax.random.key(0), rows, dim=1)
    >>> questions = cs.propose(jax.random.key(1), fit, rows, 4, items=["cocoa"])
    >>> questions.shape, "cocoa" in questions.ravel().tolist()
    ((4, 3), True)
    """
    if is_traced(key, fit, judgments):
        raise ValueError("propose is steered from the host; call it outside jit, vmap and grad")
    if not isinstance(fit, Embedding):
        raise BadArgument(
            "fit", f"must be an Embedding, as embed returns; got {type(fit).__name__}"
        )
    count = check_count("count", count, MOST_QUESTIONS)
    random_share = check_number("random_share", random_share, most=1)
    judgments = fit._read(judgments, None)
    check_similarity(judgments.kind, "propose")
    if (locate(judgments.ids, fit.ids) < 0).all():
        raise ValueError("the fit has none of the items of these judgments")
    ids = united(fit.ids, judgments.ids)
    ids = ids if items is None else united(ids, as_ids(items))
    options = judgments.positions.shape[1] - 1 if options is None else options
    options = _checked_options(judgments.kind, options, len(ids))
    # A key that is used again for the next batch must not draw the same random questions.
    rng = host_generator(jax.random.fold_in(check_key(key), len(judgments)), 4)
    questions, is_random = next_questions(
        rng, fit, judgments._among(ids), count, options, random_share
    )
    return (ids[questions], is_random) if return_random else ids[questions]


def first_questions(
    seed: int, ids: np.ndarray, count: int, kind: str, options: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """What `propose` gives with `return_random`, before any answer. All are random."""
    check_kind(kind)
    check_similarity(kind, "propose")
    width = 1 + _checked_options(kind, 2 if options is None else options, len(ids))
    questions = random_questions(np.random.default_rng(seed), len(ids), count, width)
    return ids[questions], np.ones(count, bool)


def warn_if_early(judgments: Judgments, items: np.ndarray | None) -> None:
    """If there are too few answers to choose by, or if some of the further `items` have none."""
    check_similarity(judgments.kind, "propose")
    weights = judgments.weights
    answers = len(judgments._decisions()[0]) if weights is None else weights.sum()
    if 2 * answers < FIRST_ANSWERS_AN_ITEM * len(judgments.ids):
        warnings.warn(
            f"there are few answers to choose by; until there are about {FIRST_ANSWERS_AN_ITEM} "
            f"for each item, {option('random_share', 1)} does as well",
            stacklevel=1,
        )
    if items is not None and (new := (locate(items, judgments.ids) < 0).sum()):
        warnings.warn(f"{new:,} of the {len(items):,} {name_of('items')} are new", stacklevel=1)


def _checked_options(kind: str, options: int, items: int) -> int:
    options = check_count("options", options, MOST_OPTIONS, least=2)
    if options != 2 and kind not in ("ranking", "choice"):
        raise BadArgument("options", f"applies to the kinds ranking and choice, not to {kind}")
    if options >= items:
        raise ValueError(f"a question shows {options + 1} items, and there are only {items}")
    return options


def next_questions(
    rng: np.random.Generator,
    fit: Embedding,
    judgments: Judgments,
    count: int,
    options: int,
    random_share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Positions among the judgments' ids, and which rows are random."""
    items, fit = len(judgments.ids), fit.mode or fit
    drawn = int(count * random_share + rng.random())  # Many small batches get the share too.
    questions = random_questions(rng, items, drawn, options + 1)
    if drawn < count:
        points = _points_of(rng, fit, judgments.ids)
        needed = _BLOCKS_AN_ITEM * points.nbytes * points.shape[1]
        what, device = f"choosing among {items:,} items", jax.local_devices()[0]
        check_memory(needed, what, "fit fewer dimensions", device)
        asked: set[bytes] = set()
        for known, share in knowledge_of(rng, fit._model_parts, points, judgments):
            if size := min(math.ceil(share * (count - drawn)), count - len(questions)):
                chosen = choose(rng, known, size, judgments.kind, options, asked)
                questions = np.concatenate([questions, chosen])
    order = rng.permutation(count)
    return shuffled(rng, questions[order], judgments._form), order < drawn


def _points_of(rng: np.random.Generator, fit: Embedding, ids: np.ndarray) -> np.ndarray:
    """A new item starts near the middle."""
    rows, points = locate(ids, fit.ids), np.asarray(fit.points)
    if not np.isfinite(points).all():
        raise ValueError("the points of fit must be finite")
    placed = points[rows].astype(jax.dtypes.canonicalize_dtype(np.result_type(points, np.float32)))
    new = (rows < 0).sum(), points.shape[1]
    placed[rows < 0] = rng.normal(points.mean(0), _JITTER * points.std(0), new)
    return placed


def in_enough_dimensions(fit: Callable[[int], Embedding], least: int = 1) -> Embedding:
    """Questions that are chosen in too few dimensions are worse than random ones. So while a fit
    fills all of its dimensions, twice as many are tried, and kept if they predict better.

    `fit` takes a dimension, and must set the same rows aside each time.
    """
    best = fit(dim := max(least, DEFAULT_DIM))
    while best.validation and energy_dim(best.points) == dim < min(len(best.ids), _MOST_DIM):
        wider = fit(dim := 2 * dim)
        if not wider.validation or wider.validation.nll >= best.validation.nll:
            break
        best = wider
    return best
