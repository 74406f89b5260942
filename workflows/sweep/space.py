"""A sweep's search space: it draws values, and makes each trial's job on data opened once."""

import json
import re
from hashlib import sha256
from pathlib import Path
from typing import Any

from optuna.trial import Trial

from trainnet.common.errors import ConfigError
from trainnet.common.home import digest
from trainnet.common.listener import Listener
from trainnet.models.weights import read_weights
from trainnet.netcfg.parsing.sweep import Dimension
from trainnet.training.job import Job
from trainnet.training.variants import Variants
from trainnet.workflows.sweep.identity import hashed_config

Params = dict[str, Any]  # by dotted key, as Optuna holds them


class Space:
    def __init__(self, job: Job, listener: Listener) -> None:
        self.base = job
        self.dimensions = job.config.draft.sweep
        self._variants = Variants(job)
        _require_validation(job)
        self._weight_digests = _weight_digests(job, listener)

    def study_name(self) -> str:
        """Return a name that is equal where trials are comparable, wherever the files lie."""
        config = hashed_config(self.base.config)
        swept = {dimension.key: dimension.node.plain() for dimension in self.dimensions}
        parts = [config, swept, self.base.require_data().fingerprint, self._weight_digests]
        name = re.sub(r"[^\w-]+", "-", self.base.config.name).strip("-")[:40]
        return f"{name}-sweep-{digest(json.dumps(parts, sort_keys=True))[:8]}".lstrip("-")

    def draw(self, trial: Trial) -> Params:
        return {dimension.key: _drawn(dimension, trial) for dimension in self.dimensions}

    def plain(self, params: Params) -> Params:
        """Return the values with lists and mappings as the config has them, not as labels."""
        return {d.key: d.value(params[d.key]).plain() for d in self.dimensions if d.key in params}

    def job(self, params: Params) -> Job:
        """Return a trial's job, or raise InputError if its values do not go together."""
        job = self._variants.job({d.key: d.value(params[d.key]) for d in self.dimensions})
        _require_validation(job)
        return job


def _weight_digests(job: Job, listener: Listener) -> dict[str, str]:
    """Return a hash of each tensor that trials start from, and say which of them do not fit."""
    if not job.config.train.weights:
        return {}
    state, remarks = read_weights(Path(job.config.train.weights), job.plan.parameters, listener)
    for remark in remarks:
        listener.warned(remark)
    return {name: sha256(values.tobytes()).hexdigest() for name, values in state.items()}


def _require_validation(job: Job) -> None:
    if not job.require_data().sizes["validation"]:
        raise ConfigError(
            "a sweep picks on validation, and the data has no validation split",
            help="set `data.split.validation`, such as 0.15",
            key="data.split.validation",
            span=job.config.draft.place("data.split.validation"),
        )


def _drawn(dimension: Dimension, trial: Trial) -> object:
    key = dimension.key
    spec = dimension.range
    if spec is None:
        return trial.suggest_categorical(key, dimension.labels)
    if dimension.is_whole:
        step = int(spec.step or 1)
        return trial.suggest_int(key, int(spec.low), int(spec.high), step=step, log=spec.log)
    return trial.suggest_float(key, spec.low, spec.high, step=spec.step, log=spec.log)
