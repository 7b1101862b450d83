"""Turn each lane's parameters or draws into an `Embedding`, in the model's units."""

import jax
import numpy as np

from compsearch_jax.embedding.kernels.langevin import Chain
from compsearch_jax.embedding.objectives.loss import Objective, Parameters
from compsearch_jax.embedding.parallel import lane
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.workspace import Workspace
from compsearch_jax.judgments.labels import locate
from compsearch_jax.numerics.alignment import align, on_principal_axes, procrustes


def from_parameters(
    work: Workspace, objective: Objective, parameters: Parameters
) -> list[Embedding]:
    plan, results = work.plan, []
    for index, job in enumerate(work.jobs):
        placement, knobs = lane(parameters, index)
        model, scale = plan.family.at(knobs)
        free = plan.inputs is None
        mean, log_std = placement if free else jax.device_get(objective.encoding.place(placement))
        points, judged = mean[:, : job.dim] * float(scale), np.asarray(work.tuning.judged)[index]
        if free:
            points[~judged] = points[judged].mean(0)
        if free and plan.built_in and log_std is None:
            points = _framed(points, job.judgments.ids, plan.start)
        result = Embedding(
            ids=job.judgments.ids,
            points=points,
            std=None if log_std is None else np.exp(log_std) * float(scale),
            model=model,
            method="mle" if log_std is None else "variational",
            prior_std=plan.prior_std or float(scale),
            encoder=plan.inputs and plan.inputs.encoder(placement, scale),
        )
        results.append(result)
    return results


def from_draws(
    work: Workspace, chain: Chain, draws: np.ndarray, modes: list[Embedding]
) -> list[Embedding]:
    """Draws agree only up to a rigid motion, so they are aligned before they are averaged."""
    plan, results = work.plan, []
    for index, mode in enumerate(modes):
        model, scale = plan.family.at(chain.knobs[index])
        aligned, mean = draws[index] * float(scale), mode.points
        for _ in range(2):
            for points in aligned if plan.built_in else []:
                points[:] = procrustes(points, mean)
            mean = aligned.mean(0)
        result = Embedding(
            ids=mode.ids,
            points=mean,
            std=aligned.std(0, ddof=1),
            model=model,
            method="posterior",
            prior_std=plan.prior_std or float(scale * chain.variances[index].mean() ** 0.5),
            draws=aligned,
            mode=mode,
        )
        results.append(result)
    return results


def _framed(points: np.ndarray, ids: np.ndarray, start: Embedding | None) -> np.ndarray:
    """Move `points` rigidly: into the frame of `start`, or else onto their principal axes."""
    if start is None or start.points.shape[1] != points.shape[1]:
        return on_principal_axes(points)
    old = locate(ids, start.ids)
    return align(points, start.points[old[old >= 0]], old >= 0, scale=False).astype(points.dtype)
