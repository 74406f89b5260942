"""A network and its scores as rows and sentences, for the report and for the terminal."""

from collections.abc import Iterator, Sequence
from math import inf, isnan
from statistics import median
from typing import TYPE_CHECKING

from trainnet.common.wording import counted
from trainnet.models.scoring.skill import has_mase, rmse_skill, skill

if TYPE_CHECKING:
    from trainnet.models.scoring.scores import Scores
    from trainnet.netcfg.config import Config
    from trainnet.workflows.evaluation_file import Evaluation


LAYER_TITLES = ("layer", "type", "output", "parameters")
CLASS_TITLES = ("class", "count", "precision", "recall", "F1")


SCORE_NAMES = {
    "loss": "loss",
    "accuracy": "accuracy",
    "majority_accuracy": "majority class",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "mse": "MSE",
    "mse_standardized": "standardized MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "naive_rmse": "naive RMSE",
    "seasonal_naive_rmse": "seasonal naive RMSE",
    "mase": "MASE",
    "naive_mase": "naive MASE",
    "smape": "sMAPE",
    "bias": "bias",
    "coverage": "inside the band",
}
PERCENTAGES = ("accuracy", "majority_accuracy", "balanced_accuracy", "coverage")
# The scores that a table by target, step or series shows.
BREAKDOWN_SCORES = ("rmse", "mae", "mase", "naive_rmse", "seasonal_naive_rmse", "coverage")

# The scores that folds are drawn by, each with those of its naive guesses.
BASELINES = {
    "accuracy": ("majority_accuracy",),
    "balanced_accuracy": (),
    "rmse": ("naive_rmse", "seasonal_naive_rmse"),
    "mase": ("naive_mase",),
}

_WEAKEST_CLASSES = 3


def layer_rows(config: "Config") -> list[tuple[str, ...]]:
    """Return a row of `LAYER_TITLES` for the input and for each layer.

    A frozen block takes a single row, so that a backbone does not hide the layers that learn.
    """
    from trainnet.netcfg.layers.base import leaves, listed_layers

    kind = "sequence" if config.input.is_sequence else ""
    rows: list[tuple[str, ...]] = [("input", kind, str(config.input), "")]
    if config.framing and config.framing.spec.changes("layout"):
        rows.append(("layout", config.framing.spec.layout, str(config.framing.layers_input), ""))
    for outer in config.layers:
        is_whole = getattr(outer.spec, "frozen", False)
        for layer in (outer,) if is_whole else listed_layers((outer,)):
            inside = leaves((layer,)) if is_whole else (layer,)
            count = sum(leaf.parameter_count for leaf in inside)
            frozen = " (frozen)" if getattr(layer.spec, "frozen", False) else ""
            cells = layer.name, layer.spec.type + frozen, str(layer.output)
            rows.append((*cells, f"{count:,}" if count else ""))
    return rows


def class_row(name: str, scores: "Scores") -> tuple[str, ...]:
    """Return a row of `CLASS_TITLES` for an entry of `by_class`."""
    fractions = (scores[key] for key in ("precision", "recall", "f1"))
    cells = ("-" if fraction is None else f"{fraction:.1%}" for fraction in fractions)
    return name, f"{scores['samples']:,}", *cells


def fold_table(evaluation: "Evaluation") -> tuple[list[str], list[list[str]]]:
    """Return the titles and the rows of a table of the folds, their mean and their deviation."""
    mean = evaluation.mean
    folds = evaluation.folds
    naive = min(BASELINES["rmse"], key=lambda name: mean.get(name, inf))
    wanted = ["rmse", naive, "mase", "naive_mase"] if "mase" in mean else ["rmse", naive, "mae"]
    wanted += ["accuracy", "majority_accuracy", "balanced_accuracy", "auc"]
    keys = [key for key in wanted if key in mean]
    about = {
        "origin" if folds[0].origin else "train": [
            fold.origin or f"{fold.sizes['train']:,}" for fold in folds
        ],
        "test": [f"{fold.sizes['test']:,}" for fold in folds],
    }
    rows = [
        [str(at + 1), *(cells[at] for cells in about.values())]
        + [score_text(key, fold.scores[key]) for key in keys]
        for at, fold in enumerate(folds)
    ]
    for label, scores in (("mean", mean), ("deviation", evaluation.deviation)):
        rows.append([label, "", "", *(score_text(key, scores[key]) for key in keys)])
    return ["fold", *about, *(SCORE_NAMES[key] for key in keys)], rows


