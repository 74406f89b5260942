"""The `data` section, and what a config needs to know about the data that it names."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from trainnet.common.errors import Diagnostic, key_error
from trainnet.common.wording import counted, listing
from trainnet.netcfg.fields import (
    MAX_WHOLE,
    AxisSizes,
    Count,
    Seed,
    Spec,
    Text,
    as_tuple,
    choices,
    folded,
    invalid,
    word_for,
)
from trainnet.netcfg.sections.augment import AugmentSpec
from trainnet.netcfg.sections.table_format import Gaps, IdNames, Interval, Names, TableFormat

PATH_KEYS = ("path", "test_path")
MAX_SIDE = 4096  # of an image, in pixels
WHITE = {8: 255, 16: 65535, 32: 1}  # the brightest pixel, by `depth`

Cycle = Literal["minute", "hour", "weekday", "month", "yearday"]
# `known` is such a column's past, and `ahead` its future. Of a `last` input, one row tells all.
InputRole = Literal["target", "feature", "known", "ahead", "last"]


def _portion(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        if 0 < value < 1:
            return value
        if 0 <= value <= MAX_WHOLE and value == int(value) and repr(value) != "1.0":
            return int(value)
    raise invalid("a fraction below 1 or a whole number of rows")


Portion = Annotated[
    int | float, PlainValidator(_portion), WithJsonSchema({"type": "number", "minimum": 0})
]


def _label(value: object) -> object:
    """Spell a numeric label as the same value in the data is spelled."""
    return word_for(value) if isinstance(value, int | float) else value


Label = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(_label),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]


def _color(value: object) -> object:
    words = {"rgb": True, "color": True, "colour": True, "gray": False, "grey": False}
    if not isinstance(value, str):
        return value
    return words.get(folded(value).removesuffix("scale"), value)


Fractions = Annotated[
    tuple[float, ...],
    BeforeValidator(as_tuple),
    WithJsonSchema({"type": ["number", "array"], "items": {"type": "number"}}),
]


def _input_target(value: object) -> object:
    if value is not None and as_tuple(value) != ("input",):
        raise invalid("`input`, since this source has no columns to choose from")
    return value and ("input",)


InputTarget = Annotated[
    tuple[str, ...] | None,
    PlainValidator(_input_target),
    WithJsonSchema({"enum": ["input", ["input"]]}),
]
_AUTOENCODER = "`input` trains an autoencoder, which learns to give its input back."


def _cycles(value: object) -> object:
    items = tuple(folded(item) if isinstance(item, str) else item for item in as_tuple(value))
    names = choices(Cycle)
    if all(item in names or (type(item) is int and 2 <= item <= MAX_WHOLE) for item in items):
        return items
    raise invalid(f"a list of {listing(names)}, or of numbers of steps from 2 on")


def _minimum(value: object) -> object:
    for item in as_tuple(value):
        is_number = (
            isinstance(item, int | float) and not isinstance(item, bool) and abs(item) <= 1e38
        )
        if item is not None and not is_number:
            raise invalid("a number, or a list with a number or `null` for each target")
    return value


_Minimum = Annotated[
    int | float | tuple[int | float | None, ...],
    PlainValidator(_minimum),
    WithJsonSchema({"type": ["number", "array"], "items": {"type": ["number", "null"]}}),
]
_CYCLE = {"anyOf": [{"enum": choices(Cycle)}, {"type": "integer", "minimum": 2}]}
_CYCLES_SCHEMA = WithJsonSchema({"anyOf": [_CYCLE, {"type": "array", "items": _CYCLE}]})


class SplitSpec(Spec):
    """Each size is a fraction or a whole number of rows. When `train` is given, the defaults
    of the other two shrink to fit what remains."""

    train: Portion | None = Field(None, description="Default: the rest.")
    validation: Portion = Field(0.15, description="Picks the best epoch.")
    test: Portion | None = Field(
        None, description="Default: 0.15, or 0 when the data has a test set of its own."
    )
    seed: Seed = Field(0, description="Decides the shuffled split; `train.seed` does not.")
    shuffle: bool | None = Field(
        None,
        description="`false` keeps the file's order. Default: true, unless `train` is a number "
        "of rows. A series is split by time, unless there is a `group`.",
    )
    group: Text | None = Field(
        None,
        description="A column, such as a person. Each of its values goes whole to one split. "
        "For `windows`, the default is `id`.",
    )
    by_time: bool | None = Field(
        None, description="For `windows`: split each recording by time, and not by `id`."
    )
    by_series: bool = Field(
        False,
        description="Count validation and test back from each series' own last row, and not from "
        "the file's last time. A fraction is one of the longest series.",
    )


class DataSpec(Spec):
    """The keys that every data source has."""

    is_series: ClassVar[bool] = False

    source: str
    split: SplitSpec = Field(default_factory=SplitSpec, description="The size of each split.")
    normalize: Literal["standard", "minmax", "none"] = Field(
        "standard",
        description="For inputs and regression targets, fitted on the training rows: "
        "per channel for images, else per feature.",
    )

    @property
    def has_test_set(self) -> bool:
        return False

    @property
    def names_input_as_target(self) -> bool:
        """Return whether it says `target: input`. A table's column of that name comes first."""
        return not self.is_series and getattr(self, "target", None) == ("input",)

    @property
    def is_split_by_time(self) -> bool:
        return self.is_series and not self.split.group

    def review(self) -> Iterator[Diagnostic]:
        split = self.split
        if self.has_test_set and split.test:
            yield key_error(
                "split.test",
                "data `split.test` must be 0, since this data has a test set of its own",
                "remove it",
            )
        elif split.group and not isinstance(self, ColumnsSpec | ArraysSpec):
            message = f"data `split.group` needs a table or arrays, not `{self.source}`"
            yield key_error("split.group", message, "remove it")
        elif split.by_time and not isinstance(self, LogSpec):
            message = f"data `split.by_time` is for the source `windows`, not `{self.source}`"
            yield key_error("split.by_time", message, "remove it")
        elif split.group and self.is_series and not getattr(self, "id", None):
            message = "a series is held out whole, so `split.group` needs `id`"
            yield key_error("split.group", message, f"write `id: {split.group}`")
        elif split.by_series and (split.group or not self.is_series):
            message = "data `split.by_series` is for series that are split by time"
            yield key_error("split.by_series", message, "remove it")
        elif self.is_series and split.shuffle and not split.group:
            yield key_error(
                "split.shuffle",
                "a series is split by time, so `split.shuffle` cannot be true",
                "remove it; `train.shuffle` mixes the training windows",
            )
        else:
            split = split if split.train else self.with_defaults(self.has_test_set).split
            parts = {"train": split.train, "validation": split.validation, "test": split.test}
            fractions = {
                key: part
                for key, part in parts.items()
                if isinstance(part, float) and (split.given(key) or not split.train)
            }
            if sum(fractions.values()) > (1 + 1e-9 if "train" in fractions else 1 - 1e-9):
                listed = " + ".join(f"{key} {fraction:g}" for key, fraction in fractions.items())
                outcome = "is more than 1" if "train" in fractions else "leaves nothing to train on"
                yield key_error("split", f"data `split`: {listed} {outcome}", "lower a fraction")

    def as_trained(self) -> "DataSpec":
        """Return a trained model's spec, with nothing left for its data to decide anew."""
        return self

    def with_defaults(self, has_test_set: bool) -> "DataSpec":
        """Return a copy in which `split.test` and `split.shuffle` are settled."""
        split = self.split
        settled: dict[str, object] = {}
        if split.test is None:
            settled["test"] = 0 if has_test_set else 0.15
        if split.shuffle is None:
            settled["shuffle"] = not self.is_split_by_time and not isinstance(split.train, int)
        return self.model_copy(update={"split": split.model_copy(update=settled)})


