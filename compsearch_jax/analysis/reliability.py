"""`measure_reliability`, and how far two embeddings agree on the similarities of their items."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray
from scipy.spatial.distance import pdist

from compsearch_jax.analysis.ceiling import find_ceiling
from compsearch_jax.embedding.arguments import Job, checked_judgments, make_plan
from compsearch_jax.embedding.embed import warn_of_copies
from compsearch_jax.embedding.journal import Journal, Progress
from compsearch_jax.embedding.limits import DEFAULT_DRAWS
from compsearch_jax.embedding.parallel import run_jobs
from compsearch_jax.embedding.resuming import Following, open_journal
from compsearch_jax.embedding.selection import fit_jobs
from compsearch_jax.host.checkpoints import Folder
from compsearch_jax.judgments.labels import Items
from compsearch_jax.judgments.roster import By
from compsearch_jax.judgments.splits import (
    assign_folds,
    host_generator,
    independent_units,
    units,
    with_groups,
)
from compsearch_jax.judgments.table import JudgmentsLike
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.intervals import (
    Estimate,
    jackknife_variance,
    student_interval,
)

_MOST_REPEATS, _FEWEST_ITEMS, _MOST_ITEMS, _ITEM_GROUPS = 100, 4, 600, 20
_NEARLY_ONE = 1 - 1e-9


@dataclasses.dataclass(frozen=True)
class Reliability:
    """What `measure_reliability` returns."""

    ceiling: Estimate | None
    """As from `noise_ceiling`."""
    repeated_questions: int
    split_half: Estimate
    """The correlation of the items' distances between fits to two halves of the judgments."""
    seeds: Estimate
    """The same between fits to all judgments, from different seeds."""


def measure_reliability(
    key: PRNGKeyArray,
    judgments: JudgmentsLike,
    dim: int | Literal["auto"] | None = None,
    *,
    repeats: int = 3,
    model: Model | str | None = None,
    method: str = "mle",
    by: By | None = None,
    items: Items | None = None,
    fit_noise: bool | None = None,
    prior_std: float | None = None,
    features: ArrayLike | None = None,
    draws: int = DEFAULT_DRAWS,
    batch: int | None = None,
    on_chunk: Callable[[Progress], object] | None = None,
    resume: Progress | None = None,
    checkpoint: Folder | None = None,
) -> Reliability:
    """Find how good a model of `judgments` could be, and whether `embed`'s result would repeat.

    It fits both halves of `repeats` random splits, and all judgments from `repeats` seeds. The
    other arguments are `embed`'s. A split keeps each group together, or else with `by` each person.
    The method `sparse` is compared by dot products in place of distances.

    An interval allows for which items were studied, and for chance in the splits and the seeds.
    """
    judgments, roster = checked_judgments(key, judgments, items, features, by=by)
    plan = make_plan(
        judgments,
        dim,
        method=method,
        model=model,
        fit_noise=fit_noise,
        prior_std=prior_std,
        features=features,
        draws=draws,
        batch=batch,
        roster=roster,
    )
    if check_count("repeats", repeats, _MOST_REPEATS) < 3:
        raise BadArgument("repeats", f"is {repeats}, and an interval takes at least 3 repeats")
    ceiling, judged = find_ceiling(judgments), np.flatnonzero(judgments._judged())
    if judgments.groups is None and roster is not None:
        judgments = with_groups(judgments, judgments._people)
    judgments, copies = independent_units(judgments)
    warn_of_copies(copies, judgments)
    if len(judged) < _FEWEST_ITEMS or units(judgments)[1] < 2:
        raise ValueError(f"reliability takes at least {_FEWEST_ITEMS} items and 2 questions")
    rng, compared = host_generator(key, 3), some_items(judged, _MOST_ITEMS)

    def fit_each(parts: Sequence[np.ndarray | slice], journal: Journal) -> list[np.ndarray]:
        rngs = rng.spawn(len(parts))

        def run(numbers: Sequence[int], journal: Journal) -> list[np.ndarray]:
            jobs = [Job(judgments[parts[i]], plan.dim or 0, rngs[i]) for i in numbers]
            return [fit.points[compared] for fit in fit_jobs(plan, jobs, journal)]

        size = plan.bytes_a_job(judgments, plan.dim or 16)
        found = run_jobs(run, range(len(parts)), np.zeros(0), size, plan.built_in, journal)
        return [similarities(points, method == "sparse") for points in found]

    following = Following("measure_reliability", on_chunk, resume, checkpoint)
    with open_journal(following, key, rng, judgments, plan, features, repeats) as journal:
        splits = [assign_folds(rng, judgments, 2) for _ in range(repeats)]
        halves = fit_each([split == side for split in splits for side in (0, 1)], journal)
        wholes = fit_each([slice(None)] * repeats, journal)
    return Reliability(
        ceiling=ceiling.estimate,
        repeated_questions=ceiling.questions,
        split_half=_agreement([*zip(halves[::2], halves[1::2], strict=True)], len(compared)),
        seeds=_agreement([*itertools.pairwise([*wholes, wholes[0]])], len(compared)),
    )


def _agreement(pairs: list[tuple[np.ndarray, np.ndarray]], items: int) -> Estimate:
    """The mean correlation on Fisher's scale.

    Its variance is that between `pairs`, plus that of a jackknife over groups of items. Pairs of
    items cannot be the units, since each item is in many.
    """

    def on_fishers_scale(kept: np.ndarray | slice) -> np.ndarray:
        found = [correlation(first[kept], second[kept]) for first, second in pairs]
        return np.arctanh(np.clip(found, -_NEARLY_ONE, _NEARLY_ONE))

    groups = min(items, _ITEM_GROUPS)
    first, second = (side % groups for side in np.triu_indices(items, 1))
    without = [on_fishers_scale((first != one) & (second != one)).mean() for one in range(groups)]
    each = on_fishers_scale(slice(None))
    variances = np.array([jackknife_variance(without), each.var(ddof=1) / len(each)])
    variances += np.finfo(float).eps
    # Satterthwaite's degrees of freedom.
    freedom = variances.sum() ** 2 / (variances**2 / [groups - 1, len(each) - 1]).sum()
    interval = student_interval(each.mean(), math.sqrt(variances.sum()), freedom)
    return Estimate(*np.tanh(interval).tolist())


def some_items(items: np.ndarray, most: int) -> np.ndarray:
    """All `items`, or the same random `most` at every call."""
    if len(items) <= most:
        return items
    return np.sort(np.random.default_rng(0).choice(items, most, replace=False))


def similarities(points: np.ndarray, by_products: bool) -> np.ndarray:
    """Dot products or negated distances, in the order of `np.triu_indices(len(points), 1)`."""
    if by_products:
        return (points @ points.T)[np.triu_indices(len(points), 1)]
    return -pdist(points)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, or 0 if either is constant."""
    first, second = first - first.mean(dtype=float), second - second.mean(dtype=float)
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.clip(first @ second / norms, -1, 1)) if norms else 0.0
