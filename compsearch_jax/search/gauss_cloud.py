"""GaussCloud-Q: the baseline of Canal et al. (2019), after Massimino and Davenport (2018)."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.models.anchors import squared_distances
from compsearch_jax.models.choice import check_choice
from compsearch_jax.numerics.batching import in_any_lane
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.numerics.reductions import highest
from compsearch_jax.numerics.safe import refuse_gradient
from compsearch_jax.search.arguments import check_ids, cube, history_size, plain_items
from compsearch_jax.search.on_host import bisectors, minimise, on_host
from compsearch_jax.search.strategy import Query, Status

_NU = 0.5
_MOST_STAGES, _MOST_ROUNDS = 64, 20


class _State(NamedTuple):
    centre: Float[Array, "dim"]
    """The estimate when this stage began."""
    history: Int[Array, "budget 2"]
    """The item chosen and the other, for each query. A query with no answer repeats an item."""
    length: Int[Array, ""]


class GaussCloudSearch(Pytree):
    """Look for a point in [−1, 1]^dim, by asking random pairs near the estimate.

    The budget falls into equal stages. Stage j draws points around the estimate at its start, with
    the items' largest deviation over 2^(j − 1), and shows the items nearest to them. The estimate
    is a ν-SVM's, which is solved on the host. No choice model is assumed, so pass `oracle=`.

    Args:
        items: The features, (items, dim). Any item may be shown again.
        stages: Q.
    """

    items: Any = dataclasses.field(repr=False)
    _: dataclasses.KW_ONLY
    stages: int = static(default=3)

    _work: ClassVar[str] = "host"

    def __post_init__(self) -> None:
        self._set(items=plain_items(self.items))
        self._set(stages=check_count("stages", self.stages, _MOST_STAGES))

    @property
    def box(self) -> Float[Array, "2 dim"]:
        """The lowest and the highest corner of the region that holds the target."""
        return cube(-1, self.items.shape[1], self.items.dtype)

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> _State:
        """Start at the origin. The stages divide `budget`, or else 1,000 queries."""
        history = jnp.zeros((history_size(self, budget), 2), jnp.int32)
        return _State(jnp.zeros_like(self.items[0]), history, jnp.int32(0))

    def _stage(self, state: _State) -> Int[Array, ""]:
        return jnp.minimum(state.length * self.stages // len(state.history), self.stages - 1)

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: _State) -> Query:
        """Return the next query."""
        noise = jax.random.normal(key, (2, len(state.centre)), state.centre.dtype)
        spread = jnp.ldexp(self.items.std(0).max(), -self._stage(state))
        probes = state.centre[None] + spread * noise
        to_first, to_second = squared_distances(self.items.T, probes)
        first = highest(-to_first)
        ids = jnp.stack([first, highest(-to_second.at[first].set(jnp.inf))])
        return Query(ids, self.items[ids])

    def tell(self, key: PRNGKeyArray, state: _State, query: Query, choice: ArrayLike) -> _State:
        """Take in that the option at position `choice` is the closer, or −1 for "can't tell"."""
        self, state, query = refuse_gradient(self, state, query)
        return self._tell(state, check_ids(query, len(self.items)), check_choice(choice, 2))

    @jax.jit
    def _tell(self, state: _State, ids: Array, choice: Array) -> _State:
        answer = jnp.where(choice == 1, ids[::-1], jnp.where(choice == 0, ids, 0))
        history = state.history.at[state.length].set(answer, mode="drop")
        after = _State(state.centre, history, jnp.minimum(state.length + 1, len(history)))
        begins = self._stage(after) > self._stage(state)
        centre = jax.lax.cond(in_any_lane(begins), self.estimate, lambda s: s.centre, after)
        return after._replace(centre=jnp.where(begins, centre, state.centre))

    @jax.jit
    def estimate(self, state: _State) -> Float[Array, "dim"]:
        """The point that minimises the soft-margin loss of all answers, clipped to the cube."""
        return on_host(_soft_margin_point, state.centre, self.items[state.history])

    def status(self, state: _State) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        full = state.length >= len(state.history)
        return jnp.where(full, Status.HISTORY_FULL, Status.RUNNING).astype(jnp.int32)


def _soft_margin_point(answers: np.ndarray) -> np.ndarray:
    """Minimise −νρ + mean ξ, where ξ ≥ 0 and plane·w ≥ ρ − ξ, over unit vectors w ∝ (x, 1).

    Noisy answers make the best ρ negative, where the usual ‖w‖ ≤ 1 would give w = 0. So w stays on
    the sphere, which is not convex: each round solves a linear program on the tangent plane at the
    last w, and cannot raise the loss.
    """
    planes = bisectors(answers[:, 0], answers[:, 1])
    planes = planes[planes.any(1)]
    count, size = planes.shape
    w = np.eye(size)[-1]
    costs = np.r_[np.zeros(size), -_NU, np.full(count, 1 / max(count, 1))]
    rows = np.block(
        [[np.zeros((1, size + 1 + count))], [planes, -np.ones((count, 1)), np.eye(count)]]
    )
    least, most = np.r_[1, np.zeros(count)], np.r_[1, np.full(count, np.inf)]
    low = np.r_[np.full(size - 1, -2), 1e-6, -np.inf, np.zeros(count)]
    high = np.r_[np.full(size, 2), np.full(count + 1, np.inf)]
    for _ in range(_MOST_ROUNDS if count else 0):
        rows[0, :size] = last = w
        solution = minimise(costs, rows, least, low, high, most)
        if solution is None:
            return np.full(size - 1, np.nan)
        w = solution[:size] / np.linalg.norm(solution[:size])
        if np.abs(w - last).max() < 1e-6:
            break
    return np.clip(w[:-1] / w[-1], -1, 1)
