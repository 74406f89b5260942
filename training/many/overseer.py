"""Follows many tasks: it tells the listener how they go, and has them saved together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from trainnet.common.errors import Diagnostic
from trainnet.models.model_file import Model
from trainnet.training.listener import TrainingListener
from trainnet.training.many.tasks import Outcome, Task


class Recorder(Protocol):
    """Keeps the outcomes of many tasks on disk."""

    def is_due(self) -> bool: ...

    def record(self, outcomes: Sequence[Outcome], is_last: bool) -> None: ...


class Overseer:
    """The supervisor of all tasks, on whichever rank they train."""

    def __init__(
        self, tasks: Sequence[Task], listener: TrainingListener, recorder: Recorder | None
    ) -> None:
        self._tasks = tasks
        self._listener = listener
        self._recorder = recorder
        self._outcomes = [Outcome(task.checkpoint, _best_model(task)) for task in tasks]
        self._lengths = [task.job.run_length.steps for task in tasks]
        self._steps = [task.checkpoint.progress.step if task.checkpoint else 0 for task in tasks]
        self.total_steps = sum(self._lengths)
        self._running: set[int] = set()
        self._ended = 0
        self._awaited: set[int] | None = None  # the tasks that have yet to answer a call to save
        self._warnings: set[str] = set()
        self.saves_asked = 0
        self.wants_stop = False

    def stepped(self, number: int, step: int) -> None:
        self._steps[number] = step
        self._running.add(number)
        self.poll()

    def saved(self, number: int, outcome: Outcome) -> None:
        self._outcomes[number] = outcome
        if self._awaited:
            self._awaited.discard(number)
        if outcome.has_ended:
            self._steps[number] = self._lengths[number]
            self._running.discard(number)
            self._ended += 1
            self._listener.one_ended(self._tasks[number].name, outcome.result, outcome.error)

    def warned(self, number: int, warning: Diagnostic) -> None:
        """Pass on a warning, unless another task gave it first. One about data needs no name."""
        if warning.message not in self._warnings:
            self._warnings.add(warning.message)
            if not warning.key and not warning.file:
                warning = replace(warning, message=f"{self._tasks[number].name}: {warning.message}")
            self._listener.warned(warning)

    def poll(self) -> None:
        """Tell the listener where the tasks stand, and save them if it is time to."""
        self._listener.progressed(sum(self._steps), len(self._running), self._ended)
        self.wants_stop |= self._listener.wants_stop
        if not self._recorder or self.wants_stop:
            return
        if self._awaited is None and self._recorder.is_due():
            self._awaited = set(self._running)
            self.saves_asked += 1
        elif self._awaited == set():
            self._recorder.record(self._outcomes, is_last=False)
            self._awaited = None

    def finish(self) -> list[Outcome]:
        """Record the outcomes and return them. Raise KeyboardInterrupt if any has not ended."""
        if self._recorder:
            self._recorder.record(self._outcomes, is_last=True)
        if self._ended < len(self._tasks):
            raise KeyboardInterrupt(f"after {self._ended} of {len(self._tasks)} networks had ended")
        return self._outcomes


def _best_model(task: Task) -> Model | None:
    """Return the model that a resumed task stands for until it trains again."""
    checkpoint = task.checkpoint
    if not checkpoint:
        return None
    return replace(checkpoint.model, state=checkpoint.best or checkpoint.model.state)
