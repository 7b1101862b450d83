"""The most memory that this process has held."""

import resource
import sys

import jax


def peaks() -> dict[str, float]:
    """In GB. Call it before a peer runs in the same process."""
    unit = 1 if sys.platform == "darwin" else 1024
    found = {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}
    if on_device := jax.devices()[0].memory_stats():
        found["device_peak_gb"] = on_device["peak_bytes_in_use"]
    return {name: round(size / 1e9, 2) for name, size in found.items()}
