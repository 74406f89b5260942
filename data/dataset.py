"""Opens the source that a config names, and finds what a network must fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, warning
from trainnet.common.wording import counted, listing
from trainnet.data import fitting, labels, splits
from trainnet.data.columns import Columns
from trainnet.data.files import read_file
from trainnet.data.raw_data import Array, RawData, Timeline, Windows, chunks
from trainnet.data.readers import builtin, mackey_glass, sequences
from trainnet.data.series import scales
from trainnet.data.series.roles import with_roles
from trainnet.data.splits import Split
from trainnet.data.targets import fitted_to_loss, without_targets
from trainnet.netcfg.sections.data import DataFacts, DataSpec, FileSpec, MackeyGlassSpec
from trainnet.netcfg.sections.loss import LossSpec

FEW_TO_VALIDATE = 30

Fingerprint = dict[str, str]  # a config key -> the rows and digest of the data that it names


@dataclass(frozen=True)
class Dataset:
    spec: DataSpec  # with its defaults filled in
    main: RawData
    test: RawData | None  # a test set of its own
    facts: DataFacts
    split: Split  # of `main`
    warnings: list[Diagnostic] = field(default_factory=list)
    # Scalers and samples that runs have made from it, for others to use. A copy starts with none.
    derived: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def sizes(self) -> dict[str, int]:
        test = len(self.test.sample_ids) if self.test else len(self.split.test)
        split = self.split
        return {"train": len(split.train), "validation": len(split.validation), "test": test}

    @property
    def nbytes(self) -> int:
        return self.main.nbytes + (self.test.nbytes if self.test else 0)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """Return the row count and digest of each file. Built-in data cannot change, and has
        none."""
        if not isinstance(self.spec, FileSpec):
            return {}
        parts = {"path": self.main, "test_path": self.test}
        return {key: f"{part.own_rows}:{part.digest()}" for key, part in parts.items() if part}

    def changes_since(self, earlier: Fingerprint) -> dict[str, str]:
        """Describe each file that has changed, under the config key that names it."""
        changes = {}
        for key, part in {"path": self.main, "test_path": self.test}.items():
            if part and key in earlier and earlier[key] != self.fingerprint[key]:
                rows = int(earlier[key].partition(":")[0])
                if rows == part.own_rows:
                    how = "its values differ"
                else:
                    how = f"it had {counted(rows, 'row')}, and has {part.own_rows:,}"
                changes[key] = f"{part.origin} has changed since training: {how}"
        return changes


@dataclass(frozen=True)
class UnsplitData:
    """Data that is read and labelled. Nothing has been fitted to it yet."""

    spec: DataSpec  # with its defaults filled in
    main: RawData
    test: RawData | None  # a test set that came with it
    classes: tuple[str, ...] | None
    numbers: Array | None  # each row's class
    moments: Array | None  # of many series
    scales_series: bool  # each of many series gets a scale of its own

    @property
    def reconstructs(self) -> bool:
        return _reconstructs(self.spec, self.main)


def read_unsplit(
    spec: DataSpec, loss: LossSpec | None, memory: int, home: Path, columns: Columns | None = None
) -> UnsplitData:
    """Read and label the data that a config names. `open_dataset` explains the arguments."""
    for_classes = bool(getattr(spec, "classes", None) or (loss and loss.for_classes))
    spec, main, test = _read(spec, columns, for_classes, memory, home)
    if test and spec.split.test:
        raise DataError(
            "data `split.test` must be 0, since this folder has a test set of its own",
            help="remove it",
            key="data.split.test",
        )
    main = _prepared(main, spec, loss)
    test = test and _prepared(test, spec, loss)
    moments = splits.moments_of(main, spec.split)
    rows = len(main.log.starts) if main.log else splits.moment_count(main, moments)
    spec = splits.with_defaults(spec, rows, has_test_set=test is not None or spec.has_test_set)
    classes = _classes(spec, main, loss)
    with _errors_at("classes"):
        # With a class at each step, the first step's stands for the sample.
        numbers = labels.encode(main, classes)[:, 0] if classes else None
    # Centring each series would make its counts negative.
    scales_series = spec.normalize != "none" and not (loss and loss.link)
    scales_series &= not (main.windows and main.windows.are_scaled)
    return UnsplitData(spec, main, test, classes, numbers, moments, scales_series)


def open_dataset(
    spec: DataSpec, loss: LossSpec | None, memory: int, home: Path, columns: Columns | None = None
) -> Dataset:
    """Read, label and split the data that a config names. `loss` is None when the config leaves it
    to the data. `memory` is the number of free bytes, `home` is the folder of the caches, and
    `columns` are those of a trained model."""
    data = read_unsplit(spec, loss, memory, home, columns)
    spec = data.spec
    main = data.main
    test = data.test
    classes = data.classes
    parts = drawn = splits.split(main, spec.split, data.numbers, data.moments)
    if main.columns and not columns:
        main, parts = fitting.fit_columns(main, parts, scales=data.scales_series)
    elif main.columns:
        main, parts = fitting.apply_columns(main, parts)
    if isinstance(spec, FileSpec) and spec.test_path:
        with _errors_at("test_path"):
            _, whole, test = read_file(
                Path(spec.test_path), spec, main.columns, bool(classes), memory
            )
            test = scales.scale_by_series(_prepared(test or whole, spec, loss))
    if test:
        main, test = _match_shapes(main, test, memory)
        if classes:
            with _errors_at("test_path"):
                labels.encode(test, classes)
    facts = describe(main, test, classes, data.reconstructs)
    dataset = Dataset(spec, main, test, facts, parts)
    dataset.warnings.extend([*main.warnings, *(test.warnings if test else ())])
    dataset.warnings.extend(_split_warnings(data, drawn, parts))
    if 0 < len(parts.validation) < FEW_TO_VALIDATE:
        message = f"the validation split has only {counted(len(parts.validation), 'sample')}"
        advice = f"with fewer than {FEW_TO_VALIDATE}, the best epoch is largely picked by chance"
        dataset.warnings.append(warning("data.split", message, advice))
    return dataset


@contextmanager
def _errors_at(key: str) -> Iterator[None]:
    """Make the data errors of a block point at this key of `data`."""
    try:
        yield
    except DataError as error:
        error.diagnostics = [replace(d, key=d.key or f"data.{key}") for d in error.diagnostics]
        raise


def _read(
    spec: DataSpec, columns: Columns | None, for_classes: bool, memory: int, home: Path
) -> tuple[DataSpec, RawData, RawData | None]:
    if isinstance(spec, MackeyGlassSpec):
        series = mackey_glass.integrate(spec.length, spec.tau)[:, None]
        windows = Windows.of(spec)
        timeline = Timeline(edges=np.array([0, spec.length]))
        origin = "the Mackey-Glass series"
        return spec, RawData.of(origin, series, series, windows=windows, timeline=timeline), None
    if not isinstance(spec, FileSpec):
        return spec, *builtin.read(spec.source, home, memory)
    with _errors_at("path"):
        return read_file(Path(spec.path), spec, columns, for_classes, memory, spec.split.group)


def _reconstructs(spec: DataSpec, raw_data: RawData) -> bool:
    return spec.names_input_as_target and not (raw_data.columns and raw_data.columns.targets)


def _prepared(raw_data: RawData, spec: DataSpec, loss: LossSpec | None) -> RawData:
    if _reconstructs(spec, raw_data):
        return without_targets(raw_data)
    return fitted_to_loss(raw_data, loss)


def _classes(spec: DataSpec, main: RawData, loss: LossSpec | None) -> tuple[str, ...] | None:
    if _reconstructs(spec, main):
        return None
    listed: tuple[str, ...] | None = getattr(spec, "classes", None)
    if listed or (main.windows and main.targets.dtype.kind == "f"):
        return listed
    targets = main.real_targets()
    if loss is None or not isinstance(spec, FileSpec) or targets.dtype.kind in "US":
        has_classes = labels.are_labels(targets)
    else:
        has_classes = loss.for_classes and (
            labels.are_whole(targets) or len(main.distinct_targets) <= labels.FEW
        )
    classes = labels.classes_of(main) if has_classes else None
    if classes and len(classes) == 1:
        raise DataError(
            f"every label in {main.origin} is `{classes[0]}`, so there is nothing to tell apart",
            help="check the targets; to allow for other classes, list them in `data.classes`",
            key="data.path",
        )
    return classes


def describe(
    main: RawData, test: RawData | None, classes: tuple[str, ...] | None, reconstructs: bool = False
) -> DataFacts:
    shortest = [part.shortest for part in (main, test) if part and part.shortest]
    targets = None if classes or reconstructs else main.real_targets()
    target_shape = main.sample_shape if reconstructs else main.target_shape
    facts = DataFacts(
        input_shape=main.sample_shape,
        sequence=bool(main.windows or main.log) or main.lengths is not None,
        shortest=min(shortest, default=None),
        target_shape=() if target_shape == (1,) else target_shape,
        classes=classes,
        target_range=None if targets is None else (float(targets.min()), float(targets.max())),
        reconstructs=reconstructs,
        largest_input=_largest_input([main, test] if test else [main]),
    )
    return with_roles(facts, main.columns) if main.windows and main.columns else facts


def _largest_input(parts: list[RawData]) -> int | None:
    """Return the largest input, or None unless all could be the numbers that an embedding takes."""
    largest = 0
    for part in parts:
        if part.windows or len(part.row_shape) > 2:
            return None
        ids = part.sample_ids
        for some in (ids[:1], *chunks(ids, part.row_size)):  # the first sample seldom passes
            values = part.real_inputs(some)
            is_whole = values.dtype.kind != "f" or labels.are_whole(values)
            if not is_whole or values.min() < 0:
                return None
            largest = max(largest, int(values.max()))
    return largest


def _match_shapes(main: RawData, test: RawData, memory: int) -> tuple[RawData, RawData]:
    """Check that the test set has the main data's shapes, and pad their sequences to one length."""
    if main.lengths is not None and test.lengths is not None:
        both = (main, test)
        steps = max(main.row_shape[0], test.row_shape[0])
        per_step = all(part.targets.shape[1:2] == part.row_shape[:1] for part in both)
        per_step = main.columns.per_step if main.columns else per_step
        main, test = (sequences.pad_to(part, steps, per_step, memory) for part in both)
    require_samples(test)
    for name, ours, theirs in (
        ("samples", main.sample_shape, test.sample_shape),
        ("targets", main.target_shape or (1,), test.target_shape or (1,)),
    ):
        if ours != theirs:
            raise DataError(
                f"the {name} of {test.origin} are {list(theirs)}, but those of {main.origin} "
                f"are {list(ours)}",
                help="give both the same shape; pad sequences to the same number of steps",
                key="data.test_path",
            )
    if (main.targets.dtype.kind in "US") != (test.targets.dtype.kind in "US"):
        message = f"only one of {main.origin} and {test.origin} has words as its targets"
        raise DataError(message, key="data.test_path")
    return main, test


