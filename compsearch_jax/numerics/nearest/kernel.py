"""The walk as a GPU kernel, by Pallas and Triton."""

import importlib.util
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.nearest.leaves import NO_ITEM, Leaves
from compsearch_jax.numerics.nearest.seen import Seen
from compsearch_jax.numerics.nearest.walk import walk


def walk_in_warps(
    tree: Leaves,
    probes: Float[Array, "lanes picks dim"],
    seen: Seen,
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


def has_triton() -> bool:
    """Whether this JAX can compile the kernel. JAX 0.12.2 has dropped the back end."""
    return importlib.util.find_spec("jax.experimental.pallas.triton") is not None


def _one_warp() -> Any:
    from jax.experimental.pallas import triton

    return triton.CompilerParams(num_warps=1, num_stages=1)
