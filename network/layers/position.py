"""The formula of `position`."""

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.netcfg.layers.position import PositionSpec
from trainnet.network.layers.composed import Parts


def forward(parts: Parts, spec: PositionSpec, x: Expr) -> Expr:
    """Add row t of the weight to step t of x [batch, steps, 1, channels]."""
    _, steps, _, channels = x.shape
    vectors = parts.weight("weight", start=0, deviation=0.02)
    if steps != spec.max_steps:
        vectors = ex.take(vectors, ex.arange(steps))
    return x + vectors.reshape(steps, 1, channels)
