"""Charts, drawn by matplotlib with no window and none of the user's settings."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import ceil, isqrt
from typing import Any

import numpy as np
from matplotlib import dates, font_manager, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trainnet.backends.interface import Array
from trainnet.common.wording import escaped
from trainnet.models.series.traces import Trace
from trainnet.workflows.report.probability_curves import Calibration

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_INK = "#222222"
_BLUE = "#0072b2"
_ORANGE = "#d55e00"
_GREEN = "#009e73"
_GREY = "#999999"
_CURVE_COLORS = (_ORANGE, _BLUE, _GREEN, "#cc79a7")
_NAIVE = {"naive": ("naive", _GREY), "seasonal": ("seasonal naive", _GREEN)}
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Hiragino Sans", "Arial Unicode MS")
_STYLE = {
    "text.parse_math": False,  # users' names may hold `$`
    "svg.fonttype": "none",  # the browser has more letters than matplotlib's font
    "svg.hashsalt": "trainnet",
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "lines.linewidth": 1.3,
}
_FEW_POINTS = 30
_SKETCH_POINTS = 200
_SKETCH_LINES = 12


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    installed = font_manager.fontManager.get_font_names()
    fonts = ["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed)]
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    with style.context(["default", {**_STYLE, "font.family": fonts}]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of letters that no font has, and of empty ranges
        yield Figure((width, height))


def _saved(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    metadata = {"Date": None, "Creator": None} if kind == "svg" else None
    figure.savefig(content, format=kind, dpi=130, metadata=metadata)
    return content.getvalue()


def _shortened(text: str, most: int) -> str:
    """Cut the middle out of a text that has more than `most` characters."""
    text = escaped(text)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def _marker(points: int) -> str:
    """Return a dot for a line with few points, and no marker for others."""
    return "." if points <= _FEW_POINTS else ""


def _add_legend(figure: Figure, columns: int) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def svg(draw: Callable[..., None], *arguments: Any) -> bytes:
    """Return the chart that `draw(axes, *arguments)` draws, narrow enough for a phone."""
    with _figure(4.6, 3.1) as figure:
        draw(figure.add_subplot(), *arguments)
        count = len(figure.axes[0].get_legend_handles_labels()[0])
        _add_legend(figure, count if count < 5 else 3)
        return _saved(figure, "svg")


def forecasts(traces: Sequence[Trace], kind: str) -> bytes:
    """Return a `png`, `svg` or `pdf` file, as `kind` says, with a panel for each trace."""
    columns = min(isqrt(len(traces)), 3) or 1
    rows = ceil(len(traces) / columns)
    with _figure(max(9, 5 * columns), 1.6 + 2.4 * rows) as figure:
        for number, trace in enumerate(traces, 1):
            over_time(figure.add_subplot(rows, columns, number), trace)
        _add_legend(figure, 5)
        return _saved(figure, kind)


def over_time(axes: Axes, trace: Trace) -> None:
    """Draw a forecast, its band, the naive forecasts and the truth along time."""
    at = trace.at
    band = trace.band
    label = "history" if trace.is_future else "truth"
    axes.plot(trace.true_at, trace.truth, color=_INK, linewidth=1, label=label, zorder=3)
    axes.plot(
        at, trace.forecast, color=_ORANGE, marker=_marker(len(at)), label="forecast", zorder=4
    )
    if band and len(at) > 1:
        axes.fill_between(
            at, band.low, band.high, color=_ORANGE, alpha=0.22, linewidth=0, label=band.label
        )
    elif band:
        axes.vlines(at, band.low, band.high, _ORANGE, alpha=0.3, linewidth=6, label=band.label)
    for name, values in trace.naive.items():
        label, color = _NAIVE[name]
        axes.plot(at, values, color=color, linewidth=0.8, alpha=0.7, label=label)
    if trace.is_future:
        axes.axvline(trace.true_at[-1], color=_GREY, linewidth=0.8, linestyle=":")
    if at.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif at.dtype.kind == "i":
        _whole_number_axis(axes, "row")
    series, colon, rest = trace.title.rpartition(": ")
    axes.set(title=_shortened(series, 28) + colon + rest, ylabel=_shortened(trace.target, 30))


def from_origin(axes: Axes, trace: Trace) -> None:
    """Draw a fold's forecasts after its history, with a line where its training rows end."""
    over_time(axes, trace)
    origin = trace.true_at[-len(trace.at) - 1]
    axes.axvline(origin, color=_GREY, linewidth=0.8, linestyle=":")


