"""Many searches against a simulated oracle."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.host.checkpoints import Folder, checkpointed
from compsearch_jax.models.choice import Model
from compsearch_jax.models.oracles import Oracle
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.simulation.compiled_run import Run, check_call
from compsearch_jax.simulation.ledger import Ledger
from compsearch_jax.simulation.limits import (
    DEFAULT_BUDGET,
    DEFAULT_SEARCHES,
    MOST_SEARCHES,
)
from compsearch_jax.simulation.packing import RUN_CODEC
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.setup import prepare
from compsearch_jax.simulation.targets import default_region, first_points, given_targets


def simulate(
    key: PRNGKeyArray,
    search: Strategy,
    *,
    searches: int | None = None,
    oracle: Oracle | Model | str | None = None,
    targets: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    stop: str | None = None,
    epsilon: float | None = None,
    budget: int = DEFAULT_BUDGET,
    items: ArrayLike | None = None,
    lanes: int | None = None,
    record: bool | str | Sequence[int] | np.ndarray = False,
    claims: bool = False,
    on_chunk: Callable[[Result], object] | None = None,
    resume: Result | None = None,
    checkpoint: Folder | None = None,
) -> Result:
    """Run many searches, and return how each ended.

    Search i depends on `key` and i alone, so runs with one key face the same targets. The
    searches are shared among all devices, and among all processes under `jax.distributed`, each of
    which makes the same call and gets the whole result. Within `jax.default_device` they stay on
    that device.

    Args:
        key: A JAX random key.
        search: The strategy.
        searches: How many: by default one for each of `targets`, or else 10,000.
        oracle: The model or the `Oracle` that answers, or its SPEC; by default `search.model`.
        targets: Item ids, (searches,), or points, (searches, dim). By default they are people
            drawn from `search.crowd`, or uniform in `search.box`, if the strategy has one of
            those. Otherwise they are random items.
        prior: A weight for each item, by which random items are drawn; by default `search.prior`,
            or else equal weights.
        stop: `shown` ends a search when its target is an option, `top` when the target has the
            highest posterior mass, `volume` when det(Σ)^(1/dim) of the posterior is below
            `epsilon`, and `budget` never early. The default is `shown`, or `budget` for targets
            that are points.
        epsilon: For `stop="volume"`; by default 0.01.
        budget: The most queries in a search.
        items: The features from which the oracle answers, a row for each of the strategy's items
            and of any dimension; by default `search.items`.
        lanes: How many searches a core or a GPU advances together. It changes the speed and the
            memory. Another number rounds differently, which changes a rare search.
        record: True keeps each search's `Trace`, and `Curves` where errors are measured. "curves"
            keeps only those, after each query or at 1,000 even steps. A list of numbers of
            queries keeps them only there. "answers" keeps traces whose estimates have no columns.
        claims: Whether to set the probability of the ten best items beside how often they hold
            the target, as the result's `Claims`. Each step then reads every item's score.
        on_chunk: Called a few times a second with the result so far, in which a search that has
            not ended is `Status.RUNNING`, and its other entries mean nothing.
        resume: Such a result, or a shorter run's, from a call with the same arguments. The
            searches that it has finished are not run again. One from other arguments is refused.
        checkpoint: In place of `resume`, a folder. The result so far is saved there every few
            seconds and when the call is interrupted, and the same call goes on from it.

    >>> import jax, compsearch_jax as cs
    >>> items = jax.random.uniform(jax.random.key(0), (1000, 5))
    >>> search = cs.GaussSearch(items, cs.Probit(sigma=0.11))
    >>> result = cs.simulate(jax.random.key(1), search, searches=2000)
    >>> bool(result.found.all()), 14 < result.mean_queries < 15.5
    (True, True)
    """
    key, resume = check_call("simulate", key, resume, search, oracle, targets, items)
    if searches is not None:
        searches = check_count("searches", searches, MOST_SEARCHES)
    if targets is None and (region := default_region(search, stop)) is not None:
        targets = first_points(key, searches or DEFAULT_SEARCHES, region)
    setup, chosen = prepare(
        search,
        targets,
        oracle=oracle,
        items=items,
        stop=stop,
        epsilon=epsilon,
        budget=budget,
        claims=claims,
    )
    if searches is None:
        searches = DEFAULT_SEARCHES if chosen is None else len(chosen)
        searches = check_count("searches", searches, MOST_SEARCHES)
    if chosen is not None and len(chosen) != searches:
        raise ValueError(f"there are {len(chosen):,} targets for {searches:,} searches")
    given = None if chosen is None else given_targets(chosen)
    source = {"targets": "drawn" if given is None else "given"}
    with checkpointed(checkpoint, "simulate", RUN_CODEC, on_chunk, resume) as (on_chunk, resume):
        run = Run(
            key,
            setup,
            given,
            searches=searches,
            prior=prior,
            lanes=lanes,
            record=record,
            source=source,
        )
        return run.finish(Ledger(run, targets, resume), resume, on_chunk)
