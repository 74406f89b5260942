"""The Mackey-Glass series: dx/dt = beta x(t - tau) / (1 + x(t - tau)^10) - gamma x(t).

The series is chaotic, so a difference in the last bit grows into another series. NumPy's `exp` and
`**` round differently from one processor to the next, and only + - * / are used here.
"""

from decimal import Context, Decimal

import numpy as np

from trainnet.data.raw_data import Array

BETA = 0.2
GAMMA = 0.1
HISTORY = 1.2  # x before time 0
_STEPS_PER_UNIT = 20
_LONGEST_BLOCK = 100  # time units; exp(gamma t) must stay small within a block


def integrate(length: int, tau: float) -> Array:
    """Return x at t = 0, 1, ... For up to `tau` ahead the delayed term is already known, which
    leaves a linear equation. Its solution is a cumulative trapezoid sum under an exponential."""
    dt = 1 / _STEPS_PER_UNIT
    delay = tau * _STEPS_PER_UNIT
    units = min(int(tau), _LONGEST_BLOCK)
    block = units * _STEPS_PER_UNIT
    lag = int(delay)
    growth = _exp(GAMMA * dt * np.arange(block + 1))
    past = np.full(lag + 2, HISTORY)  # on the fine grid, ending at the present
    series = np.empty(length + units)
    for start in range(0, length, units):
        delayed = past[1 : block + 2] + (delay - lag) * (past[: block + 1] - past[1 : block + 2])
        forced = BETA * delayed / (1 + _tenth_power(delayed)) * growth
        ahead = (past[-1] + np.cumsum(forced[:-1] + forced[1:]) * (dt / 2)) / growth[1:]
        past = np.concatenate([past, ahead])
        series[start : start + units] = past[-block - 1 : -1 : _STEPS_PER_UNIT]
        past = past[-lag - 2 :]
    return series[:length]


def _exp(values: Array) -> Array:
    """Compute exp in decimal arithmetic, which is correctly rounded."""
    context = Context(prec=30)
    return np.array([float(context.exp(Decimal(value))) for value in values.tolist()])


def _tenth_power(values: Array) -> Array:
    square = values * values
    fourth = square * square
    power: Array = fourth * fourth * square
    return power
