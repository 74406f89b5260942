"""Soli radar recordings: an HDF5 file for each gesture, with `ch0` to `ch3` as [frames, 1024]
and a `label` for each frame."""

from pathlib import Path
from typing import Any

import numpy as np

from trainnet.common.errors import DataError
from trainnet.common.extras import require_extra
from trainnet.data.raw_data import LARGEST, Array, require_fit

SUFFIXES = (".h5", ".hdf5")
FRAME = (4, 32, 32)
_CHANNELS = [f"ch{number}" for number in range(FRAME[0])]


def read(path: Path, max_length: int | None, memory: int) -> tuple[Array, Array, int]:
    """Return the frames that are kept, their labels, and the number of frames in the file."""
    require_extra("h5", "reading `.h5` files", DataError)
    import h5py

    try:
        with h5py.File(path, "r") as file:
            *channels, label = (_dataset(h5py, file, name, path) for name in (*_CHANNELS, "label"))
            frames = len(label)
            if not frames or label.size != frames:
                raise _format_error(
                    path, f"`label` is {list(label.shape)}, not a class for each frame"
                )
            for name, channel in zip(_CHANNELS, channels, strict=True):
                if channel.shape not in ((frames, FRAME[1] * FRAME[2]), (frames, *FRAME[1:])):
                    raise _format_error(
                        path, f"`{name}` is {list(channel.shape)}, not [{frames}, 1024]"
                    )
            kept = min(frames, max_length or frames)
            require_fit(str(path), 2 * kept * 4 * int(np.prod(FRAME)), memory)
            x = np.stack([channel[:kept] for channel in channels], 1).reshape(kept, *FRAME)
            labels = label[:kept].reshape(kept)
    except (OSError, KeyError, RuntimeError) as error:
        raise DataError(
            f"{path} is not a whole HDF5 file: {error}", help="copy it again", file=path
        ) from error
    if not (np.abs(x) <= LARGEST).all():
        raise _format_error(path, "a frame holds a value that is not finite")
    if not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise _format_error(path, "a label is not a whole number")
    return x.astype(np.float32, copy=False), labels.astype(np.int64), frames


def _dataset(h5py: Any, file: Any, name: str, path: Path) -> Any:
    stored = next((key for key in file if key.lower() == name), None)
    if stored is None:
        raise _format_error(path, f"there is no `{name}`")
    is_here = isinstance(file.get(stored, getlink=True), h5py.HardLink)
    item = file[stored] if is_here else None
    if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:
        raise _format_error(path, f"`{name}` is not an array stored in this file")
    if not item.shape or item.dtype.kind not in "iuf":
        raise _format_error(path, f"`{name}` is not an array of numbers")
    return item


def _format_error(path: Path, problem: str) -> DataError:
    return DataError(
        f"in {path}, {problem}",
        help="a Soli file has `ch0` to `ch3`, each [frames, 1024], and `label`",
        file=path,
    )
