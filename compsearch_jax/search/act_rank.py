"""ActRank-Q: the baseline of Canal et al. (2019), after Jamieson and Nowak (2011)."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.numerics.safe import refuse_gradient
from compsearch_jax.search.arguments import check_counts, cube, history_size, plain_items
from compsearch_jax.search.on_host import bisectors, minimise, on_host
from compsearch_jax.search.strategy import MOST_REPEATS, Query, Status

# Ten times the solver's tolerance. A cut that leaves less than this on one side is none.
_THINNEST = 1e-6


class Polytope:
    """The x in the cube with plane · (x, 1) ≥ 0 for all `planes`, whose normals have length 1."""

    def __init__(self, planes: np.ndarray) -> None:
        dim = planes.shape[1] - 1
        walls = np.column_stack([np.vstack([np.eye(dim), -np.eye(dim)]), np.ones(2 * dim)])
        planes = np.vstack([planes, walls])
        self._normals, self._least = planes[:, :-1], -planes[:, -1]
        rows = np.column_stack([self._normals, -np.ones(len(planes))])
        ball = minimise(-np.eye(dim + 1)[-1], rows, self._least, -1, 1)
        ball = np.full(dim + 1, np.nan) if ball is None else ball
        self.centre, self._radius = ball[:-1], ball[-1]
        """Of the largest ball inside."""
        self._solved = 0

    def side_of_pair(self, near: list[float], far: list[float]) -> int:
        """`side` of their bisector. One that passes far off is settled without NumPy's overhead."""
        if self._solved > len(near):
            centre, reach = self._ball_around
            lead = math.dist(far, centre) ** 2 - math.dist(near, centre) ** 2
            if abs(lead) > 2 * reach * math.dist(near, far):
                return 1 if lead > 0 else -1
        return self.side(bisectors(np.array(near), np.array(far)))

    def side(self, plane: np.ndarray) -> int:
        """0 if `plane` cuts the polytope, or else the sign of plane · (x, 1) within it."""
        margin = plane[:-1] @ self.centre + plane[-1]
        sign = 1 if margin >= 0 else -1
        normal, offset = sign * plane[:-1], sign * plane[-1]
        if not normal.any() or not self._radius > _THINNEST:
            return sign
        if abs(margin) < self._radius - _THINNEST:
            return 0
        # A small polytope settles thousands of planes in a row, and its box settles most of them.
        if self._solved > len(normal) and (self._box * normal).min(0).sum() + offset > -_THINNEST:
            return sign
        self._solved += 1
        return 0 if normal @ self._lowest(normal) + offset < -_THINNEST else sign

    def _lowest(self, direction: np.ndarray) -> np.ndarray:
        point = minimise(direction, self._normals, self._least, -1, 1)
        return self.centre if point is None else point

    @functools.cached_property
    def _box(self) -> np.ndarray:
        axes = np.eye(len(self.centre))
        return np.array([[axis @ self._lowest(sign * axis) for axis in axes] for sign in (1, -1)])

    @functools.cached_property
    def _ball_around(self) -> tuple[list[float], float]:
        return self._box.mean(0).tolist(), math.dist(*self._box) / 2 + _THINNEST


class _State(NamedTuple):
    order: Any
    """The items ranked so far, the nearest first, and then the others."""
    ranked: Any
    bounds: Any
    """The next item belongs at one of these two places, or between them."""
    history: Any
    """The winner and the loser of each vote."""
    length: Any
    centre: Any


