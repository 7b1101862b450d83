"""What a question is worth: by how much its answer is expected to lessen the harm of our errors.

A contest's logit has a mean μ, a gradient g, and so the variance v = gᵀSg. Its first option wins
with about the probability p = sigmoid(κμ), where κ² = 1/(1 + πv/8) (MacKay 1992). By Stein's lemma,
the answer takes κ² p (1 − p) S g gᵀ S from the covariance, in expectation, and so it takes
κ² p (1 − p) gᵀ S M S g from tr M S.
"""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from compsearch_jax.collection.contests import Contests, Guess, contests_of, linearise
from compsearch_jax.collection.doubt import Doubt, quadratic
from compsearch_jax.embedding.objectives.distances import gather
from compsearch_jax.judgments.answers import form_of

_SUREST = 30.0
_RUNNERS_UP = 7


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
