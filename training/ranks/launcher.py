"""Reads this process's rank from the variables that `mpiexec` or `srun` set, without MPI."""

import os
from dataclasses import dataclass

from trainnet.common.arithmetic import ceil_div

# Each launcher's variables for the job's size, the rank, and the same two on this host.
# Slurm's come last, since `mpiexec` inherits them. SLURM_NTASKS is no sign of a launcher: a batch
# script has it too.
_VARIABLES = (
    (
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
    ),
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_NTASKS_PER_NODE", "SLURM_LOCALID"),
)
_TERMINAL = "/dev/tty"  # opens only in a process that has one


@dataclass(frozen=True)
class Place:
    """A process's rank in its job, and among the ranks on its host (`local`)."""

    size: int = 1
    rank: int = 0
    local_size: int = 1
    local_rank: int = 0
    variable: str = ""  # that gave the size


def _number(*names: str, default: int) -> int:
    """Return the value of the first of these variables that holds a whole number."""
    texts = (os.environ.get(name, "") for name in names)
    return next((int(text) for text in texts if text.isdecimal()), default)


def _is_typed_in_slurm_shell() -> bool:
    """Tell a command in `srun --pty bash` from the tasks of an `srun` or `mpiexec` typed there.

    All of them inherit the shell's variables, but only the lone command has its terminal.
    """
    if "SLURM_PTY_PORT" not in os.environ or _number("SLURM_TASK_PID", default=0) == os.getpid():
        return False
    if "MPI_LOCALNRANKS" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ:
        return False
    try:
        os.close(os.open(_TERMINAL, os.O_RDONLY))
    except OSError:
        return False
    return True


def place() -> Place:
    if _is_typed_in_slurm_shell():
        return Place()
    for size_name, rank_name, local_size_name, local_rank_name in _VARIABLES:
        size = _number(size_name, default=0)
        if size:
            rank = _number(rank_name, default=0)
            hosts = _number("SLURM_STEP_NUM_NODES", default=1)
            local_size = _number(local_size_name, default=ceil_div(size, max(hosts, 1)))
            local_rank = _number(local_rank_name, "SLURM_LOCALID", default=rank)
            return Place(size, rank, max(local_size, 1), local_rank, size_name)
    return Place()
