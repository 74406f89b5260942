"""The training loop: runs chunks of steps, ends epochs, and saves the run."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from trainnet.backends.interface import Backend
from trainnet.common.errors import Diagnostic, DivergedError, note
from trainnet.common.wording import counted
from trainnet.data.samples import Samples
from trainnet.models.engine import Engine
from trainnet.models.forward import Forward, ForwardPass
from trainnet.models.model_file import wants_refit
from trainnet.models.scoring.scores import Scorer, Scores, loss_unit
from trainnet.models.streaming import HostArrays
from trainnet.netcfg.config import Config
from trainnet.network import schedules
from trainnet.training import run_folder
from trainnet.training.bucket_stepper import stepper_for
from trainnet.training.calibration import calibrates
from trainnet.training.checkpoint import Checkpoint, Row, TrainerState
from trainnet.training.divergence import DivergenceCheck
from trainnet.training.early_stopping import EarlyStopping
from trainnet.training.held_files import HeldFiles
from trainnet.training.job import Job
from trainnet.training.listener import TrainingListener
from trainnet.training.metrics_log import MetricsLog
from trainnet.training.result import Result
from trainnet.training.saving import FolderSaver, Saver
from trainnet.training.shared_samples import splits_of
from trainnet.training.snapshots import DeviceState, Snapshot
from trainnet.training.starting_point import starting_point
from trainnet.training.validation import Validation

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader

_CHUNK_SECONDS = 0.1  # chunks are sized to take about this long
_SLOT_CHUNK_SECONDS = 0.5  # for one of many networks, whose visits to the host queue up
_MAX_CHUNK_GROWTH = 32  # a chunk has at most this many times the steps of the one before
_LOGGED_SCORES = ("loss", "accuracy", "rmse")  # in metrics.csv, beside the monitored one


class Interrupted(KeyboardInterrupt):
    """The listener asked the run to stop, and the run has been saved."""

    def __init__(self, folder: Path, step: int) -> None:
        super().__init__(f"after {counted(step, 'step')}; the run is saved in {folder}")


class Trainer:
    """Trains one job on one backend, from its start or from a checkpoint."""

    def __init__(
        self,
        job: Job,
        backend: Backend,
        listener: TrainingListener,
        checkpoint: Checkpoint | None = None,
        leader: "Leader | None" = None,
        scores_test: bool = True,
    ) -> None:
        """Put the data and the weights on the device, and compile. No run file is written yet."""
        config = job.config
        plan = job.plan
        self.config = config
        self.listener = listener
        self.jobs = [job]
        self._aside = backend.aside
        start = starting_point(job, listener, checkpoint)
        scalers = start.template.scalers
        splits = splits_of(job, scalers)

        self.engine = Engine(backend, scalers.inputs, config.train.seed)
        if leader:
            self.stepper = leader.stepper(self.engine, start.template, splits["train"], listener)
        else:
            self.stepper = stepper_for(self.engine, config, job.plans, splits["train"])
        if isinstance(self.stepper.sources, HostArrays):
            listener.warned(note("the data does not fit the GPU, so it streams from the host"))
        self.run_length = self.stepper.run_length
        self.device_state = DeviceState(self.engine, start.template, plan.parameters)
        self.validation: Validation | None = None
        if "validation" in splits:
            tensors = self.device_state.model_tensors
            self.validation = Validation(self.stepper, scalers, splits["validation"], tensors)
        self.tester: Scorer | None = None
        if scores_test and "test" in splits:
            self.tester = Scorer(self._test_forward(splits["test"]), scalers, splits["test"])
        self.device_state.initialize(start.weights)

        self.progress = checkpoint.progress.copy() if checkpoint else TrainerState()
        self.divergence = DivergenceCheck(self.stepper, scalers, self.progress)
        self.early_stopping = EarlyStopping(config, self.progress)
        self.best: Snapshot | None = None
        self._loss_unit = loss_unit(config.loss, scalers)
        self._saved_config: Config | None = None
        self.folder = Path()  # until it trains in one
        self.metrics_log: MetricsLog | None = None
        self.held_files = HeldFiles(listener)
        self._chunk_steps = 1
        # The scores and weights of an epoch that is being validated during the next chunk.
        self._deferred: tuple[Callable[[], Scores], Snapshot] | None = None
        if checkpoint:
            self._restore(checkpoint)

    def _test_forward(self, samples: Samples) -> ForwardPass:
        """Return a pass with the training batch, so that `trainnet test` gives the same bits.

        One of many networks uses its validation's if it can, as slots are set up one at a time.
        """
        validation = self.validation
        if self.engine.backend.waiting and validation and not validation.spare_engine:
            forward = validation.scorer.forward
            if forward.raw_data is samples.raw_data:
                return forward
        batch = self.jobs[0].plan.batch
        return Forward(
            self.engine, self.config, samples.raw_data, batch, self.device_state.is_averaged
        )

    def _restore(self, checkpoint: Checkpoint) -> None:
        self._saved_config = checkpoint.model.config
        self.device_state.load_solver(checkpoint.solver)
        if checkpoint.best:
            self.best = self.device_state.snapshot_of(checkpoint.best)
        elif self.progress.best_epoch and self._is_between_epochs:
            self.best = self._checked(self.device_state.snapshot())

    def run(self, out: Path | None, tensorboard: bool = False) -> Result:
        """Train to the end in a new folder."""
        with run_folder.created(self.config.name, out) as folder:
            return self.run_in(folder, tensorboard)

    def run_in(self, folder: Path, tensorboard: bool = False) -> Result:
        """Train to the end in a folder that the caller has locked."""
        with closing(self.train_by_chunks(folder, tensorboard)) as chunks:
            for _ in chunks:
                pass
        return self.result()

    def train_by_chunks(
        self, folder: Path, tensorboard: bool = False
    ) -> Generator[int, None, None]:
        """Train in a folder that the caller has locked, and yield the step count after each chunk.

        A caller can advance several trainers in turn. Once the generator is exhausted, the run is
        saved and `result` can be called.
        """
        self.folder = folder
        interval = self.config.train.checkpoint_seconds
        saver = FolderSaver(folder, interval, self.device_state.bytes_per_save)
        self._start(saver, tensorboard)
        try:
            yield from self.train_for(saver)
        except DivergedError as error:
            self._keep_best(saver, error)
            raise
        finally:
            self._flush_metrics()

    def train_for(self, saver: Saver) -> Iterator[int]:
        """Train to the end, and yield the step count after each chunk. `saver` gets the state."""
        self.saver = saver
        while not self._is_finished:
            self._advance()
            yield self.progress.step
        self._finish()

    def result(self) -> Result:
        """Report a finished run. Scoring it puts the best weights on the device."""
        progress = self.progress
        validation_scores = test_scores = None
        with self._aside():
            if self.best and self.validation and progress.best_scores:
                in_full = self.validation.score_in_full(self.best.values)
                is_stale = calibrates(self.config)  # the epoch was scored with another band
                validation_scores = in_full if is_stale else in_full | progress.best_scores
            if self.best and self.tester:
                self.device_state.load_for_scoring(self.best)
                test_scores = self.tester.score()
        return Result(
            run=str(self.folder),
            backend=self.engine.backend.name,
            epochs=progress.epochs,
            steps=progress.step,
            train_seconds=progress.train_seconds,
            validation=validation_scores,
            test=test_scores,
            best_epoch=progress.best_epoch,
        )

    @property
    def _is_between_epochs(self) -> bool:
        return self.progress.step % self.run_length.steps_per_epoch == 0

    @property
    def _is_finished(self) -> bool:
        if self.progress.step == self.run_length.steps:
            return True
        return self._is_between_epochs and self.early_stopping.stops_after(self.progress.epochs)

    def _start(self, saver: FolderSaver, tensorboard: bool) -> None:
        """Write the run's first files, and tell the listener where the run stands."""
        progress = self.progress
        folder = self.folder
        config_text = self.config.to_yaml()
        if not self._saved_config or config_text != self._saved_config.to_yaml():
            saver.save(self._checkpoint() if progress.step else None, config=config_text)
        self.metrics_log = MetricsLog(folder, progress.history, tensorboard, self.held_files)
        if progress.step:
            self.listener.resumed(progress.step)
        if not self._is_finished:
            self.listener.started(self.run_length, folder)
        elif not wants_refit(self.config):
            self.listener.warned(self._already_finished_note())

    def _already_finished_note(self) -> Diagnostic:
        if self.progress.step < self.run_length.steps:
            message = "the run has stopped early, as validation no longer improved"
            return note(message, "to go on, add `--set train.patience=null`")
        return note("the run is finished", "to go on, raise the total with `--epochs N`")

    def _advance(self) -> None:
        """Run one chunk, and then end the epoch, stop or save, if it is time to."""
        self._run_chunk()
        if self._is_between_epochs:
            if self.validation and self._can_defer(self.validation):
                self._defer(self.validation)
                return
            self._end_epoch()
        if self._is_finished:
            return
        if self.listener.wants_stop:
            self._save()
            raise Interrupted(self.folder, self.progress.step)
        if self.saver.is_due(self._is_between_epochs) and not self.progress.steps_over_limit:
            with self.held_files.tolerated():
                self._save()

    def _finish(self) -> None:
        # An epoch that `max_steps` cuts short stays open in the checkpoint, for a longer run.
        with self._aside():
            checkpoint = self._checkpoint()
        if not self._is_between_epochs:
            self._end_epoch()
        self._flush_metrics()
        with self._aside():
            model = self.best.model if self.best else None
            if self.best and self.validation and calibrates(self.config):
                scalers = self.validation.calibrate(self.best.values)
                model = replace(self.best.model, scalers=scalers)
                self.tester = self.tester and self.tester.with_scalers(scalers)
        self.saver.save(checkpoint, model)

    def _flush_metrics(self) -> None:
        if self.metrics_log:
            self.metrics_log.flush()

    def _run_chunk(self) -> None:
        progress = self.progress
        with self._aside():
            began = perf_counter()
            chunk = self.stepper.run(progress.step, self._chunk_steps)
            seconds = perf_counter() - began
        if self._deferred:
            get_scores, snapshot = self._deferred
            self._deferred = None
            self._record_epoch(get_scores(), snapshot)
        self.divergence.check_chunk(chunk)
        steps = len(chunk.loss_sums)
        progress.step += steps
        progress.train_seconds += seconds
        # `cumsum` adds one loss at a time, so the sum does not depend on where chunks end.
        running_sums = np.concatenate(([progress.loss_sum], chunk.loss_sums)).cumsum()
        progress.loss_sum = float(running_sums[-1])
        progress.target_count += float(chunk.target_counts.sum())
        self.listener.stepped(progress.step, chunk.samples, self._epoch_loss())
        wanted = _SLOT_CHUNK_SECONDS if self.engine.backend.waiting else _CHUNK_SECONDS
        steps_in_time = int(steps * wanted / seconds)
        self._chunk_steps = max(min(steps_in_time, _MAX_CHUNK_GROWTH * self._chunk_steps), 1)

    def _epoch_loss(self) -> float:
        return self.progress.loss_sum / max(self.progress.target_count, 1) * self._loss_unit

    def _can_defer(self, validation: Validation) -> bool:
        """Say whether the epoch that just ended can be validated while the next one trains.

        The next epoch must be a single chunk, and must take longer than validation does. No
        decision to stop or to save may depend on the scores.
        """
        progress = self.progress
        epoch = progress.epochs + 1
        return (
            validation.can_defer
            and validation.seconds < progress.train_seconds / epoch
            and self._chunk_steps >= self.run_length.steps_per_epoch
            and progress.step < self.run_length.steps
            and not self.early_stopping.stops_after(epoch)
            and not self.listener.wants_stop
            and not self.saver.is_due(has_epoch_ended=True)
        )

    def _defer(self, validation: Validation) -> None:
        with self._aside():
            snapshot = self.device_state.snapshot()
            get_scores = validation.score_later(snapshot.values)
        self._deferred = get_scores, snapshot
        self.stepper.idle_tasks = [get_scores, lambda: snapshot.is_finite]  # both cache the answer

    def _end_epoch(self) -> None:
        with self._aside():
            scores = self.validation.score_now() if self.validation else None
        self._record_epoch(scores)

    def _record_epoch(self, scores: Scores | None, snapshot: Snapshot | None = None) -> None:
        """Log an epoch, and keep its weights if it is the best.

        `snapshot` has the epoch's weights when the device has trained on since the epoch ended.
        """
        progress = self.progress
        epoch = progress.epochs + 1
        if progress.step == self.run_length.steps:
            self.divergence.check_end(scores)
        if scores and not isfinite(scores["loss"]):
            message = f"the validation loss of epoch {epoch} is not finite"
            advice = "look for extreme values in the data, or lower the learning rate"
            self.listener.warned(Diagnostic(message, advice, severity="warning"))
        is_best = self.early_stopping.is_best(scores)
        if is_best:
            with self._aside():
                self.best = self._checked(snapshot or self.device_state.snapshot())
            progress.best_epoch = epoch
            progress.best_scores = scores
        row = self._metrics_row(epoch, scores or {})
        progress.close_epoch(row)
        if self.metrics_log:
            self.metrics_log.add(row)
        self.listener.epoch_ended(row, is_best and scores is not None)

    def _metrics_row(self, epoch: int, scores: Scores) -> Row:
        last_step = np.array([self.progress.step - 1])
        rates = schedules.rates(self.config.solver, last_step, self.run_length.steps)
        logged = (*_LOGGED_SCORES, self.config.train.monitor)
        return {
            "epoch": epoch,
            "step": self.progress.step,
            "learning_rate": float(rates[0]),
            "train_loss": self._epoch_loss(),
            **{f"validation_{name}": scores[name] for name in scores if name in logged},
            "seconds": round(self.progress.train_seconds, 6),
        }

    def _checked(self, snapshot: Snapshot) -> Snapshot:
        """Return `snapshot`, or raise DivergedError if its weights are not finite."""
        if not snapshot.is_finite:
            self.divergence.check_weights(snapshot.values)
        return snapshot

    def _checkpoint(self) -> Checkpoint:
        best = self.best.model.state if self.best and self.progress.best_scores else None
        checkpoint = self.device_state.checkpoint(self.progress, best)
        self.divergence.check_weights(checkpoint.model.state.values())
        return checkpoint

    def _save(self) -> None:
        """Save the run. Until an epoch has ended, the model file gets the latest weights."""
        with self.saver.timed():
            self._flush_metrics()
            checkpoint = self._checkpoint()
            snapshot = self.best or self._checked(self.device_state.snapshot())
            self.saver.save(checkpoint, snapshot.model)

    def _keep_best(self, saver: FolderSaver, error: DivergedError) -> None:
        """Save the best model of a run that has diverged, and say in `error` where it is."""
        if self.best:
            saver.save(model=self.best.model)
            kept = f"the model of epoch {self.progress.best_epoch} is kept in {self.folder}"
            error.diagnostics = [replace(d, help=f"{d.help}; {kept}") for d in error.diagnostics]
        run_folder.discard_if_empty(self.folder)
