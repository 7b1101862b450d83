"""The host's loop over the scoring kernel, which makes a varied batch of questions."""

import numpy as np
from jaxtyping import Int

from compsearch_jax.collection.contests import Guess, contests_of
from compsearch_jax.collection.doubt import Doubt
from compsearch_jax.collection.knowledge import Knowledge
from compsearch_jax.collection.pieces import triplets_a_piece
from compsearch_jax.collection.worth import best_of_pools
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import count_anchors

_PARTS = 4
_ANCHORS, _OTHERS = 6, 16
"""In a pool, which gives one question. Larger pools gained nothing in simulations."""

Questions = Int[np.ndarray, "questions width"]


def choose(
    rng: np.random.Generator,
    known: Knowledge,
    count: int,
    kind: str,
    options: int,
    asked: set[bytes],
) -> Questions:
    """`count` questions, as positions. It uses up the buffers of `known`, and adds to `asked`.

    They are chosen in a few parts. Each part counts as answered before the next is chosen, so that
    one doubt does not take the whole batch.
    """
    form = form_of(kind)
    contests = contests_of(form, options + 1)
    share = (2 / (contests.outcomes.max() + 1)) ** (1 if kind == "ranking" else 2)
    parts: list[Questions] = []
    for size in map(len, np.array_split(np.arange(count), min(_PARTS, count))):
        if parts:
            known = known.after(parts[-1][:, contests.places].reshape(-1, 3), share)
        pools = _best_questions(rng, known.guess, known.doubt(), size, kind, options)
        parts.append(_one_of_each(pools, asked, form))
    return np.concatenate(parts)


def pool_shape(guess: Guess, kind: str, options: int) -> tuple[int, int, int]:
    """The pools in a call of the kernel, the anchors in a pool, and the others of an anchor."""
    items, dim = guess.points.shape
    others = min(_OTHERS + options - 1, items)
    contests = len(contests_of(form_of(kind), options + 1).places)
    return max(triplets_a_piece(dim) // (_ANCHORS * others * contests), 1), _ANCHORS, others


def _best_questions(
    rng: np.random.Generator, guess: Guess, doubt: Doubt, count: int, kind: str, options: int
) -> Int[np.ndarray, "count best width"]:
    """Items are anchors in proportion to their standard error, so new ones soon get their share."""
    items, (size, _, others) = len(guess.points), pool_shape(guess, kind, options)
    calls = -(-count // size)
    bounds, needed = np.sqrt(np.asarray(doubt.harm, float)).cumsum(), calls * size * _ANCHORS
    evenly = (np.arange(needed) + rng.random()) * (bounds[-1] / needed)
    anchors = rng.permutation(np.searchsorted(bounds[:-1], evenly)).astype(np.int32)
    order, found = rng.permutation(items).astype(np.int32), []
    for own in anchors.reshape(calls, size, _ANCHORS):
        places = (rng.integers(items, size=(*own.shape, 1)) + np.arange(others)) % items
        found.append(best_of_pools(guess, doubt, own, order[places], kind, options))
    return np.concatenate(found)[:count]


def _one_of_each(pools: np.ndarray, asked: set[bytes], form: str) -> Questions:
    """The best of each pool that is not in `asked`, which takes it in, or else its last."""
    same, places = pools.copy(), []
    same[..., count_anchors(form) :].sort(-1)
    for pool in same:
        place = next((i for i, question in enumerate(pool) if bytes(question) not in asked), -1)
        asked.add(bytes(pool[place]))
        places.append(place)
    return pools[np.arange(len(pools)), places]
