"""An op's kernels to machine code, through Numba. Imported only when the cache lacks one."""

import inspect
from collections.abc import Callable
from types import FunctionType

from llvmlite import binding as llvm
from numba import types
from numba.core import compiler, registry
from numba.core.compiler_lock import global_compiler_lock

from trainnet.backends.native import runner
from trainnet.backends.native.kernel import Kernel, Scratch
from trainnet.backends.native.kernels import build
from trainnet.backends.native.loader import Compiled, Entry
from trainnet.backends.ops import Op

# This pass aborts the process on some selects between shortened vectors (LLVM 22), and has
# nothing to add to code that is already written in vectors.
llvm.set_option("trainnet", "--disable-vector-combine")


def compile_op(op: Op, key: str) -> Compiled:
    dtypes = {name: tensor.dtype for name, tensor in op.tensors().items()}
    parts = list(build(op))
    scratch = [(part.name, part.size, part.each) for part in parts if isinstance(part, Scratch)]
    entries = []
    for number, kernel in enumerate(part for part in parts if isinstance(part, Kernel)):
        parameters = list(inspect.signature(kernel.function).parameters)[2:]
        names = [kernel.bind.get(name, name) for name in parameters]
        pointees = [dtypes.get(name, "float32") for name in names]
        entries.append(_compile(kernel.function, f"{key}_{number}", names, pointees))
    return Compiled(entries, scratch)


def compile_runner(key: str) -> Compiled:
    return Compiled([_compile(runner.run, key, [], ["int64"] * 3)], [])


def _compile(
    function: Callable[..., None], key: str, names: list[str], pointees: list[str]
) -> Entry:
    # Code from many processes meets in one engine, so each symbol carries its cache key.
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{key}"
    flags = compiler.Flags()
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = flags.no_rewrites = True
    flags.error_model = "numpy"
    flags.nrt = False  # a kernel cannot allocate
    pointers = [types.CPointer(getattr(types, dtype)) for dtype in pointees]
    target = registry.cpu_target
    with global_compiler_lock:
        library = target.target_context.codegen().create_library(key)
        library.enable_object_caching()
        result = compiler.compile_extra(
            target.typing_context,
            target.target_context,
            renamed,
            (types.int64, types.int64, *pointers),
            types.void,
            flags,
            {},
            library=library,
        )
        _, _, (machine_code, _) = library.serialize_using_object_code()
    return Entry(result.fndesc.llvm_func_name, names, machine_code)