def score_lines(scores: "Scores") -> Iterator[str]:
    """Yield the main scores, and how they compare with those of a naive guess."""
    samples = counted(int(scores["samples"]), "sample")
    if "accuracy" in scores:
        yield f"{_listed(scores, 'accuracy', 'loss')} on {samples}"
        if "majority_accuracy" in scores:
            verdict = "better" if scores["accuracy"] > scores["majority_accuracy"] else "not better"
            yield f"{_listed(scores, 'majority_accuracy')}: the model is {verdict}"
            yield _listed(scores, "balanced_accuracy", "macro_f1", "auc")
        return
    yield f"{_listed(scores, 'rmse', 'mae')} on {samples}"
    others = _listed(scores, "naive_rmse", "seasonal_naive_rmse", "smape", "bias")
    if has_mase(scores):
        yield others
        series = f" over {len(scores['by_series']):,} series" if "by_series" in scores else ""
        yield f"{_listed(scores, 'mase', 'naive_mase')}{series}: {_verdict(skill(scores))}"
        if rmse_skill(scores) < 1 <= skill(scores):  # as with counts that are mostly 0
            yield f"by RMSE, which suits a forecast of the mean, {_verdict(rmse_skill(scores))}"
    else:
        yield f"{others}: {_verdict(skill(scores))}"
    if "coverage" in scores:
        yield f"{scores['coverage']:.1%} of the true values lie inside the band"


def main_score(scores: "Scores", monitor: str) -> str:
    """Return the key of the one score that best stands for all of these."""
    keys = () if monitor == "loss" else (monitor,)
    return next(key for key in (*keys, "accuracy", "rmse", "loss") if key in scores)


def spread_line(ensemble: "Scores", members: "Sequence[Scores]", monitor: str) -> str:
    """Set an ensemble's main score beside the range and the median of its members'."""
    key = main_score(ensemble, monitor)
    values = [scores[key] for scores in members]
    low, middle, high = (score_text(key, of(values)) for of in (min, median, max))
    own = score_text(key, ensemble[key])
    return f"{SCORE_NAMES[key]} {own}; each alone {low} to {high}, median {middle}"


def weakest_line(scores: "Scores") -> list[str]:
    """Return a line on the classes that are found least often, unless all are always found."""
    from trainnet.models.scoring.classes import weakest_classes

    weakest = [
        f"{name} ({round(own['recall'] * own['samples']):,} of {own['samples']:,})"
        for name, own in weakest_classes(scores)[:_WEAKEST_CLASSES]
        if own["recall"] < 1
    ]
    return [f"found least often: {', '.join(weakest)}"] if weakest else []


def _verdict(ratio: float) -> str:
    """Put into words the ratio of the model's error to a naive forecast's."""
    gain = 1 - ratio
    decimals = 1 if gain < 0.1 else 0
    return f"the model is {gain:.{decimals}%} better" if gain > 0 else "the model is not better"


def _listed(scores: "Scores", *keys: str) -> str:
    """Name those of these scores that are there, each with its value."""
    return ", ".join(f"{SCORE_NAMES[k]} {score_text(k, scores[k])}" for k in keys if k in scores)


def heading(score: str) -> str:
    """Return the name of a score or of a column of the metrics, as a title starts."""
    name = SCORE_NAMES.get(score, score.replace("_", " "))
    return name[0].upper() + name[1:] if name.split()[0].islower() else name


def score_text(key: str, value: float | None) -> str:
    """Write a score as suits its kind, or a dash if it is undefined."""
    if value is None or (isnan(value) and key in ("auc", "mase", "naive_mase")):
        return "-"
    if key in PERCENTAGES:
        return f"{value:.1%}" if key == "coverage" else f"{value:.2%}"
    return f"{value:.4g}%" if key == "smape" else figure(value)


def figure(value: float) -> str:
    """Write a score with four significant digits, or in full if it is large."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
