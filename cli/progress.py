"""Shows progress on stderr: tqdm's bars on a terminal, and plain lines in a pipe or a log."""

import sys
from math import ceil
from pathlib import Path
from time import perf_counter
from typing import NoReturn, Self

from tqdm import tqdm

from trainnet.backends.interface import Backend
from trainnet.cli import output, summaries
from trainnet.cli.diagnostics import DiagnosticPrinter
from trainnet.common.errors import Diagnostic, DivergedError
from trainnet.common.listener import Listener
from trainnet.common.signals import stop_signals
from trainnet.common.wording import counted
from trainnet.training.batches import RunLength
from trainnet.training.job import Job
from trainnet.training.listener import SignalListener
from trainnet.training.result import Result
from trainnet.workflows.report.summaries import SCORE_NAMES, main_score, score_text

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
_SHORT_NAMES = {"balanced_accuracy": "balanced", "mse_standardized": "MSE", "coverage": "covers"}
_MAX_EPOCH_LINES = 40  # a longer run shows only every few epochs
_MAX_EPOCH_STRIDE = 25
_MAX_REFIT_LINES = 4
_DRAW_SECONDS = 0.1  # between two updates of the bar, or two batches of lines


class Progress(Listener):
    """Shows downloads, warnings and compiling. The end of its `with` block clears the bar."""

    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None
        self._has_said_compiling = False
        self._warnings = DiagnosticPrinter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def watch(self, backend: Backend) -> Backend:
        """Show a bar whenever this backend compiles, and return the backend."""
        backend.on_compile = self._compiling
        return backend

    def fetching(self, place: str) -> None:
        summaries.fetching(place)

    def warned(self, warning: Diagnostic) -> None:
        with tqdm.external_write_mode(sys.stderr, nolock=True):
            self._warnings.show(warning)

    def _compiling(self, done: int, total: int) -> None:
        if not self._has_said_compiling:
            self._has_said_compiling = True
            output.fact("compiling", "kernels for these shapes; later runs reuse them", err=True)
        if done == 0:
            self._open_bar(total, "compiling")
        elif done == total:
            self._close_bar()
        elif self._bar is not None:
            self._bar.update(done - self._bar.n)

    def _open_bar(self, total: int, description: str, done: int = 0) -> None:
        self._close_bar()
        self._bar = tqdm(
            total=total,
            initial=done,
            desc=description,
            bar_format=_BAR,
            leave=False,
            dynamic_ncols=True,
            disable=not sys.stderr.isatty(),
        )

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


