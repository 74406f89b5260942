"""Changes training samples at random, by numbers that the host drew."""

from trainnet.backends.cuda.kernel import Kernel, Kernels, Target
from trainnet.backends.ops import Warp


def warp(op: Warp, target: Target) -> Kernels:
    batch, steps, positions, channels = op.x.shape
    yield Kernel(
        file="augment",
        function="warp_images",
        constants={
            "BATCH": batch,
            "STEPS": steps,
            "HEIGHT": positions // op.width,
            "WIDTH": op.width,
            "CHANNELS": channels,
            "DRAWS": op.draws.shape[2],
        },
        reads={name: tensor for name, tensor in op.tensors().items() if name != "y"},
        writes={"y": op.y},
        blocks=target.blocks_for(op.x.size // channels),
    )
