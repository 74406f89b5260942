"""Windows and targets that are measured from the window's last row."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.backends import TOO_MANY
from tests.support.trial import draft_of
from trainnet.backends.ops import DATA_LAYER, Recenter, SubtractRow
from trainnet.data.raw_data import RawData
from trainnet.data.samples import Samples
from trainnet.data.scaling import Scaler
from trainnet.models.engine import Engine
from trainnet.netcfg.resolving import resolve
from trainnet.network.feed import SourceLayout
from trainnet.network.plan import training_plan


@pytest.mark.parametrize("shape", ["[4, 3], sequence: true", "[2, 6]"])
def test_the_last_row_is_subtracted_however_the_window_is_viewed(shape, backend):
    """Windows have 4 rows of 3 columns. Columns 0 and 2 are the targets, 3 steps ahead."""
    layers = "[flatten, {type: linear, output_size: 6}]"
    config = resolve(draft_of(f"{{input: {{shape: {shape}}}, layers: {layers}, loss: mse}}"), None)
    random = np.random.default_rng(0)
    rows = random.standard_normal((20, 3)) + 1e9
    targets = random.standard_normal((20, 2), np.float32)
    channels = config.input.channels
    center, spread = random.standard_normal(channels) + 1e9, random.uniform(1, 2, channels)
    scaler = replace(Scaler.identity(channels), center=tuple(center), spread=tuple(spread))
    plan = training_plan(config, 3, SourceLayout("float64", 3, 2, False, relative=(0, 2)))
    raw_data = RawData.of("the rows", rows, targets)
    ids = np.array([9, 0, 5])
    samples = Samples(
        raw_data=raw_data, ids=ids, targets=targets[4:], anchors=targets[3:], steps=1, values=6
    )
    windows = rows[ids[:, None] + np.arange(4)]
    viewed = (3, config.input.steps or 1, channels, -1)
    offsets = np.broadcast_to(center[:, None], windows.reshape(viewed).shape).reshape(3, 4, 3)
    offsets = np.where([True, False, True], windows[:, -1:], offsets)
    expected = ((windows - offsets).reshape(viewed) / spread[:, None]).swapaxes(2, 3)
    changes = targets[ids[:, None] + [4, 5, 6]] - targets[ids + 3, None]
    making = [op for op in plan.ops if op.layer == DATA_LAYER]
    results = {type(op): op.y for op in making if isinstance(op, Recenter | SubtractRow)}
    for count in (1, TOO_MANY[backend.kind]):
        backend.count = count
        engine = Engine(backend, scaler)
        engine.place(plan)
        engine.feed(plan, ids[None])
        engine.compile(making, engine.sources(plan, raw_data, samples)).run()
        assert_allclose(engine.read(results[Recenter]), expected, atol=1e-5)
        assert_allclose(engine.read(results[SubtractRow]), changes.reshape(3, 6), atol=1e-6)
