"""Each check of `check_model` and `check_strategy` can fail, and says why."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import log_sigmoid
from reference import uniform_items

import compsearch_jax as cs

ITEMS, CALLS = jnp.asarray(uniform_items(20, 2)), itertools.count()


class Mine:
    def __init__(self, log_prob):
        self.log_prob = log_prob


class Weighted(NamedTuple):
    weights: jax.Array

    def log_prob(self, anchor, near, far):
        return log_sigmoid(self.weights @ ((far - anchor) ** 2 - (near - anchor) ** 2))


def lead(anchor, near, far):
    return ((far - anchor) ** 2 - (near - anchor) ** 2).sum()


def size(vector):
    return jnp.abs(vector).sum()


BROKEN_MODELS = {
    "have a log_prob method": None,
    "cannot run under jit": lambda *x: 0.0 if lead(*x) > 0 else -np.inf,
    "raised TypeError.*three points": lambda anchor, options: 0.0,
    "one float for one triplet": lambda a, n, f: log_sigmoid(n - f),
    "only what jax.grad supports": lambda *x: jax.lax.while_loop(
        lambda y: y > 0, lambda y: y - 1, lead(*x)
    ),
    "different values": lambda *x: log_sigmoid(lead(*x) * next(CALLS) ** 4 % 7),
    "at most 0": lambda *x: jax.nn.sigmoid(lead(*x)),
    "sum to .* and not to 1": lambda *x: log_sigmoid(lead(*x) + 1),
    "NaN where an option lies on": lambda a, n, f: log_sigmoid(lead(a, n, f) + 0 / size(n - a)),
    "NaN where the two options": lambda a, n, f: log_sigmoid(lead(a, n, f) + 0 / size(n - f)),
    "prefers the farther": lambda *x: log_sigmoid(-lead(*x)),
    "gradient that is not finite": lambda *x: log_sigmoid(lead(*x) + jnp.sqrt(0 * x[0][0])),
}


@pytest.mark.parametrize("cause", BROKEN_MODELS)
def test_a_broken_model_is_told_why(cause):
    with pytest.raises(ValueError, match=cause):
        cs.check_model(Mine(BROKEN_MODELS[cause]))


def test_a_model_is_tried_in_its_own_dimension_or_on_given_items():
    model = Weighted(np.arange(5, dtype=np.float32))
    assert cs.check_model(model) is None
    assert cs.check_model(model, items=uniform_items(3, 5)) is None
    with pytest.raises(ValueError, match=r"Weighted\.log_prob raised TypeError.*pass items="):
        cs.check_model(model, items=ITEMS)
    with pytest.raises(ValueError, match="three distinct points"):
        cs.check_model(model, items=np.ones((9, 5)))


def query(*ids):
    return cs.Query(jnp.array(ids), ITEMS[jnp.array(ids)])


class KeepTheWinner:
    """The winner stands last, so "can't tell" rightly does what choosing the last option does."""

    items = ITEMS

    def __init__(self, **methods):
        vars(self).update(methods)

    def init(self, key, budget=None):
        return 0

    def ask(self, key, winner):
        return query((winner + 1) % len(ITEMS), winner)

    def tell(self, key, winner, query, choice):
        return jnp.where(choice < 0, winner, query.ids[choice])

    def estimate(self, winner):
        return ITEMS[winner]


BROKEN_STRATEGIES = {
    "needs the method ask": {"ask": None},
    r"init raised TypeError.*init\(key, budget=": {"init": lambda key: 0},
    "ask cannot run under jit": {"ask": lambda key, state: query(0, int(state))},
    r"must return cs\.Query": {"ask": lambda *_: (jnp.arange(2), ITEMS[:2])},
    "as arrays": {"ask": lambda *_: cs.Query([0, 1], ITEMS[:2])},
    "integer ids": {"ask": lambda *_: cs.Query(jnp.zeros(2), ITEMS[:2])},
    "a point for each id": {"ask": lambda *_: cs.Query(jnp.arange(2), ITEMS[:3])},
    "points that are not finite": {"ask": lambda *_: cs.Query(jnp.arange(2), ITEMS[:2] / 0)},
    "different queries": {"ask": lambda *_: query(next(CALLS) % 2, 5)},
    "a row of the items": {"ask": lambda *_: query(0, 20)},
    "one twice": {"ask": lambda *_: query(3, 3)},
    "other points": {"ask": lambda *_: cs.Query(jnp.arange(2), ITEMS[2:4])},
    "built like that of init": {"tell": lambda *_: None},
    "int32.* into .*float32": {"tell": lambda *_: 0.5},
    "-1 for the last option": {"tell": lambda key, state, query, choice: query.ids[choice]},
    "estimate must return one point": {"estimate": lambda state: ITEMS},
    "estimate is NaN.*a choice": {"estimate": lambda state: ITEMS[0] * jnp.nan},
    "a score for each item": {"log_scores": lambda state: jnp.zeros(3)},
    "spread is NaN.*can't tell": {"tell": lambda *x: x[3], "spread": jnp.sqrt},
    r"Return a cs\.Status": {"status": lambda state: 17},
    "is BROKEN_DOWN": {"status": lambda state: cs.Status.BROKEN_DOWN},
}


@pytest.mark.parametrize("cause", BROKEN_STRATEGIES)
def test_a_broken_strategy_is_told_why(cause):
    with pytest.raises(ValueError, match=cause):
        cs.check_strategy(KeepTheWinner(**BROKEN_STRATEGIES[cause]))


def test_a_sound_strategy_of_a_plain_class_passes():
    assert cs.check_strategy(KeepTheWinner()) is None
