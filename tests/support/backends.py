"""Backends whose buffers start as poison and have guards at both ends, with a forced number of
workers or blocks."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.support import emulator
from trainnet.backends.cuda.backend import CudaBackend
from trainnet.backends.cuda.driver import Gpu
from trainnet.backends.cuda.kernel import Target
from trainnet.backends.native.backend import NativeBackend
from trainnet.common.errors import DeviceError

NAMES = ("native", "emulated", "cuda")
TOO_MANY = {"native": 19, "emulated": 40, "cuda": 5000}
GUARD = 64  # elements
LAPTOP = Target(capability=86, multiprocessors=12, shared_bytes=48 * 1024, cache_bytes=1 << 21)


def poison(size, dtype):
    value = np.nan if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max - 7
    return np.full(size, value, dtype)


class Guarded:
    is_bare = False  # under compute-sanitizer, which then sees each buffer's true ends
    count = None  # of workers or blocks; None leaves it to the backend

    def allocate(self, size, dtype="float32"):
        if self.is_bare:
            return super().allocate(size, dtype)
        if dtype == "bfloat16":  # NumPy lacks it, and float16's poison is a huge number in it
            return replace(self.allocate(size, "float16"), dtype=dtype)
        whole = super().allocate(size + 2 * GUARD, dtype)
        self.write(whole, poison(whole.size, dtype))
        vars(self).setdefault("guarded", []).append(whole)
        return whole.part(GUARD, size)

    def upload(self, values):
        buffer = self.allocate(values.size, values.dtype.name)
        self.write(buffer, values)
        return buffer

    def check_guards(self):
        for whole in vars(self).pop("guarded", []):
            for start in (0, whole.size - GUARD):
                found = self.read(whole.part(start, GUARD))
                assert found.tobytes() == poison(GUARD, whole.dtype).tobytes(), (
                    "a guard was written"
                )


class GuardedNative(Guarded, NativeBackend):
    kind = "native"

    def workers_for(self, ops):
        return self.count or super().workers_for(ops)

    def place_scratch(self, scratch):
        if self.count is None:
            return super().place_scratch(scratch)
        return [{name: self.allocate(size) for name, size in sizes.items()} for sizes in scratch]


class GuardedCuda(Guarded, CudaBackend):
    is_laptop = False  # plans for a small card's limits

    @property
    def kind(self):
        return "cuda" if isinstance(self.gpu, Gpu) else "emulated"

    def kernels_for(self, op, target):
        if self.is_laptop:
            target = replace(LAPTOP, use_tf32=target.use_tf32, half=target.half)

        def forced(kernel):
            most = target.multiprocessors if kernel.is_cooperative else TOO_MANY["cuda"]
            return replace(kernel, blocks=min(self.count, most) if self.count else kernel.blocks)

        return list(map(forced, super().kernels_for(op, target)))


@cache
def _gpu():
    try:
        return Gpu(0)
    except DeviceError as error:
        return f"no GPU: {error}"


def has_gpu():
    return not isinstance(_gpu(), str)


def guarded(name):
    if name == "native":
        return GuardedNative(threads=2)
    if name == "emulated":
        if reason := "the real GPU runs these kernels" if has_gpu() else emulator.why_not():
            pytest.skip(reason)
        return GuardedCuda(emulator.EmulatedGpu(LAPTOP))
    if not has_gpu():
        pytest.skip(_gpu())
    return GuardedCuda(_gpu())
