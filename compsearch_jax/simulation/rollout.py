"""One whole search as a pure function."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from compsearch_jax.models.choice import Model
from compsearch_jax.models.oracles import Oracle, is_model
from compsearch_jax.numerics.batching import in_any_lane
from compsearch_jax.numerics.checks import as_floats, is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.pytree import Partition, Pytree
from compsearch_jax.search.strategy import Status, Strategy
from compsearch_jax.simulation import step
from compsearch_jax.simulation.setup import Setup, check_key, outside_box, prepare

STEP_FIELDS = ("ids", "choices", "estimates")
"""The fields that every `Trace` has with an entry for each step, and that files store."""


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
        return self.status == Status.FOUND.value

    @property
    def log_probs(self) -> Float[Array, "steps"] | None:
        """From `rollout(log_probs=True)`, each answer's log-probability under the oracle, (steps,).

        It is 0 after the end, and for the query that ends a search by showing its target. A
        repeated question has the sum over its answers. In any other trace this is None.
        """
        return None

    @property
    def outputs(self) -> PyTree[Array]:
        """From `rollout`, each `Query.outputs`, stacked over the steps; zeros after the end.

        It is None if the queries have none, and in a `Result`.
        """
        return None

    @property
    def answers(self) -> PyTree[Array]:
        """From `rollout`, the oracle's answers, stacked over the steps; zeros after the end.

        It is None if they are plain positions, which `choices` holds, and in a `Result`.
        """
        return None


class DetailedTrace(Trace):
    """A trace that holds `log_probs`, `outputs` or `answers`.

    It is a class of its own so that any other trace has five fields and five leaves, on which
    stored files and programs that take a trace apart rely.
    """

    log_probs: Float[Array, "steps"] | None = None
    outputs: PyTree[Array] = None
    answers: PyTree[Array] = None


class _Entry(NamedTuple):
    """What a trace keeps of one question."""

    ids: Int[Array, "k"]
    choice: Int[Array, ""]
    log_prob: Float[Array, ""] | None
    outputs: PyTree[Array]
    answer: PyTree[Array]


class _Standing(NamedTuple):
    """Where a search stands. It stays as it is once the search has ended."""

    questions: Int[Array, ""]
    status: Int[Array, ""]
    estimate: Float[Array, "dim"]


_Carry = tuple[step.Search, _Standing]


def rollout(
    key: PRNGKeyArray,
    search: Strategy,
    target: ArrayLike,
    budget: int = 64,
    *,
    oracle: Oracle | Model | str | None = None,
    stop: str | None = None,
    epsilon: ArrayLike | None = None,
    items: ArrayLike | None = None,
    log_probs: bool = False,
) -> Trace:
    """Run one search against a simulated oracle, under `jit`, `vmap` or `grad` if you wish.

    `target` is an item's id or a point, and the other arguments are those of `simulate`. Search i
    of `simulate(key, ...)` is `rollout(jax.random.fold_in(key, i), ...)` with the same target.
    With `log_probs=True` the trace also has each answer's log-probability under the oracle.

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
    if log_probs and not is_model(setup.oracle):
        raise BadArgument("log_probs", "needs a choice model, since other oracles only draw")
    return _rollout(Partition.of(setup), check_key(key), targets[0], bool(log_probs))


@functools.partial(jax.jit, static_argnames="with_log_probs")
def _rollout(parts: Partition, key: PRNGKeyArray, target: Array, with_log_probs: bool) -> Trace:
    setup = parts.join()
    repeats = step.count_repeats(setup)
    steps = -(-setup.budget // repeats)
    counter = jnp.int32 if steps * repeats < 2**31 else jnp.result_type(int)
    if steps * repeats > jnp.iinfo(counter).max:
        raise ValueError(
            "rollout counts 2³¹ queries or more only with jax_enable_x64; use simulate"
        )
    first = step.start(setup, key, target)

    def take_step(search: step.Search, running: Array) -> tuple[step.Search, Array, _Entry]:
        search, answer, status = step.advance(setup, search)
        log_prob = None
        if with_log_probs:
            answer = answer._replace(counts=jnp.where(running, answer.counts, 0))
            log_prob = step.answer_log_prob(setup, search, answer)
        return (
            search,
            status,
            _Entry(answer.ids, answer.choice, log_prob, answer.outputs, answer.whole),
        )

    blank = jax.eval_shape(lambda: take_step(first, jnp.bool_(True))[2])
    blank = jax.tree.map(jnp.zeros_like, blank)
    blank = blank._replace(ids=blank.ids - 1, choice=blank.choice - 1)

    def ask(search: step.Search, so_far: _Standing) -> tuple[step.Search, _Standing, _Entry]:
        running = so_far.status == Status.RUNNING.value
        search, status, entry = take_step(search, running)
        now = _Standing(search.questions, status, setup.search.estimate(search.state))
        now, entry = jax.tree.map(
            lambda new, old: jnp.where(running, new, old), (now, entry), (so_far, blank)
        )
        return search, now, entry

    def turn(carry: _Carry, _: None) -> tuple[_Carry, tuple[_Entry, Array]]:
        # Under `vmap`, the steps after the end of the longest search cost nothing.
        running = in_any_lane(carry[1].status == Status.RUNNING.value)
        search, now, entry = lax.cond(running, ask, lambda *same: (*same, blank), *carry)
        return (search, now), (entry, now.estimate)

    estimate = setup.search.estimate(first.state)
    before = _Standing(first.questions, jnp.int32(Status.RUNNING), estimate)
    (_, last), (entries, estimates) = lax.scan(turn, (first, before), length=steps)
    lost = setup.measures_error & (jnp.isnan(last.estimate).any() | _is_out_of_reach(setup, target))
    status = jnp.where(lost, jnp.int32(Status.BROKEN_DOWN), last.status)
    queries = jnp.minimum(last.questions.astype(counter) * repeats, setup.budget)
    course = queries, status, entries.ids, entries.choice, estimates
    details = entries.log_prob, entries.outputs, entries.answer
    if all(detail is None for detail in details):
        return Trace(*course)
    return DetailedTrace(*course, *details)


def _is_out_of_reach(setup: Setup, target: Array) -> Array:
    """Whether the target lies outside the strategy's box. A traced one has not been checked."""
    box = getattr(setup.search, "box", None)
    if box is None or not setup.measures_error:
        return jnp.bool_(False)
    point = target if setup.items is None or target.ndim else setup.items[target]
    if setup.origin is not None:
        point += setup.origin.sum(0)
    return outside_box(*as_floats(box, point)).any()
