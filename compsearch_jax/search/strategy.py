"""What the engine expects of a strategy."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from compsearch_jax.numerics.pytree import Pytree, static

MOST_REPEATS = 2**24
"""Counts up to this are exact in float32."""


class Query(Pytree):
    """The options of one question.

    An id of −1 among real ones marks a position that is empty, since the items ran short. If all
    ids are −1, the options are free points and no items.

    A question with `repeats` above 1 is asked so many times, and each counts as a query. `tell`
    then gets how often each option was chosen. All queries of a strategy have the same `repeats`.

    `outputs` is any pytree of arrays that the strategy wants recorded with this question, such as
    the log-probability with which a policy drew it. `rollout` stacks them in `Trace.outputs`.
    """

    ids: Int[Array, "k"]
    points: Float[Array, "k dim"]
    repeats: int = static(default=1, kw_only=True)
    outputs: PyTree[Array] = dataclasses.field(default=None, kw_only=True)


def free_query(points: Float[Array, "k dim"], repeats: int = 1) -> Query:
    """A query whose options are no items."""
    return Query(jnp.full(len(points), -1, jnp.int32), points, repeats=repeats)


class Status(enum.IntEnum):
    """Where a search stands. The numbers are stored in result files, and never change."""

    RUNNING = 0
    FOUND = 1
    """The stopping rule was met."""
    OUT_OF_BUDGET = 2
    OUT_OF_ITEMS = 3
    HISTORY_FULL = 4
    BROKEN_DOWN = 5
    """A belief, a query, an estimate or the oracle's probability was not valid."""


class Strategy(Protocol):
    """A belief and a rule for the next query, as pure functions for one search.

    Any pytree with these four methods is a strategy, and yours need not inherit from this.
    `check_strategy` tests what the library relies on.

    Three more methods are optional: `log_scores(state)` ranks the items, `spread(state)` is the
    posterior's det(Σ)^(1/dim), and `status(state)` gives a `Status` other than `RUNNING` when the
    search cannot go on.
    """

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> Any:
        """The state before any answer: a pytree of arrays, with room for `budget` queries."""

    def ask(self, key: PRNGKeyArray, state: Any) -> Query:
        """The options to show next."""

    def tell(self, key: PRNGKeyArray, state: Any, query: Query, choice: Any) -> Any:
        """The state after the option at position `choice` was chosen, or −1 for "can't tell"."""

    def estimate(self, state: Any) -> Float[Array, "dim"]:
        """Where the target is thought to be."""