def require_samples(raw_data: RawData) -> None:
    if raw_data.windows and not len(raw_data.sample_ids):
        raise DataError(
            f"{raw_data.origin} has {counted(raw_data.own_rows, 'row')}, but a window with its "
            f"targets needs {raw_data.windows.least_rows:,}, unbroken and in one series",
            file=raw_data.origin,
        )


def _split_warnings(data: UnsplitData, drawn: Split, kept: Split) -> Iterator[Diagnostic]:
    """Warn of a part that lost all its series, and of classes that groups keep from training."""
    for part in splits.PARTS:
        if len(getattr(drawn, part)) and not len(getattr(kept, part)):
            message = f"the {part} split is empty: no series there has rows in the training split"
            advice = "to hold out whole series, name their column in `data.split.group`"
            yield warning("data.split", message, advice)
    yield from _untested_series(data.main, kept)
    yield from _untrained_classes(data, drawn)


def _untrained_classes(data: UnsplitData, split: Split) -> Iterator[Diagnostic]:
    main = data.main
    if not data.classes or data.numbers is None or main.has_step_targets:
        return
    if main.groups is not None:
        trained = data.numbers[np.isin(main.groups, main.groups[split.train])]
    elif main.log:
        trained = data.numbers[split.train]
    else:
        return
    names = listing((data.classes[number] for number in np.setdiff1d(data.numbers, trained)), 5)
    if names and main.groups is not None:
        message = f"no group in the training split has a sample of {names}"
        yield warning("data.split.group", message, "try another `data.split.seed`")
    elif names:
        message = f"no window of {names} is left to train on, as each overlaps a held-out one"
        yield warning("data.window", message, "use a shorter window")


