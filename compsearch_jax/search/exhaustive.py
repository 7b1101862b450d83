"""The baselines that weigh every pair of items: IG and EFF of Chumbalov (2023), section 5.1.4."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy.typing as npt
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from compsearch_jax.beliefs.discrete import masses
from compsearch_jax.beliefs.information import (
    concentration,
    mutual_information,
    mutual_information_or_hit,
)
from compsearch_jax.models.choice import Model
from compsearch_jax.models.screens import ScreenAnswers
from compsearch_jax.numerics.pytree import static
from compsearch_jax.search.exact import ExactSearch, State
from compsearch_jax.search.pairs import add_best_options, best_in_blocks, count_pairs, nth_pair

MOST_ITEMS = 2000
# Once one item has all the mass, every pair is worth the same. This makes the search show it.
_TIE_BREAK = 1e-4
# Beyond the pair, each lane has tables of its own, so a block is this many times smaller.
_UNSHARED = 32


class ExhaustiveSearch(ExactSearch):
    """Keep the exact posterior over the items, and ask the best of all pairs.

    A query costs items³/2 probabilities, so there may be 2,000 items at most.

    Args:
        items: The features, (items, dim).
        model: Any choice model, or its SPEC.
        utility: `ig` for the information gain, or `ec2` for Σ_y P(y) Σ_t P(t | y)².
        options: From 2 to 16. Each after the second is the best addition to those before.
        prior: A weight for each item, such as its popularity.
        repeat: Whether an item may be shown again in a later query.
        rule_out_shown: Whether an item that has been shown loses its mass. "This option is the
            target" then counts as an answer.

    >>> import jax, compsearch_jax as cs
    >>> search = cs.ExhaustiveSearch(jnp.arange(8.0)[:, None], cs.Probit(0), rule_out_shown=False)
    >>> key = jax.random.key(0)
    >>> float(search.ask(key, search.init(key)).points.mean())  # It halves the line.
    3.5
    """

    utility: str = static()

    _work: ClassVar[str] = "all pairs"

    def __init__(
        self,
        items: npt.ArrayLike,
        model: Model | str,
        *,
        utility: str = "ig",
        options: int = 2,
        prior: ArrayLike | None = None,
        repeat: bool = False,
        rule_out_shown: bool = True,
    ) -> None:
        shown = {"options": options, "repeat": repeat, "rule_out_shown": rule_out_shown}
        self._configure(items=items, model=model, utility=utility, prior=prior, **shown)

    def _check(self) -> None:
        super()._check()
        if self.utility not in ("ig", "ec2"):
            raise ValueError(f"utility must be ig or ec2, got {self.utility!r}")

    def _start(self, centred: Any) -> None:
        check_size(len(centred))
        super()._start(centred)

    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        weights, count = masses(state.log_mass), len(self.items)
        items = jnp.arange(count, dtype=jnp.int32)[None]

        def utility(probs: list[Array], ids: Sequence[Array], shared: bool = False) -> Array:
            hits = [jnp.where(one < 0, 0, weights[one]) for one in ids]
            hidden = functools.reduce(jnp.logical_and, (items != one[:, None] for one in ids))
            if not self.rule_out_shown and self.utility == "ig":
                value = mutual_information(probs[:-1], weights, shared=shared)
            elif not self.rule_out_shown:
                value = concentration(probs, weights)
            elif self.utility == "ig":
                value = mutual_information_or_hit(probs[:-1], weights, hidden, hits, shared=shared)
            else:
                tables = [hidden.astype(table.dtype) * table for table in probs]
                value = concentration(tables, weights) + sum(hits)
            value += self.rule_out_shown * _TIE_BREAK * sum(hits)
            is_new = jnp.stack([one != ids[-1] for one in ids[:-1]]).all(0)
            valid = state.allowed[ids[0]] & state.allowed[ids[-1]] & is_new
            return jnp.where(valid, value, -jnp.inf)

        # A pair's probabilities do not depend on the state, so all lanes share them.
        answers = self._answers(slice(None))

        def pair_utility(numbers: Array) -> Array:
            pair = nth_pair(numbers, count)
            probs = answers.prob(*pair)
            return utility([probs, 1 - probs], pair, shared=True)

        pair = jnp.stack(nth_pair(best_in_blocks(pair_utility, count_pairs(count), count), count))
        if self.options == 2:
            return pair
        screens = ScreenAnswers(self.model, *self._places(slice(None)))
        return add_best_options(screens, utility, pair, self.options, count, _UNSHARED * count)


def check_size(count: int) -> None:
    if count > MOST_ITEMS:
        raise ValueError(
            f"ig and ec2 weigh every pair at every item, and serve at most {MOST_ITEMS:,} items; "
            f"for {count:,}, use informed (InformedSearch)"
        )
