"""Cuts data into folds for cross-validation, and fits each fold to its own training rows."""

from dataclasses import replace

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, warning
from trainnet.common.wording import counted, listing
from trainnet.data import fitting, gaps, log_splits, splits
from trainnet.data.dataset import Dataset, UnsplitData, describe
from trainnet.data.groups import Groups
from trainnet.data.raw_data import Array, RawData
from trainnet.data.splits import Split


def method_of(data: UnsplitData) -> str:
    """Say in a few words how the folds are made."""
    if splits.is_by_time(data.main):
        return "at successive origins"
    if data.main.groups is not None:
        return f"by {splits.group_name(data.spec.split)}"
    if data.main.log:
        return "in order of time"
    if not data.spec.split.shuffle:
        return "in the file's order"
    return "by class" if data.classes else "at random"


def fold_datasets(data: UnsplitData, count: int) -> list[Dataset]:
    """Return a data set for each fold, whose test split is the part that the fold holds out."""
    parts = _by_time(data, count) if splits.is_by_time(data.main) else _by_rows(data, count)
    return [_fitted(data, split, number) for number, split in enumerate(parts, 1)]


def rare_classes(data: UnsplitData, count: int) -> list[Diagnostic]:
    """Return a warning if some class has too few samples to occur in every fold."""
    if not data.classes or data.numbers is None or data.main.has_step_targets:
        return []
    sizes = np.bincount(data.numbers[splits.rows_to_divide(data.main)], minlength=len(data.classes))
    rare = [name for name, size in zip(data.classes, sizes, strict=True) if 0 < size < count]
    if not rare:
        return []
    message = f"some folds hold no sample of {listing(rare, 5)}, as there are fewer than {count}"
    return [warning("data", message, "fewer folds give steadier scores")]


def _by_rows(data: UnsplitData, count: int) -> list[Split]:
    """Hold out each row, or each group, in one fold. Validation is taken from the other rows."""
    main = data.main
    spec = data.spec.split
    rows = splits.rows_to_divide(main)
    if spec.train:  # it may leave some rows out
        rows = np.sort(np.concatenate(splits.divide(main, rows, spec, data.numbers)))
    fold_of = _fold_of_rows(data, rows, count)
    inner = spec.model_copy(update={"train": None, "test": 0})
    folds = []
    for fold in range(count):
        train, validation, _ = splits.divide(main, rows[fold_of != fold], inner, data.numbers)
        folds.append(splits.of_rows(main, (train, validation, rows[fold_of == fold])))
    return folds


def _fold_of_rows(data: UnsplitData, rows: Array, count: int) -> Array:
    main = data.main
    spec = data.spec.split
    classes = None if data.numbers is None else data.numbers[rows]
    groups = None if main.groups is None else Groups(main.groups[rows], classes)
    units = len(rows) if groups is None else len(groups)
    if units < count:
        kind = "sample" if groups is None else "group"
        message = f"{main.origin} has {counted(units, kind)}, which cannot fill {count:,} folds"
        raise DataError(message, help="ask for fewer with `--folds`")
    order = splits.stratified_order(units, spec.seed, None) if spec.shuffle else np.arange(units)
    if groups is not None:
        return groups.dealt(order, count)
    if main.log:
        order = np.argsort(log_splits.order_in_time(main.log, rows, classes))
    if not spec.shuffle:
        return order * count // units
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    fold_of = np.empty(units, np.intp)
    fold_of[order] = np.arange(units) % count
    return fold_of


def _by_time(data: UnsplitData, count: int) -> list[Split]:
    """Hold out successive spans, the last of which ends where the config's split does."""
    main = data.main
    spec = data.spec.split
    windows = main.windows
    assert windows
    moments = data.moments
    total = splits.moment_count(main, moments)
    train, validation, test = splits.counts_of(main.origin, total, spec)
    end = train + validation + test
    span = test
    if not (test and isinstance(spec.test, int)):  # the first fold keeps half of the rows
        span = max(min(test or end, end // (2 * count)), windows.horizon)
    folds = []
    for stop in range(end - (count - 1) * span, end + 1, span):
        start = stop - span
        past = start - (windows.lead - 1)  # the rows up to the first forecast's origin
        held = validation
        if isinstance(spec.validation, float):
            held = max(round(spec.validation * stop), windows.horizon)
        if past - held < windows.least_training_rows:
            raise DataError(
                f"{count:,} folds of {counted(span, 'row')} and a validation split of {held:,} "
                f"leave {max(past - held, 0):,} of the {end:,} rows of {main.origin} to train the "
                f"first fold on, but a window with its targets needs "
                f"{windows.least_training_rows:,}",
                help="ask for fewer with `--folds`, or lower `data.split.test` or `validation`",
                key="data.split",
            )
        bounds = [(0, past - held), (past - held, past), (start, stop)]
        folds.append(splits.between(main, moments, bounds))
    return folds


def _fitted(data: UnsplitData, split: Split, number: int) -> Dataset:
    main = _refilled(data.main, np.union1d(split.train, split.validation))
    main = replace(main, warnings=()) if main.warnings else main
    if main.columns:
        if main.timeline and main.timeline.series is not None:  # scaling overwrites the inputs
            main = main.with_inputs(main.inputs.copy())
        main, split = fitting.fit_columns(main, split, scales=data.scales_series)
    if not len(split.test):
        raise DataError(
            f"fold {number} has nothing to score: no series there has rows to train on before it",
            help="to hold out whole series, name their column in `data.split.group`",
            key="data.split",
        )
    notes = [replace(item, message=f"fold {number}: {item.message}") for item in main.warnings]
    facts = describe(main, None, data.classes, data.reconstructs)
    return Dataset(data.spec, main, None, facts, split, notes)


def _refilled(raw_data: RawData, rows: Array) -> RawData:
    """Fill the gaps in `rows` from those rows alone, where reading took the file's row before.

    Series, logs and sequences need none of this, as their gaps are filled from their own past.
    """
    if raw_data.windows or raw_data.log or raw_data.lengths is not None:
        return raw_data
    if raw_data.filled_inputs is not None:
        raw_data = raw_data.with_inputs(_filled_from(raw_data.inputs, raw_data.filled_inputs, rows))
    if raw_data.filled is not None:
        raw_data = replace(raw_data, targets=_filled_from(raw_data.targets, raw_data.filled, rows))
    return raw_data


def _filled_from(values: Array, is_gap: Array, rows: Array) -> Array:
    """Give a gap in `rows` the last value before it, or at their start the first one."""
    is_gap = is_gap.reshape(values.shape)[rows]
    latest = gaps.last_known(is_gap)
    sources = np.where(latest < 0, is_gap.argmin(0), latest)
    values = values.copy()
    values[rows] = np.take_along_axis(values[rows], sources, 0)
    return values
