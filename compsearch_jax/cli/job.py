"""The options of a long run, and how a command joins the other processes of a job.

JAX is imported late, so that `--help` need not load it.
"""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, NamedTuple

from compsearch_jax.cli.common import options_under
from compsearch_jax.cli.compile_cache import keep_compiled_programs

_option = options_under("Long runs, and many hosts")
Checkpoint = Annotated[
    Path | None, _option("DIR", "Save the state here as the run goes, and go on from it.")
]
Coordinator = Annotated[
    str | None,
    _option("HOST:PORT", "Where process 0 listens.", show_default="from SLURM or Open MPI 4"),
]
Processes = Annotated[
    int | None,
    _option(
        "P", "How many share the run; 1 runs alone.", min=1, show_default="from srun or mpirun"
    ),
]
ProcessId = Annotated[
    int | None,
    _option("I", "This one's number, from 0.", min=0, show_default="from srun or mpirun"),
]

_joined = False


def start(coordinator: str | None, processes: int | None, process_id: int | None) -> bool:
    """Join the job, if there is one. Return whether this process is the one to write files."""
    gpus = None
    if (launcher := find_launcher()) and processes != 1:
        processes, gpus = processes or int(os.environ[launcher.processes]), own_gpus(launcher)
        process_id = int(os.environ[launcher.process_id]) if process_id is None else process_id
    coordinator = coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS")
    if processes is None and (coordinator or process_id is not None):
        raise ValueError("a job needs --processes, unless srun or mpirun starts it")
    if processes in (None, 1) and not process_id:
        # Not in a job. JAX keeps only the programs of process 0, and under JAX 0.12 a fit hangs
        # when that process loads one that another compiles anew.
        keep_compiled_programs()
        return True
    assert processes is not None
    if process_id is None or process_id >= processes:
        raise ValueError(f"each process needs its own --process-id, from 0 to {processes - 1}")
    _join(coordinator, processes, process_id, gpus)
    return process_id == 0


def leave(status: int, last_words: str = "") -> None:
    """End a process that has failed at once. At its normal exit JAX would wait for the others."""
    if _joined and status:
        sys.stdout.flush()
        print(last_words, end="", file=sys.stderr, flush=True)
        os._exit(status)


def _join(coordinator: str | None, processes: int, process_id: int, gpus: list[int] | None) -> None:
    global _joined
    import jax

    from compsearch_jax.host.processes import gather

    host, _, port = (coordinator or "").rpartition(":")
    if coordinator and not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"--coordinator must be HOST:PORT, got {coordinator!r}")
    on_loopback = host in ("localhost", "127.0.0.1", "[::1]")
    jax.config.update("jax_enable_preemption_service", False)  # It would take over SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            local_device_ids=gpus,
            coordinator_bind_address=coordinator if on_loopback else None,
        )
    except ValueError as error:
        raise ValueError(
            f"{processes} processes need --coordinator HOST:PORT, an address of process 0; "
            "or --processes 1 to run apart"
        ) from error
    _joined = True
    # Only process 0 prints. Gloo, which connects CPUs, writes to the descriptor behind Python.
    sys.stdout.flush()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    ours = os.dup(1) if process_id == 0 else nowhere
    sys.stdout = os.fdopen(ours, "w", 1, sys.stdout.encoding, "replace")
    os.dup2(nowhere, 1)
    gather({})  # Gloo connects at the first exchange, and then waits only 30 s for the slowest.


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
