"""Each sample's loss, and the gradient that starts the backward pass."""

from trainnet.backends.cuda.kernel import THREADS, WARP, Kernel, Kernels, Rows, Target, flags
from trainnet.backends.ops import Loss
from trainnet.netcfg.geometry import LossKind

_READ = ("x", "targets", "quantiles", "lengths", "controls")


def loss(op: Loss, target: Target) -> Kernels:
    batch, steps, outputs = op.x.shape
    sizes = {"BATCH": batch, "STEPS": steps, "OUTPUTS": outputs}
    sizes["EACH"] = op.quantiles.size if op.quantiles else 1  # outputs for each target
    yield Kernel(
        file="loss",
        function="loss",
        constants={**sizes, "SETTING": float(op.setting), **flags(op.kind, LossKind)},
        reads={name: getattr(op, name) for name in _READ},
        writes={"clock": op.clock, "losses": op.losses, "dx": op.dx},
        blocks=target.blocks_for(batch, 1),
        shared_floats=THREADS // WARP,
        prefetched=("targets", "lengths", "controls", "clock"),
        partition=Rows(batch),
    )
