"""Compiles CUDA source to machine code. It needs CuPy and NVRTC, but no GPU or driver."""

from functools import cache
from pathlib import Path
from typing import Any

from trainnet.backends.cache import KernelCache
from trainnet.backends.cuda.kernel import WITH_WARPGROUPS
from trainnet.common.errors import DeviceError
from trainnet.common.home import digest

KERNELS = Path(__file__).with_name("kernels")
_OPTIONS = ("-std=c++17", "-default-device", "-ftz=true", "-prec-div=false", "-prec-sqrt=false")
INSTALL = (
    'in trainnet\'s folder, run `pip install ".[cuda]"` for CUDA 12, or `pip install ".[cuda13]"`'
)


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        state = "is not installed" if missing else f"does not load ({' '.join(str(error).split())})"
        raise DeviceError(f"the cuda backend needs CuPy, which {state}", help=INSTALL) from error
    return cupy


@cache
def version() -> tuple[int, int]:
    try:
        major, minor = import_cupy().cuda.nvrtc.getVersion()
    except (OSError, RuntimeError) as error:
        message = "the cuda backend needs NVRTC, CUDA's run-time compiler, which is not installed"
        raise DeviceError(message, help=INSTALL) from error
    return major, minor


@cache
def _headers() -> dict[str, str]:
    return {file.name: file.read_text(encoding="utf-8") for file in sorted(KERNELS.glob("*.cu"))}


def _key(source: str, capability: int) -> str:
    return digest(source, *_headers().values(), *_OPTIONS, str(capability), str(version()))


def cached(source: str, capability: int) -> bytes | None:
    return KernelCache("cuda").load(_key(source, capability))


def compile_source(source: str, capability: int) -> bytes:
    nvrtc = import_cupy().cuda.nvrtc
    key = _key(source, capability)
    if capability not in nvrtc.getSupportedArchs():
        raise DeviceError(
            f"NVRTC {'.'.join(map(str, version()))} cannot compile for this GPU, sm_{capability}",
            help=f"it needs a newer CUDA: {INSTALL}",
        )
    texts = [text.encode() for text in _headers().values()]
    names = [name.encode() for name in _headers()]
    program = nvrtc.createProgram(source, "launch.cu", texts, names)
    suffix = "a" if capability == WITH_WARPGROUPS else ""  # allows that card's own instructions
    try:
        nvrtc.compileProgram(program, [f"-arch=sm_{capability}{suffix}", *_OPTIONS])
        code: bytes = nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"a kernel did not compile:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)
    KernelCache("cuda").store(key, code)
    return code
