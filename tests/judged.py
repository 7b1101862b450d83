"""Simulated judgments, and their likelihoods in plain float64."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import choice_probs, log_kernel, pair_log_prob
from scipy import special

import compsearch_jax as cs


class OwnModel:
    """A user's model: logistic, for one triplet, with a NaN gradient where options meet."""

    def log_prob(self, anchor, near, far):
        lead = jnp.sum((far - anchor) ** 2) - jnp.sum((near - anchor) ** 2)
        return -jnp.logaddexp(0, -1.5 * lead / (2 * jnp.linalg.norm(near - far)))

    twin = cs.Logistic(1.5)


def questions(rng, items, count, width=3, popularity=1):
    """Rows of different items."""
    return np.argsort(rng.exponential(size=(count, items)) / popularity, 1)[:, :width]


def answers(rng, points, count, model, popularity=1):
    """Triplets from `model`, or exact ones if that is None."""
    rows = questions(rng, len(points), count, 3, popularity)
    chance = np.exp(pair_log_prob(model or cs.STE(), *points[rows.T]))
    swapped = (rng.random(count) if model else 0.5) > chance
    rows[swapped] = rows[swapped][:, [0, 2, 1]]
    return rows


def planted(seed, items=30, dim=2, count=2000, model=cs.Probit(0.4)):  # noqa: B008
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(items, dim))
    return points, answers(rng, points, count, model)


def crowd(seed, people=60, each=200, spread=0.0, random=0, size=0.7, items=40):
    """Two sets of triplets with who gave them, and the people's weights. The first few guess."""
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(0, size, (items, 3)), np.exp(rng.normal(0, spread, (people, 3)))

    def ask(count):
        who = np.repeat(np.arange(people), count)
        rows = questions(rng, items, len(who))
        anchor, near, far = points[rows.T]
        lead = (weights[who] * ((far - anchor) ** 2 - (near - anchor) ** 2)).sum(1)
        swapped = rng.random(len(who)) > np.where(who < random, 0.5, special.expit(lead))
        rows[swapped] = rows[swapped][:, [0, 2, 1]]
        return rows, who

    return ask(each), ask(5 * each), weights


def odd_ones(rng, points, count):
    """Rows with the odd one last, by the dot-product model."""
    rows = questions(rng, len(points), count)
    products = np.stack(
        [(points[rows[:, i - 1]] * points[rows[:, i - 2]]).sum(1) for i in range(3)]
    )
    odd = (products + rng.gumbel(size=products.shape)).argmax(0)
    return np.take_along_axis(rows, (odd[:, None] + [1, 2, 3]) % 3, 1)


def singled_out_probs(model, kind, three):
    """The probability that each of `three` is called the odd one, or the most central."""
    weights = []
    for item in range(3):
        one, (first, second) = three[item], np.delete(three, item, 0)
        kernel = log_kernel(model, np.linalg.norm(first - second))
        if kernel is not None:
            weights.append(kernel if kind == "odd-one-out" else -kernel)
        else:
            order = 1 if kind == "odd-one-out" else -1
            pairs = itertools.permutations([first, second])
            weights.append(sum(pair_log_prob(model, a, *[b, one][::order]) for a, b in pairs))
    lapse = model.lapse or 0
    return (1 - lapse) * special.softmax(weights) + lapse / 3


def row_log_prob(model, kind, shown, ranked):
    """`shown` holds the points of one row, without padding."""
    if kind in ("odd-one-out", "most-central"):
        return np.log(singled_out_probs(model, kind, shown)[2 if kind == "odd-one-out" else 0])
    total = 0
    for place in range(1, 1 + min(ranked, len(shown) - 2)):
        rivals = shown[1 + (place if kind == "ranking" else ranked) :]
        total += np.log(choice_probs(model, shown[0], np.vstack([shown[place], rivals]))[0])
    return total


def misfit(points, truth):
    """The error after alignment, as a share of the truth's spread."""
    offsets = cs.procrustes(points, truth, scale=True) - truth
    return np.sqrt(np.mean(offsets**2) / truth.var(0).mean())


def import_nnx():
    reason = f"flax's nnx cannot be imported beside JAX {jax.__version__}"
    return pytest.importorskip("flax.nnx", reason=reason, exc_type=ImportError)
