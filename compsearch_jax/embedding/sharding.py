"""Spread the answers of one fit over several devices. Each holds all points."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from compsearch_jax.host.processes import count_processes
from compsearch_jax.judgments.minibatches import Batches, along_columns
from compsearch_jax.numerics.device_tuning import local_devices

_FEWEST_ROWS_A_DEVICE = 2**18

Tree = TypeVar("Tree")


def choose_mesh(rows: int) -> Mesh | None:
    """The devices for a fit to so many rows, or None for one.

    A job's processes always share a fit. Apart, they might round differently and then disagree.
    """
    if count_processes() > 1:
        return Mesh(np.array(jax.devices()), "answers")
    devices = local_devices()[: rows // _FEWEST_ROWS_A_DEVICE]
    return Mesh(np.array(devices), "answers") if len(devices) > 1 else None


def copy_to(mesh: Mesh | None, tree: Tree) -> Tree:
    """Fresh buffers with the values of `tree`, on each device of `mesh` or on the default one."""
    return jax.device_put(tree, mesh and NamedSharding(mesh, PartitionSpec()), may_alias=False)


def place(batches: Batches, mesh: Mesh | None) -> Batches:
    """Of n devices, the kth gets the answers k, k + n, … of each minibatch."""
    if mesh is None:
        return jax.device_put(batches)
    count, each = batches.count, -(-batches.size // mesh.size)

    def deal(
        table: np.ndarray, padding: Callable[[np.ndarray, tuple[int, ...]], np.ndarray]
    ) -> jax.Array:
        def share(index: tuple[slice, ...] | None) -> np.ndarray:
            assert index is not None
            device = index[-1].start // (count * each)
            own = table.reshape(*table.shape[:-1], count, -1)[..., device :: mesh.size]
            if (missing := each - own.shape[-1]) > 0:
                own = np.concatenate([own, padding(table, (*own.shape[:-1], missing))], -1)
            return own.reshape(*table.shape[:-1], -1)

        shape = (*table.shape[:-1], count * each * mesh.size)
        return jax.make_array_from_callback(shape, NamedSharding(mesh, along_columns(table)), share)

    def repeat_first(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(table[..., :1, None], shape)

    answers = jax.tree.map(lambda ids: deal(np.asarray(ids), repeat_first), batches.answers)
    weights = deal(np.asarray(batches.weights), lambda t, shape: np.zeros(shape, t.dtype))
    return Batches(answers, weights, each * mesh.size, batches.table, mesh)
