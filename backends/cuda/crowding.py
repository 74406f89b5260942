"""Limits how many slots run their programs on a GPU at the same moment. The others wait, or do
their work on the host."""

from collections.abc import Sequence

from trainnet.backends.cuda.kernel import Target
from trainnet.backends.cuda.launch import Launch
from trainnet.backends.cuda.queues import MOST_QUEUES

_FEWEST = 4  # that fill the gaps between each other's launches


def most_at_once(launches: Sequence[Launch], target: Target, is_scoring: bool) -> int:
    """Return how many programs like this one should run together.

    Steps are quickest while the tensors that their kernels hand on stay in L2. A multiprocessor of
    a large card has quick access to half of that cache. Long kernels leave most of the GPU idle.
    """
    if any(launch.is_cooperative for launch in launches):
        return 1  # two launches whose blocks wait for each other might each get a part of the GPU
    members = [member for launch in launches for member in launch.members]
    if is_scoring or any(member.kernel.is_long for member in members):
        return MOST_QUEUES
    pointers = [pointer for member in members for pointer in member.pointers()]
    written = {buffer.address for _, buffer, is_written in pointers if buffer and is_written}
    read = {
        buffer.address: buffer.nbytes
        for _, buffer, is_written in pointers
        if buffer and not is_written
    }
    reused = sum(read[address] for address in written & read.keys())
    fitting = target.cache_bytes // 2 // max(reused, 1)
    return min(max(fitting, _FEWEST), MOST_QUEUES)
