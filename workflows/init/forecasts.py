"""`init`'s recipe for amounts that are forecast several steps ahead, or for many series.

Each window is scaled by itself, and goes through a small residual network. No rule knows the best
window or scaling, so several candidates race on the validation split.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, log2, prod
from typing import Any

import numpy as np

from trainnet.data.raw_data import Array, RawData
from trainnet.data.series.changes import series_of_rows
from trainnet.netcfg.sections.data import SeriesSpec
from trainnet.workflows.init.config_text import ConfigText, written
from trainnet.workflows.init.patterns import Patterns

_WINDOWS = (1.5, 2.5, 4, 6)  # in horizons
_LONGEST_WINDOW = 720
_MEMBERS = 8
_FEW_MEMBERS = 4
_MANY_ROWS = 2_000_000  # of targets; each member that differs holds a copy of the data
_FEW_FORECASTS = 30  # to validate on
_MANY_SERIES = 100
_FEW_HORIZONS = 200  # for more than a linear network
_MANY_WINDOWS = 100_000  # which a short run cannot overfit, so it may take larger steps
_PASSES = 20
_LEAST_STEPS = 1000
_MOST_EPOCHS = 200
_MULTIPLICATIONS = 9e10  # in one member's forward passes; it keeps the race to a few minutes
_REASONS = {
    "window_scale": "each window is scaled by itself, so levels and sizes may differ",
    "transform": "logarithms suit values that change in proportion",
    "layout": "`independent` forecasts each target from its own past; `flat` adds other columns",
}


@dataclass(frozen=True)
class Problem:
    """What is to be forecast. `given` has the keys of `data` that the user set."""

    raw_data: RawData
    spec: SeriesSpec
    patterns: Patterns
    given: dict[str, Any]
    duration: Callable[[int], str]  # puts a number of steps into words

    @property
    def lengths(self) -> Array:
        """Return the rows of each series."""
        counts = np.bincount(series_of_rows(self.raw_data))
        return counts[counts > 0]

    @property
    def rows(self) -> int:
        """Return the rows of a rather long series."""
        return int(np.quantile(self.lengths, 0.75, method="higher"))

    @property
    def is_intermittent(self) -> bool:
        """Tell whether the targets are never negative, and often 0 with no rule to it."""
        targets = self.raw_data.targets
        zeros = float((targets == 0).mean())
        return targets.min() >= 0 and zeros > (0.2 if self.patterns.has_spikes else 0.6)

    @property
    def has_features(self) -> bool:
        """Tell whether there are columns whose future is not known."""
        spec = self.spec
        return bool(set(spec.features or ()) - {*spec.target, *spec.known, *spec.static})


def suits(problem: Problem, loss: object) -> bool:
    """Tell whether this recipe fits the data, and goes with what the user has set."""
    spec = problem.spec
    raw_data = problem.raw_data
    assert raw_data.columns
    return (
        (spec.horizon > 1 or len(problem.lengths) > 1)
        and raw_data.targets.dtype.kind == "f"
        and raw_data.columns.target_places is not None
        and not spec.relative
        and loss in (None, "mse", "mae", "huber", "quantile", "poisson")
    )


def choose_recipe(page: ConfigText, problem: Problem) -> None:
    """Set the keys that scale and split the windows, the loss, the network and the race."""
    loss = _choose_loss(page, problem)
    candidates = {"window": _windows(problem), **_scalings(problem, loss)}
    candidates["layout"] = ["independent"]
    if problem.has_features:
        candidates["layout"].append("flat")
    candidates |= {key: [problem.given[key]] for key in candidates if key in problem.given}
    raced = {key: values for key, values in candidates.items() if len(values) > 1}
    longest = problem.duration(candidates["window"][-1])
    reasons = _REASONS | {"window": f"the network sees up to {longest}"}
    for key, values in candidates.items():
        if values != ["none"]:
            page.data[key] = values[0], "`sweep` varies it" if key in raced else reasons[key]
            page.facts.append((key, f"{' or '.join(map(written, values))}: {reasons[key]}"))
    if cycles := _cycles(problem):
        page.choose("calendar", cycles, "it follows these cycles")
    page.choose("pad", True, "short and new series get forecasts too")
    has_validation = _choose_split(page, problem)
    members = _FEW_MEMBERS if problem.raw_data.targets.size > _MANY_ROWS else _MEMBERS
    members = min(members, max(prod(map(len, raced.values())), _FEW_MEMBERS))
    weights = _choose_layers(page, problem, int(np.mean(candidates["window"])))
    train = _choose_solver(page, problem, weights) | {"members": members}
    about = f"{members} networks are trained, and their mean is the forecast"
    if has_validation:
        train |= {"keep": "blend", "monitor": "mase" if loss == "mae" else "loss"}
        about = f"{members} networks race; the best blend trains again on every row"
    page.sections["train"] = train | {"refit": True}, about
    page.facts.append(("members", about))
    if raced:
        sweep = {f"data.{key}": values for key, values in raced.items()}
        page.sections["sweep"] = sweep, "members take these in turn"


def _choose_loss(page: ConfigText, problem: Problem) -> object:
    """Set the loss, or complete the user's, and return its type."""
    if "loss" not in page.sections:
        loss, reason = _default_loss(problem)
        page.sections["loss"] = {"type": loss}, reason
        page.facts.append(("loss", f"{loss}: {reason}"))
    if page.loss_type != "poisson" and not problem.is_intermittent:
        page.extend("loss", {"scaled": True})
    return page.loss_type


