"""Choose the dimension and the model from training data alone."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.finishing import from_parameters
from compsearch_jax.embedding.group import FitGroup
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.parallel import run_jobs
from compsearch_jax.embedding.recipes import run_recipe, tuned_mode
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import NO_TALLY, Tally, ratio, tally
from compsearch_jax.judgments.splits import validation_rows
from compsearch_jax.models.hyperplane import Probit

# The dimensions of a rung share one compiled program.
_RUNGS = ((1, 2, 3, 4), (5, 6, 7, 8), (10, 12, 16), (20, 25, 32), (40, 50, 64))
_ENOUGH_ROWS, _MOST_SPLITS = 5000, 5
_NEGLIGIBLE_ACCURACY = 0.0025
_STANDARD_ERRORS, _DECISIVE = 1.5, 3.0


def choose_dim_and_model(plan: Plan, job: Job, journal: Journal) -> tuple[Plan, Job]:
    """Choose what `plan` leaves open."""
    job = job._replace(dim=plan.dim or _choose_dim(plan, job, journal))
    if plan.picks_model:
        plan = _choose_model(plan, job, journal)
    return plan, job


def fit_jobs(plan: Plan, jobs: list[Job], journal: Journal) -> list[Embedding]:
    """Jobs that may come out with other dimensions or models run one by one."""
    if plan.dim is not None and not plan.picks_model:
        return run_recipe(plan, jobs, journal)
    results = []
    for job in jobs:
        settled, job = choose_dim_and_model(plan, job, journal)
        results += run_recipe(settled, [job], journal)
    return results


def _choose_model(plan: Plan, job: Job, journal: Journal) -> Plan:
    """The better of t-STE and Probit, since an interval is only as true as its model.

    The two stand for the kernel models and the hyperplane models, whose probabilities differ most.
    """
    probit = Family.of(Probit(1.0), job.dim, True, plan.prior_std is None)
    plans = plan, dataclasses.replace(plan, family=probit)
    found: list[list[Tally]] = [[], []]
    lead = 0.0
    for mask in validation_rows(job.rng, job.judgments, _MOST_SPLITS):
        for tallies, candidate in zip(found, plans, strict=True):
            tallies += _try(candidate, job.dim, "choosing the model", [(job, mask)], journal)
        first, second = map(Tally.join, found)
        lead, error = ratio(first.row_loss - second.row_loss, first.rows)
        if abs(lead) > _DECISIVE * error or len(first.rows) > _ENOUGH_ROWS:
            break
    return plans[1] if lead > 0 else plans[0]


def _choose_dim(plan: Plan, job: Job, journal: Journal) -> int:
    """The smallest dimension whose held-out accuracy is not clearly below the best.

    Likelihood would mislead: spare dimensions let a model mimic another shape of noise.
    """
    masks = validation_rows(job.rng, job.judgments, _MOST_SPLITS)
    if not masks:
        raise ValueError(f"{len(job.judgments):,} judgments are too few to choose a dimension from")
    masks = masks[: -(-_ENOUGH_ROWS // masks[0].sum())]
    tallies: dict[int, Tally] = {}
    for rung in _RUNGS:
        trials = [
            (Job(job.judgments, dim, job.rng.spawn(1)[0]), mask) for dim in rung for mask in masks
        ]
        run = functools.partial(_try, plan, rung[-1], "choosing the dimension")
        size = plan.bytes_a_job(job.judgments, rung[-1])
        found = run_jobs(run, trials, NO_TALLY, size, plan.built_in, journal)
        for index, dim in enumerate(rung):
            tallies[dim] = Tally.join(found[index * len(masks) : (index + 1) * len(masks)])
        if (chosen := _smallest_good(tallies)) < rung[-2]:
            break
    return chosen


def _try(
    plan: Plan, width: int, stage: str, trials: Sequence[tuple[Job, np.ndarray]], journal: Journal
) -> list[Tally]:
    jobs, masks = [job for job, _ in trials], [mask for _, mask in trials]
    group = FitGroup(plan, jobs, masks, width, journal.part(stage=stage))
    fits = from_parameters(group, tuned_mode(group).parameters)
    return [
        tally(embedding._mixture, job.judgments[mask])
        for embedding, (job, mask) in zip(fits, trials, strict=True)
    ]


def _smallest_good(tallies: dict[int, Tally]) -> int:
    best = max(tallies.values(), key=lambda found: found.right.sum(dtype=float))

    def is_good(found: Tally) -> bool:
        gap, error = ratio(best.right - found.right, best.contests)
        return gap <= _NEGLIGIBLE_ACCURACY + _STANDARD_ERRORS * np.nan_to_num(error)

    return next(dim for dim, found in tallies.items() if is_good(found))
