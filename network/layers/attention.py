"""The formula of `attention`, which is that of PyTorch's `MultiheadAttention`."""

from math import sqrt

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.netcfg.layers.attention import AttentionSpec
from trainnet.network.layers.composed import Parts

_HIDDEN = -1e30  # a score that softmax turns into 0; unlike -inf, a whole row of them is no NaN


def forward(parts: Parts, spec: AttentionSpec, x: Expr) -> Expr:
    """Mix the steps of x [batch, steps, 1, channels] by softmax(query @ key / sqrt(head size))."""
    batch, steps, _, channels = x.shape
    projected = parts.linear(x, "in_proj_weight", "in_proj_bias", bound=sqrt(1.5 / channels))
    query, key, value = (  # each [batch, heads, steps, head size]
        projected.slice(-1, start, start + channels)
        .reshape(batch, steps, spec.heads, -1)
        .permute(0, 2, 1, 3)
        for start in range(0, 3 * channels, channels)
    )
    scores = (query @ key.transposed()) * sqrt(spec.heads / channels)
    seen = ex.arange(steps)
    if spec.causal:  # this hides the padding from the real steps too
        scores = ex.where(seen > seen.reshape(-1, 1), _HIDDEN, scores)
    elif parts.layer.input.shortest:
        scores = ex.where(seen < parts.lengths, scores, _HIDDEN)
    mixed = (ex.softmax(scores, -1) @ value).permute(0, 2, 1, 3).reshape(*x.shape)
    return parts.linear(mixed, "out_proj.weight", "out_proj.bias", bound=sqrt(1 / channels))
