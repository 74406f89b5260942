"""Dropout. The backward pass draws the same numbers again, so no mask is stored."""

from trainnet.backends.hashing import LAST_SHIFT, ROUNDS
from trainnet.backends.native.kernel import Kernel, Parts
from trainnet.backends.native.vectors import Code, Cursor, Lanes, lane_numbers, vectors_of, where
from trainnet.backends.ops import Clock, Dropout

_SIGN = 1 << 31  # flipping it turns an unsigned comparison into a signed one


def _mix(words: Lanes) -> Lanes:
    for shift, multiplier in ROUNDS:
        words = (words ^ (words >> shift)) * multiplier
    return words ^ (words >> LAST_SHIFT)


def dropout(op: Dropout) -> Parts:
    """Zero the dropped values of x [rows, positions, channels], and scale up the others.

    A worker takes a range of rows. For each vector of channels it hashes `row * channels + channel`
    once, and applies those factors at every position.
    """
    rows, positions, channels = op.x.shape

    def kernel(code: Code, seed: Cursor, clock: Cursor, x: Cursor, y: Cursor) -> None:
        batch = clock.broadcast(int(Clock.FIRST)) + clock.broadcast(int(Clock.CURRENT))
        key = _mix(seed.broadcast(0) + _mix(batch))
        for row in code.range(*code.partition(rows)):
            for channel, width in vectors_of(code, channels):
                draws = _mix(_mix(lane_numbers(code) + (row * channels + channel)) + key)
                is_dropped = (draws ^ _SIGN) < op.threshold - _SIGN
                factors = where(is_dropped, 0, 1 / (1 - op.probability))
                first = row * positions * channels + channel
                for at in code.range(first, first + positions * channels, channels):
                    y.narrowed(width)[at] = x.narrowed(width)[at] * factors

    yield Kernel(kernel)
