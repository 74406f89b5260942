"""Functions of vectors, each good to about 2e-7. NaN passes through all of them."""

import math

from trainnet.backends.native.vectors import FLOAT, INT, Lanes, where

# Adding it leaves the nearest whole number, with an exponent's bias, in a float's low bits.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E = math.log2(math.e)
# 2^r from -1/2 to 1/2, fitted for the least relative error.
_POWER_TERMS = (1.0, 0.693146978, 0.240222421, 0.0555073375, 0.00967151286, 0.00132647271)
_ONE_BITS = 0x3F800000
_ROOT_HALF_BITS = 0x3F3504F3
_ARTANH_TERMS = (2, 2 / 3, 2 / 5, 2 / 7, 2 / 9)  # of 2 artanh(s) / s, in powers of s^2
# Abramowitz and Stegun, 7.1.26.
_ERF_SCALE = 0.3275911
_ERF_TERMS = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def _polynomial(x: Lanes, terms: tuple[float, ...]) -> Lanes:
    value = x * terms[-1] + terms[-2]
    for term in reversed(terms[:-2]):
        value = value * x + term
    return value


def _power_of_two(x: Lanes, scale: float) -> tuple[Lanes, Lanes]:
    """Return 2^(x * scale) as two factors, 2^r and 2^n, with n whole and |r| at most a half."""
    limit = 125 / abs(scale)
    x = where(x < -limit, -limit, x)
    x = where(x > limit, limit, x)
    rounded = x.multiply_add(scale, _ROUNDER)
    rest = x.multiply_add(scale, _ROUNDER - rounded)
    return _polynomial(rest, _POWER_TERMS), (rounded.bits_as(INT) << 23).bits_as(FLOAT)


def exp(x: Lanes) -> Lanes:
    fraction, whole = _power_of_two(x, _LOG2_E)
    return fraction * whole


def log(x: Lanes) -> Lanes:
    """Split x into 2^n * m with m between the roots of 1/2 and 2, where a short series serves."""
    bits = x.bits_as(INT)
    power = ((bits + (_ONE_BITS - _ROOT_HALF_BITS)) >> 23) - 127
    mantissa = (bits - (power << 23)).bits_as(FLOAT)
    s = (mantissa - 1) / (mantissa + 1)
    value = power.to_float() * math.log(2) + s * _polynomial(s * s, _ARTANH_TERMS)
    undefined = where(x.compare("==", 0), -math.inf, math.nan)
    return where(x > 0, where(x < math.inf, value, x), undefined)


def sigmoid(x: Lanes) -> Lanes:
    fraction, whole = _power_of_two(x, -_LOG2_E)
    return 1 / (fraction * whole + 1)


def tanh(x: Lanes) -> Lanes:
    fraction, whole = _power_of_two(x, 2 * _LOG2_E)
    return 1 - 2 / (fraction * whole + 1)


def normal_cdf(x: Lanes) -> Lanes:
    t = 1 / (1 + where(x < 0, -x, x) * (_ERF_SCALE / math.sqrt(2)))
    tail = _polynomial(t, _ERF_TERMS) * t * exp(x * x * -0.5) * 0.5
    return where(x < 0, tail, 1 - tail)
