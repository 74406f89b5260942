"""Counter-based randomness: a draw is a function of a key and an index, and needs no state."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Shift and multiplier of each round, from MurmurHash3's finalizer. The kernels use the same.
ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))
LAST_SHIFT = 16


def key_of(*parts: object) -> int:
    """Return a 31-bit key for one use of a seed, such as `key_of(seed, "shuffle", epoch)`."""
    digest = hashlib.sha256("/".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:4], "little") >> 1


def mix(values: ArrayLike) -> NDArray[np.uint32]:
    """Scramble 32-bit words, one to one."""
    words = np.array(values, ndmin=1).astype(np.uint32)
    for shift, multiplier in ROUNDS:
        words ^= words >> shift
        words *= np.uint32(multiplier)
    words ^= words >> LAST_SHIFT
    return words


def draws(key: int, count: int, start: int = 0) -> NDArray[np.uint32]:
    """Return draws `start` to `start + count` of a key. No two are equal."""
    return mix(mix(np.arange(start, start + count)) + np.uint32(key))


def uniform(key: int, count: int, start: int = 0) -> NDArray[np.float64]:
    """Return a key's draws as numbers strictly between 0 and 1."""
    return (draws(key, count, start) + 0.5) / 2**32
