"""Compiled kernels on disk. A damaged entry is a miss, and a folder that cannot be written is
no error: both only cost a compilation."""

import hashlib
import os
from contextlib import suppress

from trainnet.common.home import home

_DIGEST_BYTES = 32


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


class KernelCache:
    def __init__(self, backend: str) -> None:
        self.folder = home() / "kernels" / backend

    def load(self, key: str) -> bytes | None:
        try:
            stored = (self.folder / key).read_bytes()
        except OSError:
            return None
        content = stored[_DIGEST_BYTES:]
        return content if stored[:_DIGEST_BYTES] == _checksum(key, content) else None

    def store(self, key: str, content: bytes) -> None:
        partial = self.folder / f"{key}.{os.urandom(8).hex()}"
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(_checksum(key, content) + content)
                partial.replace(self.folder / key)
            finally:
                partial.unlink(missing_ok=True)