class ActRankSearch(Pytree):
    """Look for a point in [−1, 1]^dim, by ranking the items and asking only what is open.

    Items join the ranking in random order, by binary search. A comparison is asked only if its
    bisector cuts the polytope of the points that agree with all answers. The majority of `votes`
    answers becomes a hard constraint. The linear programs are solved on the host. No choice model
    is assumed, so pass `oracle=`.

    Args:
        items: The features, (items, dim). The search ends once all are ranked.
        votes: Q. Each answer counts as a query.
    """

    items: Any = dataclasses.field(repr=False)
    _: dataclasses.KW_ONLY
    votes: int = static(default=3)

    _work: ClassVar[str] = "host"

    def __post_init__(self) -> None:
        self._set(items=plain_items(self.items))
        self._set(votes=check_count("votes", self.votes, MOST_REPEATS))

    @property
    def box(self) -> Float[Array, "2 dim"]:
        """The lowest and the highest corner of the region that holds the target."""
        return cube(-1, self.items.shape[1], self.items.dtype)

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> _State:
        """Start from the cube, with room for the votes of `budget` queries, or else for 1,000."""
        order = jax.random.permutation(key, jnp.arange(len(self.items), dtype=jnp.int32))
        history = jnp.zeros((history_size(self, budget, self.votes), 2), jnp.int32)
        bounds, origin = jnp.array([0, 1], jnp.int32), jnp.zeros_like(self.items[0])
        return self._rank_on(_State(order, jnp.int32(1), bounds, history, jnp.int32(0), origin))

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: _State) -> Query:
        """Return the next open comparison: the new item, and one that is ranked."""
        places = jnp.stack([state.ranked, state.bounds.sum(dtype=jnp.int32) // 2])
        ids = state.order[jnp.where(state.ranked < len(self.items), places, jnp.int32([0, 1]))]
        return Query(ids, self.items[ids], repeats=self.votes)

    def tell(self, key: PRNGKeyArray, state: _State, query: Query, choice: ArrayLike) -> _State:
        """Take in how often each option of `ask`'s query was chosen. A tie constrains nothing."""
        self, state, query = refuse_gradient(self, state, query)
        return self._tell(key, state, check_counts(choice))

    @jax.jit
    def _tell(self, key: PRNGKeyArray, state: _State, counts: Array) -> _State:
        ids, middle = self.ask(key, state).ids, state.bounds.sum(dtype=jnp.int32) // 2
        room = len(state.history)
        settled = (
            (counts[0] != counts[1]) & (state.ranked < len(self.items)) & (state.length < room)
        )
        nearer = counts[0] > counts[1]
        answer = jnp.where(nearer, ids, ids[::-1])
        history = state.history.at[jnp.where(settled, state.length, room)].set(answer, mode="drop")
        bounds = jnp.where(
            nearer, state.bounds.at[1].set(middle), state.bounds.at[0].set(middle + 1)
        )
        bounds = jnp.where(settled, bounds, middle)
        length = state.length + settled.astype(state.length.dtype)
        return self._rank_on(state._replace(bounds=bounds, history=history, length=length))

    @jax.jit
    def _rank_on(self, state: _State) -> _State:
        return on_host(_rank_until_open, state, self.items, *state)

    def estimate(self, state: _State) -> Float[Array, "dim"]:
        """The centre of the largest ball in the polytope: its Chebyshev centre."""
        return state.centre

    def status(self, state: _State) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        status = jnp.where(state.length < len(state.history), Status.RUNNING, Status.HISTORY_FULL)
        status = jnp.where(state.ranked < len(self.items), status, Status.OUT_OF_ITEMS)
        return jnp.where(jnp.isnan(state.centre).any(), Status.BROKEN_DOWN, status).astype(
            jnp.int32
        )


def _rank_until_open(items: np.ndarray, *fields: np.ndarray) -> _State:
    """Go on with the binary searches for as long as the polytope settles each comparison."""
    state = _State(*fields)
    order, ranked, (low, high) = state.order, int(state.ranked), state.bounds.tolist()
    polytope = Polytope(bisectors(*items[state.history[: state.length].T]))
    while ranked < len(order):
        if low == high:
            order[low : ranked + 1] = np.roll(order[low : ranked + 1], 1)
            ranked, low, high = ranked + 1, 0, ranked + 1
            continue
        middle = (low + high) // 2
        side = polytope.side_of_pair(items[order[ranked]].tolist(), items[order[middle]].tolist())
        if side == 0:
            break
        low, high = (low, middle) if side > 0 else (middle + 1, high)
    return state._replace(ranked=ranked, bounds=np.array([low, high]), centre=polytope.centre)
