"""The warnings that a finished run's scores call for."""

from math import isfinite

from trainnet.common.errors import Diagnostic, warning
from trainnet.models.scoring.classes import never_found
from trainnet.netcfg.config import Config
from trainnet.training.result import Result


def findings_of(config: Config, result: Result) -> list[Diagnostic]:
    found = []
    monitor = config.train.monitor
    validation = result.validation
    if validation and isfinite(validation["loss"]) and not isfinite(validation[monitor]):
        message = f"the validation split has no `{monitor}`, so its loss picked the best epoch"
        cause = "both classes" if monitor == "auc" else "a history that changes"
        found.append(warning("train.monitor", message, f"that score needs {cause}"))
    on_test = never_found(config, result.test, "the test split")
    return [*found, *(on_test or never_found(config, validation, "the validation split"))]
