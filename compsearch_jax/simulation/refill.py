"""Give the lanes whose searches have ended the next tickets."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from compsearch_jax.numerics.running import list_places, running_total
from compsearch_jax.simulation.sizes import Sizes

T = TypeVar("T")


class Pool(NamedTuple, Generic[T]):
    searches: T
    rows: Int[Array, "lanes"]
    """The row of each lane's search in the outcomes, or one past the last row if it is idle."""
    used: Int[Array, ""]
    """How many tickets have been taken."""


def refill(pool: Pool[T], start: Callable[[Array], T], issued: Array, sizes: Sizes) -> Pool[T]:
    """`start` begins the search of a ticket, and the first `issued` tickets are real."""
    idle = sizes.lanes + sizes.tickets

    def has_work(pool: Pool[T]) -> Array:
        return (pool.rows == idle).any() & (pool.used < issued)

    def refill_some(pool: Pool[T]) -> Pool[T]:
        """Write only the lanes that start anew, since a state may be large."""
        turn = jnp.arange(sizes.refills, dtype=jnp.int32)
        free = running_total(pool.rows == idle)
        starts = (pool.rows == idle) & (pool.used + free <= issued)
        lanes = list_places(starts, free - 1, jnp.full_like(turn, sizes.lanes))
        tickets = jnp.minimum(pool.used + turn, sizes.tickets - 1)
        searches, rows = jax.tree.map(
            lambda old, new: old.at[lanes].set(new, mode="drop"),
            (pool.searches, pool.rows),
            (jax.vmap(start)(tickets), sizes.lanes + tickets),
        )
        used = pool.used + jnp.minimum(free[-1], sizes.refills)
        return Pool(searches, rows, jnp.minimum(used, issued))

    def refill_all(pool: Pool[T]) -> Pool[T]:
        """Choose in each lane between the old state and a new one, which takes few launches."""
        next_ticket = pool.used + running_total(pool.rows == idle)
        starts = (pool.rows == idle) & (next_ticket <= issued)
        tickets = jnp.clip(next_ticket - 1, 0, sizes.tickets - 1)
        searches, rows = jax.tree.map(
            lambda old, new: jax.vmap(jnp.where)(starts, new, old),
            (pool.searches, pool.rows),
            (jax.vmap(start)(tickets), sizes.lanes + tickets),
        )
        return Pool(searches, rows, jnp.minimum(next_ticket[-1], issued))

    once = refill_all if sizes.refills == sizes.lanes else refill_some
    return lax.while_loop(has_work, once, pool) if sizes.refills_in_a_loop else once(pool)
