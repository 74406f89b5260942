"""Networks that tell one target from many steps: of a whole sequence, or of a log's window."""

from math import ceil

import numpy as np

from trainnet.data.raw_data import RawData
from trainnet.workflows.init import one_cycle
from trainnet.workflows.init.config_text import ConfigText
from trainnet.workflows.init.networks import OUTPUT_LAYER

Layers = list[tuple[object, str]]

_MANY_SEQUENCES = 2000
_SMALL_SEQUENCE = 500  # values; more members are then cheap
_FEW_TO_STOP_CLASSES = 100  # validation samples
_FEW_TO_TEST = 50
_POOLED_STEPS = 56  # at most, after the convolutions
_RECURRENT_STEPS = 32  # at most, for the GRU
_FEW_STEPS = 16  # which are not worth halving
_MOST_STEPS = 10_000  # of training


def for_whole_sequences(page: ConfigText, raw_data: RawData) -> None:
    """Choose convolutions along time. Their mean tells classes, and a GRU after them amounts."""
    has_classes = page.has_classes
    steps = raw_data.row_shape[0] if raw_data.lengths is None else int(np.median(raw_data.lengths))
    least = _FEW_TO_STOP_CLASSES if has_classes else one_cycle.FEW_TO_STOP_AMOUNTS
    one_cycle.skip_small_splits(page, raw_data.rows, {"validation": least, "test": _FEW_TO_TEST})
    samples = one_cycle.training_samples(page, raw_data.rows)
    is_many = samples >= _MANY_SEQUENCES
    width = 64 if is_many or raw_data.row_shape[-1] > 8 else 32
    if has_classes:
        halvings = _halvings(steps, _POOLED_STEPS)
        count = max(halvings + 1, 4)
        pooling = {"type": "pooling", "mode": "average", "global": True}
        page.layers = [*_convolutions(count, halvings, width), (pooling, ""), OUTPUT_LAYER]
        page.facts.append(("network", f"{count} convolutions along time, on {samples:,} sequences"))
        if _are_smooth(raw_data):  # a jagged sequence's class may lie in its exact values
            augment = {"shift": (raw_data.shortest or steps) // 20, "scale": 0.2}
            page.data["augment"] = augment, "remove any change that could alter a sample's class"
        reach = max(ceil(steps / 2**halvings) // 5, 2)  # five taps then span most of the steps
        choices = {f"layers.conv{count}.dilation": [1, reach]}
        page.sections["sweep"] = choices, "half of the members see details, and half the whole"
        _smooth_labels(page)
    else:
        _convolutions_and_gru(page, steps, width)
    members = 8 if steps * raw_data.row_shape[-1] <= _SMALL_SEQUENCE else 4
    one_cycle.set_training(
        page,
        samples,
        batch_size=64 if is_many else 16,
        steps=min(max(samples, 1500 if has_classes else 600), _MOST_STEPS),
        rate=0.02 if has_classes else 0.01,
        members=2 if is_many else members,
    )


def for_log(page: ConfigText, raw_data: RawData) -> None:
    """Choose convolutions and a GRU, whose last state heeds the window's newest rows most."""
    assert raw_data.log
    has_classes = page.has_classes
    samples = one_cycle.training_samples(page, len(raw_data.sample_ids))
    _convolutions_and_gru(page, raw_data.log.window, 32)
    if has_classes and _has_axes(raw_data):
        page.data["augment"] = {"blend": 0.35}, "as if the sensor sat at other angles"
    else:
        noise = 0.1 if has_classes else 0.5
        page.data["augment"] = {"noise": noise}, "neighbouring windows are otherwise much alike"
    if has_classes:
        _smooth_labels(page)
    batch_size = 32 if has_classes else 64
    epochs = 8 if has_classes else 5
    rate = 0.005 if has_classes else 0.01
    steps = min(max(epochs * samples // batch_size, 300), _MOST_STEPS)
    one_cycle.set_training(page, samples, batch_size=batch_size, steps=steps, rate=rate, members=4)


def _are_smooth(raw_data: RawData) -> bool:
    """Tell whether the steps of some sequences resemble their neighbours."""
    ids = raw_data.sample_ids[:: ceil(raw_data.rows / 50)]
    changes = spread = np.zeros(raw_data.row_shape[-1])
    for sample in ids:
        length = None if raw_data.lengths is None else raw_data.lengths[sample]
        values = raw_data.inputs[sample, :length].astype(np.float64)  # [steps, channels]
        changes = changes + np.square(np.diff(values, axis=0)).sum(0)
        spread = spread + np.square(values - values.mean(0)).sum(0)
    # Without any resemblance, the changes would be twice the spread.
    return bool(np.mean(changes <= spread) > 0.5)


def _has_axes(raw_data: RawData) -> bool:
    """Tell whether most inputs come in threes, whose names differ only in an x, a y and a z."""
    assert raw_data.columns
    names = {item.column.casefold() for item in raw_data.columns.inputs}
    places = [(name, at) for name in names for at, letter in enumerate(name) if letter == "x"]
    triples = sum(
        all(name[:at] + axis + name[at + 1 :] in names for axis in "yz") for name, at in places
    )
    return 3 * triples > len(raw_data.columns.inputs) / 2


def _convolutions_and_gru(page: ConfigText, steps: int, width: int) -> None:
    halvings = max(_halvings(steps, _RECURRENT_STEPS), min(_halvings(steps, _FEW_STEPS), 2))
    count = max(halvings, 1)
    hidden = width if count <= 2 else 2 * width
    gru = {"type": "rnn", "name": "gru", "rnn_type": "gru", "hidden_size": hidden}
    page.layers = [*_convolutions(count, halvings, width), (gru, ""), OUTPUT_LAYER]
    front = f"{count} convolutions" if count > 1 else "a convolution"
    page.facts.append(("network", f"{front} along time and a GRU of {hidden}"))


def _halvings(steps: int, most: int) -> int:
    """Return how often to halve the steps, so that at most `most` are left."""
    count = 0
    while steps > most:
        steps = ceil(steps / 2)
        count += 1
    return count


def _convolutions(count: int, halvings: int, width: int) -> Layers:
    """Return `count` blocks, of which the first `halvings` each halve the steps."""
    layers: Layers = []
    for number in range(count):
        size = 9 if number == 0 and count > 2 and halvings > 1 else 5
        keys = {"num_output": width if number < 2 else 2 * width, "filter_shape": size}
        sliding = {"stride": 2, "padding": size // 2} if number < halvings else {"padding": "same"}
        name = f"conv{number + 1}"
        convolution = {"type": "convolution", "name": name, **keys, **sliding, "bias": False}
        layers += [(convolution, ""), ("batch_norm", ""), ("relu", "")]
    return layers


def _smooth_labels(page: ConfigText) -> None:
    if page.sections["loss"][0] == "cross_entropy":
        page.extend("loss", {"label_smoothing": 0.1})
