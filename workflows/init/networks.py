"""A network and a way to train it, to suit the kind and the amount of data."""

from math import log2

from trainnet.workflows.init.config_text import ConfigText

_FEW_WINDOWS, _MANY_SAMPLES = 1000, 10_000
_LAST: tuple[dict[str, object], str] = (
    {"type": "linear", "name": "out"},
    "its size follows the data",
)


def _power_of_two(value: float, least: int, most: int) -> int:
    return int(min(max(2 ** round(log2(max(value, 1))), least), most))


def _train(page: ConfigText, samples: int, rate: float, steps: int, decay: float = 0.01) -> None:
    """`steps` is about as many as the network may need; early stopping usually ends it sooner."""
    batch = _power_of_two(samples**0.5 / 2, 8, 256)
    per_epoch = -(-samples // batch)
    epochs = min(max(round(steps / per_epoch, -1), 10), 1000)
    average = 0.998 if per_epoch > 1000 else 0.99 if per_epoch > 20 else 0.9
    solver = {"type": "adamw", "learning_rate": rate, "weight_decay": decay, "average": average}
    page.sections["solver"] = solver, ""
    patience = max(int(epochs) // (6 if per_epoch > 20 else 3), 4)
    train = {"epochs": int(epochs), "batch_size": batch, "patience": patience}
    page.sections["train"] = train, "stops early, and keeps the best epoch"


def _dense(width: int, name: str) -> tuple[dict[str, object], str]:
    return {"type": "linear", "name": name, "output_size": width}, ""


def for_series(page: ConfigText, windows: int, horizon: int, features: int) -> None:
    # From zero, the first forecast is the naive one, and stopping early keeps the weights small.
    last = _LAST[0] | {"filler": {"type": "constant", "value": 0}}, ""
    # An LSTM shares its weights between steps, so many features need fewer windows there.
    least = _FEW_WINDOWS / 4 if features > 2 and horizon == 1 else _FEW_WINDOWS
    if windows < max(least, 200 * horizon):
        page.layers = [("flatten", ""), last]
        page.facts.append(("network", f"linear, as {windows:,} windows are few for more"))
        _train(page, windows, 0.002, 20_000)
    elif horizon > 1:
        width = 64 if windows < _MANY_SAMPLES else 128
        inner = [_dense(width, "in")[0], "relu", _dense(width, "back")[0]]
        block = {"type": "sequential", "name": "block", "residual": True, "layers": inner}
        page.layers = [("flatten", ""), _dense(width, "hidden"), (block, ""), last]
        page.facts.append(("network", f"a residual network of {width}, on {windows:,} windows"))
        _train(page, windows, 0.001, 20_000, decay=0.1)
    else:
        width = 32 if windows < _MANY_SAMPLES else 64
        page.layers = [({"type": "rnn", "name": "lstm", "hidden_size": width}, ""), _LAST]
        page.facts.append(("network", f"an LSTM of {width}, on {windows:,} windows"))
        _train(page, windows, 0.003, 12_000)


def for_vectors(page: ConfigText, samples: int) -> None:
    width = _power_of_two(2 * samples**0.5, 32, 256)
    page.layers = [
        _dense(width, "hidden1"),
        ("relu", ""),
        _dense(width, "hidden2"),
        ("relu", ""),
        _LAST,
    ]
    page.facts.append(("network", f"two hidden layers of {width}, on {samples:,} samples"))
    _train(page, samples, 0.002, 15_000, decay=0.05)


def for_sequences(
    page: ConfigText, samples: int, per_step: bool, frame: tuple[int, ...] = ()
) -> None:
    """`frame` is a step's shape, when that is an image."""
    width = 64 if samples < _MANY_SAMPLES else 128
    rnn = {"type": "rnn", "name": "lstm", "hidden_size": width, "direction_mode": "bidirectional"}
    front = [*_convolutions(min(frame[1:]), 16), _dense(width, "frame")] if frame else []
    page.layers = [*front, (rnn | ({"output": "sequence"} if per_step else {}), ""), _LAST]
    page.facts.append(("network", f"a bidirectional LSTM of {width}, on {samples:,} sequences"))
    _train(page, samples, 0.003, 5000)
    page.sections["solver"][0]["clip_norm"] = 1  # type: ignore[index]


def _convolutions(side: int, channels: int) -> list[tuple[object, str]]:
    """Until the image is 4 to 7 pixels wide."""
    layers: list[tuple[object, str]] = []
    while not layers or side >= 8:
        name = f"conv{len(layers) // 4 + 1}"
        keys = {"num_output": channels, "filter_shape": 3, "padding": "same", "bias": False}
        pool = {"type": "pooling", "filter_shape": min(2, side)}
        block = [{"type": "convolution", "name": name, **keys}, "batch_norm", "relu", pool]
        layers += [(layer, "") for layer in block]
        side, channels = side // 2, min(2 * channels, 128)
    return layers


def for_images(page: ConfigText, samples: int, shape: tuple[int, ...]) -> None:
    side = min(shape[1:])
    page.layers = _convolutions(side, 16 if samples < _MANY_SAMPLES else 32)
    count = len(page.layers) // 4
    page.layers += [({"type": "dropout", "probability": 0.3}, ""), _LAST]
    if side >= 16:
        page.data["augment"] = {"shift": side // 14}, "add `flip: true` if mirror images are alike"
    page.facts.append(("network", f"{count} convolutions, on {samples:,} pictures"))
    _train(page, samples, 0.002, 3000)