def _default_loss(problem: Problem) -> tuple[str, str]:
    """Return the loss that suits the targets, and the reason."""
    if problem.is_intermittent:
        return "poisson", "many values are 0, so the forecast is the expected amount"
    if problem.patterns.has_spikes:
        return "mse", "it has spikes, so the forecast is the mean and not the median"
    return "mae", "errors are scaled by the usual change, as in the MASE"


def calibrate_any_band(page: ConfigText) -> None:
    if page.loss_type == "quantile":
        reason = "the band is fitted to the errors on the validation split"
        page.extend("loss", {"calibrate": True}, reason)
        page.facts.append(("loss", f"quantile: {reason}"))


def _windows(problem: Problem) -> list[Any]:
    """Return a few windows of whole seasons, from short to long, as far as the rows allow."""
    spec = problem.spec
    season = spec.season or 1
    unit = max(spec.horizon, season, max(problem.patterns.seasons, default=0) / 2, 4)
    room = problem.rows if len(problem.lengths) > 1 else problem.rows // 3
    room = min(room, _LONGEST_WINDOW)
    if room >= season:
        room -= room % season
    least = spec.horizon if spec.known or spec.holidays else 2
    wanted = (ceil(times * unit / season) * season for times in _WINDOWS)
    return sorted({max(min(window, room), least) for window in wanted})


def _scalings(problem: Problem, loss: object) -> dict[str, list[Any]]:
    """Return the values of `window_scale` and `transform` that suit the targets."""
    lowest = problem.raw_data.targets.min()
    if loss == "poisson":
        return {"window_scale": ["mean"]}
    # A window of zeros would have no scale, and a user may want each series' own.
    if problem.is_intermittent or problem.given.get("window_scale") == "none":
        return {}
    scales = ["deviation"]
    if not (problem.spec.id or problem.patterns.drifts):
        scales.append("none")  # the level may tell where the series is to return to
    elif lowest >= 0:
        scales.append("mean")
    is_positive = lowest >= 0 and (problem.raw_data.targets == 0).mean() < 0.01
    return {"window_scale": scales, "transform": ["none", "log"] if is_positive else ["none"]}


def _cycles(problem: Problem) -> tuple[object, ...]:
    """Return the calendar's cycles or, for one series that counts its steps, its seasons."""
    patterns = problem.patterns
    timeline = problem.raw_data.timeline
    assert timeline
    if timeline.times is not None and not timeline.times.are_dates and len(problem.lengths) == 1:
        return patterns.seasons
    return tuple("yearday" if cycle == "month" else cycle for cycle in patterns.calendar)


