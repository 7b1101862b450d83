"""What srun and mpirun tell a process: its place in the job, and which GPUs are its own."""

import os
import re
from typing import NamedTuple


class Launcher(NamedTuple):
    """The variables in which it gives each number."""

    processes: str
    process_id: str
    processes_here: str
    """On this host."""
    local_id: str


_SLURM = Launcher(
    "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE", "SLURM_LOCALID"
)
# Within an allocation of SLURM, Open MPI's processes inherit variables that are not about them.
_LAUNCHERS = (
    Launcher(*(f"OMPI_COMM_WORLD_{name}" for name in ("SIZE", "RANK", "LOCAL_SIZE", "LOCAL_RANK"))),
    _SLURM,
    Launcher("PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"),
)


def find_launcher() -> Launcher | None:
    """The one that has started several processes, if any has."""
    return next((one for one in _LAUNCHERS if int(os.environ.get(one.processes, 1)) > 1), None)


def own_gpus(launcher: Launcher) -> list[int] | None:
    """`local_device_ids` for JAX: empty for all that the process sees, and None to let JAX choose.

    JAX would take the one GPU that has the process's local id. That leaves the rest of a host
    idle, and fails where the launcher shows each process only its own.
    """
    if os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    visible = len(re.findall(r"[^,\s]+", os.environ.get("CUDA_VISIBLE_DEVICES", "")))
    neighbours = _count_processes_here(launcher)
    if neighbours == 1 or (launcher is _SLURM and _slurm_binds(visible)):
        return []
    if neighbours is None or launcher.local_id not in os.environ:
        return [] if visible == 1 else None
    local_id = int(os.environ[launcher.local_id])
    if not visible:
        return [local_id]
    each = max(visible // neighbours, 1)
    return [(local_id * each + turn) % visible for turn in range(each)]


def _count_processes_here(launcher: Launcher) -> int | None:
    """SLURM lists all nodes: `2(x3),1` is two tasks on each of three, and one on the fourth."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get(launcher.processes_here, ""))
    counts = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
    node = int(os.environ.get("SLURM_NODEID", 0)) if launcher is _SLURM else 0
    return counts[node] if node < len(counts) else None


def _slurm_binds(visible: int) -> bool:
    """Whether a task sees only its own GPUs, as under --gpus-per-task."""
    asked = re.findall(r"(\d+)(?:,|$)", os.environ.get("SLURM_GPUS_PER_TASK", ""))
    if asked and visible <= sum(map(int, asked)):
        return True
    return 0 < visible < int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
