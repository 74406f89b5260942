"""Which part of its host each rank computes on."""

from trainnet.backends.interface import Backend
from trainnet.models.devices import open_backend
from trainnet.training.ranks.launcher import Place


def open_for_rank(name: str, device: int | None, threads: int | None, place: Place) -> Backend:
    """One rank's part of its host: a GPU in turn, or a share of the cores."""
    if place.size > 1 and name == "cuda" and device is None:
        from trainnet.backends.cuda.driver import gpu_count

        device = place.local_rank % gpu_count()
    elif place.size > 1 and name == "native" and threads is None:
        import psutil

        from trainnet.common.machine import default_threads

        threads = default_threads()
        # A launcher that binds each rank to its own cores has shared them out already.
        if threads * place.local_size > (psutil.cpu_count(logical=False) or 1):
            threads = max(threads // place.local_size, 1)
    return open_backend(name, device, threads)
