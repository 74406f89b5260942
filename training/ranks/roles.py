"""The first rank runs the usual loop, with its files and scores. The others follow its orders."""

import signal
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
class _Brief:
    """All that a follower needs but the data, so it never opens the config or the run."""

    config: str
    scalers: Scalers
    columns: Columns | None
    fingerprint: Fingerprint


_Failure = tuple[bool, list[Diagnostic]]  # whether the input is at fault, and what to say


class Leader:
    def __init__(self, communicator: Communicator) -> None:
        self.communicator = communicator

    def stepper(
        self, engine: Engine, blank: Model, samples: Samples, listener: TrainingListener
    ) -> Stepper:
        """Raises the error of any rank that cannot start."""
        communicator = self.communicator
        # First alone: the followers then find the kernels in the cache.
        stepper = _Leading(communicator, engine, blank.config, blank.batch, samples)
        brief = _Brief(blank.config.to_yaml(), blank.scalers, blank.columns, blank.fingerprint)
        with communicator.in_step():
            communicator.exchange(brief)
            failure = next(filter(None, communicator.exchange(None, is_patient=True)), None)
            if not failure:
                stepper.route, stepper.listener = (
                    choose_route(communicator, engine.backend),
                    listener,
                )
        if failure:
            is_input, diagnostics = failure
            error = (InputError if is_input else RunError)(diagnostics[0].message)
            error.diagnostics = diagnostics
            raise error
        listener.shared(communicator.size, stepper.shard.rows, stepper.route.description)
        return stepper


class _Leading(RankStepper):
    listener: TrainingListener

    def run(self, first_step: int, steps: int) -> Chunk:
        with self.communicator.in_step():
            if any(self.communicator.exchange((first_step, steps))[1:]):
                self.listener.wants_stop = True
            return super().run(first_step, steps)


@contextmanager
def leading(communicator: Communicator) -> Iterator[Leader]:
    """However the block ends, the followers end too."""
    try:
        yield Leader(communicator)
    finally:
        if not communicator.is_out_of_step:
            with communicator.in_step():
                communicator.exchange(None)


def follow(communicator: Communicator, open_backend: Callable[[], Backend]) -> None:
    """Until the leader is done. Ctrl-C and SIGTERM are passed on to it, so that it saves."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    stepper = None
    try:
        with communicator.in_step():
            while order := communicator.exchange(bool(signals), is_patient=True)[0]:
                if isinstance(order, _Brief):
                    stepper = _join(communicator, order, open_backend)
                elif stepper:
                    stepper.run(*order)
    except TrainnetError as error:
        error.diagnostics = communicator.of_rank(error.diagnostics)
        raise


def _join(
    communicator: Communicator, brief: _Brief, open_backend: Callable[[], Backend]
) -> RankStepper | None:
    """None when any rank cannot start, which the leader reports once."""
    stepper = None
    failure: _Failure | None = None
    try:
        stepper = _prepared(communicator, brief, open_backend())
    except TrainnetError as error:
        failure = isinstance(error, InputError), communicator.of_rank(error.diagnostics)
    if any(communicator.exchange(failure, is_patient=True)) or not stepper:
        return None
    stepper.route = choose_route(communicator, stepper.engine.backend)
    return stepper


def _prepared(communicator: Communicator, brief: _Brief, backend: Backend) -> RankStepper:
    draft = parse_draft(Source("the first rank's config", brief.config))
    fetch_missing(draft, lambda _: None)
    dataset = open_data(draft, brief.columns)
    if dataset.fingerprint != brief.fingerprint:
        message = f"{dataset.main.origin} differs from the first rank's"
        raise DataError(message, help="every host needs the same data, at the same path")
    job = planned(replace(draft, data=dataset.spec), dataset)
    config, samples = job.config, split_samples(dataset, job.config, brief.scalers)["train"]
    engine = Engine(backend, brief.scalers.inputs, config.train.seed)
    return RankStepper(communicator, engine, config, job.plan.batch, samples)
