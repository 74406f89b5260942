"""A wide recurrent layer in one launch, whose blocks keep the weight in shared memory as halves."""

from dataclasses import replace

from trainnet.backends.cuda.half_tiling import STEP_DEPTH, instruction_constants
from trainnet.backends.cuda.kernel import Kernel, Target, grid_stride
from trainnet.backends.cuda.kernels.half_copy import HalfCopy
from trainnet.backends.cuda.kernels.rnn_cells import RnnPass, named
from trainnet.backends.cuda.kernels.rnn_stepwise import cells_kernel, state_of
from trainnet.backends.ops import Rnn, Tensor
from trainnet.common.arithmetic import ceil_div

_TILE_ROWS = 128
_TILE_SAMPLES = (64, 128, 256)  # the quickest first
_MOST_SPLITS = 16


def kernels(op: RnnPass, common: Kernel, target: Target) -> list[Kernel]:
    """Return no kernels unless the state can be halves, and the device holds the weight."""
    state = state_of(op, target)
    if state.dtype != target.half:
        return []
    batch, depth = state.shape
    rows = op.weight.shape[1 if isinstance(op, Rnn) else 0]
    all_steps = ceil_div(depth, STEP_DEPTH)
    for samples in _TILE_SAMPLES:
        tiles = ceil_div(rows, _TILE_ROWS) * ceil_div(batch, samples)
        most_splits = min(target.multiprocessors // tiles, _MOST_SPLITS)
        steps = ceil_div(all_steps, max(most_splits, 1))
        shared_bytes = 2 * steps * STEP_DEPTH * (_TILE_ROWS + samples)
        if most_splits and shared_bytes <= target.shared_bytes:
            break
    else:
        return []
    splits = ceil_div(all_steps, steps)
    cells = cells_kernel(op, common, Tensor("partials", (splits, batch, rows)), target)
    weight = HalfCopy(op.weight, target)
    arrivals = Tensor("arrivals", (1,))
    sizes = {"TILE_M": _TILE_ROWS, "TILE_N": samples, "DEPTH_STEPS": steps}
    return [
        *weight.kernels(),
        grid_stride("rnn_cooperative", "clear_exchange", 1, target, {}, {"exchange": arrivals}),
        replace(
            cells,
            file="rnn_resident",
            function=named("run_resident", op),
            constants={**cells.constants, **sizes, **instruction_constants(target)},
            reads={**cells.reads, "halves": weight.values, "unit": weight.unit},
            writes={**cells.writes, "arrivals": arrivals},
            numbers={"iteration": 0},
            blocks=min(max(tiles * splits, cells.blocks), target.multiprocessors),
            shared_floats=shared_bytes // 4,
            needs_many_registers=True,
            is_cooperative=True,
        ),
    ]
