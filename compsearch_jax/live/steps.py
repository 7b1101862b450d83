"""A strategy's methods, compiled for one search at a time, under the simulator's keys."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from compsearch_jax.numerics.partition import Partition
from compsearch_jax.search.strategy import Query, Status
from compsearch_jax.simulation.step import start_key, step_keys


@jax.jit
def start(parts: Partition, seed: Any) -> Any:
    """The first state. Its types are made firm, as `tell` would make them, to compile once."""
    state = parts.join().init(start_key(jax.random.key(seed)), budget=None)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


@jax.jit
def ask(parts: Partition, seed: Any, question: Any, state: Any) -> tuple[Query, Array]:
    """The query, and whether the search can go on."""
    search = parts.join()
    status = search.status(state) if hasattr(search, "status") else Status.RUNNING
    return search.ask(step_keys(jax.random.key(seed), question)[0], state), jnp.int32(status)


@jax.jit
def tell(parts: Partition, seed: Any, question: Any, state: Any, query: Query, choice: Any) -> Any:
    return parts.join().tell(step_keys(jax.random.key(seed), question)[2], state, query, choice)


@jax.jit
def log_scores(parts: Partition, state: Any) -> Array:
    return parts.join().log_scores(state)


@jax.jit
def estimate(parts: Partition, state: Any) -> Array:
    return parts.join().estimate(state)
