"""Compile chunks, and keep only the latest.

JAX keeps a program for as long as its function lives, and on a CPU each holds hundreds of memory
maps. So every shape of chunk gets functions of its own, which are dropped in time.
"""

import concurrent.futures
import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.stages import Compiled, Lowered, Wrapped
from jaxtyping import PRNGKeyArray

from compsearch_jax.numerics.checks import count_cores
from compsearch_jax.numerics.memory import make_room_for_code
from compsearch_jax.numerics.partition import Partition
from compsearch_jax.simulation.lanes import Lanes, idle_lanes, run_chunk
from compsearch_jax.simulation.ranges import Ranges
from compsearch_jax.simulation.sizes import Sizes
from compsearch_jax.simulation.targets import Targets
from compsearch_jax.simulation.worker import CHUNKS_IN_FLIGHT, make_tickets

_SHAPES_KEPT = 16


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
