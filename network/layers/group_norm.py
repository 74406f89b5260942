"""The formula of `group_norm`."""

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.netcfg.layers.group_norm import GroupNormSpec
from trainnet.network.layers.composed import Parts


def forward(parts: Parts, spec: GroupNormSpec, x: Expr) -> Expr:
    """Normalize each group of channels of x [batch, steps, positions, channels]."""
    batch, steps, _, channels = x.shape
    is_along_time = parts.layer.input.is_vector_sequence
    rows = batch if is_along_time else batch * steps
    x = x.reshape(rows, -1, channels)  # the places are the steps or the positions
    width = channels // spec.groups

    def group_mean(values: Expr) -> Expr:
        """Return [rows, 1, channels]. The places are summed first, a whole vector at a time."""
        if is_along_time:
            lengths = parts.lengths.reshape(batch, 1, 1)
            sums = ex.where(ex.arange(steps).reshape(-1, 1) < lengths, values, 0).sum(1)
            means = sums / ex.maximum(lengths, 1)
        else:
            means = values.mean(1)
        by_group = means.reshape(rows, spec.groups, width).mean(2)
        return by_group.expand(rows, spec.groups, width).reshape(rows, 1, channels)

    centered = x - group_mean(x)
    scale = ex.rsqrt(group_mean(centered * centered) + spec.epsilon) * parts.weight("weight", 1)
    return centered * scale + parts.weight("bias", 0)