class SampledSpec(DataSpec):
    """Data that comes as separate samples, which may be images."""

    augment: AugmentSpec | None = Field(None, description="Random changes to training samples.")


class BuiltInSpec(SampledSpec):
    """60,000 training and 10,000 test images, [1, 28, 28], in 10 classes. MNIST's digits are
    included; Fashion-MNIST's clothes are fetched on first use."""

    source: Literal["mnist", "fashion"]
    target: InputTarget = Field(None, description=_AUTOENCODER)

    @property
    def has_test_set(self) -> bool:
        return True


class FileSpec(SampledSpec, Gaps):
    """The keys of every source that reads files."""

    path: Text = Field(description="Relative to the config file.")
    test_path: Text | None = Field(None, description="A separate test set.")
    classes: tuple[Label, ...] | None = Field(
        None, min_length=2, description="The classes, in output order. Default: sorted."
    )

    @property
    def has_test_set(self) -> bool:
        return self.test_path is not None

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        for key in PATH_KEYS:
            if "\0" in (getattr(self, key) or ""):
                advice = "write a Windows path in single quotes, or with `/`"
                yield key_error(key, f"data `{key}` holds a NUL character", advice)
        if self.classes and len(set(self.classes)) < len(self.classes):
            yield key_error("classes", "data `classes` lists a class twice", "list each one once")


