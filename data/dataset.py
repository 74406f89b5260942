"""Opens the source that a config names, and finds what a network must fit."""

from dataclasses import dataclass, field
from pathlib import Path

from trainnet.data import arrays, idx, labels, mackey_glass
from trainnet.data.recording import Recording, Windows
from trainnet.data.splits import Split, split
from trainnet.netcfg.errors import DataError, Diagnostic, counted
from trainnet.netcfg.fields import warning
from trainnet.netcfg.losses import LossSpec
from trainnet.netcfg.sources import ArraysSpec, DataFacts, DataSpec, MackeyGlassSpec

_MNIST = Path(__file__).with_name("mnist_files")
_FEW_TO_VALIDATE = 30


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


def open_dataset(spec: DataSpec, loss: LossSpec | None, memory: int) -> Dataset:
    """`loss` is None when the config leaves it to the data. `memory` is the bytes that are free."""
    main, test = _read(spec, memory)
    if test and spec.split.test:
        raise DataError(
            "data `split.test` must be 0, since this folder has a test set of its own",
            help="remove it",
            key="data.split.test",
        )
    spec = spec.with_defaults(has_test_set=test is not None)
    classes = _classes(spec, main, loss)
    numbers = labels.encode(main, classes) if classes else None
    if test:
        _require_alike(main, test)
        if classes:
            labels.encode(test, classes)
    one_each = numbers[:, 0] if numbers is not None and numbers.shape[1] == 1 else None
    parts = split(main, spec.split, one_each)
    dataset = Dataset(spec, main, test, describe(main, test, classes), parts)
    dataset.warnings.extend(_doubts(dataset, loss))
    return dataset


def read_arrays(path: str, key: str | None, memory: int) -> tuple[Recording, Recording | None]:
    try:
        return arrays.read(Path(path), memory)
    except DataError as error:
        first = error.diagnostics[0]
        raise DataError(first.message, help=first.help, key=key, file=first.file) from error


def _read(spec: DataSpec, memory: int) -> tuple[Recording, Recording | None]:
    if isinstance(spec, MackeyGlassSpec):
        series = mackey_glass.integrate(spec.length, spec.tau)[:, None]
        windows = Windows(spec.window, spec.horizon, spec.lead)
        return Recording.of("the Mackey-Glass series", series, series, windows=windows), None
    if isinstance(spec, ArraysSpec):
        main, test = read_arrays(spec.path, "data.path", memory)
        if spec.test_path:
            whole, own_test = read_arrays(spec.test_path, "data.test_path", memory)
            test = own_test or whole
        return main, test
    files = idx.find(_MNIST)
    digits, test = (idx.read_recording(files, p, memory, lazily=True) for p in ("train", "test"))
    if digits is None:
        raise DataError(f"MNIST is missing from {_MNIST}", help="install trainnet again")
    return digits, test


def _classes(spec: DataSpec, main: Recording, loss: LossSpec | None) -> tuple[str, ...] | None:
    listed: tuple[str, ...] | None = getattr(spec, "classes", None)
    if listed or main.windows:
        return listed
    targets = main.real_targets()
    if loss is None or spec.source != "arrays" or targets.dtype.kind in "US":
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
