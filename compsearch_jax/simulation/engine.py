"""Size the lanes, compile the chunk, and keep every core and device busy with chunks."""

import concurrent.futures
import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered
from jaxtyping import PRNGKeyArray

from compsearch_jax.numerics.checks import check_memory, count_cores, free_memory
from compsearch_jax.numerics.devices import count_processes, local_devices
from compsearch_jax.numerics.partition import Partition
from compsearch_jax.simulation.lanes import MOST_STEPS, Report, Tickets, idle_lanes, run_chunk
from compsearch_jax.simulation.ranges import Ranges
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.targets import in_halves

# More lanes spread the cost of starting each operation; fewer idle less as the last searches end.
_LANES_ON_CPU, _LANES_ELSEWHERE = 128, 2**16
_FLOATS_IN_CACHE = 2**18
_TICKETS_A_LANE = 16
_CHUNK_SECONDS = 0.25


Targets = Callable[[np.ndarray], np.ndarray]
"""The targets of the searches with these numbers."""


@dataclasses.dataclass
class _Worker:
    """One set of lanes. A CPU has a worker for each core, since XLA runs a chunk on one."""

    chunk: Callable[[Any, Tickets], Any]
    """Bound to the worker's device."""
    lanes: Any
    carried: np.ndarray
    """The number of the search in each lane."""
    tickets: np.ndarray
    busy: bool = False
    steps: int = 1


