"""Machine code for ops: from the cache when it is there, so that a warm start needs no Numba."""

import platform
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock

import llvmlite
from llvmlite import binding as llvm

from trainnet.backends.cache import KernelCache
from trainnet.backends.native.compiled import Compiled, Entry
from trainnet.backends.native.host import processor
from trainnet.backends.ops import Op
from trainnet.common.home import digest
from trainnet.netcfg import geometry


@cache
def _toolchain() -> str:
    """Return a digest of everything that machine code depends on, apart from the op."""
    here = Path(__file__).parent
    files = [*here.rglob("*.py"), *here.parent.glob("*.py"), Path(geometry.__file__)]
    numba = find_spec("numba")
    if numba and numba.origin:
        files.append(Path(numba.origin).with_name("_version.py"))
    sources = [file.read_text(encoding="utf-8") for file in sorted(files)]
    return digest(*sources, llvmlite.__version__, platform.system(), repr(processor()))


class Loader:
    """The process's one store of loaded code.

    Loaded code holds no data, and stays until the process ends.
    """

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
        # llvmlite's memory manager keeps an object's sections within reach of each other.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
        self._known: dict[str, Compiled] = {}
        self._addresses: dict[str, int] = {}
        self._lock = Lock()
        self._compiling = Lock()

    def find(self, op: Op | None) -> Compiled | None:
        """Return the op's kernels if they need no compiling. None stands for the runner."""
        key = self.key(op)
        if key not in self._known:
            stored = KernelCache("native").load(key)
            if stored:
                self._known[key] = Compiled.from_bytes(stored)
        return self._known.get(key)

    def get(self, op: Op | None) -> Compiled:
        compiled = self.find(op)
        if compiled:
            return compiled
        from trainnet.backends.native.compiler import compile_op, compile_runner

        key = self.key(op)
        with self._compiling:
            if key not in self._known:  # or another thread has compiled it meanwhile
                compiled = compile_op(op.anonymous(), key) if op else compile_runner(key)
                KernelCache("native").store(key, compiled.to_bytes())
                self._known.setdefault(key, compiled)
        return self._known[key]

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
