"""Turn each lane's parameters or draws into an `Embedding`, in the model's units."""

import dataclasses

import jax
import numpy as np

from compsearch_jax.embedding.group import FitGroup
from compsearch_jax.embedding.kernels.langevin import Chain
from compsearch_jax.embedding.objectives.loss import Parameters
from compsearch_jax.embedding.objectives.participants import Crowd, Traits
from compsearch_jax.embedding.parallel import lane
from compsearch_jax.embedding.people import People
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.labels import locate
from compsearch_jax.numerics.alignment import (
    align,
    on_principal_axes,
    principal_axes,
    procrustes,
    with_dim,
)


def from_parameters(
    group: FitGroup, parameters: Parameters, variational: bool = False
) -> list[Embedding]:
    plan, encoding, results = group.plan, group.encoding, []
    for index, job in enumerate(group.jobs):
        placement, knobs = lane(parameters, index)
        model, scale = plan.family.model_and_scale(knobs)
        free = encoding is None
        placed = placement if encoding is None else jax.device_get(encoding.place(placement))
        mean, log_std = placed[:2]
        points = mean[:, : job.dim] * float(scale)
        if free:
            judged = np.asarray(group.all_rows.judged)[index]
            points[~judged] = points[judged].mean(0)
        people = People(plan.roster, _traits(placement[2], points)) if plan.roster else None
        if free and plan.built_in and not variational and people is None:  # Weights fix the axes.
            points = _framed(points, job.judgments.ids, plan.start)
        result = Embedding(
            ids=job.judgments.ids,
            points=points,
            std=np.exp(log_std) * float(scale) if variational else None,
            model=model,
            method="variational" if variational else "mle",
            prior_std=plan.prior_std or float(scale),
            _encoder=plan.inputs.encoder(placement, float(scale)) if plan.inputs else None,
            people=people,
        )
        results.append(result)
    return results


def _traits(crowd: Crowd, points: np.ndarray) -> Traits:
    """Without the axes that only another lane uses."""
    traits = crowd.traits(with_dim(points, crowd.mean.shape[1] - 1))
    return Traits(*(np.asarray(x)[:, [*range(points.shape[1]), -1]] for x in traits))


def from_draws(
    group: FitGroup, chain: Chain, draws: np.ndarray, modes: list[Embedding]
) -> list[Embedding]:
    """Draws agree only up to a rigid motion, so they are aligned before they are averaged."""
    plan, results = group.plan, []
    knobs, variances = np.asarray(chain.knobs), np.asarray(chain.variances)
    for index, mode in enumerate(modes):
        model, scale = plan.family.model_and_scale(knobs[index])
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
            prior_std=plan.prior_std or float(scale * variances[index].mean() ** 0.5),
            draws=aligned,
            mode=mode,
        )
        results.append(result)
    return results


def has_mixed(draws: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the two halves of a chain agree on nine in ten distances between items."""
    first = rng.integers(draws.shape[1], size=500)
    second = (first + rng.integers(1, draws.shape[1], size=500)) % draws.shape[1]
    distances = np.linalg.norm(draws[:, first] - draws[:, second], axis=-1)
    distances /= distances.mean(1, keepdims=True)
    return bool(np.quantile(_split_r_hat(distances), 0.9) < 1.2)


def _split_r_hat(chain: np.ndarray) -> np.ndarray:
    """Gelman and Rubin's R̂ for each column, between the first and the last half of the rows."""
    length = len(chain) // 2
    halves = np.stack([chain[:length], chain[-length:]])
    within, between = halves.var(1, ddof=1).mean(0), halves.mean(1).var(0, ddof=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.sqrt((within * (length - 1) / length + between) / within)


def widest_axes(embedding: Embedding, dim: int) -> Embedding:
    """Turn `embedding` onto its principal axes, and keep the `dim` widest."""
    points, std, draws = embedding.points, embedding.std, embedding.draws
    centre, axes = points.mean(0), principal_axes(points)[0][:, :dim].astype(points.dtype)
    if draws is not None:
        draws = (draws - centre) @ axes
        std = draws.std(0, ddof=1)
    elif std is not None:
        std = np.sqrt(std**2 @ axes**2)
    mode = widest_axes(embedding.mode, dim) if embedding.mode else None
    return dataclasses.replace(
        embedding, points=(points - centre) @ axes, std=std, draws=draws, mode=mode
    )


def _framed(points: np.ndarray, ids: np.ndarray, start: Embedding | None) -> np.ndarray:
    """Move `points` rigidly: into the frame of `start`, or else onto their principal axes."""
    if start is None or start.points.shape[1] != points.shape[1]:
        return on_principal_axes(points)
    old = locate(ids, start.ids)
    return align(points, start.points[old[old >= 0]], old >= 0, scale=False).astype(points.dtype)
