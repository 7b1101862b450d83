"""Learn one person's ranking of all items, starting from what is known of the crowd."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.beliefs.information import margin_information
from compsearch_jax.beliefs.taste import Population, Taste
from compsearch_jax.models.choice import check_choice
from compsearch_jax.models.hyperplane import STE
from compsearch_jax.numerics.checks import check_count, is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.numerics.reductions import highest
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.sampling import draw_pairs
from compsearch_jax.search.strategy import Query

UTILITIES = ("infogain", "random")
_MOST_SHORTLIST = 1024
_POOL, _FEW_ITEMS = 4096, 1000
_PAIRS_A_BLOCK = 2048
_REMEMBERED = 256
"""So many of the latest questions are not asked again, while there are others."""
_ASKED = 1.0
"""What a pair loses for each time that it was asked. No answer is worth so many nats."""


class State(NamedTuple):
    taste: Taste
    asked: Int[Array, "remembered 2"]
    """The latest first, padded with −1."""


class PreferenceSearch(Pytree):
    """Start a new person from the crowd, and ask which of two items they prefer.

    The belief is a Gaussian over their ideal point and their own quirks about the items shown.
    Each question is the pair of a shortlist whose answer says most about those.

    Args:
        fit: What `embed` gives for judgments of the kind `preference`. Ids are places in `fit.ids`.
        utility: `infogain`, or `random` for random pairs.
        shortlist: How many items are candidates. Where there are no more, all pairs are weighed.

    Attributes:
        items: The fit's points.
        prior, crowd: The fit's crowd, from which `simulate` draws its people.
        model: The fit's model, by which simulated people answer.

    >>> import compsearch_jax as cs
    >>> rows = [[0, 1], [1, 2], [0, 2]] * 4 + [[1, 0], [2, 1]]  # Winner and loser.
    >>> fit = cs.embed(jax.random.key(0), cs.Judgments(rows, kind="preference"))
    >>> session = cs.Session(cs.PreferenceSearch(fit))
    >>> [item for item, _ in session.best(3)]
    [0, 1, 2]
    """

    _population: Population
    utility: str = static()
    shortlist: int = static()

    _work: ClassVar[str] = "shortlist"

    def __init__(self, fit: Any, *, utility: str = "infogain", shortlist: int = 64) -> None:
        if getattr(fit, "crowd", None) is None:
            raise BadArgument(
                "fit",
                "must come from embed on judgments of the kind preference, or from its .npz, "
                f"since a .csv holds no crowd; got {type(fit).__name__}",
            )
        if utility not in UTILITIES:
            raise BadArgument("utility", f"must be one of {', '.join(UTILITIES)}; got {utility!r}")
        shortlist = check_count("shortlist", shortlist, _MOST_SHORTLIST, least=4)
        population = jax.tree.map(jnp.asarray, fit._population)
        self._set(_population=population, utility=utility, shortlist=shortlist)

    def replace(self, **changes: Any) -> PreferenceSearch:
        """Return a copy with some of the constructor's arguments changed."""
        given: dict[str, Any] = {"fit": self, "utility": self.utility, "shortlist": self.shortlist}
        return type(self)(**given | changes)

    @property
    def items(self) -> Float[Array, "items dim"]:
        return self._population.points

    @property
    def prior(self) -> Gaussian:
        return self._population.crowd

    @property
    def crowd(self) -> Gaussian:
        return self.prior

    @property
    def model(self) -> STE:
        return STE()

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> State:
        """Return the state of a person who has answered nothing."""
        return State(self._population.newcomer(), jnp.full((_REMEMBERED, 2), -1, jnp.int32))

    def ask(self, key: PRNGKeyArray, state: State) -> Query:
        """Return the next pair, in a random order, so that a habit of one side is only noise."""
        list_key, order_key = jax.random.split(key)
        if self.utility == "random":
            ids = self._random_pair(list_key, state)
        else:
            ids = self._best_pair(self._listed(list_key, state.taste), state)
        ids = jnp.where(jax.random.bernoulli(order_key), ids, ids[::-1])
        return Query(ids, self.items[ids])

    def tell(self, key: PRNGKeyArray, state: State, query: Query, choice: Any) -> State:
        """Return the state after the option at `choice` was preferred, or −1 for "can't tell"."""
        ids = self._checked(query.ids)
        if ids.shape != (2,):
            raise ValueError(f"a preference search is told of two items, got the ids {ids.shape}")
        return _tell(self._population, state, ids, check_choice(choice, 2))

    def replay(self, ids: ArrayLike, choices: ArrayLike) -> State:
        """The state of a person who made these `choices`, (steps,), among `ids`, (steps, 2).

        A step whose choice is −1 tells nothing, so the fields of a `Trace` can be passed as they
        are. For those of a whole `interview`, use `jax.vmap`.
        """
        ids, choices = (x if is_traced(x) else np.asarray(x) for x in (ids, choices))
        if np.ndim(choices) != 1 or np.shape(ids) != (np.size(choices), 2):
            shapes = f"{np.shape(ids)} and {np.shape(choices)}"
            raise ValueError(
                f"ids and choices have the shapes (steps, 2) and (steps,), got {shapes}"
            )
        is_whole = jnp.result_type(choices).kind in "biu"
        if not is_whole or not (is_traced(choices) or np.isin(choices, (-1, 0, 1)).all()):
            raise BadArgument("choices", 'are positions: 0, 1, or −1 for "can\'t tell"')
        if not is_traced(ids, choices):
            self._checked(np.asarray(ids)[np.asarray(choices) >= 0])
        ids, choices = jnp.asarray(ids, jnp.int32), jnp.asarray(choices, jnp.int32)
        return _replay(self.init(jax.random.key(0)), self._population, ids, choices)

    def estimate(self, state: State) -> Float[Array, "dim"]:
        """The mean of the person's ideal point."""
        return state.taste.belief.mean[: self.items.shape[1]]

    def spread(self, state: State) -> Float[Array, ""]:
        """det(Σ)^(1/dim) of the person's ideal point."""
        dim = self.items.shape[1]
        return jnp.exp(jnp.linalg.slogdet(state.taste.belief.cov[:dim, :dim])[1] / dim)

    def log_scores(self, state: State) -> Float[Array, "items"]:
        """The person's expected utility of each item, up to a constant. Higher is preferred."""
        return self._population.expected(state.taste)

    def prob(self, state: State, first: ArrayLike, second: ArrayLike) -> Float[Array, "..."]:
        """The probability that the person prefers `first` to `second`. These ids broadcast."""
        first, second = jnp.broadcast_arrays(self._checked(first), self._checked(second))
        pairs = jnp.stack([first.ravel(), second.ravel()], 1)
        return _probs(self._population, state.taste, pairs).reshape(first.shape)

    def _checked(self, ids: ArrayLike) -> Int[Array, "..."]:
        given: Any = jnp.asarray(ids) if is_traced(ids) else np.asarray(ids)
        is_whole, count = given.dtype.kind in "iu", len(self.items)
        if not is_whole or not (is_traced(given) or ((given >= 0) & (given < count)).all()):
            raise ValueError(f"ids are places in fit.ids, from 0 to {count - 1:,}; got {ids}")
        return jnp.asarray(given, jnp.int32)

    def _listed(self, key: PRNGKeyArray, taste: Taste) -> Int[Array, "shortlist"]:
        """Items at both ends of directions in which the ideal point is unsure, and random ones.

        Those at the ends tell most at first. Later the belief is sure of their order, and a pair
        among the rest is closer to even.
        """
        count, dim = self.items.shape
        if count <= self.shortlist:
            return jnp.arange(count, dtype=jnp.int32)
        pool_key, direction_key, rest_key = jax.random.split(key, 3)
        pool = jnp.arange(count, dtype=jnp.int32)
        if count > _POOL:
            pool = jax.random.randint(pool_key, (_POOL,), 0, count, jnp.int32)
        root = taste.belief._root[:dim]
        noise = jax.random.normal(direction_key, (root.shape[1], self.shortlist // 4), root.dtype)
        along = matmul(self.items[pool], matmul(root, noise))
        ends = pool[jnp.append(highest(along), highest(-along))]
        rest = jax.random.randint(rest_key, (self.shortlist - len(ends),), 0, count, jnp.int32)
        return jnp.append(ends, rest)

    def _best_pair(self, listed: Int[Array, "n"], state: State) -> Int[Array, "2"]:
        mean, root, rest = self._population.utilities(state.taste, listed)
        root = root - root.mean(0, keepdims=True)
        own = jnp.square(root).sum(1)
        variance = jnp.maximum(own[:, None] + own[None] - 2 * matmul(root, root.T), 0)
        # Among few items a quirk is worth learning. Among many it says nothing of the others.
        free, worth = rest[:, None] + rest[None], min(_FEW_ITEMS / len(self.items), 1.0)
        noise = self._population.noise**2 + (1 - worth) * free
        gain = margin_information(mean[:, None] - mean[None], variance + worth * free, noise)
        first, second = ((ids[:, None] == listed[None]).astype(gain.dtype) for ids in state.asked.T)
        times = matmul(first.T, second)
        gain = gain - _ASKED * (times + times.T)
        best = highest(jnp.where(listed[:, None] < listed[None], gain, -jnp.inf).ravel())
        return listed[jnp.stack(jnp.divmod(best, len(listed)))]

    def _random_pair(self, key: PRNGKeyArray, state: State) -> Int[Array, "2"]:
        """The first of some draws that has not been asked."""
        pairs = jnp.sort(draw_pairs(key, len(self.items), self.shortlist).T, 1)
        times = (pairs[:, None] == jnp.sort(state.asked, 1)[None]).all(2).sum(1)
        return pairs[times.argmin()]

    def __repr__(self) -> str:
        items, dim = self.items.shape
        return f"PreferenceSearch({items:,} items, dim {dim}, utility={self.utility!r})"


@jax.jit
def _tell(population: Population, state: State, ids: Int[Array, "2"], choice: Array) -> State:
    told = population.updated(state.taste, jnp.where(choice == 1, ids[::-1], ids))
    # What is traced has not been checked, and JAX would clamp it.
    is_valid = ((ids >= 0) & (ids < len(population.points))).all() & (choice <= 1)
    told = told._replace(
        belief=told.belief.replace(mean=jnp.where(is_valid, told.belief.mean, jnp.nan))
    )
    taste = jax.tree.map(lambda new, old: jnp.where(choice < 0, old, new), told, state.taste)
    return State(taste, jnp.vstack([ids, state.asked[:-1]]))


@jax.jit
def _replay(first: State, population: Population, ids: Array, choices: Array) -> State:
    return lax.scan(lambda state, x: (_tell(population, state, *x), None), first, (ids, choices))[0]


@jax.jit
def _probs(population: Population, taste: Taste, pairs: Int[Array, "pairs 2"]) -> Array:
    """NaN for an id out of range, which is not checked while it is traced."""
    one = functools.partial(population.log_prob, taste)
    log_probs = lax.map(one, pairs, batch_size=_PAIRS_A_BLOCK)
    is_known = ((pairs >= 0) & (pairs < len(population.points))).all(1)
    return jnp.where(is_known, jnp.exp(log_probs), jnp.nan)
