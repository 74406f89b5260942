"""Neighbouring ops that one native kernel does better than two."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trainnet.backends.native import costs
from trainnet.backends.ops import ConvolutionBackward, Op, PoolingBackward, Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledConvolutionBackward(Op):
    """Back through max pooling and the convolution before it. The gradient between them, which
    is mostly zeros, is never stored."""

    pooling: PoolingBackward
    convolution: ConvolutionBackward

    def tensors(self) -> dict[str, Tensor]:
        pooled = {f"pool_{name}": tensor for name, tensor in self.pooling.tensors().items()}
        return pooled | self.convolution.tensors()

    @property
    def multiplies(self) -> int:
        window = self.pooling.window
        return self.convolution.multiplies * window.output_positions // window.input_positions


def fuse(ops: Sequence[Op]) -> list[Op]:
    uses = Counter(tensor.name for op in ops for tensor in op.tensors().values())
    fused: list[Op] = []
    for op in ops:
        before = fused[-1] if fused else None
        if (
            isinstance(before, PoolingBackward)
            and isinstance(op, ConvolutionBackward)
            and before.dx == op.dy
            and uses[op.dy.name] == 2
            and before.choices
            and not before.lengths
            and costs.suits_sparsity(op, before.window)
        ):
            fused[-1] = PooledConvolutionBackward(
                pooling=before, convolution=op, layer=op.layer, backward=True
            )
        else:
            fused.append(op)
    return fused
