"""Training that needs no validation split: one cycle of the learning rate, and several members."""

from math import ceil

from trainnet.common.errors import note
from trainnet.workflows.init.config_text import ConfigText

FEW_TO_STOP_AMOUNTS = 10  # validation samples
_MANY_BATCHES = 20  # in an epoch
_HELD_OUT = 0.15  # of the samples, in a split that the config leaves at its default


def set_training(
    page: ConfigText, samples: int, *, batch_size: int, steps: int, rate: float, members: int
) -> None:
    """Set `solver` and `train` for about `steps` steps on `samples` training samples."""
    batches = max(round(samples / batch_size), 1)
    if batches < _MANY_BATCHES:  # a small last batch would unsettle the batch norms in each epoch
        batch_size = ceil(samples / batches)
    epochs = max(round(steps / batches), 1)
    if epochs > 50:
        epochs = round(epochs, -1)
    solver = {"type": "adamw", "learning_rate": rate, "weight_decay": 0.1, "schedule": "one_cycle"}
    page.sections["solver"] = solver, ""
    train = {"epochs": epochs, "batch_size": batch_size}
    if members > 1:
        page.sections["train"] = train | {"members": members}, "it predicts the members' mean"
    else:
        page.sections["train"] = train, ""


def skip_small_splits(page: ConfigText, samples: int, least: dict[str, int]) -> None:
    """Train on each split that would hold fewer than its `least` of the samples, and say so."""
    drawn = [part for part in _drawn_parts(page) if part not in page.given_split]
    skipped = [part for part in drawn if _HELD_OUT * samples < least.get(part, 0)]
    if not skipped:
        return
    page.set_split(**dict.fromkeys(skipped, 0))
    message = f"{samples:,} samples are too few for a {' or '.join(skipped)} split"
    page.notes.append(note(message, "`trainnet evaluate` scores the config on all, by folds"))


def training_samples(page: ConfigText, samples: int) -> int:
    """Return about how many of the samples the page's split trains on."""
    held_out = sum(_HELD_OUT for part in _drawn_parts(page) if page.split.get(part) != 0)
    return max(round(samples * (1 - held_out)), 1)


def _drawn_parts(page: ConfigText) -> list[str]:
    """Return the held-out splits that are drawn from the samples, and come in no file."""
    return ["validation"] if "test_path" in page.data else ["validation", "test"]
