"""The `loss` section."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Positive, Proportion, Spec, as_tuple, choices, folded, invalid

_WEIGHT_RANGE = 1e-6, 1e6


def _class_weights(value: object) -> object:
    if isinstance(value, str) and folded(value) == "balanced":
        return "balanced"
    low, high = _WEIGHT_RANGE
    items = as_tuple(value)
    numbers = [item for item in items if isinstance(item, int | float) and low <= item <= high]
    if not items or len(numbers) < len(items) or bool in map(type, items):
        raise invalid(f"`balanced`, or a list of numbers from {low:f} to {high:,.0f}")
    return tuple(map(float, numbers))


_WEIGHT = {"type": "number", "exclusiveMinimum": 0}
ClassWeights = Annotated[
    tuple[float, ...] | Literal["balanced"],
    PlainValidator(_class_weights),
    WithJsonSchema(
        {"anyOf": [{"enum": ["balanced"]}, _WEIGHT, {"type": "array", "items": _WEIGHT}]}
    ),
]


class LossSpec(Spec):
    """The base of every loss's spec."""

    # What turns the network's outputs into predicted numbers, unless they are those already.
    link: ClassVar[Literal["sigmoid", "exp"] | None] = None
    folds: ClassVar[tuple[str, ...]] = ()  # the final layers that the loss applies itself

    type: str

    @property
    def is_scaled(self) -> bool:
        return False

    @property
    def for_classes(self) -> bool:
        return self.type in ("cross_entropy", "nll")

    @property
    def outputs_each(self) -> int:
        """Return the number of outputs for each numeric target."""
        return 1


class WeightedLossSpec(LossSpec):
    """The base of the losses that can count some classes more than others."""

    class_weights: ClassWeights | None = Field(
        None,
        description="How much a sample of each class counts, in the order of the classes. "
        "`balanced` makes each class count the same in all.",
    )


class CrossEntropySpec(WeightedLossSpec):
    """For classes. Takes raw scores, or a final `softmax` or `log_softmax`."""

    folds = ("softmax", "log_softmax")

    type: Literal["cross_entropy"]
    label_smoothing: Proportion = Field(
        0, description="The fraction of each target that is spread evenly over all classes."
    )


class NllSpec(WeightedLossSpec):
    """For classes. Needs a final `softmax` or `log_softmax`."""

    folds = ("softmax", "log_softmax")

    type: Literal["nll"]


class BinaryCrossEntropySpec(WeightedLossSpec):
    """For labels that are each yes or no, one or several at once. It predicts a probability for
    each. Takes raw scores, or a final `sigmoid`."""

    link = "sigmoid"
    folds = ("sigmoid",)

    type: Literal["binary_cross_entropy"]
    class_weights: ClassWeights | None = Field(
        None,
        description="How much a yes counts beside a no, for each label. "
        "`balanced` makes the two count the same in all.",
    )


class PoissonSpec(LossSpec):
    """For counts: half the Poisson deviance. It predicts the expected count, which is positive.
    Takes that count's logarithm, or the count itself from a final `softplus`."""

    link = "exp"

    type: Literal["poisson"]


class ErrorSpec(LossSpec):
    """The base of the losses that measure how far a prediction is from an amount."""

    scaled: bool = Field(
        False,
        description="For series: divide each error by its series' mean change over a `season`, so "
        "that all series count alike. `mae` then trains for MASE.",
    )

    @property
    def is_scaled(self) -> bool:
        return self.scaled


class DistanceSpec(ErrorSpec):
    """For numbers: the mean squared or absolute error."""

    type: Literal["mse", "mae"]


class HuberSpec(ErrorSpec):
    """For numbers: squared near the target, absolute far from it."""

    type: Literal["huber"]
    delta: Positive = Field(1, description="Where the two meet, in normalized units.")


class QuantileSpec(ErrorSpec):
    """For a range rather than a number: the mean pinball loss. Each target gets an output for each
    quantile, side by side. Without 0.5, the median is interpolated."""

    type: Literal["quantile"]
    quantiles: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (0.1, 0.5, 0.9), min_length=1, max_length=99, description="In rising order."
    )
    calibrate: bool = Field(
        False,
        description="For series: once trained, stretch the band until each quantile has its share "
        "of the validation split beyond it.",
    )

    @property
    def outputs_each(self) -> int:
        return len(self.quantiles)

    def review(self) -> Iterator[Diagnostic]:
        rising = sorted(set(self.quantiles))
        if list(self.quantiles) != rising:
            message = "loss `quantiles` must rise, each listed once"
            yield key_error("quantiles", message, f"write `quantiles: {rising}`")
        elif not rising[0] <= 0.5 <= rising[-1]:
            message = "loss `quantiles` must reach the median, which is the forecast itself"
            yield key_error("quantiles", message, f"write `quantiles: {sorted([*rising, 0.5])}`")


_SPECS: tuple[type[LossSpec], ...] = (
    CrossEntropySpec,
    NllSpec,
    BinaryCrossEntropySpec,
    DistanceSpec,
    HuberSpec,
    QuantileSpec,
    PoissonSpec,
)
LOSSES = {name: spec for spec in _SPECS for name in choices(spec.model_fields["type"].annotation)}
