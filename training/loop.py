"""The training loop: epochs, validation, the best model, checkpoints and divergence."""

from dataclasses import asdict, dataclass, field, replace
from math import inf, isfinite
from pathlib import Path
from time import perf_counter

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.data.samples import fit_scalers, split_samples
from trainnet.netcfg.errors import Diagnostic, DivergedError, counted
from trainnet.network import schedules
from trainnet.network.solver import state_roles
from trainnet.training import run_folder, storage
from trainnet.training.batches import Course, epoch_order
from trainnet.training.engine import Engine, State
from trainnet.training.job import Job
from trainnet.training.model import MODEL_FILE, Model, read_weights
from trainnet.training.scores import Scorer, Scores, loss_unit
from trainnet.training.stepper import Stepper, Stretch

_LOOK_IN_SECONDS = 0.1
_SAVE_SHARE = 0.02  # of the time, at most, goes to saving at the ends of epochs
_TRACKED = ("loss", "accuracy", "rmse")  # the validation scores in metrics.csv
_EXPLOSION = 1000  # times the loss of an untrained network
_EXPLODED_STEPS = 3  # in a row; one may be an outlier's


class Listener:
    """Hears how a run goes. This one says nothing."""

    wants_stop = False

    def fetching(self, place: str) -> None: ...

    def warned(self, warning: Diagnostic) -> None: ...

    def started(self, course: Course, folder: Path) -> None: ...

    def stepped(self, step: int, samples: int, loss: float) -> None: ...

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None: ...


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


@dataclass
class Progress:
    """With the tensors, all that a checkpoint needs."""

    step: int = 0
    train_seconds: float = 0.0
    loss_sum: float = 0.0  # of the epoch so far
    target_count: float = 0.0
    loss_limit: float | None = None
    steps_over_limit: int = 0
    best_epoch: int = 0
    best_scores: Scores | None = None
    history: list[dict[str, float]] = field(default_factory=list)


