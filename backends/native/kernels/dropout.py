"""Dropout. The backward pass draws the same numbers again, so no mask is stored."""

import numpy as np

from trainnet.backends.hashing import LAST_SHIFT, ROUNDS
from trainnet.backends.native.kernel import Kernel, Parts, Pointer, jitable, share
from trainnet.backends.ops import Clock, Dropout

FIRST, CURRENT = int(Clock.FIRST), int(Clock.CURRENT)
(SHIFT_1, MULTIPLIER_1), (SHIFT_2, MULTIPLIER_2) = ROUNDS


def _mix(value: int) -> np.uint32:
    # Numba widens every result to 64 bits; each cast brings it back, so the loops vectorize.
    word = np.uint32(value)
    word = np.uint32((word ^ word >> SHIFT_1) * MULTIPLIER_1)
    word = np.uint32((word ^ word >> SHIFT_2) * MULTIPLIER_2)
    return np.uint32(word ^ word >> LAST_SHIFT)


mix = jitable(_mix)


def dropout(op: Dropout) -> Parts:
    rows, positions, channels = op.x.shape
    threshold, nothing = np.uint32(op.threshold), np.float32(0)
    scale = np.float32(1 / (1 - op.probability))

    def kernel(
        worker: int, workers: int, seed: Pointer, clock: Pointer, x: Pointer, y: Pointer
    ) -> None:
        key = mix(seed[0] + mix(clock[FIRST] + clock[CURRENT]))
        start, stop = share(rows * positions, 1, worker, workers)
        for line in range(start, stop):
            first_draw, at = line // positions * channels, line * channels
            for channel in range(channels):
                is_kept = mix(mix(first_draw + channel) + key) >= threshold
                y[at + channel] = x[at + channel] * (scale if is_kept else nothing)

    yield Kernel(kernel)
