"""Any number of searches, of which only the statistics are kept."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.beliefs.region import Region
from compsearch_jax.host.checkpoints import Folder, checkpointed
from compsearch_jax.models.choice import Model
from compsearch_jax.models.oracles import Oracle
from compsearch_jax.numerics.bundle import Bundle, digest
from compsearch_jax.numerics.checks import check_count, check_number
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.simulation.compiled_run import Run, check_call
from compsearch_jax.simulation.lanes import Outcomes
from compsearch_jax.simulation.limits import DEFAULT_BUDGET, DEFAULT_SEARCHES, MOST_STREAMED
from compsearch_jax.simulation.packing import RUN_CODEC
from compsearch_jax.simulation.setup import prepare
from compsearch_jax.simulation.statistics import reach_precision
from compsearch_jax.simulation.summary import Summary
from compsearch_jax.simulation.targets import as_region, default_region, drawn_targets
from compsearch_jax.simulation.tickets import Ranges
from compsearch_jax.simulation.totals import Sums, Totals, add_up


def stream(
    key: PRNGKeyArray,
    search: Strategy,
    *,
    searches: int | None = None,
    precision: float | None = None,
    oracle: Oracle | Model | str | None = None,
    box: ArrayLike | Gaussian | None = None,
    prior: ArrayLike | None = None,
    stop: str | None = None,
    epsilon: float | None = None,
    budget: int = DEFAULT_BUDGET,
    items: ArrayLike | None = None,
    lanes: int | None = None,
    record: bool | str | Sequence[int] | np.ndarray = False,
    claims: bool = False,
    on_chunk: Callable[[Summary], object] | None = None,
    resume: Summary | None = None,
    checkpoint: Folder | None = None,
) -> Summary:
    """Run the searches of `simulate`, in memory that does not grow with their number.

    Args:
        searches: How many, up to 10¹⁴; by default 10,000.
        precision: In place of `searches`, go on in rounds, from 1,000, until the standard error is
            below this: that of the queries, or under `stop="budget"` of the squared error.
        box: Two corners, (2, dim), between which the targets are uniform, or a `Gaussian` from
            which they are drawn. By default they are drawn as in `simulate`.
        record: "curves", or a list of numbers of queries, as in `simulate`.
        on_chunk: Called a few times a second with the summary so far.
        resume: Such a summary, or a shorter run's, from a call with the same arguments.
        checkpoint: In place of `resume`, a folder in which the summary so far is kept.

    The other arguments are those of `simulate`.

    >>> import jax, compsearch_jax as cs
    >>> items = jax.random.uniform(jax.random.key(0), (1000, 5))
    >>> search = cs.GaussSearch(items, cs.Probit(sigma=0.11))
    >>> summary = cs.stream(jax.random.key(1), search, precision=0.1)
    >>> summary.stderr_queries < 0.1, 14 < summary.mean_queries < 15.5
    (True, True)
    """
    key, resume = check_call("stream", key, resume, search, oracle, box, items)
    if resume is not None and not isinstance(resume, Summary):
        raise BadArgument("resume", f"must be a Summary, got {type(resume).__name__}")
    if record is True or (isinstance(record, str) and record == "answers"):
        raise ValueError("stream keeps no traces; record='curves', or use simulate")
    if precision is not None:
        if searches is not None:
            raise ValueError("pass searches= or precision=, not both")
        precision = check_number("precision", precision, zero=False)
    searches = DEFAULT_SEARCHES if searches is None else searches
    searches = check_count("searches", searches, MOST_STREAMED)
    region = default_region(search, stop) if box is None else as_region(box)
    setup, framed = prepare(
        search,
        None if region is None else region.corners(),
        oracle=oracle,
        items=items,
        stop=stop,
        epsilon=epsilon,
        budget=budget,
        claims=claims,
    )
    targets = None if region is None else drawn_targets(key, region, setup.origin, framed.dtype)
    box, crowd = region or Region()
    source = {
        "corners of the box": None if box is None else digest(box),
        "crowd": None if crowd is None else digest(crowd.mean, crowd._root),
    }
    start = functools.partial(
        Run, key, setup, targets, prior=prior, lanes=lanes, record=record, source=source
    )
    with checkpointed(checkpoint, "stream", RUN_CODEC, on_chunk, resume) as (on_chunk, resume):
        begun = [] if resume is None else [resume._planned]
        rounds: list[Summary] = []

        def advance(searches: int) -> list[Summary]:
            run, earlier = start(searches=searches), rounds[-1] if rounds else resume
            rounds.append(run.finish(_Books(run, region, earlier), earlier, on_chunk))
            return rounds[-1:]

        if precision is None:
            advance(searches)
        else:
            reach_precision(advance, begun, precision, MOST_STREAMED)
    return dataclasses.replace(rounds[-1], compile_s=sum(one.compile_s for one in rounds))


class _Books:
    """Adds up the chunks' sums. The targets are drawn from `region`, if they are no items."""

    def __init__(self, run: Run, region: Region | None, resume: Summary | None) -> None:
        self._run, self._region = run, region
        sums = run.rehearse(self.condense)
        self._no_curves = run.no_curves(sums.curves)
        self._nothing = Totals.of(Ranges.below(0), sums, run.as_queries, self._no_curves)
        self._told = self._new = self._nothing
        if resume is not None:
            size = int(resume._totals.ended.edges.max(initial=0))
            run.check_resume(resume, size, _kinds(self._told), _kinds(resume._totals))
            self._told = resume._totals

    def ended(self) -> Ranges:
        return self._told.ended ^ self._new.ended

    def condense(self, outcomes: Outcomes) -> Sums:
        run = self._run
        counts = {"repeats": run.repeats, "budget": run.setup.budget}
        return add_up(outcomes, run.key, self._region, run.engine.sizes, **counts)

    def enter(self, ended: Ranges, condensed: Sums) -> None:
        if len(ended):
            self._new += Totals.of(ended, condensed, self._run.as_queries, self._no_curves)

    def news(self) -> Bundle:
        news, self._new = self._new, self._nothing
        self._told += news
        return news.bundle()

    def take(self, news: Bundle) -> None:
        self._told += Totals.from_bundle(news)

    def so_far(self) -> Summary:
        totals = self._told + self._new
        return Summary(_totals=totals, _planned=self._run.searches, **self._run.rule)


def _kinds(totals: Totals) -> Bundle:
    marks = totals.curves and totals.curves.queries.tolist()
    claims = totals.claims is not None
    return {"kind of targets": sorted(totals.groups), "record": marks, "claims": claims}
