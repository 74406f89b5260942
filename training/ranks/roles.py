"""Divides the work between the leader and the followers.

The leader is the first rank. It runs the usual loop, with its files and scores. The followers run
the chunks that it asks for.
"""

import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from trainnet.backends.interface import Backend
from trainnet.common.errors import (
    DataError,
    Diagnostic,
    InputError,
    RunError,
    Source,
    TrainnetError,
)
from trainnet.common.signals import stop_signals
from trainnet.data.columns import Columns
from trainnet.data.dataset import Fingerprint
from trainnet.data.readers.fetching import fetch_missing
from trainnet.data.samples import Samples, Scalers, split_samples
from trainnet.models.engine import Engine
from trainnet.models.model_file import Model
from trainnet.netcfg.draft import parse_draft
from trainnet.training.job import open_data, planned
from trainnet.training.listener import TrainingListener
from trainnet.training.ranks.communicator import Communicator
from trainnet.training.ranks.stepper import RankStepper
from trainnet.training.ranks.summing import choose_route
from trainnet.training.stepper import Chunk, Stepper


@dataclass(frozen=True)
class _JobSetup:
    """All that a follower needs but the data, so that it never opens the config or the run."""

    config: str
    scalers: Scalers
    columns: Columns | None
    fingerprint: Fingerprint


class Assignment(ABC):
    """Work that a follower does on its own, in place of a part of each step."""

    @abstractmethod
    def carry_out(
        self,
        communicator: Communicator,
        open_backend: Callable[[], Backend],
        was_signalled: Callable[[], bool],
    ) -> None: ...


_Failure = tuple[bool, list[Diagnostic]]  # whether the input is at fault, and what to say


class Leader:
    """The first rank's handle on its followers."""

    def __init__(self, communicator: Communicator) -> None:
        self.communicator = communicator

    def stepper(
        self, engine: Engine, template: Model, samples: Samples, listener: TrainingListener
    ) -> Stepper:
        """Set up the job on every rank, and raise the error of any rank that cannot start."""
        communicator = self.communicator
        # The leader compiles first, so that the followers find the kernels in the cache.
        stepper = _LeaderStepper(communicator, engine, template.config, template.batch, samples)
        setup = _JobSetup(
            template.config.to_yaml(), template.scalers, template.columns, template.fingerprint
        )
        with communicator.collective():
            communicator.exchange(setup)
            failure = next(filter(None, communicator.exchange(None, is_patient=True)), None)
            if not failure:
                stepper.route = choose_route(communicator, engine.backend)
                stepper.listener = listener
        if failure:
            is_input, diagnostics = failure
            error_type = InputError if is_input else RunError
            error = error_type(diagnostics[0].message)
            error.diagnostics = diagnostics
            raise error
        listener.ranks_joined(communicator.size, stepper.shard.rows, stepper.route.description)
        return stepper


class _LeaderStepper(RankStepper):
    """Asks the followers to run each chunk too, and learns whether one was told to stop."""

    listener: TrainingListener

    def run(self, first_step: int, steps: int) -> Chunk:
        with self.communicator.collective():
            if any(self.communicator.exchange((first_step, steps))[1:]):
                self.listener.wants_stop = True
            return super().run(first_step, steps)


@contextmanager
def leading(communicator: Communicator) -> Iterator[Leader]:
    """Lead the other ranks during the block, and dismiss them however it ends."""
    try:
        yield Leader(communicator)
    finally:
        if not communicator.is_aborting:
            with communicator.collective():
                communicator.exchange(None)


def follow(communicator: Communicator, open_backend: Callable[[], Backend]) -> None:
    """Run the leader's requests until it is done.

    Stop signals are passed on to the leader, so that it saves the run.
    """
    signals: list[int] = []
    for number in stop_signals():
        signal.signal(number, lambda received, _: signals.append(received))
    stepper = None
    try:
        with communicator.collective():
            while True:
                request = communicator.exchange(bool(signals), is_patient=True)[0]
                if request is None:
                    break
                if isinstance(request, _JobSetup):
                    stepper = _join(communicator, request, open_backend)
                elif isinstance(request, Assignment):
                    request.carry_out(communicator, open_backend, lambda: bool(signals))
                elif stepper:
                    stepper.run(*request)
    except TrainnetError as error:
        error.diagnostics = communicator.of_rank(error.diagnostics)
        raise


def _join(
    communicator: Communicator, setup: _JobSetup, open_backend: Callable[[], Backend]
) -> RankStepper | None:
    """Prepare this rank's stepper. Return None if any rank cannot start; the leader says why."""
    stepper = None
    failure: _Failure | None = None
    try:
        stepper = _prepared(communicator, setup, open_backend())
    except TrainnetError as error:
        failure = isinstance(error, InputError), communicator.of_rank(error.diagnostics)
    if any(communicator.exchange(failure, is_patient=True)) or not stepper:
        return None
    stepper.route = choose_route(communicator, stepper.engine.backend)
    return stepper


def _prepared(communicator: Communicator, setup: _JobSetup, backend: Backend) -> RankStepper:
    draft = parse_draft(Source("the first rank's config", setup.config))
    fetch_missing(draft, lambda _: None)
    dataset = open_data(draft, setup.columns)
    if dataset.fingerprint != setup.fingerprint:
        message = f"{dataset.main.origin} differs from the first rank's"
        raise DataError(message, help="every host needs the same data, at the same path")
    job = planned(replace(draft, data=dataset.spec), dataset)
    config = job.config
    samples = split_samples(dataset, config, setup.scalers)["train"]
    engine = Engine(backend, setup.scalers.inputs, config.train.seed)
    return RankStepper(communicator, engine, config, job.plan.batch, samples)
