"""Open a call's journal, once it is sure that what is resumed came from the same arguments."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.arguments import Plan, default_batch
from compsearch_jax.embedding.journal import Journal, Progress
from compsearch_jax.embedding.kernels.adam import adopted
from compsearch_jax.host.checkpoints import Codec, Folder, checkpointed
from compsearch_jax.host.identity import Arguments, check_same, describe
from compsearch_jax.host.processes import check_agreed, count_processes
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.bundle import Bundle, digest
from compsearch_jax.numerics.device_tuning import CPU
from compsearch_jax.numerics.errors import BadArgument

# These may share a folder, as `compsearch embed` has them do.
_FITS = ("embed", "cross_validate", "measure_reliability")


class Following(NamedTuple):
    """The arguments of a public call by which it is watched, saved and resumed."""

    call: str
    on_chunk: Callable[[Progress], object] | None
    resume: Progress | None
    checkpoint: Folder | None


@contextlib.contextmanager
def open_journal(
    following: Following,
    key: PRNGKeyArray,
    rng: np.random.Generator,
    judgments: Judgments,
    plan: Plan,
    features: ArrayLike | None,
    folds: int = 0,
) -> Iterator[Journal]:
    """However the block ends, a checkpoint has the journal's last note."""
    call, on_chunk, resume, folder = following
    shared = describe(key=key, method=plan.method)
    if folder is not None:  # Without the groups, which each call joins in its own way.
        shared["answers"] = digest(judgments.ids, judgments._positions, judgments.weights)
    codec = Codec(_pack, _unpack)
    saving = checkpointed(folder, call, codec, on_chunk, resume, beside=_FITS, shared=shared)
    with saving as (on_chunk, resume):
        if on_chunk is None and resume is None and count_processes() == 1:
            yield Journal.open()
        else:
            start = _beginning(rng, judgments, plan, features, folds, shared)
            yield Journal.open(_resumed(start, resume), on_chunk)


def _beginning(
    rng: np.random.Generator,
    judgments: Judgments,
    plan: Plan,
    features: ArrayLike | None,
    folds: int,
    shared: Arguments,
) -> Progress:
    """A call's progress before its first step, which is its identity."""
    batch = plan.asked_batch or default_batch(judgments, plan.method, CPU)  # On any device.
    options: list[object] = [plan.dim, plan.method, plan.prior_std, plan.draws, batch]
    options += [plan.tunes, plan.picks_model, plan.dtype.name, plan.family.free.tolist(), folds]
    own_parts = _own_parts(plan)
    options += own_parts.values()
    model = plan.family.model.join()
    numbers = [leaf for leaf in jax.tree.leaves(model) if np.asarray(leaf).dtype.kind in "biuf"]
    seed, rows = str(rng.bit_generator.state["state"]), judgments._fingerprint()
    start = plan.start.points if plan.start else None
    # Stored checkpoints hold this digest, so what goes into it must not change. The arguments
    # below it only let a message name the difference.
    ours = digest(
        [*map(str, options), seed, type(model).__name__],
        rows,
        start,
        features,
        *map(np.float64, numbers),
    )
    arguments = shared | describe(folds=folds or None, dim=plan.dim or "auto")
    arguments |= {"judgments": rows, "the type of float": plan.dtype.name}
    arguments |= describe(features=None if features is None else np.asarray(features))
    arguments |= describe(**{"start.points": start})
    arguments |= describe(
        model=model, fit_noise=bool(plan.family.free[1:].any()), prior_std=plan.prior_std
    )
    arguments |= describe(draws=plan.draws, batch=batch) | own_parts
    return Progress("", 0, {}, ours, arguments)


def _resumed(start: Progress, resume: Progress | None) -> Progress:
    check_agreed("arguments", digest(start._fingerprint, getattr(resume, "steps", None)))
    if resume is None:
        return start
    if not isinstance(resume, Progress):
        raise BadArgument("resume", f"must be what on_chunk was given, got {type(resume).__name__}")
    ours, theirs = (one._arguments | {"arguments": one._fingerprint} for one in (start, resume))
    check_same(ours, theirs)
    return dataclasses.replace(resume, _arguments=start._arguments)


def _pack(progress: Progress) -> Bundle:
    state: Bundle = {"stage": progress.stage, "steps": progress.steps}
    state["fingerprint"] = progress._fingerprint
    state["positions"] = {path: len(leaves) for path, leaves in progress._notes.items()}
    for path, leaves in progress._notes.items():
        for index, leaf in enumerate(leaves):
            state[f"notes{path}#{index}"] = np.asarray(leaf)  # Only now does it leave a device.
    return state


def _unpack(state: Bundle) -> Progress:
    notes = {
        path: [state[f"notes{path}#{index}"] for index in range(count)]
        for path, count in state["positions"].items()
    }
    return Progress(state["stage"], state["steps"], notes, state["fingerprint"])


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

    init, update = adopted(optimizer)
    return jax.lax.scan(step, (placement, init(placement)), length=3)[1]
