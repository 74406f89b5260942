"""Makes one model of the members that have trained: it picks those to keep, and fits their band."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trainnet.backends.interface import Backend
from trainnet.data.samples import Samples
from trainnet.models.ensemble import demands, ensemble_of
from trainnet.models.ensemble_forward import EnsembleForward
from trainnet.models.model_file import Model
from trainnet.models.scoring.monitor import Monitor
from trainnet.models.scoring.scores import Scorer
from trainnet.models.test import scorer_for
from trainnet.training.calibration import calibrated, calibrates
from trainnet.training.job import Job
from trainnet.training.shared_samples import splits_of

_MOST_VALUES = 1 << 24  # of all members' predictions together
_TIE = 0.002  # a blend this near to the best one counts as no worse


@dataclass(frozen=True)
class Joined:
    """An ensemble, with the job whose samples it reads and the numbers of its members."""

    model: Model
    job: Job
    kept: list[int]

    @classmethod
    def of(cls, members: Sequence[tuple[Job, Model]]) -> "Joined":
        jobs = [job for job, _ in members]
        widest = max(jobs, key=lambda job: demands(job.config))
        model = ensemble_of([model for _, model in members])
        return cls(model, widest, [job.member for job in jobs])

    @property
    def splits(self) -> dict[str, Samples]:
        return splits_of(self.job, self.model.members[self.kept.index(self.job.member)].scalers)


def joined(members: Sequence[tuple[Job, Model]], backend: Backend) -> Joined:
    """Join these members, or those of them that `train.keep` picks on the validation split."""
    ensemble = Joined.of(members)
    if "validation" not in ensemble.splits:
        return ensemble
    if ensemble.model.config.train.keep != "all":
        ensemble = Joined.of([members[place] for place in _picked(ensemble, backend)])
    model = ensemble.model
    if not calibrates(model.config):
        return ensemble
    scorer = scorer_for(model, backend, model.config, ensemble.splits["validation"])
    return replace(ensemble, model=replace(model, scalers=calibrated(scorer)))


def _picked(ensemble: Joined, backend: Backend) -> list[int]:
    """Return the places of the best member, or of the best few whose mean scores best."""
    model = ensemble.model
    config = model.config
    count = len(model.members)
    outputs_each = len(config.classes) or config.loss.outputs_each
    samples = ensemble.splits["validation"].thinned(_MOST_VALUES // (count * outputs_each))
    forward = EnsembleForward(model, backend, config, samples.raw_data, model.batch)
    scorer = Scorer(forward, replace(model.scalers, band=None), samples)
    monitor = Monitor.of(config)
    predictions = list(forward.of_each_member(samples.ids))

    def cost(places: Sequence[int]) -> tuple[float, float]:
        """Return the monitored score's cost, and the loss for when there is no such score."""
        outputs = forward.mean_of([predictions[place] for place in places])
        scores = scorer.score([(samples.ids, outputs)], only=monitor.name)
        return monitor.cost(scores[monitor.name]), Monitor("loss").cost(scores["loss"])

    ranked = sorted(range(count), key=lambda place: cost([place]))
    if config.train.keep == "best":
        return ranked[:1]
    both = np.array([cost(ranked[:size]) for size in range(1, count + 1)])
    costs = both[:, 0] if np.isfinite(both[:, 0]).any() else both[:, 1]
    size = np.flatnonzero(costs <= costs.min() + _TIE * abs(costs.min()))[-1] + 1
    return sorted(ranked[:size])
