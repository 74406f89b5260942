"""Machine code for ops: from the cache when it is there, so that a warm start needs no Numba."""

import json
import platform
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock

import llvmlite
from llvmlite import binding as llvm

from trainnet.backends.cache import KernelCache
from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import Each
from trainnet.backends.ops import Op
from trainnet.common.home import digest
from trainnet.netcfg import geometry


@dataclass(frozen=True)
class Entry:
    symbol: str
    pointers: list[str]  # names of fields and scratch
    machine_code: bytes
    shares: int = 0  # these three are the kernel's
    slices: int = 0
    meets: bool = False


@dataclass(frozen=True)
class Compiled:
    entries: list[Entry]
    scratch: list[tuple[str, int, Each]]  # name, size, and who has one

    def to_bytes(self) -> bytes:
        entries = [
            (e.symbol, e.pointers, b64encode(e.machine_code).decode(), e.shares, e.slices, e.meets)
            for e in self.entries
        ]
        return json.dumps([entries, self.scratch]).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Compiled":
        entries, scratch = json.loads(stored)
        return cls([Entry(s, p, b64decode(code), *rest) for s, p, code, *rest in entries], scratch)


@cache
def _toolchain() -> str:
    """Changes with anything that machine code depends on, apart from the op."""
    here = Path(__file__).parent
    files = [*here.rglob("*.py"), *here.parent.glob("*.py"), Path(geometry.__file__)]
    numba = find_spec("numba")
    if numba and numba.origin:
        files.append(Path(numba.origin).with_name("_version.py"))
    sources = [file.read_text(encoding="utf-8") for file in sorted(files)]
    return digest(*sources, llvmlite.__version__, platform.system(), repr(processor()))


class Loader:
    """One for the process: loaded code holds no data, and stays until the process ends."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
        # llvmlite's memory manager keeps an object's sections within reach of each other.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
        self._known: dict[str, Compiled] = {}
        self._addresses: dict[str, int] = {}
        self._lock = Lock()

    def find(self, op: Op | None) -> Compiled | None:
        """The op's kernels, if they need no compiling. None stands for the runner."""
        key = self.key(op)
        if key not in self._known and (stored := KernelCache("native").load(key)):
            self._known[key] = Compiled.from_bytes(stored)
        return self._known.get(key)

    def get(self, op: Op | None) -> Compiled:
        if compiled := self.find(op):
            return compiled
        from trainnet.backends.native.compiler import compile_op, compile_runner

        key = self.key(op)
        compiled = compile_op(op.anonymous(), key) if op else compile_runner(key)
        KernelCache("native").store(key, compiled.to_bytes())
        return self._known.setdefault(key, compiled)

    def address(self, entry: Entry) -> int:
        with self._lock:
            if entry.symbol not in self._addresses:
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(entry.machine_code))
                self._engine.finalize_object()
                self._addresses[entry.symbol] = self._engine.get_function_address(entry.symbol)
            return self._addresses[entry.symbol]

    @staticmethod
    def key(op: Op | None) -> str:
        return digest(_toolchain(), repr(op and op.anonymous()))


@cache
def loader() -> Loader:
    return Loader()
