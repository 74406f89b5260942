"""The formula of `embedding`."""

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.netcfg.layers.embedding import EmbeddingSpec
from trainnet.network.layers.composed import Parts


def forward(parts: Parts, spec: EmbeddingSpec, x: Expr) -> Expr:
    """Return the weight's row for each number of x [batch, steps, 1, channels]."""
    return ex.take(parts.weight("weight", start=0, deviation=1), x)
