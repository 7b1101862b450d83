"""One set of lanes on one device, with its next chunk already queued."""

import collections
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from compsearch_jax.simulation.lanes import Lanes, Outcomes, Progress
from compsearch_jax.simulation.sizes import Sizes
from compsearch_jax.simulation.targets import Targets
from compsearch_jax.simulation.tickets import MOST_RANGES, Ranges, RangeTable, Tickets, from_halves

CHUNKS_IN_FLIGHT = 2
_CHUNK_SECONDS = 0.25

Chunk = Callable[[Lanes, Tickets], tuple[Lanes, Progress, Outcomes]]
Condense = Callable[[Outcomes], Any]
"""Turns a chunk's outcomes, on their device, into what the host wants of them."""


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
