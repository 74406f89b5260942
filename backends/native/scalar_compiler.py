"""The compiler of scalar kernels. Numba is slow to import, so this loads only when one is met."""

import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba import types
from numba.core import compiler, registry
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import lower_builtin, register_jitable, type_callable

from trainnet.backends.native.scalar import unregistered


def _type_pointer_sum(_: Any) -> Callable[[Any, Any], Any]:
    def typer(pointer: Any, offset: Any) -> Any:
        is_sum = isinstance(pointer, types.CPointer) and isinstance(offset, types.Integer)
        return pointer if is_sum else None

    return typer


def _emit_pointer_sum(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(
        values[0], [context.cast(builder, values[1], signature.args[1], types.int64)]
    )


type_callable(operator.add)(_type_pointer_sum)
lower_builtin(operator.add, types.CPointer, types.Integer)(_emit_pointer_sum)


def compile_scalar_kernel(
    function: Callable[..., None], name: str, dtypes: list[str]
) -> tuple[str, bytes]:
    """Compile a kernel whose pointers have these dtypes, and return its symbol and machine code."""
    while unregistered:
        register_jitable(error_model="numpy", _nrt=False, forceinline=True)(unregistered.pop())
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = name
    flags = compiler.Flags()
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = flags.no_rewrites = True
    flags.error_model = "numpy"
    flags.nrt = False  # a kernel cannot allocate
    pointers = [types.CPointer(getattr(types, dtype)) for dtype in dtypes]
    target = registry.cpu_target
    with global_compiler_lock:
        library = target.target_context.codegen().create_library(name)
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
    return result.fndesc.llvm_func_name, machine_code
