"""Where a fit starts: from a quick fit under STE, or from an earlier embedding."""

import numpy as np

from compsearch_jax.embedding.arguments import Job
from compsearch_jax.embedding.group import FitGroup
from compsearch_jax.embedding.kernels.adam import FIRST_RATE
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.objectives.loss import Parameters
from compsearch_jax.embedding.parallel import stack
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.labels import locate
from compsearch_jax.models.hyperplane import STE
from compsearch_jax.numerics.alignment import on_principal_axes, with_dim

_STE_SCALE = 0.4
_ROOMY_DIM, _EXTRA_DIM = 8, 4
_JITTER, _LEAST_SPREAD = 0.05, 0.001


def cold(group: FitGroup) -> Parameters:
    """Fit STE, whose loss is convex in the Gram matrix, and so has few traps.

    In few dimensions items cannot pass each other, so there the fit has room to spare, and is then
    cut down to its widest axes. A user's encoder starts as it is.
    """
    plan, jobs, width = group.plan, group.jobs, group.dim
    family = Family.of(STE(), width, fit_noise=False, fit_prior=False)
    driver = group.driver(group.without_held, validated=False)
    driver = driver.replace(objective=driver.objective.replace(family=family))
    knobs = _knobs(group, family, _STE_SCALE)
    if plan.inputs is not None:
        weights = stack([plan.inputs.first_weights(job.rng, width) for job in jobs])
        if plan.has_own_encoder:
            return Parameters(weights, _knobs(group, plan.family, plan.prior_std or 1))
        return driver.descend(Parameters(weights, knobs), FIRST_RATE, "starting")

    items, roomy = len(jobs[0].judgments.ids), width + (_EXTRA_DIM if width < _ROOMY_DIM else 0)
    points = stack([job.rng.normal(0, 0.1, (items, roomy)).astype(plan.dtype) for job in jobs])

    def fit(points: np.ndarray, dims: list[int], knobs: np.ndarray) -> np.ndarray:
        axes = np.arange(roomy) < np.array(dims)[:, None]
        on_axes = driver.replace(task=driver.task._replace(axes=axes))
        first, passes = Parameters((points, None), knobs), 2 if driver.is_very_long else 3
        fitted = on_axes.descend(first, FIRST_RATE, "starting", passes=passes)
        return stack([*map(_widest_axes, np.asarray(fitted.placement[0]) * axes[:, None], jobs)])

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


def warm(group: FitGroup, start: Embedding, spreads: bool) -> Parameters:
    """Take over the points of `start`. A new item begins near the middle, with a wide spread."""
    plan, spread = group.plan, float(start.points.std(0).mean()) or 1.0
    scale = plan.prior_std or (spread if plan.tunes else start.prior_std)
    knobs = _knobs(group, plan.family, scale)
    if plan.inputs is not None:
        weights = [plan.inputs.first_weights(job.rng, group.dim) for job in group.jobs]
        return Parameters(stack(weights), knobs)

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

    return Parameters(stack([one(job) for job in group.jobs]), knobs)


def filling_the_prior(fitted: Parameters, family: Family) -> Parameters:
    """The same fit, with a prior that is no wider than its widest axis.

    Where the held rows happen to be easy, tuning widens the prior without end. The points are then
    tiny in its units, and the first steps of a new descent would scatter them.
    """
    if not family.fits_scale:
        return fitted
    points, knobs = np.asarray(fitted.placement[0]), np.array(fitted.knobs)
    widest = np.clip(points.std(1).max(-1), _LEAST_SPREAD, 1)
    knobs[:, 0] += np.log(widest)
    return Parameters((points / widest[:, None, None], None), knobs)


def _knobs(group: FitGroup, family: Family, scale: float) -> np.ndarray:
    return np.tile(family.knobs(scale).astype(group.plan.dtype), (len(group.jobs), 1))
