"""Samples as a source delivers them: not yet split, scaled or labelled."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from trainnet.common.errors import DataError, Diagnostic
from trainnet.common.wording import byte_size
from trainnet.data.columns import Columns
from trainnet.netcfg.sections.data import SeriesSpec, WindowedSpec

if TYPE_CHECKING:
    from trainnet.data.times import Times

Array = NDArray[Any]

LARGEST = float(np.finfo(np.float32).max)  # anything beyond it is no usable number
ORIGIN = "trainnet.origin"  # in the `attrs` of a DataFrame that stands for a file
KERNEL_DTYPES = ("uint8", "int16", "int32", "int64", "float32", "float64")  # read as they are
_CHUNK_VALUES = 1 << 20
_MEMORY_ADVICE = "use fewer samples, or a folder of `.npy` files, which are memory-mapped"


@dataclass(frozen=True)
class Windows:
    """Sample s is rows s to s + window; its targets start `lead` rows after the last of them."""

    window: int
    horizon: int
    lead: int
    relative: bool = False
    season: int | None = None
    pad: bool = False
    recent: int | None = None
    are_scaled: bool = False  # each by itself, in the network

    @classmethod
    def of(cls, spec: WindowedSpec) -> "Windows":
        windows = cls(spec.window, spec.horizon, spec.lead, spec.relative, spec.season)
        if isinstance(spec, SeriesSpec):
            return replace(
                windows, pad=spec.pad, recent=spec.recent, are_scaled=spec.scales_windows
            )
        return windows

    @property
    def padding(self) -> int:
        """Return the rows to put before each series. They also keep a horizon that runs past one
        series' end from reaching the next one's rows."""
        return max(self.window, self.horizon) - 1 if self.pad else 0

    @property
    def least_rows(self) -> int:
        """Return the rows of its own that a series needs for one window with its targets."""
        return self.lead + self.horizon if self.pad else self.span

    @property
    def least_training_rows(self) -> int:
        """Return the rows that a split by time needs to train on one window."""
        return self.lead + 1 if self.pad else self.span

    @property
    def first_target(self) -> int:
        return self.window + self.lead - 1

    @property
    def span(self) -> int:
        return self.first_target + self.horizon

    def counted(self, is_real: Array) -> Array:
        """Count for each window its targets that the mask [rows, targets] marks."""
        before = np.append(0, np.cumsum(is_real.sum(1)))[self.first_target :]
        counts: Array = before[self.horizon :] - before[: -self.horizon]
        return counts


@dataclass(frozen=True)
class TargetScales:
    """The scales of many series' targets: raw = value * spread + center."""

    of_row: Array  # the number of each row's scale
    centers: Array  # [scales, targets]
    spreads: Array

    def center(self, rows: Array | slice) -> Array:
        return np.asarray(self.centers[self.of_row[rows]])

    def spread(self, rows: Array | slice) -> Array:
        return np.asarray(self.spreads[self.of_row[rows]])


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """A timeline says how the rows of one or many series follow each other. A segment is a run of
    rows of one series with no row dropped between them."""

    edges: Array  # the row where each segment begins, then the number of rows
    times: "Times | None" = None
    series: Array | None = None  # each row's, as a position in `names`
    names: tuple[str, ...] = ()
    is_padding: Array | None = None  # with `pad`: the row only repeats its series' first one
    scales: TargetScales | None = None  # once each series has been scaled

    @property
    def padding(self) -> int:
        """Return the rows of padding before each series, as the table was read."""
        return 0 if self.is_padding is None else int(self.is_padding.argmin())

    def segment_starts(self, rows: Array) -> Array:
        """Return the first row of the segment that each of `rows` lies in."""
        starts: Array = self.edges[np.searchsorted(self.edges, rows, "right") - 1]
        return starts


@dataclass(frozen=True, kw_only=True)
class Log:
    """The windows of a log. Sample s is rows s to s + window, and row s holds its target."""

    window: int
    starts: Array  # of the windows that are samples, rising
    recordings: Array  # each sample's
    ids: dict[str, Array]  # each id column, and its word for each recording
    clock: str  # what to call `moments`
    moments: "Times | Array"  # the time of each sample's last row, or else that row's number

    def places(self, starts: Array) -> dict[str, Sequence[object] | Array]:
        """Return the ids and the time of these samples, as the columns of a table."""
        part = np.searchsorted(self.starts, starts)
        moments = self.moments[part]
        written = moments if isinstance(moments, np.ndarray) else moments.written()
        ids = {name: words[self.recordings[part]] for name, words in self.ids.items()}
        return {**ids, self.clock: written}


