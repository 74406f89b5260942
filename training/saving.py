"""Writes a run's config, model and checkpoint, and knows when the next save is due."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Protocol

from trainnet.common import writing
from trainnet.models.model_file import MODEL_FILE, Model
from trainnet.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from trainnet.training.run_folder import CONFIG_FILE

_SAVE_FRACTION = 0.01  # of the time, at most, goes to saving at the ends of epochs
_BYTES_PER_SECOND = 1e8  # a guess, until a save has been timed


class Storable(Protocol):
    def to_bytes(self) -> bytes: ...


class Saver(ABC):
    """Keeps the state of a training, and says when it wants it."""

    @abstractmethod
    def is_due(self, has_epoch_ended: bool) -> bool: ...

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Wrap a save, together with the reads from the device that it needs."""
        yield

    @abstractmethod
    def save(self, checkpoint: Checkpoint, model: Model | None) -> None: ...


class FolderSaver(Saver):
    """Saves a run at least every `interval` seconds, and after an epoch when that is cheap."""

    def __init__(self, folder: Path, interval: float, nbytes: int) -> None:
        self.folder = folder
        self.interval = interval
        self._saved_at = perf_counter()
        self._save_seconds = nbytes / _BYTES_PER_SECOND
        self._saved_model: Model | None = None

    def is_due(self, has_epoch_ended: bool) -> bool:
        wait = self._save_seconds / _SAVE_FRACTION if has_epoch_ended else self.interval
        return perf_counter() - self._saved_at >= min(wait, self.interval)

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        finally:
            self._saved_at = perf_counter()
            self._save_seconds = self._saved_at - began

    def save(
        self,
        checkpoint: Storable | None = None,
        model: Model | None = None,
        config: str | None = None,
    ) -> None:
        """Write the given files. The checkpoint goes first, since it can restore the others."""

        def files() -> Iterator[tuple[Path, bytes]]:
            if checkpoint:
                yield self.folder / CHECKPOINT_FILE, checkpoint.to_bytes()
            if model and model is not self._saved_model:
                yield self.folder / MODEL_FILE, model.to_bytes()
            if config:
                yield self.folder / CONFIG_FILE, config.encode()

        writing.write_together(files())
        self._saved_model = model or self._saved_model