class ArraysSpec(FileSpec):
    """An `.npz` with `x`, `y` and optionally `lengths`; a folder of such `.npy` files, which are
    memory-mapped; or a folder of IDX files. Integer `y` are classes."""

    source: Literal["arrays"]
    target: InputTarget = Field(None, description=_AUTOENCODER)


class MediaSpec(FileSpec):
    """The keys of `images` and `sounds`, which have a file for each sample. `path` is a folder with
    a folder for each class, or a table that lists the files and their labels."""

    target: Names | None = Field(
        None,
        description="The column of labels, if a table lists them. Default: found there. "
        + _AUTOENCODER,
    )
    own_validation: bool | None = Field(
        None,
        description="Validate on the set that comes with the data, such as a `valid` folder. "
        "Default: true if a test set comes too, unless `split.validation` is given.",
    )

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        if self.target is not None and len(self.target) != 1:
            yield key_error("target", "data `target` must name one column of labels")


class ImagesSpec(MediaSpec):
    """Pictures, in folders by class or listed in a table."""

    source: Literal["images"]
    size: AxisSizes | None = Field(
        None,
        description="One number, or `[height, width]`; without `resize`, pictures are stretched "
        "to it. Default: their own if all agree, else 64.",
    )
    resize: Count | None = Field(
        None, description="Scale the shorter side to this, and cut `size` out of the middle."
    )
    color: Annotated[bool, BeforeValidator(_color)] | None = Field(
        None, description="Three channels, or one. Default: whether any picture is in colour."
    )
    depth: Literal[8, 16, 32] | None = Field(
        None,
        description="Bits of a pixel: `8`, `16`, or `32` for floats. Default: the pictures' own.",
    )
    mean: Fractions | None = Field(
        None,
        description="Of each channel, as a fraction of white. With `deviation`, it takes the place "
        "of `normalize`, as published weights need.",
    )
    deviation: Fractions | None = Field(None, description="Likewise, the standard deviation.")

    def as_trained(self) -> "ImagesSpec":
        return self.model_copy(update={"depth": self.depth or 8})

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        yield from self.review_pictures()

    def review_pictures(self) -> Iterator[Diagnostic]:
        """Yield the errors in the keys that shape a picture. The data may settle some of those."""
        if self.size and (len(self.size) > 2 or max(self.size) > MAX_SIDE):
            message = f"data `size` must be one or two numbers, of at most {MAX_SIDE:,}"
            yield key_error("size", message, "the channels follow from `color`")
        elif self.resize and self.size and self.resize < max(self.size):
            message = (
                f"data `resize` is {self.resize}, too small to cut {max(self.size)} pixels from"
            )
            yield key_error("resize", message, "raise it, or lower `size`")
        elif self.resize and not self.size:
            yield key_error("resize", "data `resize` needs the `size` to cut out", "add `size`")
        if (self.mean is None) != (self.deviation is None):
            key = "deviation" if self.mean is None else "mean"
            yield key_error(key, "data `mean` and `deviation` go together", "give both")
        counts = (1,) if self.color is False else (1, 3)
        for key, values in (("mean", self.mean), ("deviation", self.deviation)):
            if values is not None and len(values) not in counts:
                yield key_error(key, f"data `{key}` must be one number, or one for each channel")
            elif values and self.depth != 32 and not 0 <= min(values) <= max(values) <= 1:
                message = f"data `{key}` must lie between 0 and 1, as a fraction of white"
                yield key_error(key, message, "divide values for bytes by 255")
        if self.deviation and min(self.deviation) < 1e-30:
            yield key_error("deviation", "data `deviation` must be above 0")


