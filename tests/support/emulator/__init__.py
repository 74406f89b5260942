"""A stand-in for `Gpu` that compiles the CUDA kernels with g++ and runs them on the host."""

import ctypes
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

from trainnet.backends.cache import KernelCache
from trainnet.backends.cuda.nvrtc import KERNELS
from trainnet.common.home import digest

HERE = Path(__file__).parent
_ONE_LAUNCH = threading.Lock()  # the fibers' state is global
# These save a third of a kernel's build. The process has loaded the libraries already.
_LEAN = "-pipe", "-nostdlib", "-fno-exceptions", "-fno-asynchronous-unwind-tables"
# Calls `run_kernels` with as many of the 64-bit values as it takes.
_CALLER = """
template <class First, class... Rest>
void call(void (*kernel)(First, Rest...), const long long* values) {
  struct Caller {
    Caller(void (*kernel)(First, Rest...), First first, Rest... rest) { kernel(first, rest...); }
  };
  Caller{kernel, (First)*values++, (Rest)*values++...};
}
extern "C" void entry(const long long* values) { call(run_kernels, values); }
"""


def why_not():
    if sys.platform != "linux" or platform.machine() != "x86_64" or not shutil.which("g++"):
        return "the CUDA emulator needs g++ on x86-64 Linux"
    return None


@cache
def _sources():
    files = sorted([*KERNELS.glob("*.cu"), *HERE.glob("*.c*")])
    return digest(*(file.read_text() for file in files))


def _build(source, *options):
    key, store = digest(source, _sources()), KernelCache("emulator")
    if code := store.load(key):
        return code
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        flags = ["-std=c++17", "-Og", "-w", "-shared", "-fPIC", "-fno-strict-aliasing"]
        checks = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
        private = ["-fno-gnu-unique", "-Wl,-Bsymbolic"]
        command = ["g++", *flags, *checks, *private, f"-I{HERE}", f"-I{KERNELS}", "-o", library]
        done = subprocess.run(
            [*command, *options, "-xc++", "-"], input=source, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr[:4000]
        store.store(key, library.read_bytes())
        return library.read_bytes()


def _load(code, mode=ctypes.RTLD_LOCAL):
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(code)
        file.flush()
        return ctypes.CDLL(file.name, mode)


@cache
def _fibers():
    return _load(_build('#pragma GCC optimize "O2"\n#include "fibers.cpp"'), ctypes.RTLD_GLOBAL)


class EmulatedGpu:
    index, name = 0, "emulated"

    def __init__(self, target):
        self.target = target
        self.rounds_to_tf32 = False
        _fibers()

    def with_own_stream(self):
        return self

    def free_memory(self):
        return 1 << 32

    def allocate(self, nbytes):
        memory = np.empty(nbytes + 256, np.uint8)
        return memory.ctypes.data + -memory.ctypes.data % 256, memory

    def copy(self, target, source, nbytes, to_host):
        ctypes.memmove(target, source, nbytes)

    def sender(self, nbytes):
        return np.empty(nbytes, np.uint8), ctypes.memmove

    def cached(self, source):
        return None

    def compile(self, source):
        return _build(source + _CALLER, *_LEAN)

    def load(self, code, launch):
        assert launch.shared_bytes <= self.target.shared_bytes
        return _load(code).entry

    def capture(self, graphs):
        return list(map(self._graph, graphs))

    def _graph(self, launches):
        def start():
            for function, launch in launches:
                values = (ctypes.c_int64 * len(launch.arguments()))(*launch.arguments())
                sizes = launch.blocks, launch.shared_bytes, launch.is_cooperative
                fault = _fibers().launch(function, values, *sizes, self.rounds_to_tf32)
                assert not fault, {1: "shared memory overrun", 2: "blocks wait for ever"}[fault]

        return start

    def run(self, graphs, meanwhile):
        with _ONE_LAUNCH:
            for start in graphs:
                start()
        meanwhile()
