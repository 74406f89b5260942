"""The layer registry. It feeds the parser, the schema, the hints and the tests."""

from trainnet.netcfg.fields import choices
from trainnet.netcfg.layers.base import LayerSpec
from trainnet.netcfg.layers.pointwise import (
    ActivationSpec,
    BatchNormSpec,
    DropoutSpec,
    LeakyReluSpec,
    SoftmaxSpec,
)
from trainnet.netcfg.layers.structure import FlattenSpec, ReshapeSpec, SequentialSpec
from trainnet.netcfg.layers.weighted import LinearSpec, RnnSpec
from trainnet.netcfg.layers.windowed import ConvolutionSpec, PoolingSpec

_SPECS: tuple[type[LayerSpec], ...] = (
    ConvolutionSpec,
    PoolingSpec,
    LinearSpec,
    RnnSpec,
    BatchNormSpec,
    DropoutSpec,
    ActivationSpec,
    LeakyReluSpec,
    SoftmaxSpec,
    ReshapeSpec,
    FlattenSpec,
    SequentialSpec,
)
LAYERS = {name: spec for spec in _SPECS for name in choices(spec.model_fields["type"].annotation)}
