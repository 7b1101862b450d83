"""Score candidate questions, and choose a varied batch of the best.

A question's *worth* is by how much its answer is expected to lessen the harm of our errors. A
contest's logit has a mean μ, a gradient g, and so the variance v = gᵀSg. Its first option wins
with about the probability p = sigmoid(κμ), where κ² = 1/(1 + πv/8) (MacKay 1992). By Stein's lemma,
the answer takes κ² p (1 − p) S g gᵀ S from the covariance, in expectation, and so it takes
κ² p (1 − p) gᵀ S M S g from tr M S.
"""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from compsearch_jax.collection.contests import (
    Contests,
    Guess,
    contests_of,
    linearise,
    triplets_a_piece,
)
from compsearch_jax.collection.uncertainty import Doubt, Knowledge, quadratic
from compsearch_jax.embedding.objectives.distances import gather
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import count_anchors

_SUREST = 30.0
_RUNNERS_UP = 7
_PARTS = 4
_ANCHORS, _OTHERS = 6, 16
"""In a pool, which gives one question. Larger pools gained nothing in simulations."""

Questions = Int[np.ndarray, "questions width"]


@jax.jit(static_argnames="kind")
def worth(
    guess: Guess, doubt: Doubt, questions: Int[Array, "questions width"], kind: str
) -> Float[Array, "questions"]:
    chex.assert_rank([questions, guess.points], 2)
    contests = contests_of(form_of(kind), questions.shape[1])
    triplets = questions[:, contests.places].reshape(-1, 3)
    logit, slopes = linearise(guess, triplets)
    variance = jnp.maximum(quadratic(doubt.covariance, triplets, slopes), 0)
    damping = 1 / (1 + jnp.pi / 8 * variance)
    logit = logit * jnp.sqrt(damping)
    gains = damping * jax.nn.sigmoid(logit) * jax.nn.sigmoid(-logit)
    gains = (gains * quadratic(doubt.leverage, triplets, slopes)).reshape(len(questions), -1)
    if kind != "ranking" and len(contests.places) > 1:  # A ranking settles every contest.
        gains *= _chance_to_decide(logit.reshape(gains.shape), contests) ** 2
    return gains.sum(-1)


def _chance_to_decide(logits: Float[Array, "questions contests"], contests: Contests) -> Array:
    """That the answer is one of each contest's two outcomes."""
    first, second = contests.outcomes.T
    odds = jnp.exp(jnp.clip(logits, -_SUREST, _SUREST))
    against = jnp.ones((len(logits), np.max(contests.outcomes) + 1), logits.dtype)
    chances = 1 / against.at[:, first].add(1 / odds).at[:, second].add(odds)
    chances /= chances.sum(-1, keepdims=True)  # Those of a softmax sum to 1 as they are.
    return chances[:, first] + chances[:, second]


@jax.jit(static_argnames=("kind", "options"))
def best_of_pools(
    guess: Guess,
    doubt: Doubt,
    anchors: Int[Array, "pools anchors"],
    others: Int[Array, "pools anchors others"],
    kind: str,
    options: int,
) -> Int[Array, "pools best width"]:
    """Each pool's few best questions, in order. An anchor's `others` are distinct, and may hold it.

    An answer that is certain teaches nothing, so the candidates are near ties: runs of `options`
    among the others, in the order of their distance from the anchor.
    """
    points, blur = jnp.asarray(guess.points), jnp.asarray(guess.blur)
    anchors = anchors[..., None]
    squares = ((gather(points, others) - gather(points, anchors)) ** 2).sum(-1) + blur[others]
    _, ordered = jax.lax.sort_key_val(jnp.where(others == anchors, jnp.inf, squares), others)
    runs = np.arange(others.shape[-1] - options)[:, None] + np.arange(options)
    shown = ordered[..., runs]
    anchors = jnp.broadcast_to(anchors[..., None], (*shown.shape[:-1], 1))
    questions = jnp.concatenate([anchors, shown], -1).reshape(len(others), -1, options + 1)
    worths = worth(guess, doubt, questions.reshape(-1, options + 1), kind)
    count = min(1 + _RUNNERS_UP, questions.shape[1])
    _, best = jax.lax.top_k(worths.reshape(len(others), -1), count)
    return jnp.take_along_axis(questions, best[..., None], 1)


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
