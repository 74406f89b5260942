"""The compiler from an op's kernels to machine code. It is imported only on a cache miss."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

from trainnet.backends.native import runner
from trainnet.backends.native.compiled import Compiled, Entry
from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import Kernel, ScalarKernel, Scope, Scratch, whole_lines
from trainnet.backends.native.kernels import build
from trainnet.backends.native.vectors import FLOAT, INT, LONG, Code, Cursor
from trainnet.backends.ops import Op

_ELEMENTS = {
    "uint8": ir.IntType(8),
    "int16": ir.IntType(16),
    "int32": INT,
    "int64": LONG,
    "float32": FLOAT,
    "float64": ir.DoubleType(),
}


@dataclass(frozen=True)
class _Memory:
    """The memory that one of a kernel's pointers refers to."""

    dtype: str = "float32"
    stride: int = 0  # from one thread's or worker's to the next
    scope: Scope = "op"
    is_null: bool = False


def compile_op(op: Op, key: str) -> Compiled:
    parts = list(build(op))
    scratch = [part for part in parts if isinstance(part, Scratch)]
    memory = {name: _Memory(tensor.dtype) for name, tensor in op.tensors().items()}
    memory |= {
        part.name: _Memory(stride=whole_lines(part.size), scope=part.scope) for part in scratch
    }
    memory["sync"] = _Memory("int64")
    entries = []
    for number, kernel in enumerate(part for part in parts if isinstance(part, Kernel)):
        is_scalar = isinstance(kernel, ScalarKernel)
        leading = 2 if is_scalar else 1  # `worker, workers`, or `code`
        parameters = list(inspect.signature(kernel.function).parameters)[leading:]
        names = [kernel.bind.get(name, name) for name in kernel.pointers or parameters]
        pointees = [memory.get(name, _Memory(is_null=True)) for name in names]
        assert not kernel.max_workers or all(pointee.scope != "worker" for pointee in pointees)
        # Code from many processes is loaded into one engine, so each symbol carries its cache key.
        symbol = f"{type(op).__name__}_{key}_{number}"
        if is_scalar:
            from trainnet.backends.native.scalar_compiler import compile_scalar_kernel

            dtypes = [pointee.dtype for pointee in pointees]
            symbol, machine_code = compile_scalar_kernel(kernel.function, symbol, dtypes)
        else:
            symbol, machine_code = _compile_vector_kernel(
                kernel.function, symbol, pointees, slices=kernel.slices
            )
        traits = kernel.max_workers, kernel.slices, kernel.has_barriers
        entries.append(Entry(symbol, names, machine_code, *traits))
    return Compiled(entries, [(part.name, whole_lines(part.size), part.scope) for part in scratch])


def compile_runner(key: str) -> Compiled:
    symbol, machine_code = _compile_vector_kernel(runner.run, f"run_{key}", [_Memory("int64")] * 3)
    return Compiled([Entry(symbol, [], machine_code)], [])


def _triple() -> str:
    """Name the target. On Windows Numba emits ELF, and an engine loads only one object format."""
    triple: str = llvm.get_process_triple()
    return f"{triple}-elf" if "windows" in triple else triple


@cache
def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(_triple())
    # Constants lie next to the code; see the loader.
    return target.create_target_machine(
        processor().name, processor().features, opt=2, reloc="pic", codemodel="small", jit=True
    )


def _compile_vector_kernel(
    function: Callable[..., None], symbol: str, pointees: list[_Memory], slices: int = 0
) -> tuple[str, bytes]:
    """Trace a vector kernel into LLVM, and return its symbol and machine code.

    It gets Numba's calling convention, so that the runner calls both kinds of kernel alike.
    """
    module = ir.Module(symbol)
    elements = [_ELEMENTS[memory.dtype] for memory in pointees]
    module.triple = _triple()
    module.data_layout = str(_machine().target_data)
    # A call out of the kernel, such as Windows's stack probe, goes through a table in writable
    # memory. LLVM's loader sets such memory aside only for an object that has writable data.
    ir.GlobalVariable(module, LONG, f"{symbol}_writable").initializer = LONG(0)
    signature = ir.FunctionType(INT, [LONG] * 4 + [element.as_pointer() for element in elements])
    emitted = ir.Function(module, signature, symbol)
    emitted.attributes.add("nounwind")
    builder = ir.IRBuilder(emitted.append_basic_block("slots"))
    body = emitted.append_basic_block("body")
    builder.branch(body)
    builder.position_at_end(body)
    code = Code(builder, *emitted.args[2:4])
    task_info = Cursor(code, builder.inttoptr(emitted.args[0], LONG.as_pointer()), LONG)
    if slices:
        task = code.worker
        per_worker = task_info.load_index(1)
        code.worker = task // per_worker
        code.workers = code.workers // per_worker
        code.slice = task % per_worker, per_worker
    places = {"op": code.index(0), "thread": task_info.load_index(0), "worker": code.worker}
    cursors = [
        Cursor(code, pointer, element, is_null=memory.is_null)
        + places[memory.scope] * memory.stride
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
