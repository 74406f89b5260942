"""The layer registry. It feeds the parser, the schema, the hints and the tests."""

from trainnet.netcfg.fields import choices
from trainnet.netcfg.layers.activation import ActivationSpec, LeakyReluSpec
from trainnet.netcfg.layers.attention import AttentionSpec
from trainnet.netcfg.layers.base import ComposedSpec, LayerSpec
from trainnet.netcfg.layers.batch_norm import BatchNormSpec
from trainnet.netcfg.layers.convolution import ConvolutionSpec
from trainnet.netcfg.layers.dropout import DropoutSpec
from trainnet.netcfg.layers.embedding import EmbeddingSpec
from trainnet.netcfg.layers.group_norm import GroupNormSpec
from trainnet.netcfg.layers.layer_norm import LayerNormSpec
from trainnet.netcfg.layers.linear import LinearSpec
from trainnet.netcfg.layers.parallel import ParallelSpec
from trainnet.netcfg.layers.pooling import PoolingSpec
from trainnet.netcfg.layers.position import PositionSpec
from trainnet.netcfg.layers.reshape import FlattenSpec, ReshapeSpec
from trainnet.netcfg.layers.rnn import RnnSpec
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.netcfg.layers.softmax import SoftmaxSpec
from trainnet.netcfg.layers.upsample import UpsampleSpec

_SPECS: tuple[type[LayerSpec], ...] = (
    ConvolutionSpec,
    PoolingSpec,
    UpsampleSpec,
    LinearSpec,
    RnnSpec,
    AttentionSpec,
    PositionSpec,
    EmbeddingSpec,
    BatchNormSpec,
    LayerNormSpec,
    GroupNormSpec,
    DropoutSpec,
    ActivationSpec,
    LeakyReluSpec,
    SoftmaxSpec,
    ReshapeSpec,
    FlattenSpec,
    SequentialSpec,
    ParallelSpec,
)
LAYERS = {name: spec for spec in _SPECS for name in choices(spec.model_fields["type"].annotation)}
COMPOSED = [name for name, spec in LAYERS.items() if issubclass(spec, ComposedSpec)]
