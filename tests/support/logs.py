"""Generated sensor logs."""

import numpy as np
import pandas as pd

PERIODS = {"rest": np.inf, "walk": 12, "run": 5}  # in rows


def activity_log(people=5, bout=120, seed=0):
    """Each person rests, walks and runs twice, on a day of their own. No one row tells which."""
    random = np.random.default_rng(seed)
    parts = []
    for person in range(people):
        activity = np.concatenate([random.permutation(list(PERIODS)) for _ in range(2)])
        activity = activity.repeat(bout)
        phase = np.cumsum([2 * np.pi / PERIODS[name] for name in activity])
        x, y = np.array([np.sin(phase), np.cos(phase)]) + random.normal(0, 0.1, (2, len(phase)))
        time = pd.date_range(f"2024-03-{person + 1:02} 09:00", periods=len(x), freq="100ms")
        columns = {"time": time, "person": f"p{person}", "x": x, "y": y, "activity": activity}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def wear_log(engines=12, seed=0):
    """Engines run until they fail. `left` counts down their cycles, and `heat` rises to the end."""
    random = np.random.default_rng(seed)
    parts = []
    for engine in range(1, engines + 1):
        left = np.arange(random.integers(60, 100))[::-1]
        heat = 500 + 20 * np.exp(-left / 40) + random.normal(0, 0.5, len(left))
        columns = {"engine": engine, "cycle": np.arange(len(left)) + 1, "heat": heat, "left": left}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
