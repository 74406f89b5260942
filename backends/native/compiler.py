"""An op's kernels to machine code. Imported only when the cache lacks one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import FunctionType
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import compiler, registry
from numba.core.compiler_lock import global_compiler_lock

from trainnet.backends.native import runner
from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import Each, Kernel, ScalarKernel, Scratch, whole_lines
from trainnet.backends.native.kernels import build
from trainnet.backends.native.loader import Compiled, Entry
from trainnet.backends.native.vectors import FLOAT, INT, LONG, Code, Cursor
from trainnet.backends.ops import Op

_ELEMENTS = {"float32": FLOAT, "int32": INT, "int64": LONG}


@dataclass(frozen=True)
class _Memory:
    """What one of a kernel's pointers leads to."""

    dtype: str = "float32"
    stride: int = 0  # from one thread's or worker's to the next
    each: Each = "op"
    is_null: bool = False


def compile_op(op: Op, key: str) -> Compiled:
    parts = list(build(op))
    scratch = [part for part in parts if isinstance(part, Scratch)]
    memory = {name: _Memory(tensor.dtype) for name, tensor in op.tensors().items()}
    memory |= {
        part.name: _Memory(stride=whole_lines(part.size), each=part.each) for part in scratch
    }
    memory["team"] = _Memory("int64")
    entries = []
    for number, kernel in enumerate(part for part in parts if isinstance(part, Kernel)):
        is_scalar = isinstance(kernel, ScalarKernel)
        parameters = list(inspect.signature(kernel.function).parameters)[1 + is_scalar :]
        names = [kernel.bind.get(name, name) for name in parameters]
        pointees = [memory.get(name, _Memory(is_null=True)) for name in names]
        assert not kernel.shares or all(memory.each != "worker" for memory in pointees)
        # Code from many processes meets in one engine, so each symbol carries its cache key.
        symbol = f"{kernel.function.__name__}_{key}_{number}"
        translate = _through_numba if is_scalar else partial(_emitted, slices=kernel.slices)
        with global_compiler_lock:
            symbol, machine_code = translate(kernel.function, symbol, pointees)
        traits = kernel.shares, kernel.slices, kernel.meets
        entries.append(Entry(symbol, names, machine_code, *traits))
    return Compiled(entries, [(part.name, whole_lines(part.size), part.each) for part in scratch])


def compile_runner(key: str) -> Compiled:
    with global_compiler_lock:
        symbol, machine_code = _emitted(runner.run, f"run_{key}", [_Memory("int64")] * 3)
    return Compiled([Entry(symbol, [], machine_code)], [])


@cache
def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # Constants lie next to the code; see the loader.
    return target.create_target_machine(
        processor().name, processor().features, opt=2, reloc="pic", codemodel="small", jit=True
    )


def _emitted(
    function: Callable[..., None], symbol: str, pointees: list[_Memory], slices: int = 0
) -> tuple[str, bytes]:
    """A function with Numba's calling convention, so that the runner sees no difference."""
    module, elements = ir.Module(symbol), [_ELEMENTS[memory.dtype] for memory in pointees]
    module.triple, module.data_layout = llvm.get_process_triple(), str(_machine().target_data)
    signature = ir.FunctionType(INT, [LONG] * 4 + [element.as_pointer() for element in elements])
    emitted = ir.Function(module, signature, symbol)
    emitted.attributes.add("nounwind")
    builder = ir.IRBuilder(emitted.append_basic_block("slots"))
    body = emitted.append_basic_block("body")
    builder.branch(body)
    builder.position_at_end(body)
    code = Code(builder, *emitted.args[2:4])
    brought = Cursor(code, builder.inttoptr(emitted.args[0], LONG.as_pointer()), LONG)
    if slices:
        piece, each = code.worker, brought.number(1)
        code.worker, code.workers = piece // each, code.workers // each
        code.slice = piece % each, each
    places = {"op": code.index(0), "thread": brought.number(0), "worker": code.worker}
    cursors = [
        Cursor(code, pointer, element, is_null=memory.is_null) + places[memory.each] * memory.stride
        for pointer, element, memory in zip(emitted.args[4:], elements, pointees, strict=True)
    ]
    function(code, *cursors)
    builder.ret(INT(0))
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    # The code is already in vectors and unrolled as it should be, so it only needs tidying.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(parsed, llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options()))
    return symbol, _machine().emit_object(parsed)


def _through_numba(
    function: Callable[..., None], name: str, pointees: list[_Memory]
) -> tuple[str, bytes]:
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = name
    flags = compiler.Flags()
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = flags.no_rewrites = True
    flags.error_model = "numpy"
    flags.nrt = False  # a kernel cannot allocate
    pointers = [types.CPointer(getattr(types, memory.dtype)) for memory in pointees]
    target = registry.cpu_target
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
