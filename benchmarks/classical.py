"""Forecasts each series of a table with one of statsforecast's methods, on every core.

    python benchmarks/classical.py METHOD HISTORY HORIZON SEASON OUTPUT [LEVEL]

A LEVEL, such as 80, adds a band that should hold so many percent.

It imports nothing of trainnet, so it can run in an environment of its own.
"""

import sys

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, SeasonalNaive, Theta

METHODS = {"Theta": Theta, "ETS": AutoETS}


def main():
    method, history, horizon, season, output, *levels = sys.argv[1:]
    table = pd.read_csv(history)
    table["ds"] = table.groupby("unique_id").cumcount()
    model = METHODS[method](season_length=int(season), alias="y")
    fallback = SeasonalNaive(int(season))
    forecaster = StatsForecast([model], freq=1, n_jobs=-1, fallback_model=fallback)
    forecast = forecaster.forecast(df=table, h=int(horizon), level=list(map(int, levels)) or None)
    forecast.to_csv(output, index=False)


if __name__ == "__main__":
    main()
