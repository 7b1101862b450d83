"""How much memory is left, under every limit that this process has."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# For each version of cgroups: the controller, which is also its folder; the files of the limit and
# the usage; and the entries of memory.stat that count cached files, which the kernel gives back.
_ACCOUNTS = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
_MOST_SHARE_OF_MAPS = 0.6


def free_memory(device: jax.Device | None = None) -> int:
    """Bytes still to be had on `device`, or on the host."""
    stats = device.memory_stats() if device is not None else None
    if stats and "bytes_limit" in stats:
        return stats["bytes_limit"] - stats["bytes_in_use"]
    return min([psutil.virtual_memory().available, *_free_in_cgroups()])


def check_memory(needed: int, what: str, advice: str, device: jax.Device | None = None) -> None:
    """Refuse a job of `needed` bytes before it is allocated."""
    free = free_memory(device)
    if needed > free:
        raise ValueError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free; {advice}"
        )


def make_room_for_code() -> None:
    """Drop JAX's compiled programs when they near Linux's limit on memory maps, where XLA crashes.

    This costs the caller's own programs a new compile, so it is the last resort.
    """
    with contextlib.suppress(OSError):  # Other systems have no such limit.
        most = int((_PROC / "sys/vm/max_map_count").read_text("ascii"))
        if (_PROC / "self/maps").read_bytes().count(b"\n") > _MOST_SHARE_OF_MAPS * most:
            jax.clear_caches()


def _free_in_cgroups() -> Iterator[int]:
    """SLURM and containers limit a job by its cgroup, or by one above it."""
    with contextlib.suppress(OSError):  # Only Linux has them.
        for line in (_PROC / "self/cgroup").read_text("utf-8", "surrogateescape").splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _ACCOUNTS:
                own = Path(path.lstrip("/"))
                for group in own, *own.parents:
                    yield from _free_in(_CGROUPS / controller / group, *_ACCOUNTS[controller])


def _free_in(folder: Path, limit: str, usage: str, cached: tuple[str, ...]) -> Iterator[int]:
    """Nothing, for a group without a limit or one that a container hides."""
    with contextlib.suppress(OSError):
        if (most := (folder / limit).read_text("ascii").strip()) != "max":
            stats = dict(map(str.split, (folder / "memory.stat").read_text("ascii").splitlines()))
            held = int((folder / usage).read_text("ascii"))
            yield max(int(most) - held + sum(int(stats.get(name, 0)) for name in cached), 0)
