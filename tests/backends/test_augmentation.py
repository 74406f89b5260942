"""The random changes to training samples, as their ops apply them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.backends import TOO_MANY
from tests.support.cases import case, linear, rnn
from tests.support.trial import Trial
from trainnet.backends import hashing
from trainnet.backends.ops import DATA_LAYER
from trainnet.common.errors import ConfigError
from trainnet.network.augmentation import draw


def made(trial, backend, step=0):
    """Return the inputs that the first layer gets in a step."""
    trial.bind(backend).train([step])
    engine = trial.engine
    making = [op for op in trial.plan.ops if op.layer == DATA_LAYER]
    engine.write(trial.plan.gather.clock, np.zeros(3))  # the same batch again, where it can be read
    engine.compile(making, trial.stepper.sources).run()
    return engine.read(making[-1].y)


def gathered(backend, augment, prepare=None, step=0):
    """A batch of 40 images before and after, as [40, channels, height, width]."""
    data = f"{{source: mnist, normalize: none, augment: {augment}}}"
    trial = Trial(case("images", [2, 9, 13], linear(1), batch=40), data=data)
    if prepare:
        prepare(trial.x)
    return trial.x[:40], made(trial, backend, step).reshape(40, 9, 13, 2).transpose(0, 3, 1, 2)


def test_shifts_are_whole_pixels_with_zeros_behind_them(backend):
    for count in (1, 3, TOO_MANY[backend.kind]):
        backend.count, seen = count, set()
        for before, after in zip(*gathered(backend, "{shift: 1, flip: true}"), strict=True):
            padded = np.pad(before, [(0, 0), (1, 1), (1, 1)])
            (change,) = [
                (top, left, side)
                for top, left, side in np.ndindex(3, 3, 2)
                if np.array_equal(
                    padded[:, top : top + 9, :: 1 - 2 * side][..., left : left + 13], after
                )
            ]
            seen.add(change)
        assert [len(set(values)) for values in zip(*seen, strict=True)] == [3, 3, 2]


def test_rotations_turn_about_the_middle(backend):
    """Bilinear sampling is exact on a plane, so images of their own coordinates show the map."""
    coordinates = np.mgrid[-4:5, -6:7]

    def paint(images):
        images[:] = coordinates

    _, after = gathered(backend, "{rotate: 30}", paint)
    row, column = coordinates[:, 2:7, 4:9]
    angles = np.arctan2(-after[:, 0, 4, 7], after[:, 1, 4, 7])
    for image, angle in zip(after, angles, strict=True):
        cos, sin = np.cos(angle), np.sin(angle)
        assert_allclose(
            image[:, 2:7, 4:9], [cos * row - sin * column, sin * row + cos * column], atol=1e-5
        )
    assert -30 <= np.degrees(angles.min()) < -20
    assert 20 < np.degrees(angles.max()) <= 30


def test_each_epoch_draws_anew_and_scoring_is_never_augmented(device):
    first, again, later = (gathered(device, "{shift: 2}", step=step)[1] for step in (0, 0, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, later)
    images = case("images", [2, 9, 13], linear(1), batch=40)
    plain = Trial(images).bind(device).scorer().score()
    augmented = Trial(images, data="{source: mnist, normalize: none, augment: {shift: 2}}")
    assert augmented.bind(device).scorer().score() == plain


def test_crops_zoom_in_and_stay_inside(backend):
    def paint(images):
        images[:] = np.mgrid[:9, :13]

    _, after = gathered(backend, "{crop: 0.5}", paint)
    top_left, bottom_right = after[:, :, 0, 0], after[:, :, -1, -1]
    sides = (bottom_right - top_left) / [8, 12]
    expected = top_left[..., None, None] + sides[..., None, None] * np.mgrid[:9, :13]
    assert_allclose(after, expected, atol=1e-4)
    assert 0.5 <= sides.prod(1).min() < 0.6
    assert 0.9 < sides.prod(1).max() <= 1
    assert (top_left.max(0) > 1).all()


def test_colours_change_in_the_datas_units_before_the_mirror(backend):
    data = "{source: mnist, augment: {color: 0.4, flip: true}}"
    trial = Trial(case("images", [2, 9, 13], linear(1), batch=40), data=data)
    trial.x[:] = 20 * trial.x + 100
    center, spread = np.array([90.0, 120.0]), np.array([15.0, 30.0])
    scaler = replace(trial.scalers.inputs, center=tuple(center), spread=tuple(spread))
    trial.scalers = replace(trial.scalers, inputs=scaler)
    found = made(trial, backend).reshape(40, 9, 13, 2) * spread + center
    numbers = draw(trial.config, 0, 0, 40)
    saturation, contrast, brightness = numbers.T[:3, :, None, None, None]
    pixels = trial.x[:40].transpose(0, 2, 3, 1)
    grey = pixels.mean(3, keepdims=True)
    expected = brightness * (105 + contrast * (grey + saturation * (pixels - grey) - 105))
    is_mirrored = numbers[:, 7, None, None, None] < 0
    assert_allclose(found, np.where(is_mirrored, expected[:, :, ::-1], expected), atol=1e-3)
    assert 0.6 <= numbers[:, :3].min() < 0.7 < 1.3 < numbers[:, :3].max() <= 1.4


def test_sequences_are_scaled_moved_and_made_noisy_within_their_lengths(backend):
    item = case("steps", [30, 3], rnn("gru", 2), sequence=True, shortest=4, batch=40)
    data = "{source: mnist, normalize: none, augment: {shift: 5, scale: 0.3, noise: 0.5}}"
    trial = Trial(item, data=data)
    backend.count = 3
    found = made(trial, backend).reshape(40, 30, 3)
    factor, shift, _, key = draw(trial.config, 0, 0, 40).T
    assert set(draw(trial.config, 0, 0, 400)[:, 1]) == set(range(-5, 6))
    assert 0.7 <= factor.min() < 0.8 < 1.2 < factor.max() <= 1.3
    noises = []
    for sample, length in enumerate(trial.lengths[:40]):
        steps = np.clip(np.arange(length) - int(shift[sample]), 0, length - 1)
        noises.append((found[sample, :length] - factor[sample] * trial.x[sample, steps]).ravel())
        sums = hashing.draws(int(key[sample]), 3 * length).view(np.uint8).reshape(-1, 4).sum(1)
        assert_allclose(noises[-1], 0.5 * (sums - 510.0) / 147.8, atol=1e-4)
        assert not found[sample, length:].any()
    assert_allclose(
        [np.concatenate(noises).mean(), np.concatenate(noises).std()], [0, 0.5], atol=0.03
    )


def test_a_sequences_channels_are_blended_by_one_matrix(backend):
    item = case("steps", [30, 3], rnn("gru", 2), sequence=True, shortest=4, batch=40)
    trial = Trial(item, data="{source: mnist, normalize: none, augment: {blend: 0.4}}")
    backend.count = 3
    found = made(trial, backend).reshape(40, 30, 3)
    keys = draw(trial.config, 0, 0, 40)[:, 1]
    assert len(set(keys)) == 40
    for sample, length in enumerate(trial.lengths[:40]):
        sums = hashing.draws(int(keys[sample]), 9).view(np.uint8).reshape(3, 3, 4).sum(2)
        matrix = np.eye(3) + 0.4 / np.sqrt(3) * (sums - 510.0) / 147.8
        assert_allclose(found[sample, :length], trial.x[sample, :length] @ matrix, atol=1e-4)
        assert not found[sample, length:].any()


@pytest.mark.parametrize(
    ("item", "augment", "words"),
    [
        (case("rows", [4], linear(1)), "{blend: 1}", "needs a sequence of vectors"),
        (case("rows", [4], linear(1)), "{shift: 1}", "or a sequence"),
        (case("steps", [5, 2], rnn("gru", 2), sequence=True), "{crop: 0.5}", "needs images"),
        (case("each", [5, 2], linear(1), sequence=True), "{shift: 1}", "away from their targets"),
    ],
)
def test_a_change_that_does_not_suit_the_samples_is_refused(item, augment, words):
    with pytest.raises(ConfigError, match=words):
        Trial(item, data=f"{{source: mnist, augment: {augment}}}")