def _untested_series(main: RawData, split: Split) -> Iterator[Diagnostic]:
    """Warn of the series that a split by time trains on, but does not test."""
    timeline = main.timeline
    if not (timeline and len(split.test) and splits.is_by_time(main)) or timeline.series is None:
        return
    is_left_out = np.ones(len(timeline.names), bool)
    if not (main.windows and main.windows.pad):  # the others are named as skipped
        is_left_out = np.bincount(timeline.series[split.train], minlength=len(timeline.names)) > 0
    is_left_out[timeline.series[split.test]] = False
    if names := [timeline.names[at] for at in np.flatnonzero(is_left_out)]:
        message = f"the test scores leave out {len(names):,} of {len(timeline.names):,} series"
        advice = "they end too early or are too short; `data.split.by_series: true` tests each "
        advice += "series on its own last rows"
        yield warning("data.split", f"{message}: {listing(names, 20)}", advice)


def doubts_about_default_loss(dataset: Dataset) -> Iterator[Diagnostic]:
    """Warn if whole-number targets may not be what a config without `loss` takes them for."""
    main = dataset.main
    if classes := dataset.facts.classes:
        if len(classes) > max(main.real_targets().size // 3, labels.FEW):
            message = f"the whole-number targets make {len(classes):,} classes"
            yield warning("data", message, "if they are amounts, write `loss: mse`")
        return
    if main.windows or dataset.facts.reconstructs:
        return
    if not labels.are_whole(main.real_targets()[:1000]):  # this spares most amounts the sorting
        return
    distinct = main.distinct_targets
    if len(distinct) <= labels.FEW and labels.are_whole(distinct):
        message = f"the targets are {len(distinct)} whole numbers, and are trained as amounts"
        advice = "if they are classes, write `loss: cross_entropy`; else `loss: mse`"
        if main.targets[0].size > 1 and set(distinct) == {0, 1}:
            advice = "if they are labels, write `loss: binary_cross_entropy`; else `loss: mse`"
        yield warning("data", message, advice)
