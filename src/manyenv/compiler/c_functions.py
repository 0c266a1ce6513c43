"""Compiles our own functions over raw memory. One from the cache does not need the evaluator."""

import ctypes
import hashlib
from collections.abc import Callable
from typing import Any

from manyenv.compiler.ir.builder import Builder, word
from manyenv.compiler.ir.nodes import I64, PTR, Function
from manyenv.compiler.library.registry import LIBRARY_PACKAGES
from manyenv.compiler.targets.cpu.cache import read_cached, write_cached
from manyenv.compiler.targets.cpu.linker import compile_module, link
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK
from manyenv.compiler.toolchain import describe_toolchain

_SYMBOL = "manyenv_function"
_addresses: dict[tuple[Any, ...], int] = {}


def compile_function(function: Callable[..., Any], parameters: int, *constants: Any) -> int:
    """The address of `function(*constants, *ints)` as a C function of int64s that returns one.

    It keeps to the rules of the primitive `c_function`. It and the constants must be defined in
    this package, whose source is the key of the cache.
    """
    key = (function, parameters, constants)
    if key not in _addresses:
        with BUILD_LOCK.held():
            name = hashlib.sha256((describe_toolchain() + describe(key)).encode()).hexdigest()
            if (object_code := read_cached(name)) is None:
                write_cached(name, object_code := _compile(*key))
            _addresses[key] = link(object_code, [_SYMBOL])[_SYMBOL]
    return _addresses[key]


def bind(function: int, first: int) -> int:
    """The address of a C function `f(x)` that returns `function(first, x)`."""
    ir = Builder()
    ir.block = entry = ir.new_block(I64)
    target = ir.emit(PTR, "inttoptr", word(function))
    ir.effect("return", ir.emit(I64, "call_indirect", target, word(first), *entry.parameters))
    # It holds addresses of this process, so it would only litter the cache.
    object_code = compile_module([Function(_SYMBOL, I64, entry, exported=True)], cached=False)
    return link(object_code, [_SYMBOL])[_SYMBOL]


def function_address(function: Any) -> int:
    """That of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def describe(constant: Any) -> str:
    """Text that is the same in every process."""
    if isinstance(constant, tuple):
        return f"({', '.join(map(describe, constant))})"
    if callable(constant):
        return f"{constant.__module__}.{constant.__qualname__}"
    return repr(constant)


def _compile(function: Callable[..., Any], parameters: int, constants: tuple[Any, ...]) -> bytes:
    from manyenv.compiler.evaluate.passes import build_program
    from manyenv.compiler.library.primitives import c_function
    from manyenv.compiler.program import Entry
    from manyenv.compiler.rows.counterparts import RowCounterparts

    modules = {part.__module__ for part in (function, *constants) if callable(part)}
    LIBRARY_PACKAGES.extend(modules.difference(LIBRARY_PACKAGES))
    signature = (int,) * (1 + parameters)

    def body(*words: int) -> Any:
        return function(*constants, *words)

    def mention() -> None:
        c_function(body, *signature)

    program = build_program({"mention": Entry(mention, (), 0)}, RowCounterparts([None]))
    functions = [each for each in program.module if each.name.startswith("c_function")]
    functions[0].name, functions[0].exported = _SYMBOL, True
    return compile_module(functions)
