"""A short trial, on first use, of the methods that could serve an index on an accelerator."""

import time
import warnings
from collections.abc import Callable, Hashable, Mapping

import jax
import numpy as np
from jaxtyping import Array

from compsearch_jax.numerics.device_tuning import local_devices
from compsearch_jax.numerics.nearest.leaves import LEAF, Leaves
from compsearch_jax.numerics.nearest.seen import Bits, Listed, Seen, nothing_seen

Method = Callable[[Leaves, Array, Seen], Array]

_LANES, _TIMINGS = 2**14, 3
# A near tie may round either way.
_MOST_DIFFERING = 0.001

_winners: dict[Hashable, str] = {}


def fastest(methods: Mapping[str, Method], leaves: Leaves) -> str:
    """Time each method once for each shape. The others must agree with the first, or drop out."""
    layout = leaves.points.shape, leaves.points.dtype, local_devices()[0].device_kind, *methods
    if layout not in _winners:
        first, *others = methods
        case = leaves, *_sample_lanes(np.asarray(leaves.points))
        expected, seconds = _run(methods[first], case)
        times = {first: seconds}
        for name in others:
            try:
                found, seconds = _run(methods[name], case)
                _check_agreement(found, expected)
                times[name] = seconds
            except Exception as error:  # A compiler or a driver may raise anything.
                warnings.warn(
                    f"the method {name!r} for the nearest item failed its check ({error}); "
                    "another takes its place, and gives the same items",
                    RuntimeWarning,
                    stacklevel=2,
                )
        _winners[layout] = min(times, key=times.__getitem__)
    return _winners[layout]


def _sample_lanes(points: np.ndarray) -> tuple[np.ndarray, Seen]:
    """Each lane probes within one leaf, of which it has seen every other slot."""
    rng, lane = np.random.default_rng(0), np.arange(_LANES)
    leaf = rng.integers(len(points), size=_LANES, dtype=np.int32)
    one, other = points[leaf[:, None], :, rng.integers(LEAF, size=(2, _LANES, 2))]
    probes = one + (other - one) / points.dtype.type(np.pi)
    probes[::2, 1] = probes[::2, 0]  # Two picks that want one item.
    if isinstance(jax.eval_shape(lambda: nothing_seen(len(points), LEAF)), Bits):
        words = np.zeros((_LANES, len(points)), np.int32)
        words[lane, leaf] = 0x55555555
        return probes, Bits._make([words])
    slots = np.full((_LANES, 1, LEAF), -1, np.int32)
    slots[:, 0, : LEAF // 2] = leaf[:, None] * LEAF + np.arange(0, LEAF, 2)
    return probes, Listed._make([slots, np.full(_LANES, LEAF // 2, np.int32)])


def _run(method: Method, case: tuple[Leaves, np.ndarray, Seen]) -> tuple[np.ndarray, float]:
    """The items found, and the shortest time."""
    # Compiled ahead of time, the calls run at once even inside a caller's `jit`.
    compiled = jax.jit(method).lower(*case).compile()
    with jax.ensure_compile_time_eval():
        case = jax.block_until_ready(jax.device_put(case))
    times = []
    for _ in range(_TIMINGS):
        began = time.perf_counter()
        found = jax.block_until_ready(compiled(*case))
        times.append(time.perf_counter() - began)
    return np.asarray(found), min(times)


def _check_agreement(found: np.ndarray, expected: np.ndarray) -> None:
    wrong = (found != expected).any(1).sum()
    if wrong > _MOST_DIFFERING * len(found):
        raise RuntimeError(f"it gives other items in {wrong:,} of {len(found):,} lanes")
