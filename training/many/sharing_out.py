"""Shares out many tasks among the ranks. Each rank trains its own, whole, and sums no gradients.

Rank r takes tasks r, r + ranks, and so on. The followers report to the leader, which alone shows
progress and writes files.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from trainnet.backends.cuda.queues import ask_for_queues
from trainnet.backends.interface import Backend
from trainnet.common.errors import Diagnostic
from trainnet.training.many.overseer import Overseer
from trainnet.training.many.tasks import Outcome, Task, TaskRunner
from trainnet.training.ranks.communicator import Communicator
from trainnet.training.ranks.roles import Assignment

_REPORT_SECONDS = 0.1
_ORDER_SECONDS = 1.0  # an order is repeated this often, to show that the leader is alive


@dataclass(frozen=True)
class _SharedTasks(Assignment):
    """The leader's request to train some of these tasks. Their data comes with them."""

    tasks: Sequence[tuple[int, Task]]

    def carry_out(
        self,
        communicator: Communicator,
        open_backend: Callable[[], Backend],
        was_signalled: Callable[[], bool],
    ) -> None:
        """Train this rank's tasks, and then wait until the leader has heard from every rank."""
        relay = _Relay(communicator, was_signalled)
        own = self.tasks[communicator.rank :: communicator.size]
        if own:
            ask_for_queues(len(own))
            TaskRunner(own, open_backend(), relay).run(relay.attend)
        relay.report(is_last=True)
        while not relay.is_dismissed:
            communicator.wait(relay.take_orders, communicator.patient_timeout)


@dataclass(frozen=True)
class _Order:
    wants_stop: bool
    saves_asked: int


@dataclass(frozen=True)
class _Report:
    calls: list[tuple[str, int, Any]]  # of the overseer: a method's name and its two arguments
    wants_stop: bool
    is_last: bool


def lead_tasks(
    communicator: Communicator,
    tasks: Sequence[tuple[int, Task]],
    runner: TaskRunner,
    overseer: Overseer,
) -> None:
    """Train the leader's own tasks with `runner`, and follow all others until they have ended."""
    with communicator.collective():
        communicator.exchange(_SharedTasks(tasks))
        followers = _Followers(communicator, overseer)
        runner.run(followers.attend)
        while followers.working:
            communicator.wait(followers.attend, communicator.patient_timeout)
            overseer.poll()
        followers.dismiss()


class _Followers:
    """The leader's side of the conversation."""

    def __init__(self, communicator: Communicator, overseer: Overseer) -> None:
        self._communicator = communicator
        self._overseer = overseer
        self._ranks = range(1, communicator.size)
        self.working = len(self._ranks)
        self._order = _Order(wants_stop=False, saves_asked=0)
        self._order_due = 0.0
        self._deliveries: list[Callable[[], bool]] = []

    def attend(self) -> bool:
        """Take in the reports and send any new order. Return whether there was a report."""
        overseer = self._overseer
        reports: list[_Report] = self._communicator.received()
        for report in reports:
            overseer.wants_stop |= report.wants_stop
            for method, number, argument in report.calls:
                getattr(overseer, method)(number, argument)
            self.working -= report.is_last
        order = _Order(overseer.wants_stop, overseer.saves_asked)
        if order != self._order or monotonic() >= self._order_due:
            self._order = order
            self._order_due = monotonic() + _ORDER_SECONDS
            self._send(order)
        return bool(reports)

    def dismiss(self) -> None:
        self._send(None)
        for is_delivered in self._deliveries:
            self._communicator.wait(is_delivered)

    def _send(self, order: _Order | None) -> None:
        self._deliveries = [is_delivered for is_delivered in self._deliveries if not is_delivered()]
        self._deliveries += [self._communicator.send(order, rank) for rank in self._ranks]


class _Relay:
    """A follower's supervisor, which passes all that it hears on to the leader."""

    def __init__(self, communicator: Communicator, was_signalled: Callable[[], bool]) -> None:
        self._communicator = communicator
        self._was_signalled = was_signalled
        self._calls: list[tuple[str, int, Any]] = []
        self._report_due = 0.0
        self.wants_stop = False
        self.saves_asked = 0
        self.is_dismissed = False

    def stepped(self, number: int, step: int) -> None:
        self._calls.append(("stepped", number, step))

    def saved(self, number: int, outcome: Outcome) -> None:
        self._calls.append(("saved", number, outcome))

    def warned(self, number: int, warning: Diagnostic) -> None:
        self._calls.append(("warned", number, warning))

    def attend(self) -> None:
        if monotonic() >= self._report_due:
            self.report(is_last=False)
            self.take_orders()
            self._report_due = monotonic() + _REPORT_SECONDS

    def report(self, is_last: bool) -> None:
        communicator = self._communicator
        report = _Report(self._calls, self._was_signalled(), is_last)
        self._calls = []
        communicator.wait(communicator.send(report, 0), communicator.patient_timeout)

    def take_orders(self) -> bool:
        """Apply the leader's orders, and return whether there were any."""
        orders: list[_Order | None] = self._communicator.received()
        for order in orders:
            if order:
                self.wants_stop = order.wants_stop
                self.saves_asked = order.saves_asked
            else:
                self.is_dismissed = True
        return bool(orders)
