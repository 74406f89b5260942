"""Chooses the GPU or the cores on which each rank computes."""

from trainnet.backends.interface import Backend
from trainnet.models.devices import open_backend
from trainnet.training.ranks.launcher import Place


def open_for_rank(name: str, device: int | None, threads: int | None, place: Place) -> Backend:
    """Open a rank's backend. A host's ranks take its GPUs in turn, or divide its cores."""
    if place.size > 1 and name == "cuda" and device is None:
        from trainnet.backends.cuda.driver import gpu_count

        device = place.local_rank % gpu_count()
    elif place.size > 1 and name == "native" and threads is None:
        import psutil

        from trainnet.common.machine import default_threads

        threads = default_threads()
        # A launcher that binds each rank to its own cores has divided them already.
        if threads * place.local_size > (psutil.cpu_count(logical=False) or 1):
            threads = max(threads // place.local_size, 1)
    return open_backend(name, device, threads)
