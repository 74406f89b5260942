"""Merges neighbouring maps, so that their values make one trip through memory."""

from collections import Counter
from dataclasses import replace
from math import prod

from trainnet.backends import expressions as ex
from trainnet.backends.generic_ops import MAX_MAP_VIEWS, Map
from trainnet.backends.ops import DATA_LAYER, Op

_MAX_NODES = 200  # in a map's formulas, so that a long run of maps still compiles quickly
_MAX_DISTANCE = 8  # maps that one may pass on its way to the map that it joins


def fuse_maps(plan: list[Op], temporary_prefix: str) -> list[Op]:
    """Merge each map into an earlier one where that keeps the results.

    A temporary that no op reads any longer is not written.
    """
    fused: list[Op] = []
    for op in _without_unread_writes(plan, temporary_prefix):
        if not (isinstance(op, Map) and _join(fused, op)):
            fused.append(op)
    return _without_unread_writes(fused, temporary_prefix)


def _join(fused: list[Op], op: Map) -> bool:
    """Merge `op` into one of the maps that end `fused`, and return whether it could."""
    for place in reversed(range(len(fused))[-_MAX_DISTANCE:]):
        earlier = fused[place]
        if not isinstance(earlier, Map) or _written(op) & _used(earlier):
            return False
        if (earlier.layer == DATA_LAYER) != (op.layer == DATA_LAYER):  # those may run a step early
            return False
        if merged := _merged(earlier, op):
            fused[place] = merged
            return True
        if _written(earlier) & _used(op):
            return False
    return False


def _written(op: Map) -> set[str]:
    return {view.tensor.name for view in op.writes}


def _used(op: Map) -> set[str]:
    return {tensor.name for tensor in op.tensors().values()}


def _merged(first: Map, second: Map) -> Map | None:
    """Return one map that does the work of both, or None if there is none."""
    if prod(first.shape) != prod(second.shape):
        return None
    reducing = [op for op in (first, second) if any(op.reduced)]
    if len({(op.shape, op.reduced) for op in reducing}) > 1:
        return None
    for model in reducing[:1] or (first, second):
        before = first.formulas_in(model.shape)
        after = second.formulas_in(model.shape)
        if before and after:
            break
    else:
        return None
    computed = {view.read(): formula for view, formula in before.items()}
    for node in ex.walk(after.values(), computed):
        if node.kind == "read" and node.setting.tensor.name in _written(first):
            return None  # it reads what `first` writes at another position
    after = {view: ex.substitute(formula, computed) for view, formula in after.items()}
    merged = Map.of(before | after, model.reduced)
    if len(merged.views) > MAX_MAP_VIEWS or len(ex.walk(merged.formulas)) > _MAX_NODES:
        return None
    return replace(merged, layer=first.layer, backward=first.backward)


def _without_unread_writes(plan: list[Op], temporary_prefix: str) -> list[Op]:
    later = Counter[str]()  # how often the ops after this one use each tensor
    kept: list[Op] = []
    for op in reversed(plan):
        if isinstance(op, Map):
            temporaries = (name for name in _written(op) if name.startswith(temporary_prefix))
            unread = {name for name in temporaries if not later[name]}
            if unread == _written(op):
                continue
            if unread:
                pairs = (op.formulas_in(op.shape) or {}).items()
                formulas = {view: one for view, one in pairs if view.tensor.name not in unread}
                op = replace(Map.of(formulas, op.reduced), layer=op.layer, backward=op.backward)
        later.update(tensor.name for tensor in op.tensors().values())
        kept.append(op)
    return kept[::-1]
