"""Opens the source that a config names, and finds what a network must fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from trainnet.data import arrays, builtin, labels, mackey_glass, sequences
from trainnet.data.recording import Recording, Windows
from trainnet.data.splits import Split, settled, split
from trainnet.netcfg.errors import DataError, Diagnostic, counted
from trainnet.netcfg.fields import warning
from trainnet.netcfg.losses import LossSpec
from trainnet.netcfg.sources import DataFacts, DataSpec, FileSpec, MackeyGlassSpec

_FEW_TO_VALIDATE = 30

Fingerprint = dict[str, str]  # a config key -> the rows and digest of the data that it names


@dataclass(frozen=True)
class Dataset:
    spec: DataSpec  # with its defaults settled
    main: Recording
    test: Recording | None  # a test set of its own
    facts: DataFacts
    split: Split  # of `main`
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def sizes(self) -> dict[str, int]:
        test = self.test.rows if self.test else len(self.split.test)
        split = self.split
        return {"train": len(split.train), "validation": len(split.validation), "test": test}

    @property
    def nbytes(self) -> int:
        return self.main.nbytes + (self.test.nbytes if self.test else 0)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """Empty for the data that cannot change."""
        if not isinstance(self.spec, FileSpec):
            return {}
        parts = {"path": self.main, "test_path": self.test}
        return {key: f"{part.rows}:{part.digest()}" for key, part in parts.items() if part}

    def changes_since(self, earlier: Fingerprint) -> dict[str, str]:
        """What has changed, in words, by the key that names the file."""
        changes = {}
        for key, part in {"path": self.main, "test_path": self.test}.items():
            if part and key in earlier and earlier[key] != self.fingerprint[key]:
                rows = int(earlier[key].partition(":")[0])
                how = f"it had {counted(rows, 'row')}, and has {part.rows:,}"
                how = "its values differ" if rows == part.rows else how
                changes[key] = f"{part.origin} has changed since training: {how}"
        return changes


def open_dataset(spec: DataSpec, loss: LossSpec | None, memory: int, home: Path) -> Dataset:
    """`loss` is None when the config leaves it to the data. `memory` is the bytes that are free,
    and `home` the folder of the caches."""
    main, test = _read(spec, memory, home)
    if test and spec.split.test:
        raise DataError(
            "data `split.test` must be 0, since this folder has a test set of its own",
            help="remove it",
            key="data.split.test",
        )
    spec = settled(spec, main.rows, has_test_set=test is not None)
    classes = _classes(spec, main, loss)
    with _blaming("classes"):
        numbers = labels.encode(main, classes) if classes else None
    if test:
        _require_alike(main, test)
        if classes:
            with _blaming("test_path"):
                labels.encode(test, classes)
    # With a class at each step, the first step's stands for the sample.
    parts = split(main, spec.split, None if numbers is None else numbers[:, 0])
    dataset = Dataset(spec, main, test, describe(main, test, classes), parts)
    dataset.warnings.extend([*main.warnings, *(test.warnings if test else ())])
    dataset.warnings.extend(_doubts(dataset, loss))
    return dataset


def read_file(
    path: Path, as_sequences: bool, max_length: int | None, memory: int
) -> tuple[Recording, Recording | None]:
    """The samples, and the test set when the files bring one of their own."""
    try:
        if as_sequences:
            return sequences.read(path, max_length, memory), None
        if sequences.is_sequence_file(path):
            message = f"{path} holds sequences, not NumPy arrays"
            raise DataError(message, help="write `source: sequences`", file=path)
        return arrays.read(path, memory)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}", file=path) from error


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    """Errors in here point at this key of `data`."""
    try:
        yield
    except DataError as error:
        error.diagnostics = [replace(d, key=d.key or f"data.{key}") for d in error.diagnostics]
        raise


def _read_key(spec: FileSpec, key: str, memory: int) -> tuple[Recording, Recording | None]:
    path, max_length = Path(getattr(spec, key)), getattr(spec, "max_length", None)
    with _blaming(key):
        return read_file(path, spec.source == "sequences", max_length, memory)


def _read(spec: DataSpec, memory: int, home: Path) -> tuple[Recording, Recording | None]:
    if isinstance(spec, MackeyGlassSpec):
        series = mackey_glass.integrate(spec.length, spec.tau)[:, None]
        windows = Windows(spec.window, spec.horizon, spec.lead)
        return Recording.of("the Mackey-Glass series", series, series, windows=windows), None
    if not isinstance(spec, FileSpec):
        return builtin.read(spec.source, home, memory)
    main, test = _read_key(spec, "path", memory)
    if spec.test_path:
        whole, own_test = _read_key(spec, "test_path", memory)
        test = own_test or whole
    if test and main.lengths is not None and test.lengths is not None:
        both, steps = (main, test), max(main.row_shape[0], test.row_shape[0])
        per_step = all(part.targets.shape[1:2] == part.row_shape[:1] for part in both)
        main, test = (sequences.lengthened(part, steps, per_step, memory) for part in both)
    return main, test


def _classes(spec: DataSpec, main: Recording, loss: LossSpec | None) -> tuple[str, ...] | None:
    listed: tuple[str, ...] | None = getattr(spec, "classes", None)
    if listed or main.windows:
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


def describe(main: Recording, test: Recording | None, classes: tuple[str, ...] | None) -> DataFacts:
    shortest = [part.shortest for part in (main, test) if part and part.shortest]
    targets = None if classes else main.real_targets()
    return DataFacts(
        input_shape=main.sample_shape,
        sequence=main.windows is not None or main.lengths is not None,
        shortest=min(shortest, default=None),
        target_shape=() if main.target_shape == (1,) else main.target_shape,
        classes=classes,
        target_range=None if targets is None else (float(targets.min()), float(targets.max())),
    )


def _require_alike(main: Recording, test: Recording) -> None:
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


def _doubts(dataset: Dataset, loss: LossSpec | None) -> list[Diagnostic]:
    found, main, classes = [], dataset.main, dataset.facts.classes
    if 0 < (count := dataset.sizes["validation"]) < _FEW_TO_VALIDATE:
        message = f"the validation split has only {counted(count, 'sample')}"
        advice = f"with fewer than {_FEW_TO_VALIDATE}, the best epoch is largely picked by chance"
        found.append(warning("data.split", message, advice))
    if loss is None and classes and len(classes) > max(main.real_targets().size // 3, labels.FEW):
        message = f"the whole-number targets make {len(classes):,} classes"
        found.append(warning("data", message, "if they are amounts, write `loss: mse`"))
    if loss is None and not classes and not main.windows:
        distinct = main.distinct_targets
        if len(distinct) <= labels.FEW and labels.are_whole(distinct):
            message = f"the targets are {len(distinct)} whole numbers, and are trained as amounts"
            advice = "if they are classes, write `loss: cross_entropy`; else `loss: mse`"
            found.append(warning("data", message, advice))
    return found
