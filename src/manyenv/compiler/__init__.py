"""Compiles ordinary Python, with the objects that it works on, to native code."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from manyenv.compiler.compiled_rows import CompiledRows, RowFault

__all__ = ["CompiledRows", "RowFault"]


def __getattr__(name: str) -> Any:
    # Those who need only a target or a table do not pay for importing the evaluator.
    if name not in __all__:
        raise AttributeError(name)
    from manyenv.compiler import compiled_rows

    return getattr(compiled_rows, name)
