"""Algorithms that step on an objective: pure `init` and `step` over a small state."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from jaxtyping import Array, Float, PRNGKeyArray

from compsearch_jax.embedding.objectives.loss import Minibatch, Parameters

State = TypeVar("State")


class Info(NamedTuple):
    """What a step saw. It is no part of the state."""

    loss: Float[Array, ""]


class Kernel(NamedTuple, Generic[State]):
    init: Callable[[PRNGKeyArray, Parameters], State]
    step: Callable[[PRNGKeyArray, State, Minibatch], tuple[State, Info]]
