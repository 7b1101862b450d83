"""A session's compiled steps: a strategy's methods for one search at a time, and its filter.

The keys are the simulator's. Among few items, moving an array to or from the device costs more than
a step. So the numbers of a step travel as one array, and a strategy among items is told no points.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.search.catalogue import ItemSearch
from compsearch_jax.search.strategy import Query, Status, Strategy
from compsearch_jax.simulation.step import start_key, step_keys


class Filter(NamedTuple):
    mask: Bool[np.ndarray, "items"]
    """A copy that cannot be written to, since the user may go on changing their own."""
    on_device: Bool[Array, "items"]

    @classmethod
    def of(cls, allowed: ArrayLike, count: int) -> Self:
        mask = np.array(allowed)
        if mask.dtype != bool or mask.shape != (count,):
            raise BadArgument(
                "allowed",
                f"needs True or False for each of the {count:,} items, got {mask.dtype} of "
                f"shape {mask.shape}; to allow a list of ids, pass np.isin(ids, wanted)",
            )
        if not mask.any():
            raise BadArgument("allowed", "excludes every item; pass None to allow all")
        mask.flags.writeable = False
        return cls(mask, jax.device_put(mask))


def takes_filters(search: Strategy) -> bool:
    """A user's subclass with a state or questions of its own could not be held to a filter."""
    if not isinstance(search, ItemSearch):
        return False
    methods = type(search).init, type(search).ask
    return all(method.__module__.startswith("compsearch_jax.") for method in methods)


def start(parts: Partition, seed: int) -> Any:
    return _start(parts, _packed(seed))


def ask(parts: Partition, seed: int, question: int, state: Any) -> tuple[int, list[int], Any]:
    """The `Status`, the options' rows, and the query unless those rows give it."""
    numbers, query = _ask(parts, _packed(seed, question), state)
    status, *rows = np.asarray(numbers).tolist()
    return status, rows, query


def tell(
    parts: Partition, seed: int, question: int, state: Any, rows: list[int], query: Any, choice: int
) -> Any:
    return _tell(parts, _packed(seed, question, choice, *rows), state, query)


def weigh(
    parts: Partition, log_mass: Float[Array, "items"], rows: list[int], choice: int
) -> Float[Array, "items"]:
    """The exact posterior of a `GaussSearch` after one more answer."""
    return _weigh(parts, _packed(choice, *rows), log_mass)


def _packed(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int64).astype(np.int32)  # A seed wraps, and `_key` undoes that.


def _key(numbers: Array) -> Array:
    return jax.random.key(numbers[0].astype(jnp.uint32))


@jax.jit
def _start(parts: Partition, numbers: Array) -> Any:
    """The state gets the form that a filter or `tell` would give it, so each step compiles once."""
    search = parts.join()
    state = search.init(start_key(_key(numbers)), budget=None)
    if takes_filters(search):
        state = search._restrict(state, jnp.ones(len(search.items), bool))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


@jax.jit
def _ask(parts: Partition, numbers: Array, state: Any) -> tuple[Array, Query | None]:
    search = parts.join()
    query = search.ask(step_keys(_key(numbers), numbers[1])[0], state)
    if getattr(query, "repeats", 1) != 1:
        raise ValueError("a session asks each question once; ActRankSearch needs votes=1")
    status = search.status(state) if hasattr(search, "status") else Status.RUNNING
    numbers = jnp.append(jnp.int32(status), jnp.asarray(query.ids, jnp.int32))
    return numbers, None if isinstance(search, ItemSearch) else query


@jax.jit
def _tell(parts: Partition, numbers: Array, state: Any, query: Query | None) -> Any:
    search = parts.join()
    query = search._catalogue.query(numbers[3:]) if query is None else query
    return search.tell(step_keys(_key(numbers), numbers[1])[2], state, query, numbers[2])


@jax.jit
def restrict(parts: Partition, state: Any, allowed: Bool[Array, "items"]) -> Any:
    return parts.join()._restrict(state, allowed)


@jax.jit
def first_log_mass(parts: Partition) -> Float[Array, "items"]:
    return parts.join()._first_log_mass()


@jax.jit
def _weigh(parts: Partition, numbers: Array, log_mass: Array) -> Array:
    return parts.join()._weigh(log_mass, numbers[1:], numbers[0])


@jax.jit
def log_scores(parts: Partition, state: Any) -> Array:
    return parts.join().log_scores(state)


@jax.jit
def estimate(parts: Partition, state: Any) -> Array:
    return parts.join().estimate(state)
