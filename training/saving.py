"""Writes a run's config, model and checkpoint, and knows when the next save is due."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from time import perf_counter

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common import writing
from trainnet.models.model_file import MODEL_FILE, Model
from trainnet.network.parameters import Parameter
from trainnet.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from trainnet.training.run_folder import CONFIG_FILE

_SAVE_SHARE = 0.01  # of the time, at most, goes to saving at the ends of epochs
_BYTES_A_SECOND = 1e8  # a guess, until a save has been timed


@dataclass(frozen=True)
class Snapshot:
    """Weights as the device has them. Most give way to better ones before a file needs them."""

    blank: Model
    parameters: Sequence[Parameter]
    values: Sequence[Array]

    @cached_property
    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in self.values)

    @cached_property
    def model(self) -> Model:
        pairs = zip(self.parameters, self.values, strict=True)
        return replace(self.blank, state={p.name: p.to_outside(inside) for p, inside in pairs})


class Saver:
    def __init__(self, folder: Path, interval: float, nbytes: int) -> None:
        self.folder, self.interval = folder, interval
        self._saved_at, self._save_seconds = perf_counter(), nbytes / _BYTES_A_SECOND
        self._saved_model: Model | None = None

    def is_due(self, has_epoch_ended: bool) -> bool:
        wait = self._save_seconds / _SAVE_SHARE if has_epoch_ended else self.interval
        return perf_counter() - self._saved_at >= min(wait, self.interval)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Around a save, with the reading from the device that it needs."""
        began = perf_counter()
        yield
        self._saved_at = perf_counter()
        self._save_seconds = self._saved_at - began

    def save(
        self,
        checkpoint: Checkpoint | None = None,
        model: Model | None = None,
        config: str | None = None,
    ) -> None:
        """The checkpoint takes its place first, since the other two can be made again from it."""

        def files() -> Iterator[tuple[Path, bytes]]:
            if checkpoint:
                yield self.folder / CHECKPOINT_FILE, checkpoint.to_bytes()
            if model and model is not self._saved_model:
                yield self.folder / MODEL_FILE, model.to_bytes()
            if config:
                yield self.folder / CONFIG_FILE, config.encode()

        writing.write_together(files())
        self._saved_model = model or self._saved_model
