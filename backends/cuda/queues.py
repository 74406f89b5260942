"""A GPU's hardware queues. Streams that share a queue hold each other up."""

import os

MOST_QUEUES = 32
_USUAL_QUEUES = 8


def ask_for_queues(streams: int) -> None:
    """Ask for a queue for each stream. That has an effect only before the process starts CUDA.

    All processes on a GPU draw on its queues, so one that has few streams asks for none.
    """
    if streams > _USUAL_QUEUES:
        queues = MOST_QUEUES if streams > MOST_QUEUES // 2 else MOST_QUEUES // 2
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(queues))
