"""Generated daily sales of stores of very different sizes, with a weekly pattern and promotions."""

import numpy as np
import pandas as pd

WEEK = np.array([0.8, 0.85, 0.9, 1.0, 1.15, 1.4, 0.9])
PROMO_LIFT, NOISE = 0.5, 0.05  # shares of a store's size


def sales(stores=50, days=730, ahead=0, seed=0):
    """A long table whose last `ahead` days have no `units`, and the RMSE of the noise in it."""
    random = np.random.default_rng(seed)
    sizes = np.geomspace(10, 10_000, stores)[:, None]
    dates = pd.date_range("2022-01-03", periods=days + ahead)
    promo = random.random((stores, len(dates))) < 0.15
    units = sizes * (
        WEEK[dates.day_of_week] + PROMO_LIFT * promo + random.normal(0, NOISE, promo.shape)
    )
    units[:, days:] = np.nan
    table = pd.DataFrame(
        {
            "date": np.tile(dates.strftime("%Y-%m-%d"), stores),
            "store": np.repeat([f"S{number:02}" for number in range(stores)], len(dates)),
            "promo": promo.ravel().astype(int),
            "units": units.ravel().round(2),
        }
    )
    return table, NOISE * np.sqrt((sizes**2).mean())
