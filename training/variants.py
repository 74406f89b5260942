"""Makes the jobs of a config with other values for the keys that its `sweep` section names."""

from collections.abc import Sequence
from dataclasses import replace

from trainnet.common import machine
from trainnet.common.errors import ConfigError, InputError
from trainnet.data.dataset import Dataset
from trainnet.netcfg.draft import Draft, with_values
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.parsing.sweep import Values
from trainnet.training.job import Job, open_data, planned

_DATA_FRACTION = 0.25  # of the memory, for the data sets of variants that change `data`


class Variants:
    """Makes variants of a job. It opens the data once more for each new `data` section."""

    def __init__(self, job: Job) -> None:
        self._draft = job.config.draft
        self._datasets = {data_key(with_values(self._draft, {})): job.require_data()}

    def job(self, values: Values) -> Job:
        """Return the job with these values, or raise InputError if they do not go together."""
        draft = with_values(self._draft, values)
        if draft.diagnostics.errors:  # without the warnings, as the first is a trial's note
            raise ConfigError.of(draft.diagnostics.errors)
        dataset = self._dataset(draft) if draft.data else None
        return planned(replace(draft, data=dataset.spec if dataset else None), dataset)

    def _dataset(self, draft: Draft) -> Dataset:
        key = data_key(draft)
        kept = self._datasets
        if key not in kept:
            used = sum(data.nbytes for data in kept.values())
            if used > _DATA_FRACTION * machine.total_memory():
                kept.clear()
            kept[key] = open_data(draft)
        return kept[key]


def data_key(draft: Draft) -> str:
    """Return text that is the same for drafts that open the same data set."""
    return repr((draft.data, draft.loss and (draft.loss.for_classes, draft.loss.link)))


def require_not_swept(draft: Draft, overrides: Sequence[Override]) -> None:
    """Refuse an option whose value the `sweep` section would replace."""
    swept = {dimension.key: dimension for dimension in draft.sweep}
    for override in overrides:
        if override.key in swept:
            raise InputError(
                f"`{override.option}` sets `{override.key}`, which the sweep searches",
                help="leave out the option, or remove the key from `sweep`",
                key=f"sweep.{override.key}",
                span=swept[override.key].node.place,
            )
