"""A map's threads, and the source of its passes. maps.cu explains items, places and teams."""

from dataclasses import replace
from math import prod

from trainnet.backends import expressions as ex
from trainnet.backends.cuda.expressions import statements
from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Function,
    Kernel,
    Kernels,
    Packs,
    Rows,
    Target,
    vector_width,
)
from trainnet.backends.expressions import Expr
from trainnet.backends.generic_ops import Loss, Map
from trainnet.backends.views import COUNTING, View
from trainnet.common.arithmetic import ceil_div

_ROUNDS = 4  # places for each member, when there are items enough to fill the device
_NEIGHBOURS = 8  # items side by side in a warp, when the last axis is kept


def offset_source(number: str, axes: list[tuple[int, int]]) -> str:
    """Return C++ for the offset of the element with this row-major number along (size, stride)."""
    terms = []
    for axis, (size, stride) in enumerate(axes):
        inner = prod(size for size, _ in axes[axis + 1 :])
        if stride:
            terms.append(f"{number} / {inner}u{f' % {size}u' if axis else ''} * {stride}u")
    return " + ".join(terms) or "0u"


class _Source:
    """Prints the body of Op::run, which makes one item's passes and writes."""

    def __init__(self, op: Map, vector: int) -> None:
        self.op = op
        self.vector = vector
        self.pack = f"Pack<{vector}>"
        self.names = {variable: f"{variable.setting}[i]" for variable in op.variables}

    def lines(self) -> list[str]:
        lines = []
        for one_pass in self.op.passes:
            totals = {
                node: f"total{len(self.names) + number}"
                for number, node in enumerate(one_pass.reductions)
            }
            terms = {}
            for node, total in totals.items():
                kind = node.kind.capitalize()
                lines.append(f"auto {total} = {self._pack_of(f'{kind}::neutral()')};")
                term = f"if (is_real) {total}[i] = {kind}::of({total}[i], {{}});"
                terms[term] = node.operands[0]
            lines.append("team.each([&](unsigned place, bool is_real) {")
            lines += self._block(terms, one_pass.writes, "team.has_item && is_real")
            lines.append("});")
            for node, total in totals.items():
                kind = node.kind.capitalize()
                lines.append(f"{total} = team.template reduce<{kind}>({total});")
                self.names[node] = f"{total}[i]"
        lines.append("const unsigned place = 0;")
        return lines + self._block({}, self.op.final_writes, "team.has_item && team.member == 0")

    def _pack_of(self, value: str) -> str:
        return f"{self.pack}::of([&](int i) {{ return {value}; }})"

    def _offset(self, view: View) -> str:
        terms = [f"{view.offset}u"]
        for number, is_reduced in (("team.item", False), ("place", True)):
            axes = list(self.op.axes_of(view, is_reduced))
            if is_reduced == self.op.reduced[-1]:
                size, stride = axes[-1]
                axes[-1] = size // self.vector, stride * self.vector
            terms.append(offset_source(number, axes))
        return f"({' + '.join(terms)})"

    def _load(self, name: str) -> str:
        view = self.op.views[name]
        stride = view.strides[-1]
        if view.tensor == COUNTING:
            return self._pack_of(f"float({self._offset(view)} + i * {stride})")
        address = f"op.{name} + {self._offset(view)}"
        if stride == 1 and view.tensor.dtype == "float32":
            return f"{self.pack}::load({address})"
        return f"load_strided<{self.vector}, {stride}>({address})"

    def _store(self, name: str) -> str:
        view = self.op.views[name]
        address = f"op.{name} + {self._offset(view)}"
        if view.strides[-1] == 1 and view.tensor.dtype == "float32":
            return f"{name}.store({address});"
        return f"store_strided<{self.vector}, {view.strides[-1]}>({address}, {name});"

    def _block(self, terms: dict[str, Expr], writes: list[int], condition: str) -> list[str]:
        """Return code that loads a pack of each read, and stores a pack of each write."""
        results = terms | {f"write{n}[i] = {{}};": self.op.formulas[n] for n in writes}
        reductions = {node for node in self.names if node.kind in ex.REDUCTIONS}
        reads = [node for node in ex.walk(results.values(), reductions) if node.kind == "variable"]
        return [
            *(f"const auto {node.setting} = {self._load(node.setting)};" for node in reads),
            *(f"{self.pack} write{number};" for number in writes),
            "#pragma unroll",
            f"for (int i = 0; i < {self.vector}; ++i) {{",
            *statements(results, self.names),
            "}",
            *(f"if ({condition}) {self._store(f'write{number}')}" for number in writes),
        ]


