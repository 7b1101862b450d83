"""Build a screen one option at a time."""

import jax
import jax.numpy as jnp
from jax import lax

from compsearch_jax.beliefs import views as V
from compsearch_jax.numerics.safe import matmul


def _xlogx(p):
    return p * jnp.log(jnp.maximum(p, 1e-30))


def build(items, views, offsets, listed, valid, hits, targets, whose, size):
    leading = views.drift.shape[1]
    options = items.columns[:, listed].T
    origin = options[0]
    options = options - origin
    places = items.columns[:, targets].T
    seen = offsets.shift[whose] + (offsets.gain[whose] * places[:, None, :leading]).sum(-1)
    seen = jnp.concatenate([seen, places[:, leading:]], 1) - origin
    places = places - origin
    lengths = matmul(views.weights, jnp.square(options).T)
    utility = matmul(seen * views.weights[whose], options.T) - lengths[whose] / 2
    squares = (
        jnp.square(places).sum(1)[:, None]
        + jnp.square(options).sum(1)
        - 2 * matmul(places, options.T)
    )
    squares = jnp.maximum(squares, 0)
    normals = views.weights[:, None] * options
    lead = normals[..., :leading]
    gram = views.noise[:, None, None] * matmul(normals, options.T)
    gram += matmul(matmul(lead, V.covariance(views, offsets)), lead.mT)
    own = jnp.diagonal(gram, axis1=1, axis2=2)
    fixed = jnp.maximum(own[:, :, None] + own[:, None] - 2 * gram, 0) + views.blur[:, 0, None, None]
    blur = views.blur[whose][:, None]
    rows = jnp.arange(len(targets))
    hidden = targets[:, None] != listed

    def grow(first):
        def add(place, carry):
            picks, probs, doubt, leader, alive, free = carry
            margin = utility - utility[rows, leader][:, None]
            both = squares + squares[rows, leader][:, None]
            steep = V._LOGIT * lax.rsqrt(V.variance(blur, fixed[whose, leader], both) + 1e-30)
            odds = probs.max(0)[:, None] * jnp.exp(jnp.clip(margin * steep, -30, 30))
            stay = 1 / (1 + odds)
            take = odds * stay
            doubts = stay * doubt[:, None] - _xlogx(stay) - _xlogx(take)
            weights = (alive[:, None] & hidden).astype(stay.dtype)
            total = jnp.maximum(weights.sum(0), 1)
            means = matmul(probs, stay * weights) / total
            info = (
                -_xlogx(means).sum(0)
                - _xlogx((take * weights).sum(0) / total)
                - (doubts * weights).sum(0) / total
            )
            miss = jnp.maximum(1 - jnp.where(free, 0, hits * valid).sum() - hits, 0)
            worth = miss * info + views.knobs[1] * hits - _xlogx(hits) - _xlogx(miss)
            best = jnp.where(free, worth, -jnp.inf).argmax().astype(jnp.int32)
            probs = (probs * stay[:, best]).at[place].set(take[:, best])
            leader = jnp.where(margin[:, best] > 0, best, leader)
            return (
                picks.at[place].set(best),
                probs,
                doubts[:, best],
                leader,
                alive & hidden[:, best],
                free.at[best].set(False),
            )

        picks = jnp.full(size, first, jnp.int32)
        probs = jnp.zeros((size, len(targets))).at[0].set(1)
        carry = (
            picks,
            probs,
            jnp.zeros(len(targets)),
            jnp.full(len(targets), first, jnp.int32),
            hidden[:, first],
            valid.at[first].set(False),
        )
        return lax.fori_loop(1, size, add, carry)[0]

    picks = grow(jnp.where(valid, hits, -1).argmax())
    return listed[picks]
