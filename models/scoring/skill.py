"""How a model's scores compare with those of the naive forecasts."""

from collections.abc import Mapping
from math import inf


def skill(scores: Mapping[str, float]) -> float:
    """The model's error, as a share of the better naive forecast's."""
    naive = min(scores["naive_rmse"], scores.get("seasonal_naive_rmse", inf))
    return scores["rmse"] / naive if naive else inf if scores["rmse"] else 1
