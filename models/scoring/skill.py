"""Compares a model's scores with those of the naive forecasts."""

from collections.abc import Mapping
from math import inf, isfinite


def skill(scores: Mapping[str, float]) -> float:
    """Return the model's error divided by a naive forecast's.

    That is the MASE where there is one, and else the RMSE, beside the better naive forecast's.
    """
    if has_mase(scores):
        return _ratio(scores["mase"], scores["naive_mase"])
    return rmse_skill(scores)


def rmse_skill(scores: Mapping[str, float]) -> float:
    """Return the model's RMSE divided by that of the better naive forecast."""
    return _ratio(scores["rmse"], min(scores["naive_rmse"], scores.get("seasonal_naive_rmse", inf)))


def _ratio(own: float, naive: float) -> float:
    if naive:
        return own / naive
    return inf if own else 1


def has_mase(scores: Mapping[str, float]) -> bool:
    """Tell whether these are the scores of a series whose history changes."""
    naive = scores.get("naive_mase")
    return naive is not None and isfinite(naive)
