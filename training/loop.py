"""The training loop: stretches of steps, the ends of epochs, and the best model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, isfinite
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from trainnet.backends.interface import Backend
from trainnet.common.errors import Diagnostic, DivergedError, note
from trainnet.common.wording import counted, some
from trainnet.data.samples import fit_scalers, split_samples
from trainnet.models.engine import Engine
from trainnet.models.model_file import Model
from trainnet.models.scoring.scores import Scorer, Scores, loss_unit
from trainnet.models.weights import read_weights
from trainnet.network import schedules
from trainnet.network.solver import state_roles
from trainnet.training import run_folder
from trainnet.training.checkpoint import Checkpoint, TrainerState
from trainnet.training.divergence import DivergenceCheck
from trainnet.training.job import Job
from trainnet.training.listener import TrainingListener
from trainnet.training.metrics_log import MetricsLog
from trainnet.training.saving import Saver, Snapshot
from trainnet.training.stepper import Stepper
from trainnet.training.validation import Validation

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader

_LOOK_IN_SECONDS = 0.1
_TRACKED = ("loss", "accuracy", "rmse")  # the validation scores in metrics.csv


class Interrupted(KeyboardInterrupt):
    def __init__(self, folder: Path, step: int) -> None:
        super().__init__(f"after {counted(step, 'step')}; the run is saved in {folder}")


@dataclass(frozen=True)
class Result:
    run: str
    backend: str
    epochs: int
    steps: int
    train_seconds: float
    validation: Scores | None
    test: Scores | None
    best_epoch: int


class Trainer:
    def __init__(
        self,
        job: Job,
        backend: Backend,
        listener: TrainingListener,
        weights: Path | None = None,
        checkpoint: Checkpoint | None = None,
        leader: "Leader | None" = None,
    ) -> None:
        """Loads the data and compiles. Writes nothing yet."""
        config, plan, dataset = job.config, job.plan, job.require_data()
        self.config, self.plan, self.listener = config, plan, listener
        given, notes = read_weights(weights, plan.parameters) if weights else ({}, [])
        self.is_seeded = not given  # the config alone can start this run again
        if checkpoint:
            earlier = checkpoint.model
            given, scalers, origin = earlier.state, earlier.scalers, earlier.origin
        else:
            scalers = fit_scalers(dataset, config)
            origin = str(Path(config.draft.source.name).resolve())
        data = dataset.fingerprint, dataset.main.columns
        self.blank = Model(config, scalers, {}, origin, *data, plan.batch)
        for finding in () if checkpoint else (*notes, *_constant_inputs(self.blank)):
            listener.warned(finding)
        splits = split_samples(dataset, config, scalers)
        self.engine = Engine(backend, scalers.inputs, config.train.seed)
        if leader:
            self.stepper = leader.stepper(self.engine, self.blank, splits.pop("train"), listener)
        else:
            self.stepper = Stepper(self.engine, config, plan, splits.pop("train"))
        self.run_length = self.stepper.run_length
        self.trained = [parameter for parameter in plan.parameters if parameter.is_trained]
        self.is_averaged = config.solver.average is not None
        self.model_tensors = [
            p.tensor("average" if self.is_averaged and p.is_trained else "weight")
            for p in plan.parameters
        ]
        self.loss_unit = loss_unit(config.loss, scalers)
        self.validation = self.tester = None
        if "validation" in splits:
            samples = splits["validation"]
            self.validation = Validation(self.stepper, scalers, samples, self.model_tensors)
        if "test" in splits:
            samples = splits["test"]
            self.tester = Scorer(
                self.engine, config, scalers, samples, plan.batch, self.is_averaged
            )
        self._unjudged: tuple[Callable[[], Scores], Snapshot] | None = None
        fresh = {
            p.name: p.initial(config.train.seed) for p in plan.parameters if p.name not in given
        }
        self.engine.load(plan.parameters, fresh | given)
        self.progress = checkpoint.progress.copy() if checkpoint else TrainerState()
        self.divergence = DivergenceCheck(self.stepper, scalers, self.progress)
        self.best: Snapshot | None = None
        self.saved_config = checkpoint.model.config.to_yaml() if checkpoint else None
        if checkpoint:
            self._restore(checkpoint)

    def _restore(self, checkpoint: Checkpoint) -> None:
        for role, state in checkpoint.solver.items():
            self.engine.load(self.trained, state, role)
        if checkpoint.best:
            values = [p.to_inside(checkpoint.best[p.name]) for p in self.plan.parameters]
            self.best = Snapshot(self.blank, self.plan.parameters, values)
        elif self.progress.best_epoch and self._is_between_epochs:
            self.best = self._checked(self._snapshot())

    def run(self, out: Path | None, tensorboard: bool = False) -> Result:
        """Train in a new folder."""
        with run_folder.created(self.config.name, out) as folder:
            return self.run_in(folder, tensorboard)

    def run_in(self, folder: Path, tensorboard: bool = False) -> Result:
        """Train in a folder that the caller holds."""
        progress, config = self.progress, self.config.to_yaml()
        copies = 3 + len(state_roles(self.config.solver))  # the model, and the checkpoint's
        nbytes = copies * sum(tensor.nbytes for tensor in self.model_tensors)
        self.folder, self.saver = (
            folder,
            Saver(folder, self.config.train.checkpoint_seconds, nbytes),
        )
        if config != self.saved_config:
            needs_checkpoint = progress.step or not self.is_seeded
            self.saver.save(self._checkpoint() if needs_checkpoint else None, config=config)
        self.metrics_log = MetricsLog(folder, progress.history, tensorboard)
        if progress.step:
            self.listener.resumed(progress.step)
        if self._is_over:
            self.listener.warned(self._nothing_left())
        else:
            self.listener.started(self.run_length, folder)
        try:
            self._train()
        except DivergedError as error:
            self._keep_best(error)
            raise
        finally:
            self.metrics_log.flush()
        return Result(
            run=str(folder),
            backend=self.engine.backend.name,
            epochs=progress.epochs,
            steps=progress.step,
            train_seconds=progress.train_seconds,
            validation=progress.best_scores,
            test=self._test_scores(),
            best_epoch=progress.best_epoch,
        )

    @property
    def _is_between_epochs(self) -> bool:
        return self.progress.step % self.run_length.steps_per_epoch == 0

    @property
    def _is_over(self) -> bool:
        progress, patience = self.progress, self.config.train.patience or inf
        is_stale = progress.epochs - progress.best_epoch >= patience
        return progress.step == self.run_length.steps or (is_stale and self._is_between_epochs)

    def _nothing_left(self) -> Diagnostic:
        if self.progress.step < self.run_length.steps:
            message = "the run has stopped early, as validation no longer improved"
            return note(message, "to go on, add `--set train.patience=null`")
        return note("the run is finished", "to go on, raise the total with `--epochs N`")

    def _train(self) -> None:
        wanted = 1
        while not self._is_over:
            wanted = self._run_chunk(wanted)
            if self._is_between_epochs:
                if self.validation and self._may_go_on_unjudged(self.validation, wanted):
                    self._put_off(self.validation)
                    continue
                self._end_epoch()
            if self._is_over:
                break
            if self.listener.wants_stop:
                self._save()
                raise Interrupted(self.folder, self.progress.step)
            if self.saver.is_due(self._is_between_epochs) and not self.progress.steps_over_limit:
                self._save()
        # An epoch that `max_steps` cuts short stays open in the checkpoint, for a longer run.
        checkpoint = self._checkpoint()
        if not self._is_between_epochs:
            self._end_epoch()
        self.metrics_log.flush()
        self.saver.save(checkpoint, self.best.model if self.best else None)

    def _may_go_on_unjudged(self, validation: Validation, wanted: int) -> bool:
        """Epochs of a single stretch are scored beside the next, unless something waits on it."""
        progress, patience = self.progress, self.config.train.patience or inf
        return (
            validation.may_wait
            and validation.seconds < progress.train_seconds / (progress.epochs + 1)
            and wanted >= self.run_length.steps_per_epoch
            and progress.step < self.run_length.steps
            and progress.epochs + 1 - progress.best_epoch < patience
            and not (self.listener.wants_stop or self.saver.is_due(has_epoch_ended=True))
        )

    def _put_off(self, validation: Validation) -> None:
        snapshot = self._snapshot()
        scores = validation.later(snapshot.values)
        self._unjudged = scores, snapshot
        self.stepper.chores = [scores, lambda: snapshot.is_finite]  # both keep their answers

    def _run_chunk(self, wanted: int) -> int:
        """Gives the number of steps for the next one."""
        progress, began = self.progress, perf_counter()
        chunk = self.stepper.run(progress.step, wanted)
        seconds, steps = perf_counter() - began, len(chunk.loss_sums)
        if self._unjudged:
            (scores, snapshot), self._unjudged = self._unjudged, None
            self._judge_epoch(scores(), snapshot)
        self.divergence.check_chunk(chunk)
        progress.step += steps
        progress.train_seconds += seconds
        # One by one, so that the sum does not depend on where the stretches end.
        progress.loss_sum = float(
            np.concatenate(([progress.loss_sum], chunk.loss_sums)).cumsum()[-1]
        )
        progress.target_count += float(chunk.target_counts.sum())
        self.listener.stepped(progress.step, chunk.samples, self._epoch_loss())
        return max(min(int(steps * _LOOK_IN_SECONDS / seconds), 32 * wanted), 1)

    def _epoch_loss(self) -> float:
        return self.progress.loss_sum / max(self.progress.target_count, 1) * self.loss_unit

    def _end_epoch(self) -> None:
        self._judge_epoch(self.validation.now() if self.validation else None)

    def _judge_epoch(self, scores: Scores | None, snapshot: Snapshot | None = None) -> None:
        progress, epoch = self.progress, self.progress.epochs + 1
        if progress.step == self.run_length.steps:
            self.divergence.check_end(scores)
        if scores and not isfinite(scores["loss"]):
            message = f"the validation loss of epoch {epoch} is not finite"
            advice = "look for extreme values in the data, or lower the learning rate"
            self.listener.warned(Diagnostic(message, advice, severity="warning"))
        best = progress.best_scores
        is_best = not scores or not best or self._rank(scores) < self._rank(best)
        if is_best:
            self.best = self._checked(snapshot or self._snapshot())
            progress.best_epoch, progress.best_scores = epoch, scores
        rate = schedules.rates(
            self.config.solver, np.array([progress.step - 1]), self.run_length.steps
        )
        row = {
            "epoch": epoch,
            "step": progress.step,
            "learning_rate": float(rate[0]),
            "train_loss": self._epoch_loss(),
            **{f"validation_{k}": v for k, v in (scores or {}).items() if k in _TRACKED},
            "seconds": round(progress.train_seconds, 6),
        }
        progress.close_epoch(row)
        self.metrics_log.add(row)
        self.listener.epoch_ended(row, is_best and scores is not None)

    def _rank(self, scores: Scores) -> float:
        """Lower is better."""
        value = -scores["accuracy"] if self.config.train.monitor == "accuracy" else scores["loss"]
        return value if isfinite(value) else inf

    def _snapshot(self) -> Snapshot:
        values = self.engine.read_together(self.model_tensors)
        return Snapshot(self.blank, self.plan.parameters, values)

    def _checked(self, snapshot: Snapshot) -> Snapshot:
        if not snapshot.is_finite:
            self.divergence.check_weights(snapshot.values)
        return snapshot

    def _checkpoint(self) -> Checkpoint:
        weights = self.engine.state(self.plan.parameters)
        self.divergence.check_weights(weights.values())
        roles = state_roles(self.config.solver)
        return Checkpoint(
            replace(self.blank, state=weights),
            self.progress.copy(),
            {role: self.engine.state(self.trained, role) for role in roles},
            self.best.model.state if self.best and self.progress.best_scores else None,
        )

    def _save(self) -> None:
        """Until an epoch has ended, the latest weights stand in for the best."""
        with self.saver.timed():
            self.metrics_log.flush()
            self.saver.save(
                self._checkpoint(), (self.best or self._checked(self._snapshot())).model
            )

    def _keep_best(self, error: DivergedError) -> None:
        if self.best:
            self.saver.save(model=self.best.model)
            kept = f"the model of epoch {self.progress.best_epoch} is kept in {self.folder}"
            error.diagnostics = [replace(d, help=f"{d.help}; {kept}") for d in error.diagnostics]
        run_folder.discard_if_empty(self.folder)

    def _test_scores(self) -> Scores | None:
        if not self.best or not self.tester:
            return None
        self.engine.load(self.plan.parameters, self.best.model.state)
        if self.is_averaged:
            self.engine.load(self.trained, self.best.model.state, "average")
        return self.tester.score()


def _constant_inputs(model: Model) -> list[Diagnostic]:
    deviations, columns = model.scalers.inputs.deviation, model.columns
    is_named = columns and len(columns.inputs) == len(deviations)
    names = columns.inputs if columns and is_named else range(len(deviations))
    constant = [str(names[at]) for at, size in enumerate(deviations) if not size]
    if not constant:
        return []
    message = f"constant in training: {counted(len(constant), 'input')} ({some(constant, 8)})"
    return [Diagnostic(message, "they keep a scale of 1", "data", severity="warning")]
