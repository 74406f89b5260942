"""What a user must know before trusting a forecast past the end of a table."""

from collections.abc import Iterator

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import Diagnostic, note, warning
from trainnet.common.wording import counted, listing
from trainnet.data.raw_data import RawData
from trainnet.data.series.changes import series_of_rows
from trainnet.netcfg.config import Config

_FEWEST_ROWS = 3  # that show how much a series without a season varies


def caveats(
    raw_data: RawData, config: Config, last_rows: Array, steps: int
) -> Iterator[Diagnostic]:
    """Yield the caveats of forecasting `steps` steps after each of `last_rows`."""
    timeline = raw_data.timeline
    windows = raw_data.windows
    assert timeline
    assert windows
    series = series_of_rows(raw_data)
    own = series[last_rows]

    def named(is_meant: Array) -> str:
        names = [timeline.names[at] for at in own[is_meant]] if timeline.names else []
        return f"{len(names):,} series ({listing(names, 5)})" if names else "the series"

    needed = min(windows.season or _FEWEST_ROWS, windows.window)
    is_short = last_rows + 1 - series.searchsorted(own) - timeline.padding < needed
    if is_short.any():
        message = f"the history of {named(is_short)} has fewer than {counted(needed, 'row')}"
        advice = "so few rows do not show how it varies: its forecast is rough, and any band too "
        yield warning("data.pad", message, advice + "narrow")
    times = timeline.times
    if times is not None and times.are_dates:
        ends = times.instants[last_rows]
        if (is_early := ends < ends.max()).any():
            (latest,) = times[last_rows[[np.argmax(ends)]]].written()
            message = f"the history of {named(is_early)} ends before {latest}"
            yield note(f"{message}; each forecast starts after its own series' last row")
    if steps > windows.horizon and config.loss.type == "quantile":
        message = f"the band is too narrow after step {windows.horizon}, the model's horizon"
        yield warning("data.horizon", message, f"train with `data.horizon: {steps}`")
