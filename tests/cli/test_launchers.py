"""The variables are as the manuals of srun and mpirun give them. No launcher runs here."""

import os

import jax
import pytest

from compsearch_jax.cli import job


def slurm(tasks, local_id, visible=None, node=0, **more):
    found = {"STEP_NUM_TASKS": 4, "PROCID": 1, "STEP_TASKS_PER_NODE": tasks, "NODEID": node}
    found |= {"LOCALID": local_id} | more
    return {f"SLURM_{k}": v for k, v in found.items()} | {"CUDA_VISIBLE_DEVICES": visible}


def open_mpi(here, local_id, visible=None):
    found = {"SIZE": 4, "RANK": 1, "LOCAL_SIZE": here, "LOCAL_RANK": local_id}
    return {f"OMPI_COMM_WORLD_{k}": v for k, v in found.items()} | {"CUDA_VISIBLE_DEVICES": visible}


ALL = []
CASES = {
    "one task a node": (slurm("1(x4)", 0, "0,1,2,3", node=1, GPUS_ON_NODE=4), ALL),
    "one GPU a task": (slurm("4", 3, "0", GPUS_ON_NODE=4, GPUS_PER_TASK=1), ALL),
    "one GPU a task, and no word of it": (slurm("4", 3, "0"), [0]),
    "two GPUs a task": (slurm("2(x2)", 1, "0,1", GPUS_PER_TASK="h100:2"), ALL),
    "bound by --gpu-bind": (slurm("2(x2)", 1, "2,3", GPUS_ON_NODE=4), ALL),
    "unbound by --gpu-bind=none": (slurm("2(x2)", 1, "0,1", GPUS_PER_TASK=1), [1]),
    "a task for each GPU": (slurm("4", 2, "0,1,2,3", GPUS_ON_NODE=4), [2]),
    "two tasks share four": (slurm("2(x2)", 1, "4,5,6,7", GPUS_ON_NODE=4), [2, 3]),
    "four tasks share two": (slurm("4", 3, "GPU-a,GPU-b", GPUS_ON_NODE=2), [1]),
    "alone on the last node": (slurm("3,1", 0, "0,1,2", node=1), ALL),
    "GPUs that SLURM does not manage": (slurm("2(x2)", 1), [1]),
    "the user's own choice": (slurm("1(x4)", 0, "0,1") | {"JAX_LOCAL_DEVICE_IDS": 1}, None),
    "one rank a host": (open_mpi(1, 0), ALL),
    "mpirun within SLURM": (slurm("1(x2)", 0) | open_mpi(2, 1, "0,1,2,3"), [2, 3]),
    "MPICH": ({"PMI_SIZE": 2, "PMI_RANK": 1, "MPI_LOCALNRANKS": 2, "MPI_LOCALRANKID": 1}, [1]),
    "a launcher that says little": ({"PMI_SIZE": 2, "PMI_RANK": 1}, None),
}


@pytest.mark.parametrize(("variables", "gpus"), CASES.values(), ids=CASES)
def test_each_process_asks_jax_for_its_own_gpus(monkeypatch, variables, gpus):
    class Asked(Exception):
        pass

    def initialize(coordinator, processes, process_id, *, local_device_ids, **_):
        raise Asked(process_id, local_device_ids)

    monkeypatch.setattr(os, "environ", {k: str(v) for k, v in variables.items() if v is not None})
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda name, value: None)
    with pytest.raises(Asked) as asked:
        job.start(None, None, None)
    assert asked.value.args == (1, gpus)
