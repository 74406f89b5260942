"""Compares a model's scores with those of the naive forecasts."""

from collections.abc import Mapping
from math import inf


def skill(scores: Mapping[str, float]) -> float:
    """Return the model's RMSE divided by that of the better naive forecast."""
    naive = min(scores["naive_rmse"], scores.get("seasonal_naive_rmse", inf))
    if naive:
        return scores["rmse"] / naive
    return inf if scores["rmse"] else 1
