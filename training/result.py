"""What a finished training reports."""

from dataclasses import dataclass

from trainnet.models.scoring.scores import Scores


@dataclass(frozen=True)
class Result:
    """What a finished run reports. The scores are those of its best epoch."""

    run: str
    backend: str
    epochs: int
    steps: int
    train_seconds: float
    validation: Scores | None
    test: Scores | None
    best_epoch: int
