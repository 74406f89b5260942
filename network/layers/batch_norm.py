"""The ops of `batch_norm`."""

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.batch_norm import BatchNormSpec
from trainnet.network.builder import Builder, Value


def batch_norm(builder: Builder, layer: Layer, spec: BatchNormSpec, value: Value) -> Value:
    """Emit y = (x - mean) / sqrt(variance + epsilon) * weight + bias, for each channel."""
    value = builder.arranged(value)
    weight, bias, mean, variance = (
        builder.parameter(layer, name, start, is_constant=True)
        for name, start in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items()
    )
    out = builder.output(value, learns=weight.is_trained)
    shape = (builder.batch, value.steps, -1, value.shape.channels)
    # Not a temporary, whose memory the next op could take while some threads still read it.
    statistics = builder.named(f"{layer.name}.statistics", 2, value.shape.channels)
    x = value.tensor.view(*shape)
    builder.emit(
        ops.BatchNorm(
            x=x,
            y=out.tensor.view(*shape),
            lengths=value.lengths,
            weight=builder.weight(weight),
            bias=builder.weight(bias),
            running_mean=builder.weight(mean),
            running_variance=builder.weight(variance),
            statistics=statistics,
            momentum=spec.momentum if builder.training and not spec.frozen else None,
            epsilon=spec.epsilon,
        )
    )

    def backward(dy: Tensor) -> None:
        builder.emit(
            ops.BatchNormBackward(
                x=x,
                dy=dy.view(*shape),
                dx=builder.gradient(value, *shape),
                lengths=value.lengths,
                weight=builder.weight(weight),
                statistics=statistics,
                dweight=builder.weight_gradient(weight),
                dbias=builder.weight_gradient(bias),
            )
        )

    builder.on_backward(out, backward)
    return out
