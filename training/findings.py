"""The warnings that a finished run's scores call for."""

from math import isfinite

from trainnet.common.errors import Diagnostic, warning
from trainnet.models.forward import quantiles_of
from trainnet.models.scoring.classes import never_found
from trainnet.netcfg.config import Config
from trainnet.training.result import Result

_LEAST_COVERAGE = 0.75  # of what a band promises


def findings_of(config: Config, result: Result) -> list[Diagnostic]:
    found = []
    monitor = config.train.monitor
    validation = result.validation
    if validation and isfinite(validation["loss"]) and not isfinite(validation[monitor]):
        message = f"the validation split has no `{monitor}`, so its loss picked the best epoch"
        cause = "both classes" if monitor == "auc" else "a history that changes"
        found.append(warning("train.monitor", message, f"that score needs {cause}"))
    if result.test and "coverage" in result.test:
        found += _of_band(config, result.test["coverage"])
    on_test = never_found(config, result.test, "the test split")
    return [*found, *(on_test or never_found(config, validation, "the validation split"))]


def _of_band(config: Config, coverage: float) -> list[Diagnostic]:
    quantiles = quantiles_of(config.loss)
    promised = quantiles[-1] - quantiles[0]
    if coverage >= promised * _LEAST_COVERAGE:
        return []
    message = f"the band should hold {promised:.0%} of the test values, but holds {coverage:.0%}"
    return [warning("loss", message, "expect new values to fall outside it more often too")]
