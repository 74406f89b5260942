"""The `loss` section."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Positive, Proportion, Spec, choices


class LossSpec(Spec):
    """The base of every loss's spec."""

    type: str

    @property
    def for_classes(self) -> bool:
        return self.type in ("cross_entropy", "nll")

    @property
    def outputs_each(self) -> int:
        """Return the number of outputs for each numeric target."""
        return 1


class CrossEntropySpec(LossSpec):
    """For classes. Takes raw scores, or a final `softmax` or `log_softmax`."""

    type: Literal["cross_entropy"]
    label_smoothing: Proportion = Field(0, description="The share spread evenly over all classes.")


class NllSpec(LossSpec):
    """For classes. Needs a final `softmax` or `log_softmax`."""

    type: Literal["nll"]


class DistanceSpec(LossSpec):
    """For numbers: the mean squared or absolute error."""

    type: Literal["mse", "mae"]


class HuberSpec(LossSpec):
    """For numbers: squared near the target, absolute far from it."""

    type: Literal["huber"]
    delta: Positive = Field(1, description="Where the two meet, in normalized units.")


class QuantileSpec(LossSpec):
    """For a range rather than a number: the mean pinball loss. Each target gets an output for each
    quantile, side by side. Without 0.5, the median is interpolated."""

    type: Literal["quantile"]
    quantiles: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (0.1, 0.5, 0.9), min_length=1, max_length=99, description="In rising order."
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
    DistanceSpec,
    HuberSpec,
    QuantileSpec,
)
LOSSES = {name: spec for spec in _SPECS for name in choices(spec.model_fields["type"].annotation)}
