"""The ops of `parallel`: its branches in turn, and their merge."""

import operator
from functools import reduce

from trainnet.backends import expressions as ex
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.parallel import ParallelSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.composing import Composer


def parallel(builder: Builder, layer: Layer, spec: ParallelSpec, value: Value) -> Value:
    """Merge outputs of [batch, steps, positions, channels]. Sums and products broadcast."""
    outputs = _outputs(builder, layer, spec, value)
    builder.layer = layer.name
    composer = Composer(builder)
    parts = [composer.read(output) for output in outputs]
    if spec.merge == "concat":
        merged = ex.concat(parts, 3)
    else:
        merged = reduce(operator.add if spec.merge == "add" else operator.mul, parts)
    lengths = next(output.lengths for output in outputs if output.shape.steps == layer.output.steps)
    return composer.write(merged, layer.output, lengths)


def _outputs(builder: Builder, layer: Layer, spec: ParallelSpec, value: Value) -> list[Value]:
    """Emit the branches. One that ends in the same kind of merge hands over its own branches."""
    outputs: list[Value] = []
    for branch in layer.branches:
        last = branch[-1].spec if branch else None
        if isinstance(last, ParallelSpec) and last.merge == spec.merge:
            outputs += _outputs(builder, branch[-1], last, builder.lower(branch[:-1], value))
        else:
            outputs.append(builder.lower(branch, value))
    return outputs
