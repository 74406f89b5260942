"""A network and its scores as rows and sentences, for the report and for the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trainnet.common.wording import counted
from trainnet.models.scoring.skill import skill

if TYPE_CHECKING:
    from trainnet.models.scoring.scores import Scores
    from trainnet.netcfg.config import Config


LAYER_TITLES = ("layer", "type", "output", "parameters")


SCORE_TITLES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "naive_rmse": "naive RMSE",
    "seasonal_naive_rmse": "seasonal naive RMSE",
    "coverage": "inside the band",
}


def layer_rows(config: "Config") -> list[tuple[str, ...]]:
    """Return a row of `LAYER_TITLES` for the input and for each layer."""
    from trainnet.netcfg.layers.base import leaves

    kind = "sequence" if config.input.is_sequence else ""
    rows: list[tuple[str, ...]] = [("input", kind, str(config.input), "")]
    for layer in leaves(config.layers):
        count = f"{layer.parameter_count:,}" if layer.parameter_count else ""
        frozen = " (frozen)" if getattr(layer.spec, "frozen", False) else ""
        rows.append((layer.name, layer.spec.type + frozen, str(layer.output), count))
    return rows


def score_lines(scores: "Scores") -> Iterator[str]:
    """Yield the main scores, and for numbers how they compare with the naive forecasts."""
    samples = counted(int(scores["samples"]), "sample")
    if "accuracy" in scores:
        yield f"accuracy {scores['accuracy']:.2%}, loss {scores['loss']:.4g} on {samples}"
        return
    yield f"RMSE {figure(scores['rmse'])}, MAE {figure(scores['mae'])} on {samples}"
    naive_keys = [key for key in SCORE_TITLES if "naive" in key and key in scores]
    naive = ", ".join(f"{SCORE_TITLES[key]} {figure(scores[key])}" for key in naive_keys)
    gain = 1 - skill(scores)
    decimals = 1 if gain < 0.1 else 0
    verdict = f"{gain:.{decimals}%} better" if gain > 0 else "not better"
    yield f"{naive}: the model is {verdict}"
    if "coverage" in scores:
        yield f"{scores['coverage']:.1%} of the true values lie inside the band"


def figure(value: float) -> str:
    """Write a score with four significant digits, or in full if it is large."""
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}"
