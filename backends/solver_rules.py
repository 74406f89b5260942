"""Each solver's rule for one weight, as expressions that both backends compile."""

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.backends.ops import Control, Update

GRADIENT = ex.variable("gradient")
STATE = {name: ex.variable(name) for name in ("weight", "first", "second", "average")}
CONTROLS = {cell: ex.variable(cell.name.lower()) for cell in Control}


def solver_step(op: Update) -> dict[str, Expr]:
    """Return the new value of the weight, and of each other part of STATE that `op` keeps."""
    weight = STATE["weight"]
    gradient = GRADIENT
    rate = CONTROLS[Control.RATE]
    if op.penalized:
        l1 = CONTROLS[Control.L1]
        decay = CONTROLS[Control.WEIGHT_DECAY]
        gradient += ex.where(weight > 0, l1, ex.where(weight < 0, -l1, 0))
        if op.rule == "adamw":
            weight -= weight * (decay * rate)
        else:
            gradient += weight * decay
    direction, changed = _direction(op, gradient)
    changed["weight"] = weight - rate * direction
    if op.average:
        average = STATE["average"]
        change = (changed["weight"] - average) * CONTROLS[Control.AVERAGE_RATE]
        changed["average"] = average + change
    return changed


def _decayed_square(mean: Expr, value: Expr) -> Expr:
    new_square = value * value * CONTROLS[Control.DECAY_REST]
    return mean * CONTROLS[Control.DECAY] + new_square


def _direction(op: Update, gradient: Expr) -> tuple[Expr, dict[str, Expr]]:
    """Return the step that the learning rate multiplies, and the solver's new state."""
    momentum = CONTROLS[Control.MOMENTUM]
    epsilon = CONTROLS[Control.EPSILON]
    first = STATE["first"]
    if op.rule == "adagrad":
        squares = STATE["second"] + gradient * gradient
    else:
        squares = _decayed_square(STATE["second"], gradient)
    if op.rule in ("adam", "adamw"):
        mean = first * momentum + gradient * CONTROLS[Control.MOMENTUM_REST]
        denominator = ex.sqrt(squares) * CONTROLS[Control.SECOND_CORRECTION] + epsilon
        step = mean * CONTROLS[Control.FIRST_CORRECTION] / denominator
        return step, {"second": squares, "first": mean}
    if op.rule == "adadelta":
        step = ex.sqrt((first + epsilon) / (squares + epsilon)) * gradient
        return step, {"second": squares, "first": _decayed_square(first, step)}
    changed = {}
    if op.second:
        changed["second"] = squares
        gradient /= ex.sqrt(squares) + epsilon
    if not op.first:
        return gradient, changed
    velocity = first * momentum + gradient
    changed["first"] = velocity
    if op.rule == "nesterov":
        return gradient + velocity * momentum, changed
    return velocity, changed