class SoundsSpec(MediaSpec):
    """Sounds, in folders by class or listed in a table. Each becomes a log-mel spectrogram: a
    sequence of `[frames, bands]`, with 100 frames a second."""

    source: Literal["sounds"]
    bands: Annotated[Count, Field(le=512)] = Field(40, description="Mel bands in a frame.")
    max_frequency: Annotated[Count, Field(ge=100, le=384_000)] | None = Field(
        None,
        description="Where the highest band ends, in hertz. Default: half the lowest sample rate, "
        "and at most 8,000.",
    )
    max_seconds: float = Field(
        30, ge=0.01, le=3600, description="Keep only the start of a longer sound, with a warning."
    )


class ColumnsSpec(FileSpec, TableFormat):
    """The keys of `series`, `windows`, `table` and `sequences`. Most are needed only where a file
    leaves something open."""

    target: Names | None = Field(None, description="The column to predict, or a list.")
    features: Names | None = Field(
        None, description="The columns that the network sees. Default: every usable one."
    )

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        yield from self.review_format()
        for key in ("target", "features", "known", "static", "calendar"):
            names = getattr(self, key, None) or ()
            if len(set(names)) < len(names):
                yield key_error(key, f"data `{key}` lists a name twice", "list each one once")
        if self.target == ():
            yield key_error("target", "data `target` must name at least one column")
        seen = set(self.features or ()) & set(self.target or ())
        if seen and not self.is_series:
            message = f"the target `{min(seen)}` is among the `features`, which gives it away"
            yield key_error("features", message, "remove it; to forecast, write `source: series`")


class TableSpec(ColumnsSpec):
    """A table with a row for each sample. Without a header, columns are named `0`, `1`, ..."""

    source: Literal["table"]
    target: Names = Field(description=f"The column to predict, or a list. {_AUTOENCODER}")


class SequencesSpec(ColumnsSpec):
    """Sequences of any lengths: a UEA or sktime `.ts` file, a folder of Soli `.h5` files, or a
    long table with a row for each step. A `target` that changes within a sequence is per step."""

    source: Literal["sequences"]
    id: IdNames | None = Field(
        None, description="In a table, the column that names each sequence, or a list."
    )
    time: Names | None = Field(None, description="In a table, what orders the steps.")
    max_length: Count | None = Field(None, description="Keep only the first steps, with a warning.")


