"""Compile for an H100 on a machine that has no GPU.

It needs JAX's CUDA plug-in and ptxas, which the extra `gpu-check` installs, but no driver.
"""

from typing import Any

import jax
from jax.experimental import topologies
from jax.stages import Compiled, Wrapped
from rough_products import MARK, rough_products

_CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "memory_bandwidth": 3352 * 10**9,
    "device_memory_size": 79 * 2**30,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 }",
}


def compile_for_h100(function: Wrapped, *arguments: Any, static: int = 0) -> Compiled:
    """`arguments` are arrays or their shapes, in any pytree, after so many `static` ones.

    A matrix product that would run in TF32 is refused, unless it is marked as safe.
    """
    card = " ".join(f"{name}: {value}" for name, value in _CARD.items())
    target = f'gpu_device_info {{ {card} }} platform_name: "CUDA" dnn_version_info {{ major: 9 }}'
    target += ' runtime_version { major: 12 minor: 9 } device_description_str: "NVIDIA H100"'
    topology = topologies.get_topology_desc("", "cuda", target_config=target, topology="1x1x1")
    there = jax.sharding.NamedSharding(jax.sharding.Mesh(topology.devices, "gpu"), jax.P())
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=there, weak_type=x.weak_type),
        jax.eval_shape(lambda *same: same, *arguments[static:]),
    )
    kind = jax.sharding.AbstractDevice("NVIDIA H100", None, "cuda")  # Pallas asks for it.
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=kind)):
        traced = function.trace(*arguments[:static], *shapes)
        if places := sorted(set(rough_products(traced.jaxpr))):
            raise ValueError(
                f"TF32 at {', '.join(places)}; use numerics.safe.matmul, or where three digits "
                f"suffice, jax.named_scope({MARK!r})"
            )
        return traced.lower().compile({"xla_gpu_autotune_level": 0})
