"""Turns a blueprint into machine code. Only this package touches Numba's internals.

Numba compiles the user's methods for one row (`pipeline`), with `self` as a frame of that row's
fields (`frame`). `row_code` joins them into three passes, `loops` runs each pass over the rows,
and `emit` optimises the whole and writes it out as an object file.
"""

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from manyenv.sources.compiled.blueprint import Blueprint
from manyenv.sources.compiled.cache import Image


def compile_kernel(blueprint: Blueprint) -> Image:
    from manyenv.sources.compiled.compiler import emit, loops, row_code

    with global_compiler_lock:
        rows = row_code.compile_rows(blueprint)
        object_code, imports, portable = emit.emit(loops.build_kernel(rows), rows.libraries())
    return Image(object_code, imports, rows.info_dtypes, portable)


def install_numba_runtime() -> None:
    """Let the linker find Numba's helpers, which lists, sorting and the like call."""
    rtsys.initialize(cpu_target.target_context)