class TrainingProgress(Progress, SignalListener):
    """Shows a training. The first stop signal saves and stops it; a second only stops it."""

    job: Job  # once it is prepared

    def __init__(self) -> None:
        Progress.__init__(self)
        SignalListener.__init__(self, stop_signals())
        self.folder: Path | None = None  # once training has started
        self._refitted: Path | None = None  # the run whose second training this is
        self._warned_of: set[str] = set()
        self._first_step = 0
        self._samples = 0
        self._epoch_lines: list[tuple[str, str]] = []  # not yet shown
        self._bar_due = 0.0
        self._lines_due = 0.0

    def __exit__(self, *_: object) -> None:
        SignalListener.__exit__(self)
        self._show_epoch_lines()
        Progress.__exit__(self)

    def prepared(self, job: Job, backend: Backend) -> None:
        self.job = job
        self._warnings = DiagnosticPrinter()  # the summary parts later warnings from the config's
        summaries.network(job, err=True)
        summaries.device(self.watch(backend))

    def refitting(self, run: Path, job: Job, backend: Backend) -> None:
        self._show_epoch_lines()
        self._close_bar()
        self._refitted = run
        self._first_step = self._samples = 0
        self.watch(backend)
        samples = counted(job.require_data().sizes["train"], "sample")
        output.fact("refit", f"training again, on all {samples}", err=True)

    def warned(self, warning: Diagnostic) -> None:
        if self._refitted and warning.message in self._warned_of:
            return
        self._warned_of.add(warning.message)
        self._show_epoch_lines()
        super().warned(warning)

    def ranks_joined(self, ranks: int, rows: int, route: str) -> None:
        each = f"up to {counted(rows, 'sample')} of a batch each"
        output.fact("ranks", f"{ranks}, with {each}; gradients go through {route}", err=True)

    def resumed(self, step: int) -> None:
        self._first_step = step

    def started(self, run_length: RunLength, folder: Path) -> None:
        self.folder = self._refitted or folder
        self._run_length = run_length
        self._began = perf_counter()
        length = f"{counted(run_length.epochs, 'epoch')}, {counted(run_length.steps, 'step')}"
        if self._first_step:
            length += f"; resuming after step {self._first_step:,}"
        output.fact("training", length, err=True)
        description = f"epoch {self._epoch_after(self._first_step)}/{run_length.epochs}"
        self._open_bar(run_length.steps, description, self._first_step)
        super().started(run_length, folder)

    def stepped(self, step: int, samples: int, loss: float) -> None:
        self._samples += samples
        if perf_counter() >= self._lines_due:
            self._show_epoch_lines()
        if self._bar is not None and perf_counter() >= self._bar_due:
            description = f"epoch {self._epoch_after(step - 1)}/{self._run_length.epochs}"
            self._bar.set_description_str(description, refresh=False)
            speed = f"{self._samples_per_second():,.0f} samples/s"
            self._bar.set_postfix_str(f"loss {loss:.4g}, {speed}", refresh=False)
            self._bar.update(step - self._bar.n)
            self._bar_due = perf_counter() + _DRAW_SECONDS

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None:
        if self.folder is None:  # a finished run is only scored again
            return
        epoch = int(row["epoch"])
        last = self._run_length.epochs
        stride = min(ceil(last / _MAX_EPOCH_LINES), _MAX_EPOCH_STRIDE)
        if self._refitted:  # its epochs choose nothing
            stride = ceil(last / _MAX_REFIT_LINES)
        if epoch % stride and epoch not in (self._epoch_after(self._first_step), last):
            return
        self._epoch_lines.append((f"epoch {epoch}", self._epoch_line(row, is_best)))
        if epoch == last or perf_counter() >= self._lines_due:
            self._show_epoch_lines()

    def started_many(self, count: int, at_once: int, steps: int, folder: Path | None) -> None:
        self.folder = self._refitted or folder
        self._count = count
        self._ended = 0
        output.fact("training", f"{counted(count, 'network')}, {at_once:,} at a time", err=True)
        self._steps = steps
        super().started_many(count, at_once, steps, folder)

    def progressed(self, steps: int, running: int, ended: int) -> None:
        if perf_counter() < self._bar_due:
            return
        if self._bar is None or self._bar.total != self._steps:  # compiling has a bar of its own
            self._open_bar(self._steps, "training", steps)
        assert self._bar is not None
        self._bar.set_postfix_str(f"{running:,} running, {ended:,} ended", refresh=False)
        self._bar.update(steps - self._bar.n)
        self._bar_due = perf_counter() + _DRAW_SECONDS

    def one_ended(self, name: str, result: Result | None, error: DivergedError | None) -> None:
        self._ended += 1
        if result and self._ended % ceil(self._count / _MAX_EPOCH_LINES):
            return
        parts = [f"{self._ended:>{len(str(self._count))}}/{self._count}"]
        if error:
            parts.append(error.diagnostics[0].message)
        elif result and result.validation:
            key = main_score(result.validation, self.job.config.train.monitor)
            score = score_text(key, result.validation[key])
            parts.append(f"validation {SCORE_NAMES[key]} {score:<9}")
            parts.append(f"kept epoch {result.best_epoch:,} of {result.epochs:,}")
        elif result:
            parts.append(counted(result.epochs, "epoch"))
        with tqdm.external_write_mode(sys.stderr):
            output.fact(name, "  ".join(parts), err=True)

    def _epoch_after(self, steps: int) -> int:
        """Return the number of the epoch that the next step belongs to."""
        return steps // self._run_length.steps_per_epoch + 1

    def _samples_per_second(self) -> float:
        return self._samples / (perf_counter() - self._began)

    def _epoch_line(self, row: dict[str, float], is_best: bool) -> str:
        parts = [f"loss {row['train_loss']:<8.3g}"]
        if "validation_loss" in row:
            parts.append(f"validation {row['validation_loss']:<8.3g}")
        monitor = self.job.config.train.monitor
        if monitor not in ("loss", "rmse") and f"validation_{monitor}" in row:
            name = _SHORT_NAMES.get(monitor, SCORE_NAMES[monitor])
            parts.append(f"{name} {score_text(monitor, row[f'validation_{monitor}']):<6}")
        elif "validation_accuracy" in row:
            parts.append(f"accuracy {row['validation_accuracy']:.2%}")
        elif "validation_rmse" in row:
            parts.append(f"RMSE {row['validation_rmse']:<9.4g}")
        unit = " samples/s" if len(parts) == 1 else "/s"  # the line must fit in 80 columns
        parts.append(f"{self._samples_per_second():,.0f}{unit}")
        if is_best:
            parts.append("best")
        return "  ".join(parts)

    def _show_epoch_lines(self) -> None:
        if not self._epoch_lines:
            return
        lines = self._epoch_lines
        self._epoch_lines = []
        with tqdm.external_write_mode(sys.stderr):
            for label, line in lines:
                output.fact(label, line, err=True)
        self._lines_due = perf_counter() + _DRAW_SECONDS
