"""The ops that turn gradients into new weights, and the memory that they keep."""

from collections.abc import Callable
from dataclasses import replace

from trainnet.backends import ops
from trainnet.backends.ops import Tensor, Update
from trainnet.netcfg.sections.solver import SolverSpec
from trainnet.network.builder import Builder
from trainnet.network.fusion import fuse_updates
from trainnet.network.memory import Block, arena
from trainnet.network.parameters import Role


def state_roles(solver: SolverSpec) -> list[Role]:
    """Return what the solver remembers about each weight from step to step."""
    roles: list[Role] = []
    if solver.momentum or solver.type in ("adadelta", "adam", "adamw"):
        roles.append("first")
    if solver.type not in ("sgd", "nesterov"):
        roles.append("second")
    if solver.average is not None:
        roles.append("average")
    return roles


def emit_updates(
    builder: Builder, solver: SolverSpec, controls: Tensor, has_ranks: bool = False
) -> list[Block]:
    """Emit the ops that accumulate, clip and apply the gradients, and return their arenas.

    With `has_ranks`, every gradient is stored, so that the ranks can sum it before any update.
    """
    roles = state_roles(solver)
    accumulates = solver.accumulate > 1
    factor = builder.temporary(1) if solver.clip_norm else None

    def update(copy: Callable[[Role], Tensor], gradient: Tensor | None) -> Update:
        return Update(
            rule=solver.type,
            controls=controls,
            weight=copy("weight"),
            dweight=gradient,
            first=copy("first") if "first" in roles else None,
            second=copy("second") if "second" in roles else None,
            average=copy("average") if "average" in roles else None,
            factor=factor,
            penalized=bool(solver.weight_decay or solver.l1),
            conditional=accumulates,
        )

    trained = {p.tensor("gradient").name: p for p in builder.parameters if p.is_trained}
    blocks: list[Block] = []

    def own_update(gradient: Tensor) -> Update | None:
        parameter = trained.pop(gradient.name, None)
        return update(parameter.tensor, None) if parameter else None

    is_immediate = not (accumulates or factor or has_ranks)
    if is_immediate:
        builder.ops = fuse_updates(builder.ops, own_update)
    if not trained:
        return blocks
    whole: dict[Role, Tensor] = {}
    totals: list[Role] = ["total"] if accumulates else []
    for role in ("weight", "gradient", *roles, *totals):
        whole[role], block = arena(role, [parameter.tensor(role) for parameter in trained.values()])
        blocks.append(block)
    gradient = whole["gradient"]
    if accumulates:
        builder.emit(ops.Accumulate(controls=controls, x=gradient, total=whole["total"]))
        gradient = whole["total"]
    if factor:
        builder.emit(ops.ClipFactor(controls=controls, x=gradient, factor=factor))
    pieces: tuple[Update, ...] = ()
    if is_immediate:
        pieces = tuple(update(p.tensor, p.tensor("gradient")) for p in trained.values())
    builder.emit(replace(update(whole.__getitem__, gradient), pieces=pieces))
    return blocks
