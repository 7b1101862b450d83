"""Information gain over a shortlist, on the exact posterior."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import cloud
from compsearch_jax.beliefs.discrete import masses
from compsearch_jax.beliefs.information import (
    information_or_hit,
    mutual_information,
    mutual_information_or_hit,
    probit_information,
)
from compsearch_jax.models.choice import Model, is_built_in
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.models.screens import FEW_DIMENSIONS, ScreenAnswers
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.pytree import static
from compsearch_jax.numerics.reductions import highest
from compsearch_jax.numerics.sampling import draw_evenly
from compsearch_jax.search.exact import ExactSearch, State
from compsearch_jax.search.pairs import add_best_options, best_in_blocks, count_pairs, nth_pair

_MOST_SHORTLIST, _MOST_DRAWS = 1024, 2**16
# Showing the target is worth its information and this many nats more, since it ends the search.
# From 0 to 20, the mean cost moved by about 1%.
_HIT_WORTH = 1.0
# So many pairs pass the closed form. Alone, it asks up to 6% more queries than the exact score.
_FINALISTS = 16
_DRAWS_FOR_MOMENTS = 64


class InformedSearch(ExactSearch):
    """Keep the exact posterior, and ask the most informative question from a shortlist.

    The shortlist holds items of the highest mass, and draws from the posterior. A pair's mutual
    information with the target is taken over further draws. Under Probit, a closed form in the
    posterior's moments first narrows the pairs to 16. Each option after the second is the best
    addition to those before.

    Args:
        items: The features, (items, dim).
        model: Any choice model, or its SPEC.
        options: From 2 to 16.
        shortlist: How many items are candidates.
        draws: At how many draws from the posterior each question is weighed.
        prior: A weight for each item, such as its popularity.
        repeat: Whether an item may be shown again in a later query.
        rule_out_shown: Whether an item that has been shown loses its mass. "This option is the
            target" then counts as an answer.

    >>> import compsearch_jax as cs
    >>> items = jax.random.uniform(jax.random.key(0), (1000, 5))
    >>> search = cs.InformedSearch(items, cs.Probit(sigma=0.11))
    >>> cs.simulate(jax.random.key(1), search, searches=200).mean_queries < 11.5
    True
    """

    shortlist: int = static()
    draws: int = static()

    def __init__(
        self,
        items: npt.ArrayLike,
        model: Model | str,
        *,
        options: int = 2,
        shortlist: int = 32,
        draws: int = 256,
        prior: ArrayLike | None = None,
        repeat: bool = False,
        rule_out_shown: bool = True,
    ) -> None:
        shown = {"options": options, "repeat": repeat, "rule_out_shown": rule_out_shown}
        sizes = {"shortlist": shortlist, "draws": draws}
        self._configure(items=items, model=model, prior=prior, **sizes, **shown)

    def _check(self) -> None:
        super()._check()
        self._set(shortlist=check_count("shortlist", self.shortlist, _MOST_SHORTLIST, least=4))
        self._set(draws=check_count("draws", self.draws, _MOST_DRAWS, least=2))

    @property
    def _has_closed_form(self) -> bool:
        """Whether `probit_information` describes the model, and would spare much of the work."""
        count, dim = self.items.shape
        is_probit = isinstance(self.model, Probit) and is_built_in(self.model)
        pays = count > self.shortlist > _FINALISTS and dim <= FEW_DIMENSIONS
        return is_probit and self._doubts is None and pays

    @property
    def _work(self) -> str:
        return "finalists" if self._has_closed_form and self.options == 2 else "shortlist"

    @lane_by_lane
    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        mass = masses(state.log_mass)
        list_key, draw_key = jax.random.split(key)
        listed = self._shortlist(list_key, state, mass)
        targets, weights = jnp.arange(len(mass), dtype=jnp.int32), mass
        if len(mass) > self.draws:
            targets = draw_evenly(draw_key, mass, self.draws)
            weights = jnp.full(self.draws, 1 / self.draws, mass.dtype)
        answers = self._answers(listed, targets)

        def worth(probs: list[Array], places: Sequence[Array]) -> Array:
            """`probs` may leave out the last option's."""
            probs = probs[: len(places) - 1]
            options = [listed[jnp.where(place < 0, places[0], place)] for place in places]
            valid = jnp.stack([state.allowed[one] for one in options]).all(0)
            valid &= jnp.stack([one != options[-1] for one in options[:-1]]).all(0)
            if not self.rule_out_shown:
                return jnp.where(valid, mutual_information(probs, weights), -jnp.inf)
            differs = [targets[None] != one[:, None] for one in options]
            hidden = functools.reduce(jnp.logical_and, differs)
            hits = [jnp.where(place < 0, 0, mass[listed[place]]) for place in places]
            gain = mutual_information_or_hit(probs, weights, hidden, hits)
            return jnp.where(valid, gain + _HIT_WORTH * sum(hits), -jnp.inf)

        count = len(listed)
        if self._has_closed_form:
            pairs = self._finalists(state, mass, listed, targets, weights)
        else:
            pairs = jnp.stack(nth_pair(jnp.arange(count_pairs(count), dtype=jnp.int32), count))

        def pair_worth(numbers: Array) -> Array:
            pair = list(pairs[:, numbers])
            return worth([answers.prob(*pair)], pair)

        places = pairs[:, best_in_blocks(pair_worth, pairs.shape[1], len(weights))]
        if isinstance(answers, ScreenAnswers):
            places = add_best_options(answers, worth, places, self.options, count, len(weights))
        for size in range(len(places) + 1, self.options + 1):  # A few are faster written out.
            extras = jnp.arange(count, dtype=jnp.int32)
            queries = jnp.column_stack([jnp.tile(places, (count, 1)), extras])
            log_probs = jax.vmap(answers.choice_log_probs, (0, None), 1)(
                queries, jnp.ones(size, bool)
            )
            places = queries[worth(list(jnp.exp(log_probs[:-1])), list(queries.T)).argmax()]
        return listed[places]

    def _finalists(
        self,
        state: State,
        mass: Float[Array, "items"],
        listed: Int[Array, "shortlist"],
        targets: Int[Array, "n"],
        weights: Float[Array, "n"],
    ) -> Int[Array, "2 finalists"]:
        """Places in `listed`: the best pair of each of some groups, were the posterior Gaussian."""
        if len(targets) < len(mass):  # The draws are evenly spaced, and so is a part of them.
            targets = targets[:: -(-len(targets) // _DRAWS_FOR_MOMENTS)]
            weights = jnp.full(len(targets), 1 / len(targets), mass.dtype)
        mean, root = cloud.moments(self._as_columns(targets), weights)
        gain = probit_information(self._catalogue.rows(listed) - mean[None], root, self.model.sigma)
        if self.rule_out_shown:
            hits = mass[listed, None], mass[None, listed]
            gain = information_or_hit(gain, hits) + _HIT_WORTH * sum(hits)
        allowed = state.allowed[listed]
        is_pair = allowed[:, None] & allowed[None] & (listed[:, None] > listed[None])
        gain = jnp.where(is_pair, gain, -jnp.inf)
        # Each pair stands once, in the column of its lower id. A group of columns sends one on.
        best = jnp.pad(gain.max(0), (0, -len(gain) % _FINALISTS), constant_values=-jnp.inf)
        groups = np.arange(_FINALISTS, dtype=np.int32)
        firsts = highest(best.reshape(-1, _FINALISTS)) * _FINALISTS + groups
        return jnp.stack([firsts, highest(gain)[firsts]])

    def _shortlist(
        self, key: PRNGKeyArray, state: State, mass: Float[Array, "items"]
    ) -> Int[Array, "shortlist"]:
        """The likeliest item of each of some groups, which needs no sort, and then draws."""
        if len(mass) <= self.shortlist:
            return jnp.arange(len(mass), dtype=jnp.int32)
        mass = jnp.where(state.allowed, mass, 0)
        groups = self.shortlist // 2
        table = jnp.pad(mass, (0, -len(mass) % groups)).reshape(-1, groups)
        leaders = highest(table) * groups + np.arange(groups, dtype=np.int32)
        return jnp.append(leaders, draw_evenly(key, mass, self.shortlist - groups))
