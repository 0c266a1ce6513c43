"""Turns a schema into machine code. Only this package touches Numba's internals.

Numba compiles the user's methods for one row (`pipeline`), with `self` as a frame of that row's
fields (`frame`). `row_code` joins them into three passes, `loops` runs each pass over the rows,
and `emit` optimises the whole and writes it out as an object file.
"""

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from manyenv.core.errors import CompileError
from manyenv.sources.compiled.cache import CompiledKernel
from manyenv.sources.compiled.schema import EnvSchema


def compile_kernel(schema: EnvSchema) -> CompiledKernel:
    from manyenv.sources.compiled.compiler import emit, loops, row_code

    if config.DISABLE_JIT:
        raise CompileError("NUMBA_DISABLE_JIT is set. To run in Python, pass `lambda: Env()`.")
    with global_compiler_lock:
        # Globally, so that it holds inside Numba's own functions, such as `np.take`, too.
        setting, config.BOUNDSCHECK = config.BOUNDSCHECK, 1
        try:
            rows = row_code.compile_rows(schema)
            object_code, imports, portable = emit.emit(loops.build_kernel(rows), rows.libraries())
        finally:
            config.BOUNDSCHECK = setting
    return CompiledKernel(
        object_code, imports, rows.info_dtypes, portable and not rows.frame.compiled.extended
    )


def install_numba_runtime() -> None:
    """Let the linker find Numba's helpers, which lists, sorting and the like call."""
    rtsys.initialize(cpu_target.target_context)
