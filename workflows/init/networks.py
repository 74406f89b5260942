"""A network and a way to train it, to suit the kind and the amount of data."""

from math import ceil, log2

from trainnet.common.wording import counted
from trainnet.data.dataset import FEW_TO_VALIDATE
from trainnet.workflows.init import one_cycle
from trainnet.workflows.init.config_text import ConfigText

_FEW_WINDOWS = 1000
_MANY_SAMPLES = 10_000
OUTPUT_LAYER: tuple[dict[str, object], str] = (
    {"type": "linear", "name": "out"},
    "its size follows the data",
)


def _power_of_two(value: float, least: int, most: int) -> int:
    return int(min(max(2 ** round(log2(max(value, 1))), least), most))


def set_training(
    page: ConfigText, samples: int, rate: float, steps: int, decay: float = 0.01
) -> None:
    """Set `solver` and `train` for about `steps` steps. Early stopping usually ends it sooner."""
    batch_size = _power_of_two(samples**0.5 / 2, 8, 256)
    steps_per_epoch = ceil(samples / batch_size)
    epochs = int(min(max(round(steps / steps_per_epoch, -1), 10), 1000))
    if steps_per_epoch > 1000:
        average = 0.998
    elif steps_per_epoch > 20:
        average = 0.99
    else:
        average = 0.9
    solver = {"type": "adamw", "learning_rate": rate, "weight_decay": decay, "average": average}
    page.sections["solver"] = solver, ""
    patience = max(epochs // (6 if steps_per_epoch > 20 else 3), 4)
    train = {"epochs": epochs, "batch_size": batch_size, "patience": patience}
    page.sections["train"] = train, "stops early, and keeps the best epoch"


def set_media_training(page: ConfigText, samples: int, rate: float, members: int = 4) -> None:
    """Train on pictures or sounds. Without a validation split, `members` train for one cycle."""
    if page.split.get("validation") == 0:
        one_cycle.set_training(page, samples, batch_size=16, steps=400, rate=rate, members=members)
    else:
        set_training(page, samples, rate, 3000)


def _linear(width: int, name: str) -> tuple[dict[str, object], str]:
    return {"type": "linear", "name": name, "output_size": width}, ""


def for_series(page: ConfigText, windows: int, horizon: int, features: int) -> None:
    """Choose a linear model for few windows, an LSTM for one step ahead, or a residual MLP."""
    # From zero, the first forecast is the naive one, and stopping early keeps the weights small.
    last = OUTPUT_LAYER[0] | {"filler": {"type": "constant", "value": 0}}, ""
    # An LSTM shares its weights between steps, so many features need fewer windows there.
    least = _FEW_WINDOWS / 4 if features > 2 and horizon == 1 else _FEW_WINDOWS
    if windows < max(least, 200 * horizon):
        page.layers = [("flatten", ""), last]
        page.facts.append(("network", "linear, as the rows are few for more"))
        set_training(page, windows, 0.002, 20_000)
    elif horizon > 1:
        width = 64 if windows < _MANY_SAMPLES else 128
        inner = [_linear(width, "in")[0], "relu", _linear(width, "back")[0]]
        block = {"type": "sequential", "name": "block", "residual": True, "layers": inner}
        page.layers = [("flatten", ""), _linear(width, "hidden"), (block, ""), last]
        page.facts.append(("network", f"a residual network of {width}"))
        set_training(page, windows, 0.001, 20_000, decay=0.1)
    else:
        width = 32 if windows < _MANY_SAMPLES else 64
        page.layers = [({"type": "rnn", "name": "lstm", "hidden_size": width}, ""), OUTPUT_LAYER]
        page.facts.append(("network", f"an LSTM of {width}"))
        set_training(page, windows, 0.003, 12_000)


def skip_small_validation(page: ConfigText, rows: int) -> int:
    """Draw no validation split that is too small to pick an epoch. Return the rows to train on."""
    # Amounts are noisy to such different degrees that even a few rows choose the length best.
    least = FEW_TO_VALIDATE if page.has_classes else one_cycle.FEW_TO_STOP_AMOUNTS
    one_cycle.skip_small_splits(page, rows, {"validation": least})
    return one_cycle.training_samples(page, rows)


def for_vectors(page: ConfigText, rows: int) -> None:
    """Choose two hidden layers, whose width grows with the samples of all splits, `rows`."""
    samples = skip_small_validation(page, rows)
    width = _power_of_two(2 * samples**0.5, 32, 256)
    page.layers = [
        _linear(width, "hidden1"),
        ("relu", ""),
        _linear(width, "hidden2"),
        ("relu", ""),
        OUTPUT_LAYER,
    ]
    page.facts.append(("network", f"two hidden layers of {width}, on {samples:,} samples"))
    if page.split.get("validation") == 0:
        one_cycle.set_training(page, samples, batch_size=16, steps=300, rate=0.01, members=8)
    else:
        set_training(page, samples, 0.002, 15_000, decay=0.05)


def for_sequences(
    page: ConfigText, count: int, per_step: bool, frame: tuple[int, ...] = ()
) -> None:
    """Choose a bidirectional LSTM for `count` sequences. `frame` is a step's shape, if an image."""
    samples = skip_small_validation(page, count)
    width = 64 if samples < _MANY_SAMPLES else 128
    rnn = {"type": "rnn", "name": "lstm", "hidden_size": width, "direction_mode": "bidirectional"}
    front = [*_convolutions(min(frame[1:]), 16), _linear(width, "frame")] if frame else []
    if per_step:
        rnn["output"] = "sequence"
    page.layers = [*front, (rnn, ""), OUTPUT_LAYER]
    page.facts.append(("network", f"a bidirectional LSTM of {width}, on {samples:,} sequences"))
    if page.split.get("validation") == 0:
        steps = min(max(3 * samples, 60), 400)  # nothing stops it from learning a few by heart
        one_cycle.set_training(page, samples, batch_size=16, steps=steps, rate=0.01, members=4)
    else:
        set_training(page, samples, 0.003, 5000)
    page.extend("solver", {"clip_norm": 1})


def _convolutions(side: int, channels: int) -> list[tuple[object, str]]:
    """Return blocks that each halve the image, until it is under 8 pixels wide."""
    layers: list[tuple[object, str]] = []
    while not layers or side >= 8:
        name = f"conv{len(layers) // 4 + 1}"
        keys = {"num_output": channels, "filter_shape": 3, "padding": "same", "bias": False}
        pool = {"type": "pooling", "filter_shape": min(2, side)}
        block = [{"type": "convolution", "name": name, **keys}, "batch_norm", "relu", pool]
        layers += [(layer, "") for layer in block]
        side //= 2
        channels = min(2 * channels, 128)
    return layers


def for_images(page: ConfigText, samples: int, shape: tuple[int, ...]) -> None:
    """Choose a convolutional network for images of [channels, height, width]."""
    side = min(shape[1:])
    page.layers = _convolutions(side, 16 if samples < _MANY_SAMPLES else 32)
    count = len(page.layers) // 4
    page.layers += [({"type": "dropout", "probability": 0.3}, ""), OUTPUT_LAYER]
    if side >= 16:
        page.data["augment"] = {"shift": side // 14}, "add `flip: true` if mirror images are alike"
    page.facts.append(("network", f"{counted(count, 'convolution')}, on {samples:,} pictures"))
    set_media_training(page, samples, 0.002)


def for_sounds(page: ConfigText, samples: int) -> None:
    """Choose convolutions along time, whose channels start as the bands of a spectrogram."""
    width = 64 if samples < _MANY_SAMPLES else 128
    page.layers = []
    for number, stride in enumerate((1, 2, 2, 2), 1):
        keys = {"num_output": width, "filter_shape": 5, "stride": stride, "padding": 2}
        convolution = {"type": "convolution", "name": f"conv{number}", **keys, "bias": False}
        page.layers += [(convolution, ""), ("batch_norm", ""), ("relu", "")]
    pooling = {"type": "pooling", "mode": "average", "global": True}
    page.layers += [(pooling, "so a sound may have any length"), OUTPUT_LAYER]
    page.data["augment"] = {"shift": 5, "scale": 0.2, "noise": 0.3}, ""
    page.facts.append(("network", f"4 convolutions along time, on {samples:,} sounds"))
    set_media_training(page, samples, 0.003)
