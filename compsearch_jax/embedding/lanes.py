"""Run many fits together: the folds of a cross-validation, or the points of a grid.

An accelerator takes them as lanes of one program. On a CPU that is no faster than one after
another, and for some models slower, so there each core takes a fit of its own.
"""

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from compsearch_jax.numerics.checks import count_cores, free_memory

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
Report = Callable[[str, int], None]
"""Is told the stage of a fit, and how many more steps it has taken."""


def over_lanes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function(shared, *arguments)` for arguments that lead with an axis of lanes."""

    def mapped(shared: Any, *arguments: Any) -> Any:
        if len(jax.tree.leaves(arguments)[0]) > 1:
            return jax.vmap(lambda *one: function(shared, *one))(*arguments)
        result = function(shared, *jax.tree.map(lambda x: x[0], arguments))
        return jax.tree.map(lambda x: x[None], result)

    mapped.__name__ = function.__name__
    return jax.jit(mapped)


def stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def lane(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)


def choose(mask: np.ndarray, new: Any, old: Any) -> Any:
    """Take `new` in the lanes where `mask` holds."""
    return jax.tree.map(lambda a, b: np.where(mask, np.asarray(a).T, np.asarray(b).T).T, new, old)


def run_jobs(
    run: Callable[[Sequence[Job], Report], list[Outcome]],
    jobs: Sequence[Job],
    bytes_a_job: int,
    threads: bool,
    report: Report,
) -> list[Outcome]:
    """Give `run` the jobs in groups that fit the memory. `threads` says that it is thread-safe."""
    room = max(free_memory(jax.local_devices()[0]) // (2 * bytes_a_job), 1)
    if _batches_lanes():
        size = -(-len(jobs) // -(-len(jobs) // room))
        groups = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        return [outcome for group in groups for outcome in run(group, report)]
    workers = min(count_cores(), room, len(jobs))
    if workers == 1 or not threads or threading.current_thread().name.startswith("embed"):
        return [run([job], report)[0] for job in jobs]

    x64 = jax.config.read("jax_enable_x64")  # A context sets it for one thread only.
    abandoned, one_at_a_time = threading.Event(), threading.Lock()

    def report_or_stop(stage: str, steps: int) -> None:
        if abandoned.is_set():
            raise concurrent.futures.CancelledError
        with one_at_a_time:
            report(stage, steps)

    def work(job: Job) -> Outcome:
        with jax.enable_x64(x64):
            return run([job], report_or_stop)[0]

    with concurrent.futures.ThreadPoolExecutor(workers, "embed") as pool:
        try:
            return list(pool.map(work, jobs))
        finally:
            abandoned.set()


def _batches_lanes() -> bool:
    return jax.default_backend() != "cpu"
