"""Reads and writes an ensemble's checkpoint, which holds a checkpoint of each member."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainnet.models import tensor_file
from trainnet.models.engine import State
from trainnet.models.ensemble import ensemble_of
from trainnet.models.model_file import as_member, model_of, of_member
from trainnet.training.checkpoint import (
    Checkpoint,
    TrainerState,
    checkpoint_contents,
    checkpoint_of,
)


@dataclass(frozen=True)
class EnsembleCheckpoint:
    """The contents of the checkpoint file. Members need not be at the same step."""

    config: str  # the text of the run's config.yaml
    member_configs: list[str]
    members: list[Checkpoint | None]  # None for one that has not begun; at least one has
    train_seconds: float

    @property
    def begun(self) -> list[Checkpoint]:
        return [member for member in self.members if member]

    def to_bytes(self) -> bytes:
        model = ensemble_of([member.model for member in self.begun])
        tensors = model.tensors()
        for place, member in enumerate(self.begun):
            tensors |= as_member(member.training_tensors(), place)
        ensemble = {
            "config": self.config,
            "member_configs": self.member_configs,
            "progress": [member and vars(member.progress) for member in self.members],
            "train_seconds": self.train_seconds,
        }
        return tensor_file.to_bytes(tensors, model.header("checkpoint") | {"ensemble": ensemble})

    @classmethod
    def of(cls, path: Path, tensors: State, header: dict[str, Any]) -> "EnsembleCheckpoint":
        fields = header["ensemble"]
        models = enumerate(model_of(path, tensors, header).members)
        members: list[Checkpoint | None] = []
        for progress in fields["progress"]:
            member = None
            if progress:
                place, model = next(models)
                member = checkpoint_of(model, TrainerState(**progress), of_member(tensors, place))
            members.append(member)
        return cls(fields["config"], fields["member_configs"], members, fields["train_seconds"])


def load_any_checkpoint(path: Path) -> Checkpoint | EnsembleCheckpoint:
    """Read the checkpoint of a lone network or of an ensemble."""
    tensors, header = checkpoint_contents(path)
    kind = EnsembleCheckpoint if "ensemble" in header else Checkpoint
    return kind.of(path, tensors, header)
