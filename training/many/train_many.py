"""Trains many jobs side by side, in memory. Under a launcher, the ranks share them out."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.backends.interface import Backend
from trainnet.training.listener import TrainingListener
from trainnet.training.many.overseer import Overseer, Recorder
from trainnet.training.many.tasks import Outcome, Task, TaskRunner

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader


def train_many(
    tasks: Sequence[Task],
    backend: Backend,
    listener: TrainingListener,
    leader: "Leader | None" = None,
    recorder: Recorder | None = None,
    folder: Path | None = None,
) -> list[Outcome]:
    """Train each task to its end, or until it diverges, and return the outcomes in order.

    `recorder` is given the outcomes so far from time to time, and keeps them in `folder`. If the
    listener asks to stop, they are recorded and KeyboardInterrupt is raised.
    """
    overseer = Overseer(tasks, listener, recorder)
    ranks = leader.communicator.size if leader else 1
    numbered = list(enumerate(tasks))
    runner = TaskRunner(numbered[::ranks], backend, overseer)
    at_once = min(len(runner.slots) * ranks, len(tasks))
    listener.started_many(len(tasks), at_once, overseer.total_steps, folder)
    if leader:
        from trainnet.training.many.sharing_out import lead_tasks

        lead_tasks(leader.communicator, numbered, runner, overseer)
    else:
        runner.run()
    return overseer.finish()
