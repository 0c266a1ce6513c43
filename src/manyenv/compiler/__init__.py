"""Compiles ordinary Python, with the objects that it works on, to native code."""

from manyenv.compiler.compiled_rows import CompiledRows
from manyenv.compiler.rows.callbacks import RowFault

__all__ = ["CompiledRows", "RowFault"]
