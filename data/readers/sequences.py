"""The `sequences` source: samples of different lengths, padded to the longest."""

from pathlib import Path

import numpy as np

from trainnet.common.errors import Diagnostic, warning
from trainnet.common.wording import counted
from trainnet.data.raw_data import Array, RawData, require_fit, require_path
from trainnet.data.readers import soli, ts_file

MEMORY_ADVICE = "set `data.max_length`, or use fewer samples"


def is_sequence_file(path: Path) -> bool:
    return path.suffix.lower() in (".ts", *soli.SUFFIXES) or bool(_soli_files(path))


def _soli_files(path: Path) -> list[Path]:
    # Names that start with a dot are the copies that macOS leaves on other systems' disks.
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    return [f for f in found if f.suffix.lower() in soli.SUFFIXES and not f.name.startswith(".")]


def read(path: Path, max_length: int | None, allows_gaps: bool, memory: int) -> RawData:
    require_path(path)
    if files := _soli_files(path):
        sequences = []
        step_labels = []
        full_lengths = []
        held = 0
        for file in files:
            frames, labels, length = soli.read(file, max_length, memory)
            held += frames.nbytes
            require_fit(str(path), held, memory, MEMORY_ADVICE)
            sequences.append(frames)
            step_labels.append(labels)
            full_lengths.append(length)
        targets = _pad(path, step_labels, memory)
    else:
        require_fit(str(path), 4 * path.stat().st_size, memory, "use fewer samples")
        sequences, targets = ts_file.read(path, allows_gaps)
        full_lengths = [len(sequence) for sequence in sequences]
        sequences = [sequence[:max_length] for sequence in sequences]
    lengths = np.array([len(sequence) for sequence in sequences], np.int32)
    inputs = _pad(path, sequences, memory)
    notes = cut_notes(path.name, full_lengths, max_length)
    keys = ("file", [str(file) for file in files]) if files else None
    return RawData.of(str(path), inputs, targets, lengths=lengths, keys=keys, warnings=notes)


def cut_notes(name: str, lengths: list[int], max_length: int | None) -> tuple[Diagnostic, ...]:
    cut = sum(length > (max_length or length) for length in lengths)
    message = (
        f"`max_length` keeps the first {max_length} steps of {counted(cut, 'longer sequence')} "
        f"in {name}; the longest has {max(lengths):,}"
    )
    return (warning("data.max_length", message),) if cut else ()


def _pad(path: Path, sequences: list[Array], memory: int) -> Array:
    """Pad the sequences into one array. The list is emptied, so that the data is not held twice."""
    shape = (len(sequences), max(map(len, sequences)), *sequences[0].shape[1:])
    require_fit(str(path), int(np.prod(shape)) * sequences[0].itemsize, memory, MEMORY_ADVICE)
    padded = np.zeros(shape, sequences[0].dtype)
    while sequences:
        sequence = sequences.pop()
        padded[len(sequences), : len(sequence)] = sequence
    return padded


def pad_to(raw_data: RawData, steps: int, step_targets: bool, memory: int) -> RawData:
    """Return the same sequences, padded to `steps`."""
    extra = steps - raw_data.row_shape[0]
    if not extra:
        return raw_data
    require_fit(raw_data.origin, raw_data.nbytes * steps // (steps - extra), memory, MEMORY_ADVICE)

    def pad(array: Array) -> Array:
        return np.pad(array, [(0, 0), (0, extra), *[(0, 0)] * (array.ndim - 2)])

    targets = raw_data.targets
    filled = raw_data.filled
    if step_targets:
        targets = pad(targets)
        filled = None if filled is None else pad(filled)
    return raw_data.with_inputs(pad(raw_data.inputs), targets=targets, filled=filled)
