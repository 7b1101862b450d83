"""Open a call's journal, once it is sure that what is resumed came from the same arguments."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.arguments import Plan, default_batch
from compsearch_jax.embedding.journal import Journal, Progress
from compsearch_jax.host.identity import check_same, describe
from compsearch_jax.host.processes import check_agreed, count_processes
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.device_tuning import CPU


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
    own_parts = _own_parts(plan)
    options += own_parts.values()
    model = plan.family.model.join()
    numbers = [leaf for leaf in jax.tree.leaves(model) if np.asarray(leaf).dtype.kind in "biuf"]
    seed, rows = str(rng.bit_generator.state["state"]), judgments._fingerprint()
    start = plan.start.points if plan.start else None
    # A checkpoint of version 1 keeps only this digest, so what goes into it must not change.
    ours = digest(
        [*map(str, options), seed, type(model).__name__],
        rows,
        start,
        features,
        *map(np.float64, numbers),
    )
    check_agreed("arguments", digest(ours, getattr(resume, "steps", None)))
    if resume is not None and not isinstance(resume, Progress):
        raise ValueError(f"resume= must be what on_chunk was given, got {type(resume).__name__}")
    arguments = describe(folds=folds or None, key=key, dim=plan.dim or "auto", method=plan.method)
    arguments |= {"judgments": rows, "the type of float": plan.dtype.name}
    arguments |= describe(features=None if features is None else np.asarray(features))
    arguments |= describe(**{"start.points": start})
    arguments |= describe(
        model=model, fit_noise=bool(plan.family.free[1:].any()), prior_std=plan.prior_std
    )
    arguments |= describe(draws=plan.draws, batch=batch) | own_parts
    if resume is None:
        return Journal.open(Progress("", 0, {}, ours, arguments), on_chunk)
    theirs = resume._arguments | {"arguments": resume._fingerprint}
    check_same(arguments | {"arguments": ours}, theirs)
    return Journal.open(dataclasses.replace(resume, _arguments=arguments), on_chunk)


def _own_parts(plan: Plan) -> dict[str, str]:
    """Digests of a user's encoder and optimiser, where the plan has them."""
    found = {}
    placement: optax.Params = jnp.ones((2, 2)), None
    if plan.inputs is not None and (plan.has_own_encoder or plan.optimizer is not None):
        placement = plan.inputs.first_weights(np.random.default_rng(0), plan.dim or 1)
    if plan.has_own_encoder:
        found["first weights of the encoder"] = digest(*jax.tree.leaves(placement))
    if plan.optimizer is not None:
        sizes = jax.jit(_first_moves, static_argnums=0)(plan.optimizer, placement)
        # Three digits are the same on any device.
        found["settings of the optimizer"] = digest([f"{size:.3g}" for size in sizes.tolist()])
    return found


def _first_moves(optimizer: optax.GradientTransformation, placement: optax.Params) -> jax.Array:
    """An optimiser is only two functions, so it is known by its first steps down a parabola."""

    def loss(placement: optax.Params) -> jax.Array:
        return optax.tree.norm(placement, squared=True) / 3

    def step(state: tuple, _: None) -> tuple[tuple, jax.Array]:
        placement, moments = state
        value, slope = jax.value_and_grad(loss)(placement)
        move, moments = update(slope, moments, placement, value=value, grad=slope, value_fn=loss)
        return (optax.apply_updates(placement, move), moments), optax.tree.norm(move)

    update = optax.with_extra_args_support(optimizer).update
    return jax.lax.scan(step, (placement, optimizer.init(placement)), length=3)[1]
