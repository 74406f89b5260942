"""Passes that merge ops. Each keeps the results, and follows from the ops' pattern and shapes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from trainnet.backends import ops
from trainnet.backends.ops import Op, Tensor, Update

# A gradient this large, from this few rows, costs more to store and reload than to compute.
_LARGE_WEIGHT = 32_768
_FEW_ROWS = 64


def fuse_activations(plan: list[Op]) -> list[Op]:
    """Make each activation, and its backward pass, the epilogue of the op before it."""
    uses = ops.count_uses(plan)
    fused: list[Op] = []
    for op in plan:
        merged = _with_activation(fused[-1], op, uses) if fused else None
        if merged:
            fused[-1] = merged
        else:
            fused.append(op)
    return fused


def _with_activation(first: Op, second: Op, uses: Counter[str]) -> Op | None:
    """Return `first` with `second` as its epilogue, or None if the two cannot be fused."""

    def is_only_link(made: Tensor, taken: Tensor) -> bool:
        return made.name == taken.name and uses[made.name] == 2

    if (
        isinstance(first, ops.ForwardWithEpilogue)
        and isinstance(second, ops.Activate)
        and not first.activation
        and is_only_link(first.y, second.x)
    ):
        return replace(first, y=second.y.view(*first.y.shape), activation=second.activation)
    if (
        isinstance(first, ops.BackwardWithEpilogue)
        and isinstance(second, ops.ActivateBackward)
        and first.dx
        and not first.activation
        and first.x.name == second.saved.name
        and is_only_link(first.dx, second.dy)
    ):
        return replace(first, dx=second.dx.view(*first.dx.shape), activation=second.activation)
    return None


def fuse_updates(plan: list[Op], update_of: Callable[[Tensor], Update | None]) -> list[Op]:
    """Apply a large weight's gradient where it is computed. `update_of` takes the gradient."""

    def fused(op: Op) -> Op:
        if not isinstance(op, ops.LinearBackward) or not op.dweight:
            return op
        if op.weight.size < _LARGE_WEIGHT or op.x.shape[0] > _FEW_ROWS:
            return op
        update = update_of(op.dweight)
        return replace(op, dweight=None, update=update) if update else op

    return [fused(op) for op in plan]