class Trainer:
    def __init__(
        self, job: Job, backend: Backend, listener: Listener, weights: Path | None = None
    ) -> None:
        """Loads the data and compiles. Writes nothing yet."""
        config, plan, dataset = job.config, job.plan, job.require_data()
        self.config, self.plan, self.listener = config, plan, listener
        given, notes = read_weights(weights, plan.parameters) if weights else ({}, [])
        self.scalers, self.fingerprint = fit_scalers(dataset, config), dataset.fingerprint
        self.columns = dataset.main.columns
        for note in (*notes, *self._constant_inputs()):
            listener.warned(note)
        splits = split_samples(dataset, config, self.scalers)
        self.engine = Engine(backend, self.scalers.inputs, config.train.seed)
        self.stepper = Stepper(self.engine, config, plan, splits.pop("train"))
        self.trained = [parameter for parameter in plan.parameters if parameter.is_trained]
        self.is_averaged = config.solver.average is not None
        self.scorers = {
            name: Scorer(self.engine, config, self.scalers, samples, plan.batch, self.is_averaged)
            for name, samples in splits.items()
        }
        fresh = {
            p.name: p.initial(config.train.seed) for p in plan.parameters if p.name not in given
        }
        self.engine.load(plan.parameters, fresh | given)
        self.progress = Progress()
        self.best: State | None = None
        self._saved_at, self._save_seconds, self._is_best_saved = perf_counter(), 0.0, True

    def _constant_inputs(self) -> list[Diagnostic]:
        deviations = self.scalers.inputs.deviation
        is_named = self.columns and len(self.columns.inputs) == len(deviations)
        names = self.columns.inputs if self.columns and is_named else range(len(deviations))
        constant = [str(names[at]) for at, size in enumerate(deviations) if not size]
        if not constant:
            return []
        which = ", ".join(constant[:8]) + (", ..." if len(constant) > 8 else "")
        message = f"constant in training: {counted(len(constant), 'input')} ({which})"
        return [Diagnostic(message, "they keep a scale of 1", "data", severity="warning")]

    def run(self, out: Path | None) -> Result:
        self.folder = run_folder.create(self.config, out)
        progress, course = self.progress, self.stepper.course
        self.listener.started(course, self.folder)
        try:
            self._train(course)
        except DivergedError:
            self._save_best()
            run_folder.discard_if_empty(self.folder)
            raise
        self._save()
        test = None
        if self.best is not None and "test" in self.scorers:
            self.engine.load(self.plan.parameters, self.best)
            if self.is_averaged:
                self.engine.load(self.trained, self.best, "average")
            test = self.scorers["test"].score()
        return Result(
            run=str(self.folder),
            backend=self.engine.backend.name,
            epochs=len(progress.history),
            steps=progress.step,
            train_seconds=progress.train_seconds,
            validation=progress.best_scores,
            test=test,
            best_epoch=progress.best_epoch,
        )

    def _train(self, course: Course) -> None:
        progress, train, wanted = self.progress, self.config.train, 1
        unit = loss_unit(self.config.loss, self.scalers)
        while progress.step < course.steps:
            began = perf_counter()
            stretch = self.stepper.run(progress.step, wanted)
            seconds, steps = perf_counter() - began, len(stretch.loss_sums)
            wanted = max(min(int(steps * _LOOK_IN_SECONDS / seconds), 32 * wanted), 1)
            self._watch(stretch)
            progress.step += steps
            progress.train_seconds += seconds
            progress.loss_sum += float(stretch.loss_sums.sum())
            progress.target_count += float(stretch.target_counts.sum())
            loss = progress.loss_sum / max(progress.target_count, 1) * unit
            self.listener.stepped(progress.step, stretch.samples, loss)
            due = train.checkpoint_seconds
            if progress.step % course.steps_per_epoch == 0 or progress.step == course.steps:
                self._end_epoch(course, loss)
                stale = len(progress.history) - progress.best_epoch
                if progress.step == course.steps or stale >= (train.patience or inf):
                    return
                due = min(due, self._save_seconds / _SAVE_SHARE)
            if self.listener.wants_stop:
                self._save()
                raise Interrupted(self.folder, progress.step)
            if perf_counter() - self._saved_at >= due and not progress.steps_over_limit:
                self._save()

    def _watch(self, stretch: Stretch) -> None:
        """Stop when the loss is not finite, or stays far above where it began."""
        progress = self.progress
        losses: Array = stretch.loss_sums / np.maximum(stretch.target_counts, 1)
        if progress.loss_limit is None:
            targets = self.stepper.samples.targets
            reach = 1.0 if self.config.loss.for_classes else float(np.nanmax(np.abs(targets)))
            progress.loss_limit = _EXPLOSION * max(float(losses[0]), reach**2, 1)
        is_fine = np.isfinite(losses) & (losses <= progress.loss_limit)
        if is_fine.all():
            progress.steps_over_limit = 0
            return
        for offset, loss in enumerate(losses):
            step = progress.step + offset + 1
            progress.steps_over_limit = 0 if is_fine[offset] else progress.steps_over_limit + 1
            needed = _EXPLODED_STEPS if isfinite(loss) else 1
            if progress.steps_over_limit >= needed:
                raise self._diverged(step, f"the loss is {loss:.3g}")

    def _watch_the_end(self, course: Course, scores: Scores | None) -> None:
        """No step follows the last updates to show what they did. When in doubt, score the batch
        that the limit came from."""
        progress, unit = self.progress, loss_unit(self.config.loss, self.scalers)
        limit = (progress.loss_limit or inf) * unit
        is_in_doubt = progress.steps_over_limit or course.steps <= _EXPLODED_STEPS
        if is_in_doubt or (scores and not scores["loss"] <= limit):
            samples = self.stepper.samples
            first = epoch_order(self.config, course, samples.ids, 0)[0]
            samples = replace(samples, ids=first[first >= 0])
            loss = Scorer(self.engine, self.config, self.scalers, samples, course.batch).score()
            if not loss["loss"] <= limit:
                raise self._diverged(progress.step, f"the loss is {loss['loss'] / unit:.3g}")

    def _diverged(self, step: int, symptom: str) -> DivergedError:
        rate = self.config.solver.learning_rate or 0
        advice = f"lower the learning rate from {rate:g}, or set `solver.clip_norm: 1`"
        if self.config.data and self.config.data.normalize == "none":
            advice += ", or let `data.normalize` scale the data"
        if self.best:
            advice += f"; the model of epoch {self.progress.best_epoch} is kept in {self.folder}"
        return DivergedError(f"training diverged at step {step}: {symptom}", help=advice)

    def _scored_state(self) -> State:
        state = self.engine.state(self.plan.parameters)
        if self.is_averaged:
            state |= self.engine.state(self.trained, "average")
        if not all(np.isfinite(values).all() for values in state.values()):
            raise self._diverged(self.progress.step, "the weights are no longer finite")
        return state

    def _end_epoch(self, course: Course, loss: float) -> None:
        progress, solver = self.progress, self.config.solver
        scores = self.scorers["validation"].score() if "validation" in self.scorers else None
        if progress.step == course.steps:
            self._watch_the_end(course, scores)
        if scores and not isfinite(scores["loss"]):
            message = f"the validation loss of epoch {len(progress.history) + 1} is not finite"
            advice = "look for extreme values in the data, or lower the learning rate"
            self.listener.warned(Diagnostic(message, advice, severity="warning"))
        best = progress.best_scores
        is_best = not scores or not best or self._rank(scores) < self._rank(best)
        if is_best:
            self.best, self._is_best_saved = self._scored_state(), False
            progress.best_epoch, progress.best_scores = len(progress.history) + 1, scores
        rate = schedules.rates(solver, np.array([progress.step - 1]), course.steps)
        row = {
            "epoch": len(progress.history) + 1,
            "step": progress.step,
            "learning_rate": float(rate[0]),
            "train_loss": loss,
            **{f"validation_{k}": v for k, v in (scores or {}).items() if k in _TRACKED},
            "seconds": round(progress.train_seconds, 6),
        }
        progress.history.append(row)
        progress.loss_sum = progress.target_count = 0.0
        run_folder.append_metrics(self.folder, row)
        self.listener.epoch_ended(row, is_best and scores is not None)

    def _rank(self, scores: Scores) -> float:
        """Lower is better."""
        value = -scores["accuracy"] if self.config.train.monitor == "accuracy" else scores["loss"]
        return value if isfinite(value) else inf

    def _model(self, state: State) -> Model:
        origin = Path(self.config.draft.root.span.source.name).resolve()
        data = self.fingerprint, self.columns
        return Model(self.config, self.scalers, state, str(origin), *data, self.plan.batch)

    def _save_best(self) -> None:
        if self.best is not None and not self._is_best_saved:
            self._model(self.best).save(self.folder / MODEL_FILE)
            self._is_best_saved = True

    def _save(self) -> None:
        began = perf_counter()
        current = self._model(self._scored_state())
        if self.best is None:  # the first epoch is still running
            current.save(self.folder / MODEL_FILE)
        self._save_best()
        tensors = self.engine.state(self.plan.parameters) if self.is_averaged else current.state
        for role in state_roles(self.config.solver):
            tensors |= {f".{role}.{k}": v for k, v in self.engine.state(self.trained, role).items()}
        if self.progress.best_scores and self.best:
            tensors |= {f".best.{name}": values for name, values in self.best.items()}
        header = current.header("checkpoint") | {"progress": asdict(self.progress)}
        storage.save(self.folder / run_folder.CHECKPOINT_FILE, tensors, header)
        self._saved_at = perf_counter()
        self._save_seconds = self._saved_at - began
