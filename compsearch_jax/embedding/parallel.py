"""Run many fits together: the folds of a cross-validation, or the points of a grid.

An accelerator takes them as lanes of one program. On a CPU that is no faster than one after
another, and for some models slower, so there each core takes a fit of its own. Several
devices of one process each take their own fits, and the processes of a job share every fit.
"""

import concurrent.futures
import contextlib
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from compsearch_jax.embedding.journal import Journal
from compsearch_jax.host.processes import count_processes, gather
from compsearch_jax.numerics.checks import count_cores
from compsearch_jax.numerics.device_tuning import device_tuning, local_devices, tuned_for
from compsearch_jax.numerics.memory import free_memory

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
Tree = TypeVar("Tree")


def over_lanes(function: Callable[..., Tree], *arguments: object) -> Tree:
    """`vmap`, which a single lane is spared."""
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    result = function(*jax.tree.map(lambda x: x[0], arguments))
    return jax.tree.map(lambda x: x[None], result)


def stack(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def lane(tree: Tree, index: int) -> Tree:
    """One lane of `tree`, on the host."""
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)


def choose(mask: np.ndarray, new: Tree, old: Tree) -> Tree:
    """Take `new` in the lanes where `mask` holds. What is on the device stays there."""
    if mask.all() or not mask.any():
        return new if mask.all() else old

    def pick(one: np.ndarray | jax.Array, other: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
        where = jnp.where if isinstance(one, jax.Array) else np.where
        return where(mask.reshape(-1, *[1] * (one.ndim - 1)), one, other)

    return jax.tree.map(pick, new, old)


def run_jobs(
    run: Callable[[Sequence[Job], Journal], list[Outcome]],
    jobs: Sequence[Job],
    like: Outcome,
    bytes_a_job: int,
    threads: bool,
    journal: Journal,
) -> list[Outcome]:
    """Give `run` the jobs in groups that fit the memory. `threads` says that it is thread-safe.

    An outcome has the structure of `like`, and each job has a random generator of its own.
    """
    devices, journal, tuned = local_devices(), journal.part(), device_tuning()
    free = min(int(theirs["free"]) for theirs in gather({"free": free_memory(devices[0])}))
    room, size = max(free // (2 * bytes_a_job), 1), 1
    nested = threading.current_thread().name.startswith("embed")
    workers = min(count_cores(), room) if tuned.lanes_in_turn else len(devices)
    workers = min(workers, len(jobs)) if threads and not nested and count_processes() == 1 else 1
    if not tuned.lanes_in_turn:
        size = -(-len(jobs) // max(-(-len(jobs) // room), workers))

    def run_group(start: int) -> list[Outcome]:
        group = jobs[start : start + size]
        part = journal.part(f"{start}+{len(group)}")
        return part.once(lambda within: run(group, within), [like] * len(group))

    starts = range(0, len(jobs), size)
    if workers == 1:
        return [outcome for start in starts for outcome in run_group(start)]

    # A context sets each of these for one thread only.
    settings: list[Any] = [jax.enable_x64, jax.numpy_rank_promotion, jax.numpy_dtype_promotion]
    values = [setting.value for setting in settings]
    idle: queue.SimpleQueue[jax.Device] = queue.SimpleQueue()
    for worker in range(workers):  # One CPU device serves all cores, and compiles once.
        idle.put(devices[0] if tuned.lanes_in_turn else devices[worker % len(devices)])

    def work(start: int) -> list[Outcome]:
        device = idle.get()
        try:
            with jax.default_device(device), tuned_for(tuned), contextlib.ExitStack() as contexts:
                for setting, value in zip(settings, values, strict=True):
                    contexts.enter_context(setting(value))
                return run_group(start)
        finally:
            idle.put(device)

    with concurrent.futures.ThreadPoolExecutor(workers, "embed") as pool:
        try:
            return [outcome for group in pool.map(work, starts) for outcome in group]
        except BaseException:
            journal.abandon()
            raise
