"""The ops that augment a training batch, and the random numbers that the host draws for them.

Each change takes some columns of the feed's `draws`. A sample's numbers depend only on the seed,
the epoch and its place in the epoch, so resuming and ranks change nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trainnet.backends import hashing, ops
from trainnet.backends.interface import Array
from trainnet.backends.ops import Gather, Op, Tensor
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.augment import MOVING_KEYS, AugmentSpec
from trainnet.network.builder import Builder

_MOST_ASPECT_RATIO = 4 / 3  # of a random crop
_NOISE_KEYS = 1 << 24  # float32 holds every whole number below it
_LONGEST_SHIFT = 1 << 30  # a step's number plus this still fits int32

Uniforms = Callable[[int, str], Array]  # from a count and a use, to [count, samples] from 0 to 1


@dataclass(frozen=True)
class _Changes:
    """The ops that a config's augmentation needs, in the order that they run."""

    recolors: bool
    warps: bool
    blends: bool
    jitters: bool
    corrupts: bool  # an autoencoder's noise comes last, so that its target is free of it

    @classmethod
    def of(cls, config: Config) -> "_Changes":
        assert config.augment
        keys = set(config.augment.keys_in_use)
        is_image = len(config.input.dims) == 3
        corrupts = config.reconstructs and "noise" in keys
        if corrupts:
            keys.remove("noise")
        return cls(
            recolors="color" in keys,
            warps=is_image and bool(keys.intersection(MOVING_KEYS)),
            blends="blend" in keys,
            jitters=bool(keys & {"scale", "noise"}) or ("shift" in keys and not is_image),
            corrupts=corrupts,
        )


def emit_augmentation(
    builder: Builder, config: Config, gather: Gather, x: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Emit the ops that augment x.

    Return their result, what an autoencoder should make of it, and the table that `draw` fills.
    """
    assert config.augment
    changes = _Changes.of(config)
    columns = draw(config, epoch=0, start=0, count=1).shape[1]
    draws = builder.named("draws", *gather.order.shape, columns)
    first = 0

    def emit(kind: type[ops.Augmentation], **own: object) -> None:
        nonlocal x, first
        y = builder.temporary(*x.shape)
        shared = {"clock": builder.clock, "draws": draws, "first": first, "lengths": gather.lengths}
        op: Op = kind(x=x, y=y, **shared, **own)  # type: ignore[arg-type]
        builder.emit(op)
        x = y
        first += kind.DRAWS

    if changes.recolors:
        emit(ops.Recolor, center=gather.center, scale=gather.scale)
    if changes.warps:
        emit(ops.Warp, center=gather.center, scale=gather.scale, width=config.input.dims[-1])
    if changes.blends:
        emit(ops.Blend)
    if changes.jitters:
        emit(ops.Jitter)
    clean = x
    if changes.corrupts:
        emit(ops.Jitter)
    return x, clean, draws


def draw(config: Config, epoch: int, start: int, count: int) -> Array:
    """Return [count, numbers] for `count` samples of an epoch, from its sample `start` on."""
    augment = config.augment
    assert augment
    seed = config.train.seed

    def uniforms(each: int, use: str) -> Array:
        key = hashing.key_of(seed, use, epoch)
        return hashing.uniform(key, each * count, each * start).reshape(count, each).T

    changes = _Changes.of(config)
    columns: list[Array] = []
    if changes.recolors:
        columns += list(1 + (2 * uniforms(3, "color") - 1) * augment.color)
    if changes.warps:
        columns += _warps(augment, config.input.dims, uniforms)
    if changes.blends:
        deviation = augment.blend / np.sqrt(config.input.channels)  # of each weight
        columns += [np.full(count, deviation), np.floor(uniforms(1, "blend")[0] * _NOISE_KEYS)]
    if changes.jitters:
        grow, move, noise = uniforms(3, "jitter")
        steps = 0 if len(config.input.dims) == 3 else augment.shift
        columns += [
            1 + (2 * grow - 1) * augment.scale,
            _whole_numbers(move, steps).clip(-_LONGEST_SHIFT, _LONGEST_SHIFT),
            np.full(count, 0 if changes.corrupts else augment.noise),
            np.floor(noise * _NOISE_KEYS),
        ]
    if changes.corrupts:
        keys = np.floor(uniforms(1, "corrupt")[0] * _NOISE_KEYS)
        columns += [np.ones(count), np.zeros(count), np.full(count, augment.noise), keys]
    return np.stack(columns, axis=1)


def _whole_numbers(uniform: Array, most: int) -> Array:
    """Spread numbers from 0 to 1 evenly over the whole numbers from `-most` to `most`."""
    numbers: Array = np.floor(uniform * (2 * most + 1)) - most
    return numbers


def _warps(augment: AugmentSpec, image: tuple[int, ...], uniforms: Uniforms) -> list[Array]:
    """Return the six entries of each image's 2 x 3 affine matrix.

    It takes an output pixel's (row, column, 1) to the place in the input that it is read from.
    """
    turn, down, right, mirror = uniforms(4, "augment")
    angle = np.radians((2 * turn - 1) * augment.rotate)
    side = np.where(augment.flip & (mirror < 0.5), -1, 1)
    middle_row = (image[-2] - 1) / 2
    middle_column = (image[-1] - 1) / 2
    row = middle_row + _whole_numbers(down, augment.shift)  # where the middle goes
    column = middle_column + _whole_numbers(right, augment.shift)
    cos = np.cos(angle)
    sin = np.sin(angle)
    rows = [cos, -sin, middle_row - cos * row + sin * column]
    columns = [side * sin, side * cos, middle_column - side * (sin * row + cos * column)]
    if augment.crop == 1:
        return [*rows, *columns]
    size, aspect, top, left = uniforms(4, "crop")
    area = 1 - size * (1 - augment.crop)
    ratio = _MOST_ASPECT_RATIO ** (2 * aspect - 1)
    height = np.clip(np.sqrt(area * ratio), area, 1)  # as a fraction
    return [
        *_cropped(rows, height, top * (1 - height) * 2 * middle_row),
        *_cropped(columns, area / height, left * (1 - area / height) * 2 * middle_column),
    ]


def _cropped(entries: list[Array], fraction: Array, start: Array) -> list[Array]:
    """Narrow one row of the matrix, so that it reads `fraction` of its axis from `start` on."""
    along_rows, along_columns, offset = entries
    return [along_rows * fraction, along_columns * fraction, offset * fraction + start]
