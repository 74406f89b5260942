"""A picture of a digit or a garment, made to look like those of MNIST and Fashion-MNIST: light on
black, cut to the figure, and centred."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageFilter

from trainnet.common.arithmetic import ceil_div
from trainnet.common.errors import DataError
from trainnet.data.media import pictures
from trainnet.data.raw_data import Array

_WORKING_SIDE = 280
_COARSE_SIDE = 56
_MOST_PATCHES = 20
_DIGIT_BOX = 20
_SIDE = 28
SHAPE = (1, _SIDE, _SIDE)
_STROKE = 2.2  # pixels of 28, the usual width in MNIST
_INK = 0.3  # of the strongest


@dataclass
class Sketcher:
    is_digit: bool
    inverted: list[str] = field(default_factory=list)

    def __call__(self, source: pictures.Picture) -> Array:
        picture = pictures.load_upright(source, False, _WORKING_SIDE)
        picture.thumbnail((_WORKING_SIDE, _WORKING_SIDE), Image.Resampling.BOX)
        pixels = np.asarray(picture, np.float32)
        if pixels.min() == pixels.max():
            raise DataError(f"cannot read the picture {pictures.name_of(source)}: it is blank")
        pixels = _inside_margin(pixels) if self.is_digit else pixels
        if not self.is_digit:
            background = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]  # the corners
        elif pixels.size > 400:
            background = pixels
        else:
            background = np.concatenate(_sides(pixels))
        paper = float(np.median(background))
        if paper - pixels.min() > pixels.max() - paper:
            self.inverted.append(pictures.name_of(source))
            pixels = 255 - pixels
            paper = 255 - paper
        if pixels.shape != (_SIDE, _SIDE) or paper > 0:
            pixels = self._center(self._ink(pixels, paper))
        return np.rint(pixels).astype(np.uint8).reshape(SHAPE)

    def _ink(self, pixels: Array, paper: float) -> Array:
        """Return the strength of the ink at each pixel, from 0 to 1."""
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

    def _center(self, ink: Array) -> Array:
        ink = ink * _figure(ink > _INK) if self.is_digit else ink
        ink = ink / max(ink.max(), 1e-6)
        is_ink = ink > (_INK if self.is_digit else _INK / 3)
        if not is_ink.any():
            return np.zeros((_SIDE, _SIDE))
        box = _box(is_ink)
        figure = _picture(ink[box] * 255)
        side = _DIGIT_BOX if self.is_digit else _SIDE
        if self.is_digit:
            figure = _thicken(figure, is_ink[box])
        factor = side / max(figure.size)
        width, height = (max(round(size * factor), 1) for size in figure.size)
        small = np.asarray(figure.resize((width, height), Image.Resampling.LANCZOS), np.float32)
        middle = [(height - 1) / 2, (width - 1) / 2]
        if self.is_digit and small.any():  # MNIST centres the mass
            middle = [np.average(places, weights=small) for places in np.indices(small.shape)]
        top, left = (
            int(np.clip(round(_SIDE / 2 - at), 0, _SIDE - size))
            for at, size in zip(middle, small.shape, strict=True)
        )
        canvas = np.zeros((_SIDE, _SIDE), np.float32)
        canvas[top : top + height, left : left + width] = small * (255 / max(small.max(), 1))
        return canvas


def _patches(is_set: Array) -> list[Array]:
    """Return a mask for each connected part of a mask, largest first. Parts that nearly touch are
    one."""
    step = ceil_div(max(is_set.shape), _COARSE_SIDE)
    padded = np.pad(is_set, [(0, -size % step) for size in is_set.shape])
    coarse = padded.reshape(padded.shape[0] // step, step, -1, step).any((1, 3))
    marks = np.arange(1, coarse.size + 1).reshape(coarse.shape) * coarse
    before = None
    while before is None or (marks != before).any():
        around = np.lib.stride_tricks.sliding_window_view(np.pad(marks, 1), (3, 3))
        before = marks
        marks = around.max((2, 3)) * coarse
    fine = np.kron(marks, np.ones((step, step), int))[: is_set.shape[0], : is_set.shape[1]] * is_set
    numbers, sizes = np.unique(fine[is_set], return_counts=True)
    return [fine == number for number in numbers[np.argsort(-sizes, kind="stable")][:_MOST_PATCHES]]


def _sides(pixels: Array) -> list[Array]:
    return [pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]


def _box(mask: Array) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    return np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _inside_margin(pixels: Array) -> Array:
    """Cut away the page around a picture, which a plot or a screenshot shows as a panel of the
    other shade."""
    is_other = np.abs(pixels - pixels[0, 0]) > np.ptp(pixels) / 2
    if pixels.size <= 4 * _SIDE**2 or not is_other.any():
        return pixels
    panel = _patches(is_other)[0]
    box = _box(panel)
    rim = min(side.mean() for side in _sides(panel[box]))
    inner = pixels[box][2:-2, 2:-2]
    is_panel = rim > 0.9 and panel[box].mean() > 0.5 and inner.size > pixels.size / 8
    return inner if is_panel and np.ptp(inner) > np.ptp(pixels) / 4 else pixels


def _figure(is_ink: Array) -> Array:
    """Return a mask of the digit, without specks and without the dark edge of a scan."""

    def is_edge(patch: Array) -> bool:
        return bool(max(side.mean() for side in _sides(patch)) > 0.6)

    patches = _patches(is_ink)
    patches = [patch for patch in patches if not is_edge(patch)] or patches
    kept = np.zeros(is_ink.shape, np.uint8)
    for patch in patches:
        kept[patch] = patch.sum() > patches[0].sum() / 12
    return np.asarray(_picture(kept).filter(ImageFilter.MaxFilter(9)))  # with its soft outline


def _picture(pixels: Array) -> Image.Image:
    return Image.fromarray(np.rint(pixels).astype(np.uint8))


def _thicken(figure: Image.Image, is_ink: Array) -> Image.Image:
    """Thicken the strokes, since a pen's line would all but vanish at 20 pixels."""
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
