"""What the engine expects of a strategy."""

import enum
from typing import Any, Protocol

from jaxtyping import Array, Float, Int, PRNGKeyArray

from compsearch_jax.numerics.pytree import Pytree


class Query(Pytree):
    """The options of one question.

    An id of −1 among real ones marks a position that is empty, since the items ran short. If all
    ids are −1, the options are free points and no items.
    """

    ids: Int[Array, "k"]
    points: Float[Array, "k dim"]


class Status(enum.IntEnum):
    """Where a search stands. The numbers are stored in result files, and never change."""

    RUNNING = 0
    FOUND = 1
    OUT_OF_BUDGET = 2
    OUT_OF_ITEMS = 3
    HISTORY_FULL = 4
    BROKEN_DOWN = 5
    """A belief, a query, an estimate or the oracle's probability was not valid."""


class Strategy(Protocol):
    """A belief and a rule for the next query, as pure functions for one search.

    Two more methods are optional: `log_scores(state)` ranks the items, and `status(state)` gives
    a `Status` other than `RUNNING` when the search cannot go on.
    """

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> Any: ...

    def ask(self, key: PRNGKeyArray, state: Any) -> Query: ...

    def tell(self, key: PRNGKeyArray, state: Any, query: Query, choice: Any) -> Any: ...

    def estimate(self, state: Any) -> Float[Array, "dim"]: ...