class LogSpec(ColumnsSpec):
    """A log with a row for each moment. A window of rows tells the target at its last row, which
    is a class or a number. The target is never an input."""

    source: Literal["windows"]
    target: Names = Field(description="The column to predict, or a list.")
    window: Count = Field(description="Rows that the network sees.")
    stride: Count = Field(1, description="Rows from one window to the next.")
    id: IdNames | None = Field(
        None, description="The column that tells recordings apart, or a list. No window spans two."
    )
    time: Names | None = Field(
        None, description="What orders the rows. Default: found in the file. `[]` keeps its order."
    )

    @property
    def is_split_by_time(self) -> bool:
        return bool(self.split.by_time) or not self.id

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        split = self.split
        if split.group and not self.id:
            message = "a recording is held out whole, so `split.group` needs `id`"
            yield key_error("split.group", message, f"write `id: {split.group}`")
        elif split.group and split.by_time:
            message = "data `split` has both `group` and `by_time`"
            yield key_error("split.by_time", message, "remove one of them")
        elif split.shuffle and self.is_split_by_time:
            message = "windows share their rows, so they are split by time and not shuffled"
            yield key_error("split.shuffle", message, "remove it; `train.shuffle` mixes them")


class WindowedSpec(DataSpec):
    """The keys of the sources that cut a series into windows."""

    is_series = True

    window: Count = Field(description="Steps that the network sees.")
    horizon: Count = Field(1, description="Steps that it predicts.")
    lead: Count = Field(1, description="How far ahead the first of them is.")
    relative: bool = Field(
        False, description="Take a window's last value from that column's inputs and the target."
    )
    season: Count | None = Field(None, description="Its length in steps, for a second naive score.")


class MackeyGlassSpec(WindowedSpec):
    """The Mackey-Glass equation (beta 0.2, gamma 0.1, n 10), one sample per time unit."""

    source: Literal["mackey_glass"]
    window: Count = Field(10, description="Steps that the network sees.")
    length: Annotated[Count, Field(le=10_000_000)] = Field(
        12000, description="Samples to generate."
    )
    tau: float = Field(17, ge=1, le=1000, description="The delay.")


class ResampleSpec(Spec):
    """Joins the rows of each period. Days follow the wall clock, and weeks begin on Monday."""

    every: Interval = Field(
        description="A number and `s`, `min`, `h`, `d`, `w`, `mo`, `q` or `y`, such as `15min`."
    )
    how: Literal["mean", "sum", "min", "max", "last"] = Field(
        "mean", description="For numbers; text takes its last value."
    )
    empty: Literal["gap", "zero"] = Field(
        "gap", description="What a period without rows is. `zero` suits sums of sales or events."
    )


