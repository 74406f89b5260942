"""The formula of `layer_norm`."""

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.netcfg.layers.layer_norm import LayerNormSpec
from trainnet.network.layers.composed import Parts


def forward(parts: Parts, spec: LayerNormSpec, x: Expr) -> Expr:
    """Normalize x [batch, steps, positions, channels] along its channels."""
    centered = x - x.mean(-1)
    normalized = centered * ex.rsqrt((centered * centered).mean(-1) + spec.epsilon)
    return normalized * parts.weight("weight", start=1) + parts.weight("bias", start=0)
