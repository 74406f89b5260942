"""Chooses a backend by name. There is no fallback from one to another."""

from dataclasses import dataclass

from trainnet.backends.interface import Backend
from trainnet.backends.shortage import DeviceFullError
from trainnet.netcfg.errors import DeviceError, InputError
from trainnet.training.ranks.launcher import Place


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


def open_share(name: str, device: int | None, threads: int | None, place: Place) -> Backend:
    """One rank's part of its host: a GPU in turn, or a share of the cores."""
    if place.size > 1 and name == "cuda" and device is None:
        from trainnet.backends.cuda.driver import gpu_count

        device = place.local_rank % gpu_count()
    elif place.size > 1 and name == "native" and threads is None:
        import psutil

        from trainnet.backends.native.host import default_threads

        threads = default_threads()
        # A launcher that binds each rank to its own cores has shared them out already.
        if threads * place.local_size > (psutil.cpu_count(logical=False) or 1):
            threads = max(threads // place.local_size, 1)
    return open_backend(name, device, threads)


@dataclass(frozen=True)
class DeviceReport:
    backend: str
    device: int | None
    available: bool
    description: str  # or why it is not available
    free_bytes: int | None = None
    help: str | None = None


def survey() -> list[DeviceReport]:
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
