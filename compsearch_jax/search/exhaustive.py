"""The baselines that weigh every pair of items: IG and EFF of Chumbalov (2023), section 5.1.4."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from compsearch_jax.beliefs.discrete import masses
from compsearch_jax.beliefs.information import (
    concentration,
    mutual_information,
    mutual_information_or_hit,
)
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.pytree import static
from compsearch_jax.search.exact import ExactSearch, State
from compsearch_jax.search.pairs import best_in_blocks, count_pairs, nth_pair

MOST_ITEMS = 2000
# Once one item has all the mass, every pair is worth the same. This makes the search show it.
_TIE_BREAK = 1e-4


class ExhaustiveSearch(ExactSearch):
    """Keep the exact posterior over the items, and ask the best of all pairs.

    A query costs items³/2 probabilities, so there may be 2,000 items at most.

    Args:
        items: The features, (items, dim).
        model: Any choice model, or its SPEC.
        utility: `ig` for the information gain, or `ec2` for Σ_y P(y) Σ_t P(t | y)².
        options: 2.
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
        items: ArrayLike,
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

    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "2"]:
        weights, count = masses(state.log_mass), len(self.items)
        # The probabilities do not depend on the state, so all lanes share them.
        answers, items = self._answers(slice(None)), jnp.arange(count)

        def utility(numbers: Array) -> Array:
            first, second = nth_pair(numbers, count)
            probs, hits = answers.prob(first, second), (weights[first], weights[second])
            hidden = (items != first[:, None]) & (items != second[:, None])
            if not self.rule_out_shown and self.utility == "ig":
                value = mutual_information([probs], weights, shared=True)
            elif not self.rule_out_shown:
                value = concentration([probs, 1 - probs], weights)
            elif self.utility == "ig":
                value = mutual_information_or_hit([probs], weights, hidden, hits, shared=True)
            else:
                value = concentration([hidden * probs, hidden * (1 - probs)], weights)
                value += sum(hits)
            value += self.rule_out_shown * _TIE_BREAK * sum(hits)
            return jnp.where(state.allowed[first] & state.allowed[second], value, -jnp.inf)

        best = best_in_blocks(utility, count_pairs(count), count)
        return jnp.resize(jnp.stack(nth_pair(best, count)), self.options)


def check_size(count: int) -> None:
    if count > MOST_ITEMS:
        raise ValueError(
            f"ig and ec2 weigh every pair at every item, and serve at most {MOST_ITEMS:,} items; "
            f"for {count:,}, use informed (InformedSearch)"
        )
