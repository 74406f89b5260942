"""The 16-bit copy of a tensor, which large products read."""

from dataclasses import dataclass

from trainnet.backends.cuda.kernel import (
    CHUNK,
    THREADS,
    WARP,
    Kernel,
    Kernels,
    Target,
    vector_width,
)
from trainnet.backends.ops import Tensor
from trainnet.common.arithmetic import ceil_div


def pitch_of(width: int) -> int:
    """Return the width of a row of halves, which is padded to whole chunks."""
    return CHUNK * ceil_div(width, CHUNK)


@dataclass(frozen=True)
class HalfCopy:
    """A tensor's rows as halves. A copy in float16 holds multiples of its `unit`. A tensor of
    halves stands for itself."""

    source: Tensor
    target: Target

    @property
    def values(self) -> Tensor:
        assert self.target.half
        if self.source.dtype == self.target.half:
            return self.source
        width = self.source.shape[-1]
        size = self.source.size // width * pitch_of(width)
        padding = f", rows of {width}" if width % CHUNK else ""
        return Tensor(f"{self.source.name}: halves{padding}", (size,), self.target.half)

    @property
    def unit(self) -> Tensor | None:
        is_scaled = self.target.half == "float16" != self.source.dtype
        return Tensor(f"{self.values.name}: unit", (1,)) if is_scaled else None

    def kernels(self) -> Kernels:
        source = self.source
        width = source.shape[-1]
        parts = min(ceil_div(source.size, 16 * THREADS), 4 * self.target.multiprocessors)
        peaks = Tensor(f"{self.values.name}: peaks", (parts,)) if self.unit else None
        if peaks:
            yield Kernel(
                file="half_copy",
                function="find_peaks",
                constants={
                    "SIZE": source.size,
                    "VECTOR": vector_width(source.size),
                    "PARTS": parts,
                },
                reads={"x": source},
                writes={"peaks": peaks},
                blocks=parts,
                shared_floats=THREADS // WARP,
                copied=source,
            )
        yield Kernel(
            file="half_copy",
            function="copy_to_halves",
            constants={
                "ROWS": source.size // width,
                "WIDTH": width,
                "PITCH": pitch_of(width),
                "VECTOR": vector_width(width),
                "PARTS": parts,
            },
            reads={"x": source, "peaks": peaks},
            writes={"copy": self.values, "unit": self.unit},
            blocks=self.target.blocks_for(self.values.size // CHUNK),
            shared_floats=THREADS // WARP,
            copied=source,
            wants_bfloat16=("x",),
        )
