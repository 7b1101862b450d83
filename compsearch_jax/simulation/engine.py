"""Size the lanes, compile the chunk, and keep every core busy with chunks."""

import concurrent.futures
import dataclasses
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax.numerics.checks import check_memory, count_cores, free_memory
from compsearch_jax.numerics.partition import Partition
from compsearch_jax.simulation.lanes import MOST_STEPS, Report, Tickets, idle_lanes, run_chunk
from compsearch_jax.simulation.ledger import Ledger
from compsearch_jax.simulation.setup import Setup

# More lanes spread the cost of starting each operation; fewer idle less as the last searches end.
_LANES_ON_CPU, _LANES_ELSEWHERE = 128, 2**16
_FLOATS_IN_CACHE = 2**18
_TICKETS_A_LANE = 16
_CHUNK_SECONDS = 0.25


@dataclasses.dataclass
class _Worker:
    """One set of lanes. A CPU has a worker for each core, since XLA runs a chunk on one."""

    lanes: Any
    carried: np.ndarray
    """The number of the search in each lane."""
    tickets: np.ndarray
    busy: bool = False
    steps: int = 1


class Engine:
    """A chunk compiled for one run."""

    def __init__(
        self,
        setup: Setup,
        key: PRNGKeyArray,
        targets: np.ndarray | None,
        *,
        searches: int,
        lanes: int | None,
        record: str,
    ) -> None:
        self._parts, self._key = jax.device_put(Partition.of(setup)), key
        self._targets, self._record = targets, record
        (device,) = key.devices()
        on_cpu = device.platform == "cpu"
        if lanes is not None or not on_cpu:
            width = lanes or _LANES_ELSEWHERE
        else:
            width = getattr(setup.search, "_cpu_lanes", None) or self._lanes_in_cache()
        self._width = min(width, 1 << (searches - 1).bit_length())
        while True:
            each = self._compile()
            cores = count_cores() if on_cpu and not self._calls_out() else 1
            self._workers = min(cores, -(-searches // self._width))
            needed = self._workers * each
            excess = needed / (free_memory(device) / 2)
            if lanes is not None or excess <= 1 or self._width == 1:
                break
            self._width = max(1, self._width >> int(np.ceil(np.log2(excess))))
        advice = "use fewer items or dimensions" if self._width == 1 else "use fewer lanes"
        check_memory(needed, f"{self._workers} × {self._width:,} lanes", advice, device)
        self._first_lanes = [
            idle_lanes(*self._idle_arguments(self._width)) for _ in range(self._workers)
        ]
        jax.block_until_ready(self._first_lanes)

    def run(self, ledger: Ledger, after_chunk: Callable[[], None]) -> None:
        """Run all that `ledger` has waiting. Only this thread touches it, or calls back."""
        nobody = np.zeros(self._width, int)
        idle = [_Worker(self._first_lanes.pop(), nobody, nobody[:0]) for _ in range(self._workers)]
        running: dict[concurrent.futures.Future[Report], _Worker] = {}
        x64 = jax.config.read("jax_enable_x64")  # A context sets it for one thread only.
        with concurrent.futures.ThreadPoolExecutor(self._workers) as threads:

            def launch(worker: _Worker) -> None:
                # Shares shrink towards the end, so that all workers finish together.
                share = max(self._width, ledger.waiting // self._workers)
                wanted = min(share, _TICKETS_A_LANE * self._width) - len(worker.tickets)
                worker.tickets = np.append(worker.tickets, ledger.hand_out(wanted))
                if worker.busy or len(worker.tickets):
                    tickets = self._tickets(worker.tickets, ledger.waiting > 0, worker.steps)
                    running[threads.submit(self._run_chunk, worker, tickets, x64)] = worker

            for worker in idle:
                launch(worker)
            while running:
                future = next(concurrent.futures.as_completed(running))
                worker, report = running.pop(future), future.result()
                numbers = np.append(worker.carried, worker.tickets)
                worker.carried = numbers.take(report.rows, mode="clip")
                worker.tickets = worker.tickets[report.used :]
                worker.busy = bool((report.rows < len(numbers)).any())
                launch(worker)
                ledger.enter(numbers, report)
                after_chunk()

    def _run_chunk(self, worker: _Worker, tickets: Tickets, x64: bool) -> Report:
        began = time.perf_counter()
        with jax.enable_x64(x64):
            worker.lanes, report = self._chunk(self._parts, self._key, worker.lanes, tickets)
            report = jax.device_get(report)
        steps_in_time = int(report.steps) * _CHUNK_SECONDS / (time.perf_counter() - began)
        worker.steps = int(np.clip(steps_in_time, 1, MOST_STEPS))
        return report

    def _lanes_in_cache(self) -> int:
        """Fewer lanes for a large belief, which every step reads many times."""
        lane = jax.tree.leaves(idle_lanes.eval_shape(*self._idle_arguments(1)))
        floats = sum(like.size for like in lane if jnp.issubdtype(like.dtype, jnp.floating))
        return int(np.clip(2 * _FLOATS_IN_CACHE >> floats.bit_length(), 4, _LANES_ON_CPU))

    def _compile(self) -> int:
        """Compile for the present width, and return the bytes that one worker needs."""
        lanes = idle_lanes.eval_shape(*self._idle_arguments(self._width))
        arguments = self._parts, self._key, lanes, self._tickets(np.zeros(0, int), False, 0)
        lowered = run_chunk.lower(*arguments, record=self._record)
        self._chunk = lowered.compile()
        self.report_shapes: Report = lowered.out_info[1]
        memory = self._chunk.memory_analysis()
        assert memory is not None
        return memory.output_size_in_bytes + memory.temp_size_in_bytes

    def _calls_out(self) -> bool:
        """Whether the chunk calls LAPACK or the host, and so must not run beside itself.

        Such a call blocks one of XLA's threads while others do its work. With a chunk on every
        core all threads can be blocked at once, for good.
        """
        return "custom_call_target" in (self._chunk.as_text() or "")

    def _idle_arguments(self, width: int) -> tuple[Any, ...]:
        first = np.zeros(width, np.int32)
        return self._parts, self._key, first if self._targets is None else self._targets[first]

    def _tickets(self, numbers: np.ndarray, more: bool, steps: int) -> Tickets:
        padded = np.zeros(_TICKETS_A_LANE * self._width, np.int32)
        padded[: len(numbers)] = numbers
        targets = None if self._targets is None else self._targets[padded]
        fields: Any = padded, targets, np.int32(len(numbers)), np.bool_(more), np.int32(steps)
        return Tickets(*fields)
