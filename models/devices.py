"""Chooses a backend by name. There is no fallback from one to another."""

from dataclasses import dataclass

from trainnet.backends.interface import Backend
from trainnet.backends.shortage import DeviceFullError
from trainnet.common.errors import DeviceError, InputError


def open_backend(name: str, device: int | None = None, threads: int | None = None) -> Backend:
    if name == "cuda":
        from trainnet.backends.cuda.backend import CudaBackend
        from trainnet.backends.cuda.driver import Gpu

        return CudaBackend(Gpu(device or 0))
    from trainnet.backends.native.backend import NativeBackend

    if device:
        raise InputError(
            f"`--device {device}` picks a GPU, but the backend is `native`",
            help="add `--backend cuda`, or leave out `--device`",
        )
    return NativeBackend(threads)


@dataclass(frozen=True)
class DeviceReport:
    backend: str
    device: int | None
    available: bool
    description: str  # or why it is not available
    free_bytes: int | None = None
    help: str | None = None


def survey() -> list[DeviceReport]:
    """Try the `native` backend and every GPU, and report on each."""
    from trainnet.backends.cuda.driver import gpu_count

    def reported(name: str, device: int | None) -> DeviceReport:
        try:
            backend = open_backend(name, device)
            return DeviceReport(name, device, True, backend.describe(), backend.free_memory())
        except (DeviceError, DeviceFullError) as error:
            why = error.diagnostics[0]
            return DeviceReport(name, device, False, why.message, help=why.help)

    try:
        gpus: list[int | None] = list(range(gpu_count()))
    except DeviceError:
        gpus = [None]
    return [reported("native", None), *(reported("cuda", gpu) for gpu in gpus)]
