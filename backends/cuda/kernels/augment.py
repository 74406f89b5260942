"""Changes training samples at random, by numbers that the host drew."""

from trainnet.backends.cuda.kernel import Kernel, Kernels, Target
from trainnet.backends.ops import Augmentation, Blend, Jitter, Recolor, Warp


def _kernel(op: Augmentation, target: Target, function: str, threads: int, **own: int) -> Kernel:
    batch, steps, positions, channels = op.x.shape
    return Kernel(
        file="augment",
        function=function,
        constants={
            "BATCH": batch,
            "STEPS": steps,
            "POSITIONS": positions,
            "CHANNELS": channels,
            "DRAWS": op.draws.shape[2],
            "FIRST": op.first,
            **own,
        },
        reads={name: tensor for name, tensor in op.tensors().items() if name != "y"},
        writes={"y": op.y},
        blocks=target.blocks_for(threads),
    )


def warp(op: Warp, target: Target) -> Kernels:
    height = op.x.shape[2] // op.width
    pixels = op.x.size // op.scale.size
    yield _kernel(op, target, "warp_images", pixels, HEIGHT=height, WIDTH=op.width)


def recolor(op: Recolor, target: Target) -> Kernels:
    yield _kernel(op, target, "recolor", op.x.size // op.scale.size)


def jitter(op: Jitter, target: Target) -> Kernels:
    yield _kernel(op, target, "jitter", op.x.size)


def blend(op: Blend, target: Target) -> Kernels:
    yield _kernel(op, target, "blend", op.x.size)
