"""An op's machine code, as the compiler returns it and the kernel cache stores it."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass

from trainnet.backends.native.kernel import Scope


@dataclass(frozen=True)
class Entry:
    """One kernel's machine code, and what the thread pool must know to call it."""

    symbol: str
    pointers: list[str]  # names of fields and scratch
    machine_code: bytes
    max_workers: int = 0  # this field and the next two are copied from the `Kernel`
    slices: int = 0
    has_barriers: bool = False


@dataclass(frozen=True)
class Compiled:
    """An op's kernels in order, and the scratch memory that they need."""

    entries: list[Entry]
    scratch: list[tuple[str, int, Scope]]  # name, size and scope

    def to_bytes(self) -> bytes:
        entries = [
            vars(entry) | {"machine_code": b64encode(entry.machine_code).decode()}
            for entry in self.entries
        ]
        return json.dumps([entries, self.scratch]).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Compiled":
        entries, scratch = json.loads(stored)
        for entry in entries:
            entry["machine_code"] = b64decode(entry["machine_code"])
        return cls([Entry(**entry) for entry in entries], scratch)
