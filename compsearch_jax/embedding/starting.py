"""Where a fit starts: from a quick fit under STE, or from an earlier embedding."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from compsearch_jax.embedding.driver import FIRST_RATE, run_round
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.objectives.loss import Objective, Parameters, Task
from compsearch_jax.embedding.parallel import over_lanes, stack
from compsearch_jax.embedding.plan import Job, Plan
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.labels import locate
from compsearch_jax.models.hyperplane import STE
from compsearch_jax.numerics.alignment import on_principal_axes, with_dim

_STE_SCALE = 0.4
_ROOMY_DIM, _EXTRA_DIM = 8, 4
_JITTER = 0.05
_GRID_ANSWERS, _GRID_DOUBT, _GRID_SLACK = 2048, 0.1, 0.01


def cold_start(plan: Plan, jobs: Sequence[Job], task: Task, journal: Journal) -> Parameters:
    """Fit STE, whose loss is convex in the Gram matrix, and so has few traps.

    In few dimensions items cannot pass each other, so there the fit has room to spare, and is then
    cut down to its widest axes.
    """
    items, width = len(jobs[0].judgments.ids), task.axes.shape[1]
    family = Family.of(STE(), width, False, False)
    knobs = np.tile(family.knobs(_STE_SCALE).astype(plan.dtype), (len(jobs), 1))
    rates, task = np.full(len(jobs), FIRST_RATE), task._replace(validation=None)
    if plan.inputs is not None:
        objective = Objective(family, plan.inputs.encoding(width, False))
        weights = stack([plan.inputs.first_weights(job.rng, width) for job in jobs])
        return run_round(objective, task, Parameters(weights, knobs), rates, "starting", journal)

    roomy = width + _EXTRA_DIM * (width < _ROOMY_DIM)
    points = stack([job.rng.normal(0, 0.1, (items, roomy)).astype(plan.dtype) for job in jobs])

    def fit(points: np.ndarray, dims: list[int], knobs: np.ndarray) -> np.ndarray:
        axes: Any = np.arange(roomy) < np.array(dims)[:, None]
        first = Parameters((points, None), knobs)
        fitted = run_round(
            Objective(family), task._replace(axes=axes), first, rates, "starting", journal
        )
        return stack(list(map(_widest_axes, fitted.placement[0] * axes[:, None], jobs)))

    points = fit(points, [roomy] * len(jobs), knobs)
    if roomy > width:  # A line bends into the spare room, and its ends fold over when it is cut.
        points = fit(points, [job.dim for job in jobs], np.zeros_like(knobs))
    return Parameters((points[..., :width], None), knobs)


def _widest_axes(points: np.ndarray, job: Job) -> np.ndarray:
    """Keep the job's number of axes, at a variance of 1, and shake them so that none is flat."""
    kept = on_principal_axes(points)[:, : job.dim]
    kept /= np.sqrt(np.mean(kept**2)) + np.finfo(kept.dtype).tiny
    kept += job.rng.normal(0, _JITTER, kept.shape)
    return with_dim(kept, points.shape[1])


def warm_start(plan: Plan, jobs: Sequence[Job], start: Embedding, spreads: bool) -> Parameters:
    """Take over the points of `start`. A new item begins near the middle, with a wide spread."""
    spread = float(start.points.std(0).mean()) or 1.0
    scale = plan.prior_std or (spread if plan.tunes else start.prior_std)
    knobs = np.tile(plan.family.knobs(scale).astype(plan.dtype), (len(jobs), 1))
    if plan.inputs is not None:
        return Parameters(stack([start.encoder._arguments()["weights"]] * len(jobs)), knobs)

    def one(job: Job) -> tuple[np.ndarray, np.ndarray | None]:
        old = locate(job.judgments.ids, start.ids)
        if (old < 0).all():
            raise ValueError("the start has none of the items of these judgments")
        points = (
            on_principal_axes(start.points) if job.dim < start.points.shape[1] else start.points
        )
        known = (old >= 0)[:, None] & (np.arange(job.dim) < points.shape[1])
        points = with_dim(points, job.dim) / scale
        mean = np.where(known, points[old], job.rng.normal(points.mean(0), _JITTER, known.shape))
        if not spreads or start.std is None:
            return mean.astype(plan.dtype), None
        log_std = np.log(np.where(known, with_dim(start.std, job.dim)[old] / scale, 1))
        return mean.astype(plan.dtype), log_std.astype(plan.dtype)

    return Parameters(stack([one(job) for job in jobs]), knobs)


def with_first_knobs(plan: Plan, objective: Objective, task: Task, start: Parameters) -> Parameters:
    """Find the noise's order of magnitude on a grid, so that the model's units do not matter."""
    family = plan.family
    grid = np.tile(family.knobs(plan.prior_std or 1.0), (1, 1))
    if family.free.any():
        powers = np.linspace(0, 6, 25) if family.scale_free else np.linspace(-30, 30, 121)
        grid = np.tile(grid, (len(powers), 1))
        grid[:, int(not family.fits_scale)] = powers * np.log(2)
    grid = grid.astype(plan.dtype)
    if len(grid) == 1:
        return start._replace(knobs=np.tile(grid, (len(start.knobs), 1)))
    fits = np.asarray(_grid_fits((objective, grid), task._replace(validation=None), start))
    best = np.nanmax(fits, 1, keepdims=True, initial=-np.inf)
    # t-STE ignores the scale once that is large, so take the first that is about as good as any.
    return start._replace(knobs=grid[(fits >= best * (1 + _GRID_SLACK)).argmax(1)])


@over_lanes
def _grid_fits(shared: tuple[Objective, Array], task: Task, start: Parameters) -> Array:
    (objective, grid), batches = shared, task.training
    size = min(batches.size, 3 * _GRID_ANSWERS // len(batches.answers.ids))
    sample = batches.replace(size=size, table=False)
    points, _ = objective.place(start.placement, task)
    return jax.lax.map(
        lambda knobs: objective.doubtful_fit(points, knobs, sample, 0, _GRID_DOUBT), grid
    )
