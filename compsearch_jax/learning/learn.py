"""Learn2Search: Algorithm 5 of Chumbalov (2023)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Literal

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.limits import MOST_DIM
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.host.checkpoints import Folder, checkpointed
from compsearch_jax.host.identity import Arguments, ResumeMismatch, check_same, describe
from compsearch_jax.host.migrations import learning_data
from compsearch_jax.host.processes import check_agreed
from compsearch_jax.judgments.splits import host_generator
from compsearch_jax.learning import searching
from compsearch_jax.learning.from_features import Adapter, check_start
from compsearch_jax.learning.learner import Learner
from compsearch_jax.learning.limits import (
    DEFAULT_SEARCHES,
    MOST_ITEMS,
    MOST_SEARCHES,
    WINDOW,
    with_defaults,
)
from compsearch_jax.learning.packing import LEARNING_CODEC
from compsearch_jax.learning.result import Learned, as_judgments, with_history
from compsearch_jax.models.choice import Model
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.models.spec import as_model, describe_model
from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.checks import check_count, float_type, is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.items import check_items
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.simulation.limits import MOST_QUESTIONS
from compsearch_jax.simulation.setup import check_key
from compsearch_jax.simulation.simulate import simulate

_FLIP_RATE = 0.1
_AGREED = ("key", "items", "start features", "prior weights", "dim", "method", "strategy", "refits")
_DOUBLES_UP_TO, _GROWTH = 256, 0.25


def learn(
    key: PRNGKeyArray,
    items: ArrayLike,
    searches: int = DEFAULT_SEARCHES,
    *,
    start: ArrayLike | None = None,
    oracle: Model | str | None = None,
    strategy: str | Callable[[Embedding], Strategy] | None = None,
    options: int | None = None,
    dim: int | Literal["auto"] | None = None,
    model: Model | None = None,
    method: str = "variational",
    fit_noise: bool | None = None,
    prior: ArrayLike | None = None,
    refits: Sequence[int] | np.ndarray | None = None,
    budget: int | None = None,
    on_chunk: Callable[[Learned], object] | None = None,
    resume: Learned | None = None,
    checkpoint: Folder | None = None,
) -> Learned:
    """Let simulated searches teach the embedding for those that follow.

    Args:
        key: A JAX random key.
        items: The hidden features, (items, dim). Only the oracle sees them.
        searches: How many.
        start: Features to begin from, with a row for each of `items` and any number of columns.
            The refits then learn how the oracle's view differs from them. By default the learner
            begins with nothing.
        oracle: The model that answers; by default the Probit that flips a tenth of the answers.
        strategy: `gauss`, `greedy`, `gamma-ckl`, `informed` or `robust`, or a function from an
            `Embedding` to a search. By default `gauss`, or with `start` `robust`.
        options: For a strategy that is named: 2 to 16, or for `gauss` and `greedy` 2 or 4. By
            default 2, or with `start` 4.
        dim: Of the embedding; by default that of `items`, or of `start` if that is larger.
            Without `start`, "auto" estimates it, up to 32.
        model: The embedding's; by default Probit.
        method: `variational`, or without `start` also `mle` or `posterior`.
        fit_noise: Whether the model's parameter is left to the learner. By default it is unless
            `model` is given.
        prior: A weight for each item, by which targets are drawn. A named strategy knows it.
        refits: After how many searches to refit. By default after 16, 32, … 256, and then after
            each further 256 or quarter, whichever is more. The last search is always followed by
            a refit.
        budget: The most queries in a search; by default enough to show every item.
        on_chunk: Called after each refit, with the result so far.
        resume: Such a result, from a call with the same arguments, to go on from.
        checkpoint: In place of `resume`, a folder. The result after the latest refit is kept
            there, and the same call goes on from it. `model` must then be a built-in one.

    >>> import compsearch_jax as cs
    >>> hidden = jax.random.uniform(jax.random.key(0), (100, 2))
    >>> learned = cs.learn(jax.random.key(1), hidden, searches=600)
    >>> bool(learned.queries[-200:].mean() < learned.queries[:16].mean() / 2)
    True
    """
    if is_traced(key, items, start, oracle, model):
        raise ValueError("learn loops on the host, so it cannot run under jit, vmap or grad")
    key, hidden = check_key(key), check_items(items)
    count = check_count("the number of items", len(hidden), MOST_ITEMS, least=3)
    searches = check_count("searches", searches, MOST_SEARCHES)
    budget = check_count("budget", -(-count // 2) if budget is None else budget, MOST_QUESTIONS)
    features = None if start is None else check_start(start, count)
    if dim is None:
        dim = hidden.shape[1]
        if features is not None:
            dim = min(max(dim, features.shape[1]), MOST_DIM)
    settings = Learner.of(count, dim, model, method, fit_noise)
    make = searching.strategy_maker(strategy, options, prior, features is not None)
    learner = settings if features is None else Adapter.of(features, settings)
    ends = _schedule(refits, searches)
    if checkpoint is not None:
        _check_storable(settings.model)
    if resume is not None and (not isinstance(resume, Learned) or resume._fit is None):
        raise ValueError("resume= must be what learn returned or gave to on_chunk, not a file's")
    oracle = as_model(oracle)
    if oracle is None:
        oracle = Probit(1.0).calibrate(jax.random.key(0), hidden, _FLIP_RATE)

    ids = np.arange(count)
    baseline = functools.partial(simulate, jax.random.fold_in(key, 0), oracle=oracle, budget=budget)
    knowing = make(Embedding(ids=ids, points=hidden, model=oracle))
    _, options = with_defaults(None, options, features is not None)
    arguments = describe(key=key, dim=settings.dim, method=method, options=options, budget=budget)
    arguments |= {"the number of items": count}
    arguments |= describe(items=hidden, oracle=oracle, strategy=knowing, model=settings.model)
    arguments["fit_noise"] = settings.fit_noise
    arguments["start features"] = None if features is None else digest(features)
    arguments["prior weights"] = None if prior is None else digest(np.asarray(prior, float))
    arguments["refits"] = None if refits is None else np.unique(refits).tolist()
    arguments["the type of float"] = str(float_type())
    # Hosts may round what they derive differently, such as a calibrated oracle.
    check_agreed("arguments", digest(ascii([arguments[name] for name in _AGREED]), searches))
    with checkpointed(checkpoint, "learn", LEARNING_CODEC, on_chunk, resume) as (on_chunk, resume):
        if resume is not None:
            data = learning_data(resume._arguments, items, prior, start)
            _check_resume(resume, arguments | data, searches)
        true = baseline(knowing, searches=searches, prior=prior)
        so_far, first = resume, learner.first_fit(host_generator(key, 0))
        at_first = None if resume is None else resume.start_queries
        if features is not None and (at_first is None or len(at_first) < min(searches, WINDOW)):
            # The first batches are too small to tell what the untouched features cost.
            at_first = baseline(make(first), targets=true.targets[:WINDOW], items=hidden).queries
        fit = first if resume is None else resume._fit
        assert fit is not None
        done = 0 if resume is None else len(resume.queries)
        for end in ends[ends > done].tolist():
            search, batch_key = make(learner.for_searches(fit)), jax.random.fold_in(key, end)
            batch = searching.collect(
                batch_key,
                search,
                true.targets[done:end],
                items=hidden,
                oracle=oracle,
                budget=budget,
            )
            queries, status, rows, numbers = _append(so_far, *batch)
            judgments = as_judgments(rows, numbers, ids)
            fit = learner.refit(
                host_generator(key, end), fit, judgments, len(batch[2]), end == searches
            )
            so_far = with_history(
                learner.for_searches(fit),
                queries=queries,
                status=status,
                targets=true.targets[:end],
                true_queries=true.queries[:end],
                refits=np.append([] if so_far is None else so_far.refits, end).astype(np.int64),
                judgments=judgments,
                start_queries=at_first,
                _fit=fit,
                _arguments=arguments,
            )
            done = end
            if on_chunk is not None:
                on_chunk(so_far)
    assert so_far is not None
    return so_far


def _schedule(refits: Sequence[int] | np.ndarray | None, searches: int) -> np.ndarray:
    """After how many searches each batch ends."""
    if refits is None:
        refits = [searching.FEWEST_SEARCHES]
        while (done := refits[-1]) < searches:
            refits.append(done + max(min(done, _DOUBLES_UP_TO), int(_GROWTH * done)))
        # A last batch that is smaller than the lanes would compile anew.
        refits = [done for done in refits if done <= searches - searching.FEWEST_SEARCHES]
    ends = np.asarray(refits)
    if ends.ndim != 1 or (ends.size and (ends.dtype.kind not in "iu" or ends.min() < 1)):
        raise BadArgument("refits", f"must list positive numbers of searches, got {refits!r}")
    return np.unique(np.append(ends[ends < searches], searches).astype(np.int64))


def _append(so_far: Learned | None, *batch: np.ndarray) -> tuple[np.ndarray, ...]:
    if so_far is None:
        return batch
    judgments = so_far.judgments
    old = so_far.queries, so_far.status, judgments._positions, np.asarray(judgments.groups)
    new = *batch[:3], batch[3] + len(so_far.queries)
    return tuple(map(np.concatenate, zip(old, new, strict=True)))


def _check_storable(model: Model) -> None:
    try:
        describe_model(model)
    except ValueError:
        raise ValueError(
            "checkpoint= stores only a built-in model; with your own, use on_chunk= and resume="
        ) from None


def _check_resume(resume: Learned, arguments: Arguments, searches: int) -> None:
    def so_far(given: Arguments) -> Arguments:
        """A longer run may list further refits."""
        if not given.get("refits"):
            return given
        return given | {"refits": [end for end in given["refits"] if end < len(resume.queries)]}

    if (resume.start_queries is None) != (arguments["start features"] is None):
        had = "without" if resume.start_queries is None else "with"
        raise ResumeMismatch(f"comes from a run {had} start features")
    check_same(so_far(arguments), so_far(resume._arguments))
    if len(resume.queries) > searches:
        raise ResumeMismatch(f"holds {len(resume.queries):,} searches, more than this run")
