"""Reads and writes the checkpoint, which lets a run go on as if it had never stopped."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trainnet.common.errors import ModelFileError
from trainnet.models import tensor_file
from trainnet.models.engine import State
from trainnet.models.model_file import Model, model_of, read_contents
from trainnet.models.scoring.scores import Scores
from trainnet.network.parameters import Role
from trainnet.network.solver import state_roles

CHECKPOINT_FILE = "checkpoint.safetensors"
_KEPT_ROWS = 10_000  # safetensors refuses a header of over 100 MB

Row = dict[str, float]  # of metrics.csv


@dataclass
class TrainerState:
    """How far a run has come. The checkpoint's header stores it as `progress`.

    Shuffling, dropout and augmentation follow from `step`, so there is no generator state.
    """

    step: int = 0
    train_seconds: float = 0.0
    loss_sum: float = 0.0  # of the epoch so far
    target_count: float = 0.0
    loss_limit: float | None = None
    steps_over_limit: int = 0
    best_epoch: int = 0
    best_scores: Scores | None = None
    history: list[Row] = field(default_factory=list)  # the latest epochs

    @property
    def epochs(self) -> int:
        """Return the number of epochs that have ended."""
        return int(self.history[-1]["epoch"]) if self.history else 0

    def close_epoch(self, row: Row) -> None:
        self.history.append(row)
        del self.history[:-_KEPT_ROWS]
        self.loss_sum = 0.0
        self.target_count = 0.0

    def copy(self) -> "TrainerState":
        return replace(self, history=list(self.history))


@dataclass(frozen=True)
class Checkpoint:
    """The contents of a checkpoint file."""

    model: Model  # with the latest weights, never their average
    progress: TrainerState
    solver: dict[Role, State]
    best: State | None  # the best epoch's, when validation picks one

    def training_tensors(self) -> State:
        """Return the tensors that a checkpoint has and a model lacks."""
        tensors: State = {}
        for role, state in (*self.solver.items(), ("best", self.best or {})):
            tensors |= {f".{role}.{name}": values for name, values in state.items()}
        return tensors

    def to_bytes(self) -> bytes:
        header = self.model.header("checkpoint") | {"progress": vars(self.progress)}
        return tensor_file.to_bytes(self.model.tensors() | self.training_tensors(), header)

    @classmethod
    def of(cls, path: Path, tensors: State, header: dict[str, Any]) -> "Checkpoint":
        model = model_of(path, tensors, header)
        return checkpoint_of(model, TrainerState(**header["progress"]), tensors)


def load_checkpoint(path: Path) -> Checkpoint:
    return Checkpoint.of(path, *checkpoint_contents(path))


def checkpoint_contents(path: Path) -> tuple[State, dict[str, Any]]:
    tensors, header = read_contents(path)
    if header is None or header["format"] != "checkpoint":
        raise ModelFileError(
            f"{path} holds weights, but is no checkpoint",
            help=f"start a new run from them with `trainnet train CONFIG --weights {path}`",
            file=path,
        )
    return tensors, header


def checkpoint_of(model: Model, progress: TrainerState, tensors: State) -> Checkpoint:
    def tensors_of(role: str) -> State:
        prefix = f".{role}."
        return {
            name.removeprefix(prefix): v for name, v in tensors.items() if name.startswith(prefix)
        }

    solver = {role: tensors_of(role) for role in state_roles(model.config.solver)}
    return Checkpoint(model, progress, solver, tensors_of("best") or None)
