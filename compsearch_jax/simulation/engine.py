"""Compile a chunk that fits the memory, and keep every core and device busy with it.

JAX keeps a program for as long as its function lives, and on a CPU each holds hundreds of memory
maps. So every shape of chunk gets functions of its own, which are dropped in time.
"""

import concurrent.futures
import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.stages import Compiled, Lowered, Wrapped
from jaxtyping import PRNGKeyArray

from compsearch_jax.numerics.checks import count_cores
from compsearch_jax.numerics.device_tuning import local_devices
from compsearch_jax.numerics.memory import check_memory, free_memory, make_room_for_code
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.simulation.lanes import Lanes, idle_lanes, run_chunk
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.sizes import Sizes, count_lanes
from compsearch_jax.simulation.targets import Targets
from compsearch_jax.simulation.tickets import Ranges
from compsearch_jax.simulation.worker import CHUNKS_IN_FLIGHT, Condense, Worker, make_tickets

_SHAPES_KEPT = 16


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


class _Functions(NamedTuple):
    chunk: Wrapped
    idle_lanes: Wrapped


class Program:
    """The chunk of one run, for any device."""

    def __init__(
        self, parts: Partition, key: PRNGKeyArray, targets: Targets | None, sizes: Sizes
    ) -> None:
        self._shared, nothing = (parts, key), Ranges.below(0)
        self._tickets = make_tickets(nothing, targets, sizes, before=0, more=False, steps=0)
        self._first_targets = np.zeros(sizes.lanes, np.int32)
        if self._tickets.targets is not None:  # On the host, they are tied to no device.
            table = np.asarray(self._tickets.targets)
            self._tickets = self._tickets._replace(targets=table)
            self._first_targets = table[: sizes.lanes]
        leaves, structure = jax.tree.flatten((self._shared, self._tickets))
        self._functions = _functions_for(sizes, (structure, *map(jax.typeof, leaves)))

    @property
    def chunk(self) -> Wrapped:
        return self._functions.chunk

    def arguments(self) -> tuple[Any, ...]:
        """Those of `chunk`, with only the shapes of the lanes."""
        lanes = self._functions.idle_lanes.trace(*self._shared, self._first_targets).out_info
        nowhere = jax.tree.map(lambda like: like.update(sharding=None), lanes)
        return *self._shared, nowhere, self._tickets

    def compile(self, devices: Sequence[jax.Device]) -> list[Compiled]:
        make_room_for_code()
        parts, key, *rest = self.arguments()
        lowered = [self.chunk.lower(*jax.device_put((parts, key), one), *rest) for one in devices]
        if len(lowered) <= 1:
            return [one.compile() for one in lowered]
        with concurrent.futures.ThreadPoolExecutor(count_cores()) as threads:
            return list(threads.map(Lowered.compile, lowered))

    def idle_lanes(self, device: jax.Device) -> Lanes:
        lanes = self._functions.idle_lanes(*self._shared, self._first_targets)
        return jax.block_until_ready(jax.device_put(lanes, device))


def count_bytes(chunk: Compiled) -> int:
    """What one worker needs: its lanes, working memory, and the reports that are on their way."""
    memory = chunk.memory_analysis()
    assert memory is not None
    lanes = memory.alias_size_in_bytes
    reports = CHUNKS_IN_FLIGHT * (memory.output_size_in_bytes - lanes)
    return lanes + memory.temp_size_in_bytes + reports


def calls_out(chunk: Compiled) -> bool:
    """Whether a chunk for a CPU calls LAPACK or the host, and so must not run beside itself.

    Such a call blocks one of XLA's threads while others do its work. With a chunk on every core all
    threads can be blocked at once, for good.
    """
    return "custom_call_target" in (chunk.as_text() or "")


@functools.lru_cache(_SHAPES_KEPT)
def _functions_for(sizes: Sizes, shapes: Hashable) -> _Functions:
    chunk = jax.jit(functools.partial(run_chunk, sizes=sizes), donate_argnums=2)
    return _Functions(chunk, jax.jit(functools.partial(idle_lanes)))
