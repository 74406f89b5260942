"""Each activation's formula. Its derivative, its kernels and its ONNX nodes follow from that."""

from collections.abc import Callable
from functools import cache

from trainnet.backends import expressions as ex
from trainnet.backends.derivatives import gradients
from trainnet.backends.expressions import Expr

# Each takes x and the layer's `slope`, and lets NaN pass.
ACTIVATIONS: dict[str, Callable[[Expr, float], Expr]] = {
    "relu": lambda x, _: ex.maximum(x, 0),
    "leaky_relu": lambda x, slope: ex.where(x > 0, x, x * slope),
    "gelu": lambda x, _: x * ex.normal_cdf(x),
    "silu": lambda x, _: x * ex.sigmoid(x),
    "softplus": lambda x, _: ex.softplus(x),
    "sigmoid": lambda x, _: ex.sigmoid(x),
    "tanh": lambda x, _: ex.tanh(x),
}

X = ex.variable("x")
Y = ex.variable("y")
DY = ex.variable("dy")


@cache
def activation_gradient(kind: str, slope: float) -> Expr:
    """Return dx in terms of DY and the output Y, or of the input X if Y does not tell enough."""
    y = ACTIVATIONS[kind](X, slope)
    (dx,) = gradients(y, DY, [X])
    from_output = {y: Y}
    if kind == "leaky_relu" and slope >= 0:  # the output has the input's sign
        from_output[X > 0] = Y > 0
    in_terms_of_y = ex.substitute(dx, from_output)
    return dx if X in ex.walk([in_terms_of_y]) else in_terms_of_y
