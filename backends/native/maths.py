"""Functions of vectors, each good to about 2e-7. NaN passes through all of them."""

import math

from trainnet.backends.native.vectors import FLOAT, INT, Lanes, where
from trainnet.backends.ops import Activation

_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest whole number in a float's low bits
_LN2_HIGH = 0.693359375  # few bits, so that its multiples are exact
# Abramowitz and Stegun, 7.1.26.
_ERF_SCALE = 0.3275911
_ERF_TERMS = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def _polynomial(x: Lanes, terms: tuple[float, ...]) -> Lanes:
    value = x * terms[-1] + terms[-2]
    for term in reversed(terms[:-2]):
        value = value * x + term
    return value


def exp(x: Lanes) -> Lanes:
    """2^n * e^r, with n whole and |r| at most ln(2) / 2."""
    x = where(x < -87, -87, x)
    x = where(x > 87, 87, x)
    rounded = x * math.log2(math.e) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * (math.log(2) - _LN2_HIGH)
    power = ((rounded.bits_as(INT) + 127) << 23).bits_as(FLOAT)
    return _polynomial(r, tuple(1 / math.factorial(k) for k in range(7))) * power


def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(-x))


def tanh(x: Lanes) -> Lanes:
    return 1 - 2 / (1 + exp(x * 2))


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
