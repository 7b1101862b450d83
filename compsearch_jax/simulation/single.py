"""One whole search as a pure function."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.batching import in_any_lane
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.partition import Partition
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.search.strategy import Status, Strategy
from compsearch_jax.simulation import step
from compsearch_jax.simulation.setup import check_key, prepare

STEP_FIELDS = ("ids", "choices", "estimates")
"""The fields of a `Trace` that have an entry for each step."""


class Trace(Pytree):
    """The course of a search. In a `Result`, each field leads with an axis over the searches.

    Attributes:
        queries: How many queries were asked. A question that is repeated counts each time here,
            and is one step below.
        status: The `Status` with which the search ended.
        ids: The options of each query, (steps, k); −1 after the end.
        choices: The position chosen, (steps,); −1 after the end.
        estimates: The estimate after each answer, (steps, dim); the last one after the end.
    """

    queries: Any
    status: Any
    ids: Any
    choices: Any
    estimates: Any

    @property
    def found(self) -> Any:
        """Whether the search found its target."""
        return self.status == Status.FOUND


def rollout(
    key: PRNGKeyArray,
    search: Strategy,
    target: ArrayLike,
    budget: int = 64,
    *,
    oracle: Model | None = None,
    stop: str | None = None,
    epsilon: ArrayLike | None = None,
    items: ArrayLike | None = None,
) -> Trace:
    """Run one search against a simulated oracle, under `jit`, `vmap` or `grad` if you wish.

    `target` is an item's id or a point, and the other arguments are those of `simulate`. Search i
    of `simulate(key, ...)` is `rollout(jax.random.fold_in(key, i), ...)` with the same target.

    >>> import compsearch_jax as cs
    >>> items = jax.random.uniform(jax.random.key(0), (100, 3))
    >>> search = cs.GaussSearch(items, cs.Probit(sigma=0.05))
    >>> trace = cs.rollout(jax.random.key(1), search, 7, budget=50)
    >>> bool(trace.found), 7 in trace.ids[trace.queries - 1]
    (True, True)
    """
    targets = (jnp.asarray(target) if is_traced(target) else np.asarray(target))[None]
    rule: Any = {"stop": stop, "epsilon": epsilon, "budget": budget}
    setup, targets = prepare(search, targets, oracle=oracle, items=items, **rule)
    return _rollout(Partition.of(setup), check_key(key), targets[0])


@jax.jit
def _rollout(parts: Partition, key: PRNGKeyArray, target: Array) -> Trace:
    setup = parts.join()
    repeats = step.count_repeats(setup)
    steps = -(-setup.budget // repeats)
    counter = jnp.int32 if steps * repeats < 2**31 else jnp.result_type(int)
    if steps * repeats > jnp.iinfo(counter).max:
        raise ValueError(
            "rollout counts 2³¹ queries or more only with jax_enable_x64; use simulate"
        )
    first = step.start(setup, key, target)
    blank = jax.eval_shape(lambda: step.advance(setup, first)[1])
    blank = jax.tree.map(lambda like: jnp.full(like.shape, -1, like.dtype), blank)

    def ask(search: step.Search, so_far: Trace) -> tuple[step.Search, Trace]:
        search, answer, status = step.advance(setup, search)
        now = Trace(search.questions, status, *answer, setup.search.estimate(search.state))
        running = so_far.status == Status.RUNNING
        return search, jax.tree.map(lambda new, old: jnp.where(running, new, old), now, so_far)

    def turn(carry: tuple[step.Search, Trace], _: None) -> tuple[Any, Any]:
        search, so_far = carry[0], carry[1].replace(ids=blank.ids, choices=blank.choice)
        # Under `vmap`, the steps after the end of the longest search cost nothing.
        running = in_any_lane(so_far.status == Status.RUNNING)
        search, now = lax.cond(running, ask, lambda *same: same, search, so_far)
        return (search, now), (now.ids, now.choices, now.estimates)

    estimate = setup.search.estimate(first.state)
    before = Trace(first.questions, jnp.int32(Status.RUNNING), blank.ids, blank.choice, estimate)
    (_, last), course = lax.scan(turn, (first, before), length=steps)
    lost = setup.measures_error & jnp.isnan(last.estimates).any()
    queries = jnp.minimum(last.queries.astype(counter) * repeats, setup.budget)
    return Trace(queries, jnp.where(lost, jnp.int32(Status.BROKEN_DOWN), last.status), *course)
