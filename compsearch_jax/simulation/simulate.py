"""Many searches against a simulated oracle."""

import time
from collections.abc import Callable

import jax
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.checks import check_count, is_traced
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.simulation.engine import Engine
from compsearch_jax.simulation.ledger import Ledger
from compsearch_jax.simulation.limits import (
    DEFAULT_BUDGET,
    DEFAULT_SEARCHES,
    MOST_LANES,
    MOST_SEARCHES,
)
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.setup import check_key, prepare


def simulate(
    key: PRNGKeyArray,
    search: Strategy,
    *,
    searches: int | None = None,
    oracle: Model | None = None,
    targets: ArrayLike | None = None,
    stop: str | None = None,
    budget: int = DEFAULT_BUDGET,
    items: ArrayLike | None = None,
    lanes: int | None = None,
    record: bool = False,
    on_chunk: Callable[[Result], object] | None = None,
    resume: Result | None = None,
) -> Result:
    """Run many searches, and return how each ended.

    Search i depends on `key` and i alone, so runs with one key face the same targets.

    Args:
        key: A JAX random key.
        search: The strategy.
        searches: How many: by default one for each of `targets`, or else 10,000.
        oracle: The model that answers; by default `search.model`.
        targets: Item ids, (searches,), or points, (searches, dim); by default random items.
        stop: `shown` ends a search when its target is an option, `top` when the target has the
            highest posterior mass, and `budget` never early. The default is `shown`, or `budget`
            for targets that are points.
        budget: The most queries in a search.
        items: The features from which the oracle answers; by default `search.items`.
        lanes: How many searches a core or a GPU advances together. It changes the speed and the
            memory, and not the result.
        record: Whether to keep each search's `Trace`.
        on_chunk: Called a few times a second with the result so far, in which a search that has
            not ended is `Status.RUNNING`. The run goes on to fill the same arrays.
        resume: Such a result, or a shorter run's, from a call with the same arguments. The
            searches that it has finished are not run again.

    >>> import compsearch_jax as cs
    >>> items = jax.random.uniform(jax.random.key(0), (1000, 5))
    >>> search = cs.GaussSearch(items, cs.Probit(sigma=0.11))
    >>> result = cs.simulate(jax.random.key(1), search, searches=2000)
    >>> bool(result.found.all()), 14 < result.mean_queries < 15.5
    (True, True)
    """
    if is_traced(key, search, oracle, targets, items):
        raise ValueError("simulate loops on the host; under jit, vmap or grad, use rollout")
    key = check_key(key)
    setup, chosen = prepare(search, targets, oracle=oracle, items=items, stop=stop, budget=budget)
    if searches is None:
        searches = DEFAULT_SEARCHES if chosen is None else len(chosen)
    searches = check_count("searches", searches, MOST_SEARCHES)
    if chosen is not None and len(chosen) != searches:
        raise ValueError(f"there are {len(chosen):,} targets for {searches:,} searches")
    if lanes is not None:
        lanes = check_count("lanes", lanes, MOST_LANES)
    if record not in (False, True):
        raise ValueError(f"record must be True or False, got {record!r}")

    began = time.perf_counter()
    engine = Engine(setup, key, chosen, searches=searches, lanes=lanes, record=bool(record))
    ledger = Ledger(
        searches,
        engine.report_shapes,
        resume,
        targets,
        stop=setup.stop,
        budget=setup.budget,
        compile_s=time.perf_counter() - began,
        _key=tuple(jax.random.key_data(key).tolist()),
    )

    def after_chunk() -> None:
        if on_chunk is not None:
            on_chunk(ledger.result())

    waiting, began = ledger.waiting, time.perf_counter()
    engine.run(ledger, after_chunk)
    return ledger.result(searches_per_s=waiting / (time.perf_counter() - began))
