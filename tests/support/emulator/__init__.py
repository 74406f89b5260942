"""A stand-in for `Gpu` that compiles the CUDA kernels with g++ and runs them on the host."""

import ctypes
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from trainnet.backends.cache import KernelCache
from trainnet.backends.cuda.launch import _SHARED_CONSTANTS, ENTRY
from trainnet.backends.cuda.nvrtc import KERNELS
from trainnet.common.home import digest

HERE = Path(__file__).parent
_ONE_LAUNCH = threading.Lock()  # the fibers' state is global
_INCLUDE = re.compile("^#include .*$", re.MULTILINE)
# These save a third of a kernel's build. The process has loaded the libraries already.
_LEAN = "-pipe", "-nostdlib", "-fno-exceptions", "-fno-asynchronous-unwind-tables"
# Calls a launch's function with as many of the 64-bit values as it takes.
_CALLER = """
template <class First, class... Rest>
void call(void (*kernel)(First, Rest...), const long long* values) {
  struct Caller {
    Caller(void (*kernel)(First, Rest...), First first, Rest... rest) { kernel(first, rest...); }
  };
  Caller{kernel, (First)*values++, (Rest)*values++...};
}
"""


def why_not():
    if sys.platform != "linux" or platform.machine() != "x86_64" or not shutil.which("g++"):
        return "the CUDA emulator needs g++ on x86-64 Linux"
    return None


@cache
def _sources():
    files = sorted([*KERNELS.glob("*.cu"), *HERE.glob("*.c*")])
    return digest(*(file.read_text() for file in files))


def _key(source):
    return digest(source, _sources())


def _build(source, *options):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        flags = ["-std=c++17", "-w", "-shared", "-fPIC", "-fno-strict-aliasing"]
        checks = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
        private = ["-fno-gnu-unique", "-Wl,-Bsymbolic"]
        command = ["g++", *flags, *checks, *private, f"-I{HERE}", f"-I{KERNELS}", "-o", library]
        done = subprocess.run(
            [*command, *options, "-xc++", "-"], input=source, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr[:4000]
        return library.read_bytes()


@cache
def _load(code, mode=ctypes.RTLD_LOCAL):
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(code)
        file.flush()
        return ctypes.CDLL(file.name, mode)


@cache
def _fibers():
    source, store = '#include "fibers.cpp"\n#include "warps.cpp"', KernelCache("emulator")
    if not (code := store.load(_key(source))):
        code = _build(source, "-O2")
        store.store(_key(source), code)
    return _load(code, ctypes.RTLD_GLOBAL)


def check_syntax(source):
    """Fail unless the source compiles after the constants that each launch begins with."""
    _build(f"{_SHARED_CONSTANTS}\n{source}", *_LEAN)


def _joined(launches):
    """Return one source for these launches, in which each has a namespace and an `entry_KEY`."""
    includes, parts = {}, []
    for key, source in launches.items():
        includes |= dict.fromkeys(_INCLUDE.findall(source))
        body = _INCLUDE.sub("", source.removeprefix(_SHARED_CONSTANTS)).replace('extern "C"', "")
        entry = f'extern "C" void entry_{key}(const long long* values) {{ call({ENTRY}, values); }}'
        parts.append(f"namespace launch_{key} {{\n{body}{entry}\n}}")
    return "\n".join([_SHARED_CONSTANTS, *includes, _CALLER, *parts])


def _entries(launches):
    """Return each launch's function, by key. Those that are not stored yet are built together."""
    store = KernelCache("emulator")
    codes = {key: store.load(key) for key in launches}
    if missing := {key: source for key, source in launches.items() if not codes[key]}:
        code = _build(_joined(missing), "-Og", *_LEAN)
        for key in missing:
            codes[key] = code
            store.store(key, code)
    return {key: _load(code)[f"entry_{key}"] for key, code in codes.items()}


class EmulatedGpu:
    """Its launches wait until one of them runs, since one build of many is the quicker way."""

    index, name = 0, "emulated"

    def __init__(self, target):
        self.target = target
        self.rounds_to_tf32 = False
        self._waiting = SimpleQueue()  # of sources
        self._entries = {}  # by key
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
        return source

    def load(self, source, launch):
        assert launch.shared_bytes <= self.target.shared_bytes
        self._waiting.put(source)
        return _key(source)

    def capture(self, graphs):
        return list(map(self._graph, graphs))

    def _graph(self, launches):
        def start():
            for key, launch in launches:
                values = (ctypes.c_int64 * len(launch.arguments()))(*launch.arguments())
                sizes = launch.blocks, launch.shared_bytes, launch.is_cooperative
                fault = _fibers().launch(self._entries[key], values, *sizes, self.rounds_to_tf32)
                assert not fault, {1: "shared memory overrun", 2: "blocks wait for ever"}[fault]

        return start

    def run(self, graphs, meanwhile):
        with _ONE_LAUNCH:
            sources = [self._waiting.get() for _ in range(self._waiting.qsize())]
            self._entries |= _entries({_key(source): source for source in sources})
            for start in graphs:
                start()
        meanwhile()
