"""Open a call's journal, once it is sure that what is resumed came from the same arguments."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.arguments import Plan, default_batch
from compsearch_jax.embedding.journal import Journal, Progress
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.devices import check_agreed, count_processes
from compsearch_jax.numerics.resuming import check_same, describe
from compsearch_jax.numerics.tuning import CPU


def open_journal(
    key: PRNGKeyArray,
    rng: np.random.Generator,
    judgments: Judgments,
    plan: Plan,
    features: ArrayLike | None,
    on_chunk: Callable[[Progress], object] | None,
    resume: Progress | None,
    folds: int = 0,
) -> Journal:
    if on_chunk is None and resume is None and count_processes() == 1:
        return Journal.open()
    batch = plan.asked_batch or default_batch(judgments, plan.method, CPU)  # On any device.
    options: list[object] = [plan.dim, plan.method, plan.prior_std, plan.draws, batch]
    options += [plan.tunes, plan.picks_model, plan.dtype.name, plan.family.free.tolist(), folds]
    if plan.has_own_encoder or plan.optimizer is not None:
        options += [_outline(plan)]
    model = plan.family.model.join()
    numbers = [leaf for leaf in jax.tree.leaves(model) if np.asarray(leaf).dtype.kind in "biuf"]
    seed, rows = str(rng.bit_generator.state["state"]), judgments._fingerprint()
    ours = digest(
        [*map(str, options), seed, type(model).__name__],
        rows,
        plan.start and plan.start.points,
        features,
        *map(np.float64, numbers),
    )
    check_agreed("arguments", digest(ours, resume and getattr(resume, "steps", None)))
    if resume is not None and not isinstance(resume, Progress):
        raise ValueError(f"resume= must be what on_chunk was given, got {type(resume).__name__}")
    arguments = describe(folds=folds or None, key=key, dim=plan.dim or "auto", method=plan.method)
    arguments |= {"judgments": rows, "the type of float": plan.dtype.name}
    arguments |= describe(features=None if features is None else np.asarray(features))
    arguments |= describe(**{"start.points": plan.start and plan.start.points})
    arguments |= describe(
        model=model, fit_noise=bool(plan.family.free[1:].any()), prior_std=plan.prior_std
    )
    arguments |= describe(draws=plan.draws, batch=batch)
    if resume is None:
        return Journal.open(Progress("", 0, {}, ours, arguments), on_chunk)
    theirs = resume._arguments | {"arguments": resume._fingerprint}
    check_same("resume=", arguments | {"arguments": ours}, theirs)
    return Journal.open(dataclasses.replace(resume, _arguments=arguments), on_chunk)


def _outline(plan: Plan) -> str:
    """Of a user's encoder its first weights, and of an optimizer the structure of its state."""
    weights = None
    if plan.inputs is not None and plan.has_own_encoder:
        weights = plan.inputs.first_weights(np.random.default_rng(0), plan.dim or 0)
    state = plan.optimizer and jax.eval_shape(plan.optimizer.init, weights or np.zeros((2, 2)))
    return digest(str(jax.tree.structure(state)), *jax.tree.leaves(weights))
