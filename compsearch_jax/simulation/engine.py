"""Compile a chunk that fits the memory, and keep every core and device busy with it."""

import concurrent.futures
import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax.numerics.checks import count_cores
from compsearch_jax.numerics.devices import local_devices
from compsearch_jax.numerics.memory import check_memory, free_memory
from compsearch_jax.numerics.partition import Partition
from compsearch_jax.simulation.programs import Program, calls_out, count_bytes
from compsearch_jax.simulation.ranges import Ranges
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.sizes import Sizes, count_lanes
from compsearch_jax.simulation.targets import Targets
from compsearch_jax.simulation.worker import CHUNKS_IN_FLIGHT, Condense, Worker


class Engine:
    """The workers of one run: one on each device of this process, or on each core of a CPU.

    They share nothing, so none waits for the slowest, as the shards of one program would.
    """

    def __init__(
        self,
        setup: Setup,
        key: PRNGKeyArray,
        targets: Targets | None,
        *,
        searches: int,
        questions: int,
        lanes: int | None,
        record: str,
    ) -> None:
        devices, parts = local_devices(), Partition.of(setup)
        on_cpu, width = devices[0].platform == "cpu", count_lanes(setup, searches, lanes)
        while True:
            self.sizes = Sizes.of(setup, width, record, questions)
            program = Program(parts, key, targets, self.sizes)
            (chunk,) = program.compile(devices[:1])
            workers = len(devices)
            if on_cpu:  # XLA runs a chunk on one core.
                workers = 1 if calls_out(chunk) else max(count_cores(), workers)
            workers = min(workers, -(-searches // width))
            sharing = workers if on_cpu else 1
            needed = sharing * count_bytes(chunk)
            excess = needed / (free_memory(devices[0]) / 2)
            if lanes is not None or excess <= 1 or width == 1:
                break
            width = max(1, width >> int(np.ceil(np.log2(excess))))
        advice = "use fewer items or dimensions" if width == 1 else "use fewer lanes"
        check_memory(needed, f"{sharing} × {width:,} lanes", advice, devices[0])

        devices = devices[:workers]
        chunks = [
            functools.partial(one, *jax.device_put((parts, key), device))
            for one, device in zip([chunk, *program.compile(devices[1:])], devices, strict=True)
        ]
        self.workers = [
            Worker(one, program.idle_lanes(device), device, targets, self.sizes)
            for one, device in itertools.islice(
                itertools.cycle(zip(chunks, devices, strict=True)), workers
            )
        ]

    def rehearse(self, condense: Condense) -> Any:
        """Have all that `run` needs compiled. Return what `condense` makes of no searches."""
        nothing, *_ = (worker.rehearse(condense) for worker in self.workers)
        return nothing

    def run(self, todo: Ranges, condense: Condense, enter: Callable[[Ranges, Any], None]) -> None:
        """Run the searches `todo`. This thread calls `enter` with those that each chunk ends."""

        def launch(worker: Worker) -> None:
            nonlocal todo
            # Shares shrink towards the end, so that all workers finish together.
            share = max(self.sizes.lanes, len(todo) // len(self.workers))
            share = min(share, CHUNKS_IN_FLIGHT * self.sizes.tickets)
            taken = todo.first(share - len(worker.queue))
            todo, worker.queue = todo ^ taken, worker.queue ^ taken
            if worker.has_work:
                worker.launch(condense, more=len(todo) > 0)

        with contextlib.ExitStack() as threads:
            for worker in self.workers:
                threads.enter_context(worker)
            for worker in CHUNKS_IN_FLIGHT * self.workers:
                launch(worker)
            while oldest := {one.pending[0]: one for one in self.workers if one.pending}:
                done, _ = concurrent.futures.wait(oldest, return_when="FIRST_COMPLETED")
                for worker in map(oldest.__getitem__, done):
                    ended, condensed = worker.collect()
                    launch(worker)
                    enter(ended, condensed)
