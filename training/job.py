"""Checks a config against its data and against this machine, and plans its training."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from trainnet.common import machine
from trainnet.common.errors import ConfigError, DataError, InputError
from trainnet.common.home import home
from trainnet.common.wording import byte_size, counted
from trainnet.data.columns import Columns
from trainnet.data.dataset import Dataset, doubts_about_default_loss, open_dataset
from trainnet.data.readers import fetching
from trainnet.data.readers.fetching import fetch_missing
from trainnet.data.samples import require_targets
from trainnet.models.engine import LOWER_MEMORY
from trainnet.netcfg.config import Config
from trainnet.netcfg.draft import Draft, read_draft
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.data import ColumnsSpec
from trainnet.netcfg.sections.top_level import InputSpec
from trainnet.network.plan import Plan
from trainnet.training.batches import RunLength
from trainnet.training.bucket_stepper import training_plans


@dataclass(frozen=True)
class Job:
    """A config that is ready to train, with its open data and its plan."""

    config: Config
    dataset: Dataset | None
    plans: tuple[Plan, ...]  # one for each bucket, shortest first; most data has just one
    member: int = 0  # its number in an ensemble

    @property
    def plan(self) -> Plan:
        """Return the plan that most batches run in."""
        return self.plans[0]

    @property
    def nbytes(self) -> int:
        return sum(plan.nbytes for plan in self.plans)

    def __reduce__(self) -> tuple[object, ...]:
        """Let the job be sent to another rank, which makes the plan anew."""
        return _replanned, (self.config, self.dataset, self.member)

    @property
    def run_length(self) -> RunLength:
        return RunLength.of(self.config, self.require_data().sizes["train"], self.plan.batch)

    def require_data(self) -> Dataset:
        if self.dataset is None:
            raise ConfigError(
                "a config needs `data` to train",
                help="add it, such as `data: mnist`; `validate` and `time` work without",
                key="data",
                file=self.config.draft.source.name,
            )
        return self.dataset


def _replanned(config: Config, dataset: Dataset | None, member: int) -> Job:
    return Job(config, dataset, _plans(config, dataset), member)


def read_job(path: Path, overrides: Sequence[Override] = ()) -> Job:
    return check(read_draft(path, overrides))


def runnable_job(draft: Draft, on_fetch: fetching.OnFetch) -> Job:
    """Check a draft, and download its data once the config is known to be right."""
    job = check(draft)
    return check(draft) if fetch_missing(job.config, on_fetch) else job


def check(draft: Draft) -> Job:
    """Make the job, or raise one ConfigError that lists everything that is wrong.

    Nothing is compiled or downloaded.
    """
    dataset = None
    if draft.data:
        try:
            dataset = _open_to_fit(draft)
            findings = list(dataset.warnings)
            if not draft.has("loss"):
                findings += doubts_about_default_loss(dataset)
            draft = replace(draft, data=dataset.spec)
        except DataError as error:
            findings = error.diagnostics
        for finding in findings:
            draft.diagnostics.add(draft.located(finding))
    return planned(draft, dataset)


def _open_to_fit(draft: Draft) -> Dataset:
    """Open the data. If it lacks the stated `input.shape`, try its amounts with units as words.

    Release 0.1.0 read them so, and wrote that shape into the config of each run.
    """
    dataset = open_data(draft)
    columns = dataset.main.columns
    shape = draft.input and draft.input.shape
    if not (shape and columns and columns.units) or prod(shape) == prod(dataset.facts.input_shape):
        return dataset
    assert isinstance(draft.data, ColumnsSpec)
    if draft.data.units is None:
        with suppress(DataError):
            worded = open_data(replace(draft, data=draft.data.model_copy(update={"units": False})))
            if worded.facts.input_shape == shape:
                return worded
    return dataset


def open_data(draft: Draft, columns: Columns | None = None) -> Dataset:
    assert draft.data
    return open_dataset(draft.data, draft.loss, machine.free_memory(), home(), columns)


def planned(draft: Draft, dataset: Dataset | None) -> Job:
    """Make the job for data that is open already."""
    config = resolve(draft, dataset.facts if dataset else None)
    try:
        return Job(config, dataset, _plans(config, dataset))
    except InputError as error:
        raise ConfigError.of([*map(draft.located, error.diagnostics), *config.warnings]) from error


def redrafted(config: Config) -> Draft:
    """Return a config's draft, to be planned for another split of the same data.

    Other training rows may hold other words, and so give the network other inputs.
    """
    assert config.facts
    shape = None if config.input.axes == config.facts.input_shape else config.input.axes
    return replace(
        config.draft,
        data=config.data,
        input=InputSpec(shape=shape, sequence=config.input.is_sequence),
        train=config.train,
        diagnostics=Diagnostics(),
    )


def _plans(config: Config, dataset: Dataset | None) -> tuple[Plan, ...]:
    batch = config.train.batch_size
    if dataset:
        batch = min(batch, dataset.sizes["train"])
        norm = config.single_value_batch_norm
        if batch == 1 and norm:
            message = f"batch_norm `{norm.name}` cannot learn from the 1 training sample"
            raise InputError(message, help="use more data, or remove the layer", key="data")
        for raw_data in filter(None, (dataset.main, dataset.test)):
            require_targets(raw_data, config)
        _check_warmup(config, RunLength.of(config, dataset.sizes["train"], batch))
    plans = training_plans(config, batch, dataset.main if dataset else None)
    needed = sum(plan.nbytes for plan in plans)
    if needed > machine.total_memory():
        raise InputError(
            f"training this network needs {byte_size(needed)} of memory, and the limit is "
            f"this machine's {byte_size(machine.total_memory())}",
            help=LOWER_MEMORY,
            key="train.batch_size",
        )
    return plans


def _check_warmup(config: Config, run_length: RunLength) -> None:
    if config.solver.warmup_steps > run_length.steps:
        config.draft.warn(
            "solver.warmup_steps",
            f"the warm-up is longer than the run's {counted(run_length.steps, 'step')}",
            "lower it, or the rate never reaches `learning_rate`",
        )
