"""Shifts, mirrors and rotations, as the Warp op applies them."""

import numpy as np
from numpy.testing import assert_allclose

from tests.support.backends import TOO_MANY
from tests.support.cases import case, linear
from tests.support.trial import Trial
from trainnet.backends.ops import DATA_LAYER


def gathered(backend, augment, prepare=None, step=0):
    """A batch of 40 images before and after, as [40, channels, height, width]."""
    data = f"{{source: mnist, normalize: none, augment: {augment}}}"
    trial = Trial(case("images", [2, 9, 13], linear(1), batch=40), data=data)
    if prepare:
        prepare(trial.x)
    trial.bind(backend).train([step])
    engine = trial.engine
    making = [op for op in trial.plan.ops if op.layer == DATA_LAYER]
    engine.write(trial.plan.gather.clock, np.zeros(3))  # the same batch again, where it can be read
    engine.compile(making, trial.stepper.sources).run()
    return trial.x[:40], engine.read(making[-1].y).reshape(40, 9, 13, 2).transpose(0, 3, 1, 2)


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