class Engine:
    """A chunk compiled for one run, on each device of this process.

    The workers share nothing, so none waits for the slowest, as the shards of one program would.
    """

    def __init__(
        self,
        setup: Setup,
        key: PRNGKeyArray,
        targets: Targets | None,
        *,
        searches: int,
        lanes: int | None,
        record: str,
    ) -> None:
        self._targets, self._record, devices = targets, record, local_devices()
        self._shared = jax.device_put((Partition.of(setup), key), devices[0])
        on_cpu = devices[0].platform == "cpu"
        if on_cpu:  # The width sets the rounding, so it must not follow the number of devices.
            width = getattr(setup.search, "_cpu_lanes", None) or self._lanes_in_cache()
            self._width = min(lanes or width, 1 << (searches - 1).bit_length())
        else:
            each = -(-searches // (len(devices) * count_processes()))
            self._width = min(lanes or _LANES_ELSEWHERE, 1 << (each - 1).bit_length())
        while True:
            each, workers = self._compile(), len(devices)
            if on_cpu:
                workers = 1 if self._calls_out() else max(count_cores(), workers)
            self._workers = min(workers, -(-searches // self._width))
            sharing = self._workers if on_cpu else 1
            excess = sharing * each / (free_memory(devices[0]) / 2)
            if lanes is not None or excess <= 1 or self._width == 1:
                break
            self._width = max(1, self._width >> int(np.ceil(np.log2(excess))))
        advice = "use fewer items or dimensions" if self._width == 1 else "use fewer lanes"
        check_memory(sharing * each, f"{sharing} × {self._width:,} lanes", advice, devices[0])
        self._team = self._hire(devices[: self._workers])

    def run(self, todo: Ranges, enter: Callable[[np.ndarray, Report], None]) -> None:
        """Run the searches `todo`. This thread calls `enter` with each report and its numbers."""
        running: dict[concurrent.futures.Future[Report], _Worker] = {}
        x64 = jax.config.read("jax_enable_x64")  # A context sets it for one thread only.
        with concurrent.futures.ThreadPoolExecutor(self._workers) as threads:

            def launch(worker: _Worker) -> None:
                nonlocal todo
                # Shares shrink towards the end, so that all workers finish together.
                share = max(self._width, len(todo) // self._workers)
                taken = todo.first(min(share, _TICKETS_A_LANE * self._width) - len(worker.tickets))
                todo, worker.tickets = todo ^ taken, np.append(worker.tickets, taken.numbers())
                if worker.busy or len(worker.tickets):
                    tickets = self._tickets(worker.tickets, len(todo) > 0, worker.steps)
                    running[threads.submit(self._run_chunk, worker, tickets, x64)] = worker

            for worker in self._team:
                launch(worker)
            while running:
                future = next(concurrent.futures.as_completed(running))
                worker, report = running.pop(future), future.result()
                numbers = np.append(worker.carried, worker.tickets)
                worker.carried = numbers.take(report.rows, mode="clip")
                worker.tickets = worker.tickets[report.used :]
                worker.busy = bool((report.rows < len(numbers)).any())
                launch(worker)
                enter(numbers, report)

    def _run_chunk(self, worker: _Worker, tickets: Tickets, x64: bool) -> Report:
        began = time.perf_counter()
        with jax.enable_x64(x64):
            worker.lanes, report = worker.chunk(worker.lanes, tickets)
            report = jax.device_get(report)
        steps_in_time = int(report.steps) * _CHUNK_SECONDS / (time.perf_counter() - began)
        worker.steps = int(np.clip(steps_in_time, 1, MOST_STEPS))
        return report

    def _hire(self, devices: list[jax.Device]) -> list[_Worker]:
        """The workers take `devices` in turn. The first has its chunk already."""
        copies = [jax.device_put(self._shared, device) for device in devices]
        with concurrent.futures.ThreadPoolExecutor(count_cores()) as threads:
            chunks = [self._chunk, *threads.map(Lowered.compile, map(self._lower, copies[1:]))]
        team, nobody = [], np.zeros(self._width, np.int64)
        for turn in np.arange(self._workers) % len(devices):
            lanes = jax.device_put(idle_lanes(*self._idle_arguments(self._width)), devices[turn])
            chunk = functools.partial(chunks[turn], *copies[turn])
            team.append(_Worker(chunk, jax.block_until_ready(lanes), nobody, nobody[:0]))
        return team

    def _lanes_in_cache(self) -> int:
        """Fewer lanes for a large belief, which every step reads many times."""
        lane = jax.tree.leaves(idle_lanes.eval_shape(*self._idle_arguments(1)))
        floats = sum(like.size for like in lane if jnp.issubdtype(like.dtype, jnp.floating))
        return int(np.clip(2 * _FLOATS_IN_CACHE >> floats.bit_length(), 4, _LANES_ON_CPU))

    def _compile(self) -> int:
        """Compile for the present width, and return the bytes that one worker needs."""
        lowered = self._lower(self._shared)
        self._chunk = lowered.compile()
        self.report_shapes: Report = lowered.out_info[1]
        memory = self._chunk.memory_analysis()
        assert memory is not None
        return memory.output_size_in_bytes + memory.temp_size_in_bytes

    def _lower(self, shared: tuple[Partition, PRNGKeyArray]) -> Lowered:
        """For the device that holds `shared`."""
        lanes = idle_lanes.eval_shape(*self._idle_arguments(self._width))
        nowhere = jax.tree.map(lambda like: like.update(sharding=None), lanes)
        tickets = self._tickets(np.zeros(0, np.int64), False, 0)
        return run_chunk.lower(*shared, nowhere, tickets, record=self._record)

    def _calls_out(self) -> bool:
        """Whether the chunk calls LAPACK or the host, and so must not run beside itself.

        Such a call blocks one of XLA's threads while others do its work. With a chunk on every
        core all threads can be blocked at once, for good.
        """
        return "custom_call_target" in (self._chunk.as_text() or "")

    def _idle_arguments(self, width: int) -> tuple[Any, ...]:
        first = np.zeros(width, np.int32)
        return *self._shared, first if self._targets is None else self._targets(first)

    def _tickets(self, numbers: np.ndarray, more: bool, steps: int) -> Tickets:
        room = _TICKETS_A_LANE * self._width
        targets = self._targets and self._targets(np.pad(numbers, (0, room - len(numbers))))
        counts = np.int32(len(numbers)), np.bool_(more), np.int32(steps)
        return Tickets._make([in_halves(numbers, room), targets, *counts])
