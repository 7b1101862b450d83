"""The side of Learn2Search that searches: from an embedding to judgments."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.learning.learner import as_probit
from compsearch_jax.learning.limits import STRATEGIES, with_defaults
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.search.exact import ExactSearch
from compsearch_jax.search.gamma_ckl import GammaCKLSearch
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.search.greedy import GreedySearch
from compsearch_jax.search.informed import InformedSearch
from compsearch_jax.search.robust import RobustSearch
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.simulate import simulate

FEWEST_SEARCHES = 16
"""In one batch."""
_STEPS_AT_ONCE = 2**24
_KINDS: dict[str, Callable[..., Strategy]] = {
    "gauss": GaussSearch,
    "greedy": GreedySearch,
    "gamma-ckl": GammaCKLSearch,
    "informed": InformedSearch,
    "robust": RobustSearch,
}
_ON_A_GAUSSIAN = GaussSearch, GreedySearch


def strategy_maker(
    strategy: str | Callable[[Embedding], Strategy] | None,
    options: int | None,
    prior: ArrayLike | None,
    has_start: bool,
) -> Callable[[Embedding], Strategy]:
    """Turn a name into a function from an embedding to a search. Such a function passes."""
    if callable(strategy) and not isinstance(strategy, type):
        if options not in (None, 2):
            raise BadArgument(
                "options", "is for a strategy that is named; your function sets its own"
            )
        return strategy
    if isinstance(strategy, type) or strategy not in (None, *STRATEGIES):
        raise BadArgument(
            "strategy",
            f"must be one of {', '.join(STRATEGIES)}, or a function from an Embedding to "
            f"a search; got {strategy!r}",
        )
    name, options = with_defaults(strategy, options, has_start)

    def make(embedding: Embedding) -> Strategy:
        kind = _KINDS[name]
        if kind not in _ON_A_GAUSSIAN and not has_start:
            embedding = dataclasses.replace(embedding, std=None)
        return search_on(embedding, kind, options=options, prior=prior)

    return make


def search_on(fit: Embedding, kind: Callable[..., Strategy], **arguments: Any) -> Strategy:
    """A strategy of the class `kind` that allows for any deviations of `fit`."""
    if kind is RobustSearch:  # It finds out for itself how far the points can be trusted.
        return RobustSearch(fit.points, **arguments)
    if kind in _ON_A_GAUSSIAN:
        return kind(fit.points, as_probit(fit), item_std=fit.std, **arguments)
    search = kind(fit.points, fit.model, **arguments)
    if fit.std is None:
        return search
    assert isinstance(search, ExactSearch)
    # Questions cut across the wide axes, so the deviations along those count most.
    variances = fit.points.var(0) + np.square(fit.std).mean(0)
    doubts = np.square(fit.std / as_probit(fit).sigma) @ (variances / variances.sum())
    return search._with_doubts(doubts)


def collect(
    key: PRNGKeyArray,
    search: Strategy,
    targets: np.ndarray,
    *,
    items: ArrayLike,
    oracle: Model,
    budget: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Search for `targets`. Return the queries, the statuses, the answers and each one's search.

    An answer is a row of the target, the option chosen and the others. Only a search that finds
    its target reveals it, and the query that shows it compares nothing.
    """
    lanes = device_tuning().learning_lanes
    if lanes is not None:
        lanes = device_tuning().lanes_for.get(getattr(search, "_work", ""), lanes)
    size, parts = max(_STEPS_AT_ONCE // budget, FEWEST_SEARCHES), []
    for part, numbers in enumerate(
        np.array_split(np.arange(len(targets)), -(-len(targets) // size))
    ):
        result = simulate(
            jax.random.fold_in(key, part),
            search,
            oracle=oracle,
            targets=targets[numbers],
            budget=budget,
            items=items,
            lanes=lanes,
            record="answers",
        )
        rows, searches = _answers(result)
        parts.append((result.queries, result.status, rows, numbers[searches]))
    queries, status, rows, searches = map(np.concatenate, zip(*parts, strict=True))
    return queries, status, rows, searches


def _answers(result: Result) -> tuple[np.ndarray, np.ndarray]:
    assert result.traces is not None
    ids, choices = result.traces.ids, result.traces.choices
    compares = (ids != result.targets[:, None, None]).all(2) & ((ids >= 0).sum(2) > 1)
    searches, steps = np.nonzero(result.found[:, None] & (choices >= 0) & compares)
    order = (choices[searches, steps, None] + np.arange(ids.shape[2])) % ids.shape[2]
    options = np.take_along_axis(ids[searches, steps], order, 1)
    return np.column_stack([result.targets[searches], options]), searches
