"""Search with backtracking and hypothesis tests: Algorithms 6 and 7 of Chumbalov (2023)."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.models.distance import CKL, GammaCKL
from compsearch_jax.numerics.checks import check_count, check_number, is_traced
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.search.arguments import check_counts, cube, take_model
from compsearch_jax.search.strategy import MOST_REPEATS, Query, free_query

# In edges of the region X: the edge of S, which the cells tile, and the step between children.
_SURROUND, _TILE = 1.5, 0.25


class _State(NamedTuple):
    centre: Float[Array, "dim"]
    edge: Float[Array, ""]
    cell: Int[Array, ""]
    """The next to be tested."""
    lowest: Int[Array, "dim"]
    highest: Int[Array, "dim"]
    """The bounding box of the accepted cells. It is empty while `lowest` is the higher."""


class BacktrackSearch(Pytree):
    """Look for a point in [0, 1]^dim, by halving a cube or going back to a larger one.

    A stage tiles the cube's surroundings with cells, and tests for each whether it holds the
    target, by asking one question many times. If a cube of half the edge holds all cells that
    pass, the search proceeds to it. Otherwise it backtracks to four times the edge.

    The error provably falls exponentially, but a stage takes `queries_a_stage` queries: tens of
    millions in two dimensions, and billions in three.

    Args:
        dim: 2 or 3.
        model: The `GammaCKL` or `CKL` model that the search assumes, or its SPEC.
        error: A bound on the probability that any test of a stage is wrong.
        repeats: How often each question is asked; by default often enough for `error`. A model
            that is traced needs it given.

    >>> import compsearch_jax as cs
    >>> search = cs.BacktrackSearch(2, cs.GammaCKL(5))
    >>> target = jnp.array([0.3, 0.8])
    >>> trace = cs.rollout(jax.random.key(0), search, target, budget=3 * search.queries_a_stage)
    >>> bool(jnp.abs(trace.estimates[-1] - target).max() <= 2**-4)
    True
    """

    dim: int = static()
    model: Any
    _: dataclasses.KW_ONLY
    error: float = static(default=0.05)
    repeats: Any = static(default=None)

    def __post_init__(self) -> None:
        self._set(model=take_model(self.model, type(self).__name__, GammaCKL, CKL))
        check_dim(self.dim)
        self._set(dim=int(self.dim), error=check_number("error", self.error, most=1, zero=False))
        repeats = self._enough_repeats() if self.repeats is None else self.repeats
        self._set(repeats=check_count("repeats", repeats, MOST_REPEATS))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some arguments changed, and `repeats` set anew for a new test."""
        anew = changes.keys() & {"dim", "model", "error"} and not is_traced(changes)
        return super().replace(**({"repeats": None} if anew else {}) | changes)

    @property
    def box(self) -> Float[Array, "2 dim"]:
        """The lowest and the highest corner of the region that holds the target."""
        return cube(0, self.dim)

    @property
    def queries_a_stage(self) -> int:
        """The number of queries from one decision to the next."""
        return self._side**self.dim * self.repeats

    @property
    def _uncertain_radius(self) -> float:
        """r_u of Lemma 4, in half edges of a cell."""
        return 1 + (self.dim + math.sqrt(self.dim**3 + self.dim**2 - self.dim)) / (self.dim - 1)

    @property
    def _side(self) -> int:
        """Cells along an edge of S, each smaller than 1/(8 r_u)."""
        return math.floor(_SURROUND * 8 * self._uncertain_radius) + 1

    def _bounds(self) -> tuple[Array, Array]:
        """How likely a cell's centre is chosen: at least if it holds the target, at most if far."""
        axis = np.eye(self.dim)[0]
        targets = np.stack([np.ones(self.dim), -self._uncertain_radius * axis])
        inside, far = jnp.exp(self.model.log_prob(targets, 0 * axis, (1 + self.dim) * axis))
        return inside, far

    def _enough_repeats(self) -> int:
        from scipy.stats import binom  # Slow to import, and most runs need none of it.

        if is_traced(self.model):
            raise ValueError("a model that is traced cannot size the test; pass repeats=")
        with jax.ensure_compile_time_eval():
            bounds = self._bounds()
            inside, far, threshold = map(float, (*bounds, _threshold(*bounds)))
        counts = np.unique(np.geomspace(1, MOST_REPEATS, 5000).astype(int))
        most_rejected = np.floor(threshold * counts)
        wrong = np.maximum(
            binom.cdf(most_rejected, counts, inside), binom.sf(most_rejected, counts, far)
        )
        (enough,) = np.nonzero(wrong <= self.error / self._side**self.dim)
        if not len(enough):
            raise ValueError(
                f"under this model a test needs over {MOST_REPEATS:,} repeats: the answers near a "
                "cell are too noisy, or too sure, to differ from those far away"
            )
        return int(counts[enough[0]])

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> _State:
        """Start from the whole cube. The state holds no history."""
        return self._enter(self.box.mean(0), jnp.ones(()))

    def _enter(self, centre: Array, edge: Array) -> _State:
        nowhere = jnp.full(self.dim, self._side, jnp.int32), jnp.full(self.dim, -1, jnp.int32)
        return _State(centre, edge, jnp.int32(0), *nowhere)

    def _place(self, cell: Array) -> Int[Array, "dim"]:
        return cell // self._side ** jnp.arange(self.dim, dtype=jnp.int32) % self._side

    def _offset(self, place: Array, like: Array) -> Array:
        """From the region's centre to a place on the grid, in edges of the region."""
        return _SURROUND * (place.astype(like.dtype) / self._side - 0.5)

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: _State) -> Query:
        """Return the question of Lemma 4: the next cell's centre, and a point beside the cell."""
        centre = self._place(state.cell).astype(state.edge.dtype) + 0.5
        beside = np.outer([0, 1 + self.dim], np.eye(self.dim)[0]) / 2
        offsets = self._offset(centre[None] + beside.astype(centre.dtype), state.edge)
        return free_query(state.centre[None] + state.edge * offsets, self.repeats)

    def tell(self, key: PRNGKeyArray, state: _State, query: Query, choice: ArrayLike) -> _State:
        """Take in how often each option was chosen. With no answer, the cell is asked again."""
        return self._tell(state, check_counts(choice))

    @jax.jit
    def _tell(self, state: _State, counts: Array) -> _State:
        votes, total = (count.astype(float) for count in (counts[0], counts.sum()))
        accepted, place = votes > _threshold(*self._bounds()) * total, self._place(state.cell)
        state = state._replace(
            cell=state.cell + counts.any().astype(jnp.int32),
            lowest=jnp.where(accepted, jnp.minimum(state.lowest, place), state.lowest),
            highest=jnp.where(accepted, jnp.maximum(state.highest, place), state.highest),
        )
        done = state.cell == self._side**self.dim
        return jax.tree.map(lambda new, old: jnp.where(done, new, old), self._decide(state), state)

    def _decide(self, state: _State) -> _State:
        """Once all cells are tested, proceed to the child that holds those accepted, or go back."""
        low, high = (self._offset(x, state.edge) for x in (state.lowest, state.highest + 1))
        child = jnp.clip(jnp.round((low + high) / 2 / _TILE), -2, 2) * _TILE
        proceeds = ((low < high) & (child - _TILE <= low) & (high <= child + _TILE)).all()
        centre = jnp.where(proceeds, state.centre + state.edge * child, state.centre)
        edge = state.edge * jnp.where(proceeds, 0.5, 4)
        return self._enter(jnp.where(edge >= 1, 0.5, centre), jnp.minimum(edge, 1))

    def estimate(self, state: _State) -> Float[Array, "dim"]:
        """The centre of the region."""
        return state.centre

    def spread(self, state: _State) -> Float[Array, ""]:
        """The variance of a coordinate that is uniform in the region."""
        return state.edge**2 / 12


def check_dim(dim: int) -> None:
    if dim not in (2, 3):
        raise ValueError(
            f"backtrack works in 2 or 3 dimensions, got {dim}: its test is undefined in one, and "
            "a stage in four has 16 million cells; use backtrack-heuristic or particle"
        )


def _threshold(inside: Array, far: Array) -> Array:
    """The share of answers that is as likely under either probability."""
    against = jnp.log1p(-far) - jnp.log1p(-inside)
    return against / (against + jnp.log(inside / far))
