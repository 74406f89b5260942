"""The scores that `train.monitor` can name, and the models that have each of them."""

from typing import Literal

from trainnet.netcfg.sections.data import DataFacts, DataSpec
from trainnet.netcfg.sections.loss import LossSpec

ScoreName = Literal[
    "loss",
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "auc",
    "mse",
    "rmse",
    "mae",
    "mse_standardized",
    "mase",
    "smape",
    "bias",
    "coverage",
]

CLASS_SCORES = ("accuracy", "balanced_accuracy", "macro_f1", "auc")  # for these, higher is better
SERIES_SCORES = ("mase", "smape", "bias")


def has_labels(loss: LossSpec, facts: DataFacts | None) -> bool:
    """Return whether the targets are labels that are each yes or no."""
    return loss.link == "sigmoid" and not (facts and facts.reconstructs)


def lack_for(
    score: str, loss: LossSpec, data: DataSpec | None, facts: DataFacts | None
) -> str | None:
    """Say what a model would need to have this score, or return None if it has it."""
    if score == "loss":
        return None
    has_classes = loss.for_classes or has_labels(loss, facts)
    if score in CLASS_SCORES and not has_classes:
        return f"classes, but the loss is `{loss.type}`"
    if score not in CLASS_SCORES and has_classes:
        return f"amounts, but the loss is `{loss.type}`"
    if score == "auc" and facts and facts.classes and len(facts.classes) > 2:
        return f"two classes, but the data has {len(facts.classes):,}"
    if score in SERIES_SCORES and data and not data.is_series:
        return f"a series, but the source is `{data.source}`"
    if score == "coverage" and loss.outputs_each == 1:
        return "the `quantile` loss, with several quantiles"
    return None
