"""Which processes share a run, and how they talk."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from compsearch_jax.numerics.bundle import Bundle, from_bytes, to_bytes
from compsearch_jax.numerics.errors import has_flag, option

_CONFIG: Any = jax.config


def count_processes() -> int:
    """How many share a run. Under `jax.default_device`, each process runs by itself."""
    return jax.process_count() if _CONFIG.jax_default_device is None else 1


def process_index() -> int:
    return jax.process_index() if count_processes() > 1 else 0


def gather(arrays: Mapping[str, Any]) -> list[Bundle]:
    """Wait for every process to call this, and return what each gave. The shapes may differ."""
    if count_processes() == 1:
        return [dict(arrays)]
    from jax.experimental.multihost_utils import process_allgather

    data = np.frombuffer(to_bytes(arrays), np.uint8)
    halves = process_allgather(np.array(divmod(len(data), 2**30), np.int32))
    sizes = [int(high) * 2**30 + int(low) for high, low in halves]
    room = 1 << max(*sizes, 2**16).bit_length()  # Each size compiles a program.
    table = process_allgather(np.pad(data, (0, room - len(data))))
    return [from_bytes(row[:size].tobytes()) for row, size in zip(table, sizes, strict=True)]


def check_agreed(what: str, fingerprint: str) -> None:
    """Processes that differ would mix their runs, or wait for each other for ever."""
    if len({str(theirs["ours"]) for theirs in gather({"ours": fingerprint})}) > 1:
        apart = option("processes", 1) if has_flag("processes") else "jax.default_device"
        raise ValueError(
            f"the processes of this job share one run, but their {what} differ; to run apart, "
            f"use {apart}"
        )
