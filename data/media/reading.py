"""Reads many pictures or sounds into one array, for training or for a trained model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, note
from trainnet.common.wording import byte_size, comma_list, counted
from trainnet.data import labels
from trainnet.data.media.folders import find_layout
from trainnet.data.media.listing import MEDIA, PICTURES, SOUNDS, Labelled, Layout, Medium
from trainnet.data.raw_data import Array, RawData, require_fit
from trainnet.netcfg.sections.data import ImagesSpec, MediaSpec, SoundsSpec

if TYPE_CHECKING:
    from trainnet.data.media.pictures import Fitter, Picture, Shape

S = TypeVar("S", bound=MediaSpec)
T = TypeVar("T")
Reader = Callable[[str, Sequence[Any]], RawData]  # from a name for messages, and the files

_NAMED = 10  # damaged files in one message
_MEMORY_FRACTION = 0.5  # the most of the free memory that decoded pictures take


class _Decoding:
    """Decodes files one by one, and keeps the errors, so that all are reported at once."""

    def __init__(self, origin: str, medium: Medium, may_drop: bool) -> None:
        self.origin = origin
        self.medium = medium
        self.may_drop = may_drop
        self.names: list[str] = []  # of the files that were decoded
        self._failures: dict[str, Diagnostic] = {}

    def each(self, files: Sequence[T], decode: Callable[[T], Array]) -> Iterator[Array]:
        for number, file in enumerate(files):
            name = str(file if isinstance(file, Path) else number)
            try:
                values = decode(file)
            except DataError as error:
                self._failures[name] = error.diagnostics[0]
            else:
                self.names.append(name)
                yield values
        self._require_enough()

    def enter(self, files: Sequence[Path], failures: dict[int, DataError]) -> None:
        """Take the outcome of files that were decoded elsewhere. `failures` goes by place."""
        self.names = [str(file) for place, file in enumerate(files) if place not in failures]
        self._failures = {str(files[at]): error.diagnostics[0] for at, error in failures.items()}
        self._require_enough()

    def _require_enough(self) -> None:
        if self._failures and not (self.may_drop and self.names):
            raise self._error()

    def _error(self) -> DataError:
        first = next(iter(self._failures.values()))
        message = first.message
        advice = first.help
        if len(self._failures) > 1:
            message = f"cannot read {self._damaged()}. The first: {message.rpartition(': ')[2]}"
        if self.names:
            advice = "mend or remove such files; in training, `data.missing: drop` leaves them out"
        return DataError(message, help=advice, file=first.file)

    def _damaged(self) -> str:
        count = counted(len(self._failures), self.medium.noun)
        return f"{count}: {comma_list(self._failures, _NAMED)}"

    def raw_data(self, x: Array, lengths: Array | None = None) -> RawData:
        """Return the decoded samples. Their targets are all 0."""
        notes = (
            (note(f"could not read, and left out, {self._damaged()}"),) if self._failures else ()
        )
        keys = "file", self.names
        return RawData.of(
            self.origin, x, np.zeros(len(x)), lengths=lengths, keys=keys, warnings=notes
        )


def picture_reader(fitter: "Fitter", may_drop: bool, memory: int) -> Reader:
    """Return a reader that keeps the pictures in memory, or in a cache if they are too many."""
    in_memory = memory_reader(fitter, fitter.shape, fitter.dtype, may_drop, memory)
    room = _MEMORY_FRACTION * memory  # for the samples and their test set together

    def read(origin: str, files: Sequence[Any]) -> RawData:
        nonlocal room
        needed = len(files) * fitter.nbytes
        if needed <= room or not all(isinstance(file, Path) for file in files):
            room -= needed
            return in_memory(origin, files)
        from trainnet.data.media.cache import PictureCache

        cache = PictureCache(origin, files, fitter)
        x, failures = cache.load()
        decoding = _Decoding(origin, PICTURES, may_drop)
        decoding.enter(files, failures)
        message = (
            f"{byte_size(needed)} of decoded pictures are too much for memory, so they are kept in "
            f"{cache.folder}"
        )
        return decoding.raw_data(x).with_notes([note(message)])

    return read


def memory_reader(
    fit: "Callable[[Picture], Array]", shape: "Shape", dtype: str, may_drop: bool, memory: int
) -> Reader:
    def read(origin: str, files: Sequence[Any]) -> RawData:
        needed = len(files) * prod(shape) * np.dtype(dtype).itemsize
        require_fit(origin, needed, memory, "lower `data.size`, or use fewer pictures")
        x = np.empty((len(files), *shape), dtype)
        decoding = _Decoding(origin, PICTURES, may_drop)
        for place, pixels in enumerate(decoding.each(files, fit)):
            x[place] = pixels
        return decoding.raw_data(x[: len(decoding.names)])

    return read


def sound_reader(spec: SoundsSpec, memory: int) -> Reader:
    from trainnet.data.media import sounds

    def read(origin: str, files: Sequence[Any]) -> RawData:
        headers = sounds.read_headers(files)
        longest = max((header.seconds for header in headers.values()), default=0)
        shape = len(files), sounds.frame_count(longest, spec), spec.bands
        require_fit(
            origin, 8 * prod(shape), memory, "lower `data.max_seconds`, or use fewer sounds"
        )
        decoding = _Decoding(origin, SOUNDS, spec.missing != "error")
        decoded = list(decoding.each(files, lambda file: sounds.spectrogram(file, spec)))
        lengths = np.array([len(frames) for frames in decoded], np.int32)
        x = np.zeros((len(decoded), lengths.max(), spec.bands), np.float32)
        for place, frames in enumerate(decoded):
            x[place, : len(frames)] = frames
        return decoding.raw_data(x, lengths).with_notes(sounds.settled(spec, headers)[1])

    return read


def read_labelled(origin: str, files: Labelled, as_amounts: bool, reader: Reader) -> RawData:
    raw_data = reader(origin, list(files))
    assert raw_data.keys
    written = [files[Path(str(name))] for name in raw_data.keys[1]]
    targets = np.array(written, np.float64) if as_amounts else labels.as_array(written)
    return replace(raw_data, targets=targets)


def read_source(
    path: Path, spec: S, for_classes: bool, memory: int
) -> tuple[S, RawData, RawData | None]:
    """Return the spec with the defaults that the files decide, the samples, and any test set.

    A validation set that comes with the data is the last `validation_rows` of the samples.
    """
    layout = find_layout(path, MEDIA[spec.source], spec, spec.classes or (), memory)
    train, validation, test = parts_in_use(layout, spec)
    spec, reader, notes = _settled(spec, [*train, *validation], memory)
    as_amounts = layout.are_amounts and not for_classes
    main = read_labelled(str(path), train | validation, as_amounts, reader)
    main = main.with_notes([*layout.notes, *notes])
    assert main.keys
    count = sum(Path(str(name)) in validation for name in main.keys[1])
    if count:
        held_out = count if spec.split.validation else 0  # a refit trains on them
        split = spec.split.model_copy(update={"validation": held_out})
        spec = spec.model_copy(update={"own_validation": True, "split": split})
        main = replace(main, validation_rows=count)
    elif "validation" in layout.parts and test is not layout.parts["validation"]:
        message = f"the validation set in {path} is not used; `data.own_validation: true` uses it"
        main = main.with_notes([note(message)])
    if not test:
        return spec, main, None
    return spec, main, read_labelled(f"the test set of {path}", test, as_amounts, reader)


def parts_in_use(layout: Layout, spec: MediaSpec) -> tuple[Labelled, Labelled, Labelled]:
    """Return the files to train on, to validate on and to test on. The last two may be empty.

    Without a test set, the validation set serves as one: a score needs samples that chose nothing.
    """
    validation = layout.parts.get("validation", {})
    test = layout.parts.get("test", {})
    validates = spec.own_validation
    if validates is None:
        validates = bool(test) and not spec.split.given("validation")
    if validates:
        return layout.parts["train"], validation, test
    return layout.parts["train"], {}, test or validation


def _settled(spec: S, files: list[Path], memory: int) -> tuple[S, Reader, list[Diagnostic]]:
    if isinstance(spec, SoundsSpec):
        from trainnet.data.media import sounds

        heard, _ = sounds.settled(spec, sounds.read_headers(files))
        return spec.model_copy(update=dict(heard)), sound_reader(heard, memory), []
    from trainnet.data.media import pictures

    assert isinstance(spec, ImagesSpec)
    seen, notes = pictures.settled(spec, pictures.read_headers(files))
    if problem := next(seen.review_pictures(), None):
        raise DataError(problem.message, help=problem.help, key=f"data.{problem.key}")
    reader = picture_reader(pictures.Fitter.of(seen), spec.missing != "error", memory)
    return spec.model_copy(update=dict(seen)), reader, notes
