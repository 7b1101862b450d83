"""The walk as a GPU kernel, and the check that it must pass before it is used."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.nearest.leaves import NO_ITEM, Leaves
from compsearch_jax.numerics.nearest.scan import scan
from compsearch_jax.numerics.nearest.walk import walk

_verdicts: dict[tuple[Any, ...], bool] = {}


def walk_in_warps(
    tree: Leaves,
    probes: Float[Array, "lanes picks dim"],
    seen: Int[Array, "lanes leaves"],
    *,
    interpret: bool = False,
) -> Int[Array, "lanes picks"]:
    """Walk with a warp for each lane: its threads share a leaf's items, and never diverge."""
    from jax.experimental import pallas

    lanes, picks, dim = probes.shape

    def kernel(tree: Any, rows: Any, seen: Any, found: Any) -> None:
        def pick(row: Array, taken: tuple) -> tuple:
            item = walk(lambda ref, *indices: ref[indices], tree, rows, seen, row, taken)
            found[row] = item
            return (item, *taken)[:-1]

        first = pallas.program_id(0) * picks
        lax.fori_loop(first, first + picks, pick, (jnp.int32(NO_ITEM),) * (picks - 1))

    return pallas.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((lanes * picks,), jnp.int32),
        grid=(lanes,),
        compiler_params=None if interpret else _one_warp(),
        interpret=interpret,
        name="nearest_unseen",
    )(tree, probes.reshape(-1, dim), seen).reshape(lanes, picks)


def _one_warp() -> Any:
    # JAX 0.12.2 has no Triton back end. Where this import fails, so does `kernel_works`.
    from jax.experimental.pallas import triton

    return triton.CompilerParams(num_warps=1, num_stages=1)


def kernel_works(tree: Leaves, blank: np.ndarray) -> bool:
    """Whether the kernel agrees with the scan on a tree of this shape. Warns once if not."""
    shape = (tree.points.shape, tree.points.dtype)
    if shape not in _verdicts:
        try:
            _compare_with_scan(tree, blank)
            _verdicts[shape] = True
        except Exception as error:  # A compiler or a driver may raise anything.
            _verdicts[shape] = False
            warnings.warn(
                f"the GPU kernel for the nearest item failed its check ({error}); "
                "using a full scan, which gives the same items more slowly",
                RuntimeWarning,
                stacklevel=2,
            )
    return _verdicts[shape]


def _compare_with_scan(tree: Leaves, blank: np.ndarray) -> None:
    rng = np.random.default_rng(0)
    lanes, firsts = 128, np.asarray(tree.points)[:, :, 0]
    ends = firsts[rng.integers(len(firsts), size=(2, lanes, 2))]
    probes = ends[0] + (ends[1] - ends[0]) / np.float32(np.pi)
    probes[::2, 1] = probes[::2, 0]  # Two picks that want one item.
    seen = blank | rng.integers(-(2**31), 2**31, (lanes, len(blank)), dtype=np.int32)
    # Compiled ahead of time, the calls run at once even inside a caller's `jit`.
    walked, scanned = (
        np.asarray(jax.jit(method).lower(tree, probes, seen).compile()(tree, probes, seen))
        for method in (walk_in_warps, scan)
    )
    wrong = (walked != scanned).any(1).sum()
    if wrong > 1:  # One near tie may round either way.
        raise RuntimeError(f"it differs from the scan on {wrong} of {lanes} lanes")