class SeriesSpec(WindowedSpec, ColumnsSpec):
    """A table with a row for each moment. Outputs are `[horizon, targets]`, flattened."""

    is_series = True

    source: Literal["series"]
    target: Names = Field(description="The column to predict, or a list.")
    time: Names | None = Field(
        None,
        description="A column, or a list such as `[Date, Time]` or `[year, month, day, hour]`. "
        "Default: found in the file. `[]` keeps the file's order.",
    )
    id: IdNames | None = Field(
        None,
        description="The column that tells many series apart, or a list such as `[store, item]`.",
    )
    resample: ResampleSpec | None = Field(None, description="Joins rows into longer periods.")
    calendar: Annotated[tuple[Cycle | Count, ...], PlainValidator(_cycles), _CYCLES_SCHEMA] = Field(
        (),
        description="Each adds a sine and a cosine, now and `lead + horizon - 1` rows later. "
        "A number is a season of that many steps.",
    )
    holidays: Text | None = Field(
        None,
        description="A country, such as `US`, or a part of one, such as `DE-BY`. Its public "
        "holidays are counted in each step, as a `known` column.",
    )
    known: Names = Field(
        (), description="Columns known in advance; also seen `lead + horizon - 1` rows later."
    )
    static: Names = Field((), description="Columns that have one value in each series.")
    pad: bool = Field(
        False,
        description="Repeat each series' first row before it, so that one row is history enough. "
        "Training then also takes windows whose horizon runs past its rows.",
    )
    recent: Count | None = Field(
        None, description="Train on only this many of each series' windows, the newest ones."
    )
    window_scale: Literal["none", "deviation", "mean"] = Field(
        "none",
        description="Measure each window's targets from the mean of its last season, in units of "
        "its own deviation or mean. This is undone on the output.",
    )
    transform: Literal["none", "log"] = Field(
        "none", description="`log` lets the layers work on the targets' logarithms."
    )
    layout: Literal["steps", "flat", "independent"] = Field(
        "steps",
        description="What the layers get: the window's steps, one `flat` vector, or a vector for "
        "each target, which is `independent` of the other targets and features.",
    )
    minimum: _Minimum | None = Field(
        None, description="No forecast is below it. A list has a number or `null` for each target."
    )

    @property
    def minimums(self) -> tuple[float | None, ...]:
        """Return the minimum of each target."""
        if isinstance(self.minimum, tuple):
            return self.minimum
        return (self.minimum,) * len(self.target)

    def changes(self, key: str) -> bool:
        """Return whether a key has another value than its default."""
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    @property
    def scales_windows(self) -> bool:
        """Return whether each window is scaled by itself, in place of each series."""
        return self.changes("window_scale") or self.changes("transform")

    @property
    def is_framed(self) -> bool:
        return self.scales_windows or self.changes("layout")

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        leaked = set(self.known) & set(self.target)
        if leaked:
            message = f"the target `{min(leaked)}` cannot be `known` in advance"
            yield key_error("known", message, "remove it from `known`")
        if both := set(self.static) & {*self.known, *self.target}:
            message = f"`{min(both)}` cannot be `static` and also a target or `known`"
            yield key_error("static", message, "remove it from `static`")
        if self.target and len(self.minimums) != len(self.target):
            message = f"data `minimum` lists {counted(len(self.minimums), 'value')}"
            message += f" for {counted(len(self.target), 'target')}"
            advice = "give one number for all, or a number or `null` for each"
            yield key_error("minimum", message, advice)
        if self.relative and self.scales_windows:
            message = "data `relative` does not go with `window_scale` or `transform`"
            yield key_error(
                "relative", message, "remove it; `window_scale` takes off the level too"
            )
        if (self.known or self.holidays) and self.window < self.horizon:
            unseen = counted(self.horizon - self.window, "step")
            message = f"the window is shorter than the horizon, so the first {unseen} ahead"
            advice = f"write `window: {self.horizon}`, with `pad: true` if the series are short"
            found = key_error("window", f"{message} cannot see what is known of them", advice)
            yield found if self.changes("layout") else replace(found, severity="warning")


_SPECS: tuple[type[DataSpec], ...] = (
    BuiltInSpec,
    MackeyGlassSpec,
    SeriesSpec,
    TableSpec,
    SequencesSpec,
    LogSpec,
    ImagesSpec,
    SoundsSpec,
    ArraysSpec,
)
SOURCES = {
    name: spec for spec in _SPECS for name in choices(spec.model_fields["source"].annotation)
}


@dataclass(frozen=True, kw_only=True)
class DataFacts:
    """What a network must fit in the data. Shapes are those of one sample."""

    input_shape: tuple[int, ...]
    sequence: bool = False
    shortest: int | None = None  # set when lengths vary
    target_shape: tuple[int, ...] = ()
    classes: tuple[str, ...] | None = None
    target_range: tuple[float, float] | None = None  # for regression, in the data's own units
    reconstructs: bool = False  # the target is the input
    largest_input: int | None = None  # if the samples are whole numbers from 0 up, and no images
    # Of a series with a framing. Each has an entry for each input, but `target_inputs`.
    input_roles: tuple[InputRole, ...] = ()
    size_inputs: tuple[int, ...] = ()  # the input whose mean in the window divides it, or -1
    target_inputs: tuple[int, ...] = ()  # where each target is among the inputs, if all are
