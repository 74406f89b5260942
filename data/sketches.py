"""A picture of a digit or a garment, made to look like those of MNIST and Fashion-MNIST: light on
black, cut to the figure, and centred."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from trainnet.data import pictures
from trainnet.data.recording import Array
from trainnet.netcfg.errors import DataError

_WORKING_SIDE = 280
_DIGIT_BOX, _SIDE = 20, 28
_STROKE = 2.2  # pixels of 28, the usual width in MNIST
_INK = 0.3  # of the strongest


@dataclass
class Sketcher:
    is_digit: bool
    inverted: list[Path] = field(default_factory=list)

    def __call__(self, path: Path, shape: pictures.Shape) -> Array:
        picture = pictures.upright(path, False, (_WORKING_SIDE, _WORKING_SIDE))
        picture.thumbnail((_WORKING_SIDE, _WORKING_SIDE), Image.Resampling.BOX)
        pixels = np.asarray(picture, np.float32)
        if pixels.min() == pixels.max():
            raise DataError(f"the picture {path} is blank", file=path)
        corners = [pixels[rows, columns] for rows in (0, -1) for columns in (0, -1)]
        rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
        paper = float(np.median(pixels if self.is_digit and pixels.size > 400 else rim))
        paper = paper if self.is_digit else float(np.median(corners))
        if paper - pixels.min() > pixels.max() - paper:
            self.inverted.append(path)
            pixels, paper = 255 - pixels, 255 - paper
        if pixels.shape != (_SIDE, _SIDE) or paper > 0:
            pixels = self._centred(self._ink(pixels, paper))
        return np.rint(pixels).astype(np.uint8).reshape(shape)

    def _ink(self, pixels: Array, paper: float) -> Array:
        """From 0 to 1."""
        background: Array | float = paper
        if self.is_digit and paper > 0 and min(pixels.shape) > 2 * _SIDE:
            # A photo's light is uneven. What is left of it without the strokes is the paper.
            small = _picture(pixels).resize((_SIDE, _SIDE), Image.Resampling.BOX)
            small = small.filter(ImageFilter.MinFilter(9)).filter(ImageFilter.MaxFilter(9))
            background = np.asarray(small.resize(pixels.shape[::-1], Image.Resampling.BILINEAR))
        ink = np.maximum(pixels - background, 0)
        ink = ink / max(ink.max(), 1)
        cleaned: Array = np.where(ink > _INK / 3, ink, 0) if paper > 0 else ink
        return cleaned

    def _centred(self, ink: Array) -> Array:
        is_ink = ink > (_INK if self.is_digit else _INK / 3)
        rows, columns = (np.flatnonzero(is_ink.any(axis)) for axis in (1, 0))
        if not len(rows):
            return np.zeros((_SIDE, _SIDE))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        figure, side = _picture(ink[box] * 255), _DIGIT_BOX if self.is_digit else _SIDE
        if self.is_digit:
            figure = _thickened(figure, is_ink[box])
        factor = side / max(figure.size)
        width, height = (max(round(size * factor), 1) for size in figure.size)
        small = np.asarray(figure.resize((width, height), Image.Resampling.LANCZOS), np.float32)
        middle = [(height - 1) / 2, (width - 1) / 2]
        if self.is_digit and small.any():  # MNIST centres the mass
            middle = [np.average(places, weights=small) + 0.0 for places in np.indices(small.shape)]
        top, left = (
            int(np.clip(round(_SIDE / 2 - at), 0, _SIDE - size))
            for at, size in zip(middle, small.shape, strict=True)
        )
        canvas = np.zeros((_SIDE, _SIDE), np.float32)
        canvas[top : top + height, left : left + width] = small * (255 / max(small.max(), 1))
        return canvas


def _picture(pixels: Array) -> Image.Image:
    return Image.fromarray(np.rint(pixels).astype(np.uint8))


def _thickened(figure: Image.Image, is_ink: Array) -> Image.Image:
    """A pen's line would all but vanish at 20 pixels."""
    padded = np.pad(is_ink, 1)
    outline = sum(np.diff(padded, axis=axis).sum() for axis in (0, 1))
    stroke = 2.5 * is_ink.sum() / outline  # steps make a slanted outline a quarter longer
    reach = round((_STROKE * max(figure.size) / _DIGIT_BOX - stroke) / 2)
    if reach < 1:
        return figure
    figure = _picture(np.pad(np.asarray(figure), reach))
    for _ in range(reach):
        figure = figure.filter(ImageFilter.MaxFilter(3))
    return figure