@dataclass(frozen=True, kw_only=True)
class RawData:
    """Raw data has a row in each array for each sample or, in a series or a log, for each step."""

    origin: str  # what messages call it
    load_inputs: Callable[[], Array]  # so that `validate` need not unpack a built-in data set
    row_shape: tuple[int, ...]
    dtype: str
    targets: Array
    lengths: Array | None = None
    windows: Windows | None = None
    timeline: Timeline | None = None  # with `windows`
    log: Log | None = None
    filled: Array | None = None  # like `targets`: true where a value only stands in for a gap
    filled_inputs: Array | None = None  # like `inputs`, where a gap took another sample's value
    groups: Array | None = None  # a number for each row's `split.group`
    columns: Columns | None = None  # when it was read from a table
    keys: tuple[str, Sequence[object] | Array] | None = None  # a name, and each sample's own
    validation_rows: int = 0  # how many of the last rows came as a validation set
    unscaled_digest: str | None = None  # once each series has been scaled
    warnings: tuple[Diagnostic, ...] = ()

    @classmethod
    def of(cls, origin: str, inputs: Array, targets: Array, **rest: Any) -> "RawData":
        return cls(
            origin=origin,
            load_inputs=lambda: inputs,
            row_shape=inputs.shape[1:] or (1,),
            dtype=inputs.dtype.name,
            targets=targets,
            **rest,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Let the data be sent to another rank, which a function that loads it cannot be."""
        return vars(self) | {"load_inputs": partial(np.asarray, self.inputs), "inputs": self.inputs}

    @cached_property
    def inputs(self) -> Array:
        inputs: Array = np.require(self.load_inputs(), requirements="C")
        return inputs.reshape(self.rows, *self.row_shape)

    @property
    def rows(self) -> int:
        return len(self.targets)

    @property
    def own_rows(self) -> int:
        """Return the number of rows without a series' padding."""
        is_padding = self.timeline.is_padding if self.timeline else None
        return self.rows - (0 if is_padding is None else int(is_padding.sum()))

    @property
    def row_size(self) -> int:
        return prod(self.row_shape)

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_size * np.dtype(self.dtype).itemsize

    @property
    def sample_shape(self) -> tuple[int, ...]:
        cut = self.windows or self.log
        return (cut.window, *self.row_shape) if cut else self.row_shape

    @property
    def target_shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.targets.shape[1:]
        return (self.windows.horizon * prod(shape),) if self.windows else shape

    @property
    def shortest(self) -> int | None:
        """Return the length of the shortest sequence, or None if all are equally long."""
        if self.lengths is None or self.lengths.min() == self.row_shape[0]:
            return None
        return int(self.lengths.min())

    @cached_property
    def sample_ids(self) -> Array:
        """Return the numbers of the samples. In a series, these are the windows that lie in one
        segment and have a real target."""
        if self.log:
            return self.log.starts
        if not (self.windows and self.timeline):
            return np.arange(self.rows, dtype=np.int32)
        ids = self.window_starts(self.windows.span)
        if self.filled is not None and len(ids):
            ids = ids[self.windows.counted(~self.filled)[ids] > 0]
        return ids

    def window_starts(self, lengths: Array | int) -> Array:
        """Return the windows that end on a real row, and have `lengths` rows left in their segment.

        That is one number, or one for each segment.
        """
        assert self.windows
        assert self.timeline
        edges = self.timeline.edges
        counts = np.maximum(np.diff(edges) - lengths + 1, 0)
        skipped = (edges[:-1] - np.cumsum(counts) + counts).astype(np.int32)
        ids: Array = np.arange(counts.sum(), dtype=np.int32) + np.repeat(skipped, counts)
        if self.timeline.is_padding is not None:
            ids = ids[~self.timeline.is_padding[ids + self.windows.window - 1]]
        return ids

    @property
    def relative_inputs(self) -> tuple[int, ...] | None:
        """Return the positions of the inputs that are targets too, or None without `relative`."""
        if not (self.windows and self.windows.relative):
            return None
        return tuple(self.columns.target_inputs) if self.columns else (0,)

    @property
    def target_scales(self) -> TargetScales | None:
        return self.timeline.scales if self.timeline else None

    def with_notes(self, notes: Iterable[Diagnostic]) -> "RawData":
        return replace(self, warnings=(*self.warnings, *notes))

    def with_inputs(self, inputs: Array, **changes: Any) -> "RawData":
        shape = inputs.shape[1:]
        dtype = inputs.dtype.name
        return replace(self, load_inputs=lambda: inputs, row_shape=shape, dtype=dtype, **changes)

    def samples(self, ids: Array) -> Array:
        """Return the inputs of these samples as [len(ids), values]."""
        cut = self.windows or self.log
        rows = ids[:, None] + np.arange(cut.window) if cut else ids
        picked: Array = self.inputs[rows].reshape(len(ids), -1)
        return picked

    def real_inputs(self, ids: Array) -> Array:
        """Return the inputs of these samples without padding, as [samples or steps, values]."""
        values = self.samples(ids)
        is_real = self.real_steps(ids)
        return values if is_real is None else values.reshape(*is_real.shape, -1)[is_real]

    def places(self, ids: Array) -> dict[str, Sequence[object] | Array]:
        """Return the columns that name these samples in a table."""
        if self.log:
            return self.log.places(ids)
        key, keys = self.keys or ("row", range(self.rows))
        return {key: [keys[sample] for sample in ids.tolist()]}

    def real_steps(self, ids: Array) -> Array | None:
        """Return a mask [len(ids), steps] of the steps that are not padding, or None if nothing is
        padded."""
        if self.lengths is None:
            return None
        real: Array = np.arange(self.row_shape[0]) < self.lengths[ids, None]
        return real

    @property
    def has_step_targets(self) -> bool:
        """Tell whether the targets run along the inputs' steps, and so have padding too."""
        if self.columns and not self.columns.per_step:
            return False
        return self.shortest is not None and self.targets.shape[1:2] == self.row_shape[:1]

    def real_targets(self) -> Array:
        real = self.real_steps(np.arange(self.rows)) if self.has_step_targets else None
        targets = self.targets if real is None else self.targets[real]
        if self.filled is None:
            return targets
        known: Array = targets[~(self.filled if real is None else self.filled[real])]
        return known

    def digest(self) -> str:
        """Hash the values as float32, so that neither saving the same data again nor another
        machine's last bits change the result. Calendar inputs are computed, and so are left out."""
        if self.unscaled_digest:
            return self.unscaled_digest
        digest = hashlib.sha256()
        inputs = self.columns.inputs if self.columns else ()
        read = [place for place, item in enumerate(inputs) if item.kind in ("number", "word")]
        for array in (self.inputs, self.targets, self.lengths, self.groups):
            if array is None:
                continue
            for ids in chunks(np.arange(self.rows), array[0].size):
                part = array[ids[0] : ids[-1] + 1]
                part = part[..., read] if len(read) < len(inputs) and array is self.inputs else part
                with np.errstate(over="ignore"):  # padded steps may hold anything
                    digest.update(
                        (part.astype("<f4") if part.dtype.kind == "f" else part).tobytes()
                    )
        return digest.hexdigest()[:32]

    @cached_property
    def distinct_targets(self) -> Array:
        return distinct(self.real_targets())


def distinct(values: Array) -> Array:
    """Return what `np.unique` does, which from NumPy 2.3 on is far slower on many different
    values."""
    ordered = np.sort(values, axis=None, kind="stable")
    found: Array = ordered[np.append(True, ordered[1:] != ordered[:-1])[: ordered.size]]
    return found


def chunks(ids: Array, values_each: int) -> Iterator[Array]:
    """Cut `ids` into chunks whose values are few enough to hold as float64."""
    size = max(_CHUNK_VALUES // values_each, 1)
    return (ids[start : start + size] for start in range(0, len(ids), size))


def require_path(path: Path) -> None:
    if not path.exists():
        raise DataError(
            f"there is no file or folder {path}",
            help="a path in a config starts from the config's folder, and one on the command line "
            "from the working folder",
            file=path,
        )


def require_fit(origin: str, nbytes: int, memory: int, advice: str = _MEMORY_ADVICE) -> None:
    if nbytes > memory:
        raise DataError(
            f"{origin} needs {byte_size(nbytes)} of memory, and the limit is the "
            f"{byte_size(memory)} that is free on this machine",
            help=advice,
            file=origin,
        )
