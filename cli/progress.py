"""Progress on stderr: bars on a terminal, and plain lines in a pipe or a log."""

import signal
import sys
import threading
from pathlib import Path
from time import perf_counter
from types import FrameType
from typing import NoReturn

from tqdm import tqdm

from trainnet.backends.interface import Backend
from trainnet.cli import output, summaries
from trainnet.common.errors import Diagnostic
from trainnet.common.wording import counted
from trainnet.training.batches import RunLength
from trainnet.training.listener import TrainingListener

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
_LINES = 40  # epochs that get a line of their own; a longer run shows every few
_DRAW_SECONDS = 0.1  # between two updates of the bar, or two batches of lines


class Progress(TrainingListener):
    """A context manager. While training, the first Ctrl-C saves and stops; a second just stops."""

    def __init__(self, backend: Backend | None = None) -> None:
        if backend:
            backend.on_compile = self.compiling
        self._bar: tqdm[NoReturn] | None = None
        self._has_announced = False
        self._first_step = 0
        self._lines: list[tuple[str, str]] = []  # of epochs, not yet shown
        self._bar_due = self._lines_due = 0.0
        self.folder: Path | None = None  # once training has begun
        self._handlers: dict[signal.Signals, object] = {}

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._close()
        self._restore_signals()

    def _open(self, total: int, description: str, done: int = 0) -> None:
        self._close()
        self._bar = tqdm(
            total=total,
            initial=done,
            desc=description,
            bar_format=_BAR,
            leave=False,
            dynamic_ncols=True,
            disable=not sys.stderr.isatty(),
        )

    def _close(self) -> None:
        self._show_lines()
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def compiling(self, done: int, total: int) -> None:
        if not self._has_announced:
            self._has_announced = True
            output.fact("compiling", "kernels for these shapes; later runs reuse them", err=True)
        if done == 0:
            self._open(total, "compiling")
        elif done == total:
            self._close()
        elif self._bar is not None:
            self._bar.update(done - self._bar.n)

    def fetching(self, place: str) -> None:
        summaries.fetching(place)

    def warned(self, warning: Diagnostic) -> None:
        self._show_lines()
        output.report([warning])

    def shared(self, ranks: int, rows: int, route: str) -> None:
        each = f"up to {counted(rows, 'sample')} of a batch each"
        output.fact("ranks", f"{ranks}, with {each}; gradients go through {route}", err=True)

    def resumed(self, step: int) -> None:
        self._first_step = step

    def started(self, run_length: RunLength, folder: Path) -> None:
        self._run_length, self._samples, self._began = run_length, 0, perf_counter()
        length = f"{counted(run_length.epochs, 'epoch')}, {counted(run_length.steps, 'step')}"
        self.folder, done = folder, self._first_step
        output.fact("training", length + f"; resuming after step {done:,}" * bool(done), err=True)
        epoch = done // run_length.steps_per_epoch + 1
        self._open(run_length.steps, f"epoch {epoch}/{run_length.epochs}", done)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._ask_to_stop)

    def _ask_to_stop(self, number: int, frame: FrameType | None) -> None:
        self.wants_stop = True
        self._restore_signals()

    def _restore_signals(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())  # type: ignore[arg-type]

    def _speed(self) -> str:
        return f"{self._samples / (perf_counter() - self._began):,.0f} samples/s"

    def stepped(self, step: int, samples: int, loss: float) -> None:
        self._samples += samples
        if self._lines and perf_counter() >= self._lines_due:
            self._show_lines()
        if self._bar is not None and perf_counter() >= self._bar_due:
            epoch = (step - 1) // self._run_length.steps_per_epoch + 1
            self._bar.set_description_str(f"epoch {epoch}/{self._run_length.epochs}", refresh=False)
            self._bar.set_postfix_str(f"loss {loss:.4g}, {self._speed()}", refresh=False)
            self._bar.update(step - self._bar.n)
            self._bar_due = perf_counter() + _DRAW_SECONDS

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None:
        if self.folder is None:  # a finished run is only scored again
            return
        epoch, epochs = int(row["epoch"]), self._run_length.epochs
        first = self._first_step // self._run_length.steps_per_epoch + 1
        if epoch % min(-(-epochs // _LINES), 25) and epoch not in (first, epochs):
            return
        parts = [f"loss {row['train_loss']:<8.3g}"]
        if "validation_loss" in row:
            parts.append(f"validation {row['validation_loss']:<8.3g}")
        if "validation_accuracy" in row:
            parts.append(f"accuracy {row['validation_accuracy']:.2%}")
        if "validation_rmse" in row:
            parts.append(f"RMSE {row['validation_rmse']:<9.4g}")
        speed = self._speed() if len(parts) == 1 else self._speed().replace(" samples", "")
        line = "  ".join([*parts, speed, *["best"] * is_best])  # within 80 columns
        self._lines.append((f"epoch {epoch}", line))
        if epoch == epochs or perf_counter() >= self._lines_due:
            self._show_lines()

    def _show_lines(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            with tqdm.external_write_mode(sys.stderr):
                for label, line in lines:
                    output.fact(label, line, err=True)
            self._lines_due = perf_counter() + _DRAW_SECONDS