def against_truth(axes: Axes, trace: Trace) -> None:
    """Draw a dot for each sample, with its truth across and its prediction upwards."""
    truth = trace.truth
    band = trace.band
    axes.plot(truth, trace.forecast, ".", color=_ORANGE, alpha=0.6, label="model", zorder=3)
    if band:
        axes.vlines(truth, band.low, band.high, _ORANGE, alpha=0.2, label=band.label)
    if len(truth):
        ends = [truth.min(), truth.max()]
        axes.plot(ends, ends, color=_INK, linewidth=1, label="perfect")
        axes.plot(ends, [trace.naive["naive"][0]] * 2, color=_GREY, label="naive")
    axes.set(title=_shortened(trace.title, 56), xlabel="truth", ylabel="prediction")


def by_epoch(
    axes: Axes,
    title: str,
    epochs: Array,
    lines: Mapping[str, Array],
    kept: int | None,
    is_percent: bool,
) -> None:
    """Draw training curves. A loss or an error that spans a factor of 30 gets a log scale."""
    for label, values in lines.items():
        color = _BLUE if label == "training" else _ORANGE
        axes.plot(epochs, values, color=color, marker=_marker(len(epochs)), label=label)
    if kept:
        axes.axvline(kept, color=_INK, linewidth=1, linestyle=":", label="kept epoch")
    finite = np.concatenate([values[np.isfinite(values)] for values in lines.values()])
    if is_percent:
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    elif title != "Learning rate" and len(finite) and 0 < finite.min() * 30 < finite.max():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    axes.set_title(title)
    _whole_number_axis(axes, "epoch")


def by_fold(axes: Axes, title: str, lines: Mapping[str, Array], is_percent: bool) -> None:
    """Draw a score of each fold, and its mean. Any further lines are those of naive guesses."""
    colors = (_ORANGE, _GREY, _GREEN)
    for (label, values), color in zip(lines.items(), colors, strict=False):
        layer = 3 if color == _ORANGE else 2
        axes.plot(np.arange(len(values)) + 1, values, "o", color=color, label=label, zorder=layer)
    mean = float(np.nanmean(next(iter(lines.values()))))
    axes.axhline(mean, color=_ORANGE, linewidth=0.8, linestyle="--", label="mean")
    if is_percent:
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    else:
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.set_title(title)
    _whole_number_axis(axes, "fold")


def by_horizon(axes: Axes, by_step: Mapping[str, Mapping[str, float]]) -> None:
    """Draw the RMSE of the model and of the naive forecasts at each step ahead."""
    steps = [int(step) for step in by_step]
    scores = list(by_step.values())
    lines = {
        "rmse": ("model", _ORANGE),
        "naive_rmse": _NAIVE["naive"],
        "seasonal_naive_rmse": _NAIVE["seasonal"],
    }
    for key, (label, color) in lines.items():
        if key in scores[0]:
            errors = [step_scores[key] for step_scores in scores]
            axes.plot(steps, errors, color=color, marker=_marker(len(steps)), label=label)
    axes.set(title="Error by horizon", ylabel="RMSE", ylim=(0, None))
    _whole_number_axis(axes, "steps ahead")


def roc(axes: Axes, curves: Mapping[str, Array]) -> None:
    """Draw each class's [false positive rates, true positive rates]."""
    for (name, rates), color in zip(curves.items(), _CURVE_COLORS, strict=False):
        # matplotlib leaves a label out of the legend if it starts with an underscore.
        axes.plot(*rates, color=color, label=f" {_shortened(name, 12)}", clip_on=False)
    _unit_square(axes, "chance")
    axes.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")


def calibration(axes: Axes, points: Calibration, of_class: str | None) -> None:
    """Draw how often a probability comes true: that `of_class`, or else of the predicted class."""
    sizes = 8 + 90 * np.sqrt(points.counts / points.counts.max())
    axes.plot(points.stated, points.observed, color=_ORANGE, label="model")
    axes.scatter(points.stated, points.observed, sizes, _ORANGE, clip_on=False, zorder=3)
    _unit_square(axes, "perfect")
    which = "the predicted class" if of_class is None else _shortened(of_class, 30)
    axes.set(title="Calibration", xlabel=f"probability of {which}", ylabel="how often it is true")


def _unit_square(axes: Axes, diagonal: str) -> None:
    """Make both axes run from 0% to 100%, and draw the diagonal under this label."""
    axes.plot([0, 1], [0, 1], color=_GREY, linewidth=0.8, linestyle="--", label=diagonal)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))


def _whole_number_axis(axes: Axes, label: str) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))


def sketch(lines: Array) -> bytes:
    """Draw a [points, lines] array as a small SVG without axes."""
    with _figure(1.5, 1.1) as figure:
        axes = figure.add_subplot()
        shown = lines[:: ceil(len(lines) / _SKETCH_POINTS), :_SKETCH_LINES]
        axes.plot(shown, linewidth=0.9, marker="." if len(lines) < 3 else "")
        axes.set_axis_off()
        return _saved(figure, "svg")
