"""Compile a chunk that fits the memory, and keep every core and device busy with it.

JAX keeps a program for as long as its function lives, and on a CPU each holds hundreds of memory
maps. So every shape of chunk gets functions of its own, which are dropped in time.
"""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.stages import Compiled, Lowered, Wrapped
from jaxtyping import PRNGKeyArray

from compsearch_jax.numerics.checks import count_cores
from compsearch_jax.numerics.device_tuning import local_devices
from compsearch_jax.numerics.memory import check_memory, free_memory, make_room_for_code
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.simulation.chunk_sizes import Sizes, count_lanes
from compsearch_jax.simulation.lanes import Lanes, Outcomes, Progress, idle_lanes, run_chunk
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.targets import Targets
from compsearch_jax.simulation.tickets import MOST_RANGES, Ranges, RangeTable, Tickets, from_halves

CHUNKS_IN_FLIGHT = 2
_CHUNK_SECONDS = 0.25

Chunk = Callable[[Lanes, Tickets], tuple[Lanes, Progress, Outcomes]]
Condense = Callable[[Outcomes], Any]
"""Turns a chunk's outcomes, on their device, into what the host wants of them."""
_SHAPES_KEPT = 16


class Report(NamedTuple):
    """What has reached the host of one chunk."""

    progress: Progress
    condensed: Any


def make_tickets(
    numbers: Ranges, targets: Targets | None, sizes: Sizes, *, before: int, more: bool, steps: int
) -> Tickets:
    """As many of `numbers` as one table holds, for the chunk ahead and for this one."""
    head = Ranges(numbers.edges[: 2 * MOST_RANGES])
    return Tickets._make(
        [
            RangeTable.of(head),
            targets and targets(head, CHUNKS_IN_FLIGHT * sizes.tickets),
            np.int64(before).astype(np.int32),
            np.bool_(more or len(head) < len(numbers)),
            np.int32(steps),
        ]
    )


class Worker:
    """As a context it has two threads. One sends chunks, and the other waits for their reports.

    Sending may block too: a GPU runs a loop of unknown length from the calling thread.
    """

    def __init__(
        self, chunk: Chunk, lanes: Lanes, device: jax.Device, targets: Targets | None, sizes: Sizes
    ) -> None:
        self._chunk, self._lanes, self._device = chunk, lanes, device
        self._targets, self._sizes = targets, sizes
        self._x64 = jax.config.read("jax_enable_x64")  # A context sets it for one thread only.
        self.pending: collections.deque[Future[Report]] = collections.deque()
        # As of the last report that was collected:
        self.queue = self._under_way = Ranges.below(0)
        self._taken = 0
        self._steps, self._free_since = 1, 0.0

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._receiver = stack.enter_context(ThreadPoolExecutor(1, "receive"))
            self._sender = stack.enter_context(ThreadPoolExecutor(1, "send"))
            stack.callback(self._sender.shutdown, cancel_futures=True)
            self._threads = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.close()

    @property
    def has_work(self) -> bool:
        return len(self.queue) + len(self._under_way) > 0

    def rehearse(self, condense: Condense) -> Any:
        """Run a chunk with no searches, which compiles `condense`. Return what that gives."""
        return jax.device_get(self._send(self._tickets(False), condense).condensed)

    def launch(self, condense: Condense, more: bool) -> None:
        """Queue a chunk. `more` says whether there are searches beyond this worker's queue."""
        sent = self._sender.submit(self._send, self._tickets(more), condense)
        self.pending.append(self._receiver.submit(self._receive, sent, time.perf_counter()))

    def collect(self) -> tuple[Ranges, Any]:
        """The searches that the oldest chunk has ended, and its condensed outcomes."""
        progress, condensed = self.pending.popleft().result()
        started = self.queue.first(int(progress.used))
        under_way = Ranges.of(from_halves(progress.numbers[:, progress.busy]))
        ended = self._under_way ^ started ^ under_way
        self.queue, self._under_way = self.queue ^ started, under_way
        self._taken += len(started)
        return ended, condensed

    def _tickets(self, more: bool) -> Tickets:
        return make_tickets(
            self.queue, self._targets, self._sizes, before=self._taken, more=more, steps=self._steps
        )

    def _send(self, tickets: Tickets, condense: Condense) -> Report:
        with jax.enable_x64(self._x64):
            tickets = tickets._replace(targets=jax.device_put(tickets.targets, self._device))
            self._lanes, progress, outcomes = self._chunk(self._lanes, tickets)
            return Report(progress, condense(outcomes))

    def _receive(self, sent: Future[Report], launched: float) -> Report:
        report: Report = jax.device_get(sent.result())
        began, self._free_since = max(launched, self._free_since), time.perf_counter()
        if steps := int(report.progress.steps):
            in_time = steps * _CHUNK_SECONDS / (self._free_since - began)
            # A chunk may seem quick because the report before it came late.
            self._steps = int(np.clip(in_time, 1, min(16 * self._steps, self._sizes.steps)))
        return report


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
