"""The `loss` section."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import Positive, Share, Spec, choices


class LossSpec(Spec):
    type: str

    @property
    def for_classes(self) -> bool:
        return self.type in ("cross_entropy", "nll")


class CrossEntropySpec(LossSpec):
    """For classes. Takes raw scores, or a final `softmax` or `log_softmax`."""

    type: Literal["cross_entropy"]
    label_smoothing: Share = Field(0, description="The share spread evenly over all classes.")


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


_SPECS: tuple[type[LossSpec], ...] = (CrossEntropySpec, NllSpec, DistanceSpec, HuberSpec)
LOSSES = {name: spec for spec in _SPECS for name in choices(spec.model_fields["type"].annotation)}
