"""The solver's numbers for each step. The host works them out ahead, many steps at a time."""

import numpy as np

from trainnet.backends.interface import Array
from trainnet.backends.ops import Control
from trainnet.netcfg.sections.solver import SolverSpec

_RISE = 0.3  # the fraction of a one-cycle run in which the rate climbs
_CYCLE_START = 1 / 25
_FORGOTTEN = 1e-8  # a beta's power below this leaves a correction of exactly 1 in float32
_CELLS = tuple(Control)


def _falling(progress: Array) -> Array:
    """Return half a cosine, which falls from 1 to 0 as `progress` goes from 0 to 1."""
    falling: Array = (1 + np.cos(np.pi * progress)) / 2
    return falling


def _factors(solver: SolverSpec, steps: Array, total: int) -> Array:
    """Return the schedule's factor on the learning rate at each of `steps`."""
    gamma = solver.gamma or 0.0
    power = solver.power or 0.0
    stepsize = solver.stepsize or 1
    progress = steps / total
    factors: Array
    match solver.schedule:
        case "fixed":
            factors = np.ones(len(steps))
        case "step":
            factors = gamma ** (steps // stepsize)
        case "multistep":
            factors = gamma ** np.searchsorted(sorted(solver.stepvalue or ()), steps, "right")
        case "exp":
            factors = gamma**steps
        case "inv":
            factors = (1 + gamma * steps) ** -power
        case "poly":
            factors = (1 - progress) ** power
        case "sigmoid":
            factors = 1 / (1 + np.exp(-gamma * (steps - stepsize)))
        case "cosine":
            factors = _falling(progress)
        case "one_cycle":
            rising = 1 - (1 - _CYCLE_START) * _falling(progress / _RISE)
            factors = np.where(progress < _RISE, rising, _falling((progress - _RISE) / (1 - _RISE)))
    return factors


def rates(solver: SolverSpec, steps: Array, total: int) -> Array:
    """Return the learning rate of each of `steps`, which count from 0, in a run of `total`."""
    warmup = solver.warmup_steps
    with np.errstate(over="ignore"):
        since = np.maximum(steps - warmup, 0) if warmup else steps
        factors = _factors(solver, since, max(total - warmup, 1))
    if warmup:
        factors = np.where(steps < warmup, (steps + 1) / warmup, factors)
    return factors * (solver.learning_rate or 0.0)


def controls(solver: SolverSpec, steps: Array, total: int) -> Array:
    """Return a row of Control cells for each of the rising `steps`.

    Each row describes a step of one batch. LOSS_SCALE is left at 0 for the caller to fill.
    """
    if solver.betas:
        momentum, decay = solver.betas
    else:
        momentum = solver.momentum or 0.0
        decay = solver.alpha or solver.rho or 0.0
    constants = {
        Control.MOMENTUM: momentum,
        Control.MOMENTUM_REST: 1 - momentum,
        Control.DECAY: decay,
        Control.DECAY_REST: 1 - decay,
        Control.EPSILON: solver.epsilon or 0.0,
        Control.WEIGHT_DECAY: solver.weight_decay,
        Control.L1: solver.l1,
        Control.CLIP_NORM: solver.clip_norm or 0.0,
        Control.FIRST_CORRECTION: 1,
        Control.SECOND_CORRECTION: 1,
        Control.APPLIES: 1,
    }
    row = np.array([[constants.get(cell, 0) for cell in _CELLS]], np.float32)
    table = row.repeat(len(steps), 0)
    table[:, Control.RATE] = np.minimum(rates(solver, steps, total), 1e38)
    if solver.betas and momentum ** int(steps[0]) > _FORGOTTEN:
        table[:, Control.FIRST_CORRECTION] = 1 / (1 - momentum ** (steps + 1.0))
    if solver.betas and decay ** int(steps[0]) > _FORGOTTEN:
        table[:, Control.SECOND_CORRECTION] = (1 - decay ** (steps + 1.0)) ** -0.5
    if solver.average is not None:  # the average starts as the first step's weights
        table[:, Control.AVERAGE_RATE] = np.where(steps == 0, 1, 1 - solver.average)
    return table