def _choose_split(page: ConfigText, problem: Problem) -> bool:
    """Hold out two parts of each series if its rows allow, and tell whether one validates."""
    if "split" in problem.given:
        return bool(problem.spec.split.validation)
    rows = problem.rows
    horizon = problem.spec.horizon
    ends_apart = _end_apart(problem.raw_data)
    if round(0.15 * rows) >= 2 * horizon and not ends_apart:
        return True
    origins = ceil(_FEW_FORECASTS / len(problem.lengths))
    part = max(min(horizon + origins - 1, rows // 5), horizon)
    spare = rows - problem.spec.lead - max(horizon // 2, 3)  # the rest is to train on
    split: dict[str, object] = {"validation": part, "test": part}
    reason = "the last rows are held out; each part must hold a horizon"
    if ends_apart:
        split["by_series"] = True
        reason = "the series end at different times, so each holds out its own last rows"
    if spare < 2 * part:
        split |= {"validation": 0 if spare < part else part, "test": 0}
        reason = "there are too few rows to hold out a horizon in each part"
    page.choose("split", split, reason)
    return bool(split["validation"])


def _end_apart(raw_data: RawData) -> bool:
    assert raw_data.timeline
    times = raw_data.timeline.times
    is_last = np.diff(series_of_rows(raw_data), append=-1) != 0
    return times is not None and bool(np.ptp(times.instants[is_last]))


def _choose_layers(page: ConfigText, problem: Problem, window: int) -> int:
    """Set the layers, and return about how many weights they have."""
    spec = problem.spec
    inputs = window * (1 + len(spec.known))
    horizons = problem.raw_data.targets.size / spec.horizon  # the examples that do not overlap
    page.layers = [("flatten", "")] if problem.given.get("layout") == "steps" else []
    if horizons < max(2 * inputs, _FEW_HORIZONS):
        page.facts.append(("network", "linear, as the rows are few for more"))
        weights = inputs * spec.horizon
    else:
        width = 64 if spec.horizon <= 64 else 128
        linear = {"type": "linear", "output_size": width}
        block = {"type": "sequential", "residual": True, "repeat": 2}
        page.layers += [(linear, ""), (block | {"layers": [linear, "relu", linear]}, "")]
        page.facts.append(("network", f"two residual blocks of {width}"))
        weights = (inputs + 4 * width + spec.horizon) * width
    last = {"type": "linear", "name": "out", "filler": {"type": "constant", "value": 0}}
    page.layers.append((last, "zero weights start it off at the window's level"))
    return weights


def _choose_solver(page: ConfigText, problem: Problem, weights: int) -> dict[str, object]:
    """Set the solver, and return the keys of `train` that say how long it runs."""
    targets = len(problem.spec.target)
    windows = max(problem.raw_data.rows * 3 // 4, 1)
    batch = int(np.clip(2 ** round(log2(windows / targets) / 2), 16, 256))
    wanted = max(_PASSES * windows, _LEAST_STEPS * batch)
    samples = min(wanted, int(_MULTIPLICATIONS / (weights * targets)))
    rate = 0.005 if samples < wanted and windows > _MANY_WINDOWS else 0.002
    solver: dict[str, object] = {"type": "adamw", "learning_rate": rate, "schedule": "cosine"}
    train: dict[str, object] = {"epochs": min(round(samples / windows), _MOST_EPOCHS)}
    if samples < 2 * windows:
        train = {"max_steps": max(samples // batch, _LEAST_STEPS)}
    train["batch_size"] = batch
    # Many series hardly overfit, so an early epoch would win only by the luck of one period.
    if len(problem.lengths) >= _MANY_SERIES:
        train["keep_last"] = True
    else:
        solver["average"] = 0.99
    page.sections["solver"] = solver, ""
    return train
