"""`time --plan` begins here: the ops of one training step, as a backend runs them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Literal

from trainnet.backends.generic_ops import Map
from trainnet.backends.interface import Backend
from trainnet.backends.ops import Activation, Op, Tensor
from trainnet.network.plan import Plan

Direction = Literal["forward", "backward", "update"]


@dataclass(frozen=True)
class ListedOp:
    """One op of a step. `fused` names the ops and activations that run inside it."""

    op: str
    layer: str
    direction: Direction
    tensors: dict[str, tuple[int, ...]]
    fused: list[str]


def list_plan(plan: Plan, backend: Backend) -> list[ListedOp]:
    """List a plan's ops in order, after the backend's own fusion. Nothing is compiled or run."""
    return [_listed(op) for op in backend.fused(plan.ops)]


def _listed(op: Op) -> ListedOp:
    # `cuda` wraps a main op with the parts that it takes over; `native` has an op for each pair.
    main: Op = getattr(op, "main", op)
    parts: dict[str, Op] = getattr(op, "parts", {})
    tensors = main.tensors()
    if isinstance(main, Map):  # its views all have one shape
        tensors = {"dy" if op.backward else "x": Tensor("", main.shape)}
    fused = list(_fused_into(main))
    for role, part in parts.items():
        tensors |= {f"{role}_{name}": tensor for name, tensor in part.tensors().items()}
        fused += [type(part).__name__, *_fused_into(part)]
    return ListedOp(
        op=type(main).__name__,
        layer=op.layer.lstrip("."),
        direction=_direction(op),
        # The data set's tensors have no shape, since its length is no part of a plan.
        tensors={name: tensor.shape for name, tensor in tensors.items() if tensor.shape},
        fused=fused,
    )


def _direction(op: Op) -> Direction:
    if op.layer == ".solver":
        return "update"
    return "backward" if op.backward else "forward"


def _fused_into(op: Op) -> Iterator[str]:
    for field in fields(op):
        value = getattr(op, field.name)
        if isinstance(value, Activation):
            yield value.kind
        elif isinstance(value, Op):
            yield type(value).__name__
            yield from _fused_into(value)
