"""The ONNX nodes of `batch_norm`."""

from trainnet.models.onnx.graph import Graph, Value
from trainnet.models.onnx.layers import sliding
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.batch_norm import BatchNormSpec


def batch_norm(graph: Graph, layer: Layer, spec: BatchNormSpec, value: Value) -> Value:
    tensors = [graph.weight(name) for name in ("weight", "bias", "running_mean", "running_var")]

    def normalized(x: str) -> str:
        return graph.op("BatchNormalization", x, *tensors, epsilon=float(spec.epsilon))

    return sliding.on_each_step(graph, layer, value, normalized)
