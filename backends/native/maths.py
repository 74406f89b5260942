"""Functions of vectors, each good to about 2e-7. NaN passes through all of them."""

import math

from trainnet.backends.native.vectors import FLOAT, INT, Lanes, where
from trainnet.backends.ops import Activation

# Adding it leaves the nearest whole number, with an exponent's bias, in a float's low bits.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E = math.log2(math.e)
# 2^r from -1/2 to 1/2, fitted for the least relative error.
_POWER_TERMS = (1.0, 0.693146978, 0.240222421, 0.0555073375, 0.00967151286, 0.00132647271)
# Abramowitz and Stegun, 7.1.26.
_ERF_SCALE = 0.3275911
_ERF_TERMS = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def _polynomial(x: Lanes, terms: tuple[float, ...]) -> Lanes:
    value = x * terms[-1] + terms[-2]
    for term in reversed(terms[:-2]):
        value = value * x + term
    return value


def _power_of_two(x: Lanes, scale: float) -> tuple[Lanes, Lanes]:
    """Return 2^(x * scale) as two factors, 2^r and 2^n, with n whole and

    r

     at most a half.
    """
    limit = 125 / abs(scale)
    x = where(x < -limit, -limit, x)
    x = where(x > limit, limit, x)
    rounded = x.multiply_add(scale, _ROUNDER)
    rest = x.multiply_add(scale, _ROUNDER - rounded)
    return _polynomial(rest, _POWER_TERMS), (rounded.bits_as(INT) << 23).bits_as(FLOAT)


def exp(x: Lanes) -> Lanes:
    fraction, whole = _power_of_two(x, _LOG2_E)
    return fraction * whole


def sigmoid(x: Lanes) -> Lanes:
    fraction, whole = _power_of_two(x, -_LOG2_E)
    return 1 / (fraction * whole + 1)


def tanh(x: Lanes) -> Lanes:
    fraction, whole = _power_of_two(x, 2 * _LOG2_E)
    return 1 - 2 / (fraction * whole + 1)


def _normal_cdf(x: Lanes) -> Lanes:
    t = 1 / (1 + where(x < 0, -x, x) * (_ERF_SCALE / math.sqrt(2)))
    tail = _polynomial(t, _ERF_TERMS) * t * exp(x * x * -0.5) * 0.5
    return where(x < 0, tail, 1 - tail)


def activate(activation: Activation, x: Lanes) -> Lanes:
    match activation.kind:
        case "relu":
            return where(x < 0, 0, x)
        case "leaky_relu":
            return where(x < 0, x * activation.slope, x)
        case "gelu":
            return x * _normal_cdf(x)
        case "sigmoid":
            return sigmoid(x)
        case "tanh":
            return tanh(x)


def activate_backward(activation: Activation, saved: Lanes, dy: Lanes) -> Lanes:
    match activation.kind:
        case "relu":
            return where(saved > 0, dy, 0)
        case "leaky_relu":
            return where(saved > 0, dy, dy * activation.slope)
        case "gelu":
            density = exp(saved * saved * -0.5) * (1 / math.sqrt(2 * math.pi))
            return dy * (_normal_cdf(saved) + saved * density)
        case "sigmoid":
            return dy * saved * (1 - saved)
        case "tanh":
            return dy * (1 - saved * saved)
