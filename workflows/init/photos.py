"""Tells photos from other pictures, such as digits, drawings and spectrograms.

Weights that were trained on photos help only with pictures that resemble them.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from trainnet.common.arithmetic import ceil_div
from trainnet.common.errors import DataError
from trainnet.data.media.pictures import Fitter, Header
from trainnet.data.raw_data import Array

_LOOKED_AT = 48  # pictures, spread over the data set
_SIDE = 64  # that they are looked at in; a smaller picture has too little detail for a backbone
_MANY_COLORS = 200  # of 4,096; a colour map runs through fewer than 100
_FLAT = 0.5  # of a picture, in one shade
_SMOOTH = 0.6  # correlation of neighbouring pixels
_BANDED = 0.6  # of a picture's variance, in the means of its rows and columns


def why_no_photos(headers: dict[Path, Header]) -> str | None:
    """Return what sets these pictures apart from photos, or None if they look like photos."""
    if np.median([min(header.size) for header in headers.values()]) < _SIDE:
        return "they are small"
    if np.median([header.depth for header in headers.values()]) > 8:
        return "they have more than 8 bits"
    pictures = _some_of(list(headers))
    if _color_count(pictures) >= _MANY_COLORS:
        return None
    grey = pictures.mean(1)
    if np.median([_flat_part(picture) for picture in grey]) > _FLAT:
        return "they are mostly one flat shade"
    centered = grey - grey.mean((1, 2), keepdims=True)
    variance = np.maximum(centered.var((1, 2)), 1e-9)
    neighbours = (centered[:, 1:, 1:] * centered[:, :-1, :-1]).mean((1, 2))
    if np.median(neighbours / variance) < _SMOOTH:
        return "they have few colours, and are speckled or finely striped"
    bands = centered.mean(1).var(1) + centered.mean(2).var(1)
    if np.median(bands / variance) > _BANDED:
        return "they have few colours, and run in bands along their axes"
    return None


def _some_of(files: list[Path]) -> Array:
    """Return some pictures as [count, 3, side, side]. Their margins may hold a plot's axes."""
    fit = Fitter((3, _SIDE, _SIDE), resize=_SIDE * 4 // 3)
    pictures = []
    for file in files[:: ceil_div(len(files), _LOOKED_AT)]:
        with suppress(DataError):  # reported when all are read
            pictures.append(fit(file))
    return np.array(pictures or np.zeros((1, *fit.shape)), np.uint8)


def _color_count(pictures: Array) -> int:
    """Count the colours, at 16 levels a channel, that make up 95% of all but the commonest."""
    red, green, blue = np.moveaxis(pictures.astype(np.int64) // 16, 1, 0)
    counts = np.sort(np.bincount((256 * red + 16 * green + blue).ravel()))[-2::-1]
    return int(np.searchsorted(np.cumsum(counts), 0.95 * counts.sum()))


def _flat_part(grey: Array) -> float:
    """Return the largest fraction of a picture that lies within 8 of its 256 levels."""
    counts = np.bincount(grey.astype(np.int64).ravel(), minlength=256)
    return float(np.convolve(counts, np.ones(8)).max() / grey.size)
