"""Trains one process's part of many jobs, each in a slot of its device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from trainnet.backends.interface import Backend
from trainnet.common.errors import Diagnostic, DivergedError
from trainnet.models.model_file import Model
from trainnet.training.checkpoint import Checkpoint
from trainnet.training.job import Job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Interrupted, Trainer
from trainnet.training.many.side_by_side import SideBySide
from trainnet.training.result import Result
from trainnet.training.saving import Saver


@dataclass(frozen=True)
class Task:
    """One of many trainings. Its `name`, such as `member 3`, is for messages."""

    job: Job
    name: str
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class Outcome:
    """What a task has given so far. Once it has ended, it has either a result or an error."""

    checkpoint: Checkpoint | None = None
    model: Model | None = None  # of the best epoch
    result: Result | None = None
    error: DivergedError | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self.result or self.error)


class Supervisor(Protocol):
    """What tasks report to, and take their orders from. They are known by their numbers."""

    wants_stop: bool
    saves_asked: int  # each time that it grows, every running task saves once

    def stepped(self, number: int, step: int) -> None: ...

    def saved(self, number: int, outcome: Outcome) -> None: ...

    def warned(self, number: int, warning: Diagnostic) -> None: ...


class TaskRunner:
    """Trains numbered tasks in the order given, with as many at once as the device has slots."""

    def __init__(
        self, tasks: Sequence[tuple[int, Task]], backend: Backend, supervisor: Supervisor
    ) -> None:
        largest = max((task.job.plan for _, task in tasks), key=lambda plan: plan.nbytes)
        self._side_by_side = SideBySide(backend, largest, len(tasks))
        self.slots = self._side_by_side.slots
        self._waiting = iter(tasks)
        self._supervisor = supervisor

    def run(self, after_chunk: Callable[[], object] = lambda: None) -> None:
        def work(slot: Backend) -> None:
            for number, task in self._waiting:
                if self._supervisor.wants_stop:
                    return
                self._train(number, task, slot, after_chunk)

        self._side_by_side.run(work)

    def _train(
        self, number: int, task: Task, slot: Backend, after_chunk: Callable[[], object]
    ) -> None:
        supervisor = self._supervisor
        listener = _TaskListener(number, supervisor)
        saver = _TaskSaver(number, supervisor)

        def build() -> Trainer:
            return Trainer(task.job, slot, listener, task.checkpoint)

        with self._side_by_side.placed(slot, build) as trainer:
            try:
                for step in trainer.train_for(saver):
                    supervisor.stepped(number, step)
                    after_chunk()
                    listener.wants_stop = supervisor.wants_stop
                outcome = replace(saver.outcome, result=trainer.result())
            except DivergedError as error:
                # The work that it came with is kept, as a change of `resume` may be the cause.
                outcome = Outcome(task.checkpoint, error=error.with_traceback(None))
            except Interrupted:
                return
        supervisor.saved(number, outcome)


class _TaskListener(TrainingListener):
    def __init__(self, number: int, supervisor: Supervisor) -> None:
        self._number = number
        self._supervisor = supervisor

    def warned(self, warning: Diagnostic) -> None:
        self._supervisor.warned(self._number, warning)


class _TaskSaver(Saver):
    """Hands a task's state to the supervisor whenever that asks for it, and at the end."""

    def __init__(self, number: int, supervisor: Supervisor) -> None:
        self.outcome = Outcome()
        self._number = number
        self._supervisor = supervisor
        self._saves_answered = supervisor.saves_asked

    def is_due(self, has_epoch_ended: bool) -> bool:
        return self._saves_answered < self._supervisor.saves_asked

    def save(self, checkpoint: Checkpoint, model: Model | None) -> None:
        self._saves_answered = self._supervisor.saves_asked
        self.outcome = Outcome(checkpoint, model)
        self._supervisor.saved(self._number, self.outcome)
