"""The `input` and `train` sections, and the top level of a config."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Count, Positive, Seed, Spec, Text
from trainnet.netcfg.geometry import Precision
from trainnet.netcfg.sections.scores import ScoreName

MAX_MEMBERS = 1000


def is_hub_address(weights: str) -> bool:
    """Tell whether weights are named by an address on Hugging Face, and not by a path."""
    return weights.lower().startswith("hf:/")


def as_written(weights: Path) -> str:
    """Return a path, or the address that it was made of, as the user wrote it."""
    text = weights.as_posix()
    return f"hf://{text[3:].lstrip('/')}" if is_hub_address(text) else str(weights)


class InputSpec(Spec):
    """One sample's shape. Follows `data` unless given."""

    shape: tuple[Count, ...] | None = Field(
        None, min_length=1, max_length=5, description="Channels first, without the batch."
    )
    sequence: bool | None = Field(None, description="The first axis is time.")


class TrainSpec(Spec):
    """How long to train, and in what batches."""

    epochs: Count | None = Field(
        None, description="Passes over the data. Default: 10, or no limit with `max_steps`."
    )
    max_steps: Count | None = Field(None, description="Stop after this many updates.")
    batch_size: Count = Field(32, description="Samples in a batch.")
    shuffle: bool = Field(True, description="Draw a new order for each epoch.")
    seed: Seed = Field(0, description="Decides the first weights, the order and dropout.")
    monitor: ScoreName = Field(
        "loss", description="The validation score that picks the best epoch."
    )
    patience: Count | None = Field(
        None, description="Stop after this many epochs without a better validation score."
    )
    keep_last: bool = Field(
        False, description="Keep the last epoch, even if an earlier one scored better."
    )
    members: Count = Field(
        1, le=MAX_MEMBERS, description="Train this many networks, and predict their mean."
    )
    keep: Literal["all", "blend", "best"] = Field(
        "all",
        description="The members in the model, by their validation score: `best` keeps one, and "
        "`blend` the best few whose mean scores best.",
    )
    refit: bool = Field(
        False, description="Once scored, train again on every row, for `predict` and `export`."
    )
    checkpoint_seconds: Positive = Field(60, description="The longest time between checkpoints.")
    weights: Text | None = Field(
        None,
        description="The tensors to start from: a file or run folder, relative to the config file, "
        "or `hf://OWNER/NAME`. `--weights` sets it.",
    )
    precision: Precision = Field(
        "auto",
        description="How exact a GPU's products are in training. Scoring and files are float32.",
    )

    def review(self) -> Iterator[Diagnostic]:
        if self.keep_last and self.patience:
            message = "train `patience` does not go with `keep_last`"
            yield key_error("patience", message, "remove one of them")

    def with_defaults(self) -> "TrainSpec":
        """Return a spec that trains for 10 epochs, unless a limit is given."""
        endless = self.epochs is None and self.max_steps is None
        return self.model_copy(update={"epochs": 10}) if endless else self


class TopLevel(Spec):
    """A trainnet config. Each section is checked on its own, so one mistake hides no other."""

    version: Literal[1] = Field(1, description="The config format.")
    name: Text | None = Field(None, description="Names the run. Default: the file's stem.")
    data: Any = Field(None, description="Where the samples come from.")
    input: Any = Field(None, description="One sample's shape.")
    layers: Any = Field(description="The network, first layer first.")
    loss: Any = Field(None, description="Default: `cross_entropy` for classes, else `mse`.")
    solver: Any = Field(None, description="How gradients change the weights.")
    train: Any = Field(None, description="How long to train, and in what batches.")
    sweep: Any = Field(
        None, description="The keys that a sweep searches, or in which members differ."
    )