def _vector(op: Map, target: Target) -> int:
    """Return the widest pack that divides the last axis, and that every view keeps aligned."""
    if isinstance(op, Loss) and not op.reduced[-1]:
        return 1  # an item is a sample
    packed = [view for view in op.views.values() if view.strides[-1] == 1]
    starts = [step for view in packed for step in (view.offset, *view.strides[:-1])]
    if any(op.reduced):
        return vector_width(op.shape[-1], *starts)
    return target.pack_width(prod(op.shape), op.shape[-1], *starts)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _team_and_gap(op: Map, items: int, places: int, target: Target) -> tuple[int, int]:
    """Give a member a few places, or as few as one if the device would otherwise be idle."""
    spare = ceil_div(2 * THREADS * target.multiprocessors, items)
    team = _power_of_two(min(max(ceil_div(places, _ROUNDS), spare, _NEIGHBOURS), places))
    if op.reduced[-1]:
        most = WARP if places <= _ROUNDS * WARP else THREADS  # a warp needs no barrier
        return min(team, most), 1
    team = min(team, THREADS // min(_power_of_two(items), _NEIGHBOURS))
    return team, THREADS // team if team > 1 else 1


def _is_pointwise(op: Map) -> bool:
    """Return whether a thread touches only its own pack of each tensor as large as the map."""
    small = [view for view in op.reads if view.tensor.size < prod(op.shape)]
    return not any(op.reduced) and all(view.is_whole or view in small for view in op.views.values())


def map_views(op: Map, target: Target) -> Kernels:
    vector = _vector(op, target)
    places = prod(size for size, _ in op.axes_of(op.writes[0], is_reduced=True))
    if op.reduced[-1]:
        places //= vector
    items = prod(op.shape) // vector // places
    team, gap = _team_and_gap(op, items, places, target)
    per_block = 1 if isinstance(op, Loss) else THREADS // team
    tensors = op.tensors()
    parts = [name for name in tensors if "write" in name and not op.views[name].is_whole]
    kernel = Kernel(
        file="maps",
        function="map_views",
        constants={
            "VECTOR": vector,
            "ITEMS": items,
            "PLACES": places,
            "TEAM": team,
            "GAP": gap,
            "PER_BLOCK": per_block,
            "REDUCES_LAST": op.reduced[-1],
            "run": Function(
                "template <class Op, class Team> static void",
                "const Op& op, const Team& team",
                tuple(_Source(op, vector).lines()),
            ),
        },
        reads={name: tensor for name, tensor in tensors.items() if "read" in name},
        writes={"clock": None} | {n: tensor for n, tensor in tensors.items() if "read" not in n},
        blocks=target.blocks_for(items, per_block),
        shared_floats=THREADS if team * gap > WARP else 0,
    )
    if isinstance(op, Loss):
        yield replace(kernel, partition=Rows(items), prefetched=(*kernel.reads, "clock"))
        return
    kernel = replace(kernel, takes_bfloat16=tuple(tensors))
    if _is_pointwise(op):
        yield replace(kernel, partition=Packs(items, vector))
    elif parts and not any(op.reduced):
        yield replace(kernel, divided_pointer=parts[0], part=op.views[parts[0]].offset)
    else:
        yield kernel
