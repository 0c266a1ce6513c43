"""Reads the tables of `words.py`, and finds the column for a value."""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import constant_index, read, write
from manyenv.compiler.library.registry import static
from manyenv.core.layout import Path
from manyenv.sources.native.kernel import words
from manyenv.sources.native.kernel.plan import OutputColumn, Storage, interned


def word(table: int, index: int) -> Any:
    return read(table + words.WORD * index)


@static
def size_of(cls: type) -> int:
    return np.dtype(cls).itemsize


@static
def _column(path: Path, *description: Any) -> OutputColumn:
    return interned(OutputColumn(path, *description), repr(path))


def column_record(outputs: int, path: Path, form: Storage, *description: Any) -> Any:
    """The address of the record of `OutputColumn(path, form, *description)`."""
    index = constant_index(_column(path, form, *description))
    return word(outputs, words.COLUMNS) + words.WORD * words.RECORD_WORDS * index


def mark(record: int, place: int) -> None:
    """Note that this row has a value in the column."""
    write(word(record, words.MASK) + place, np.uint8(1))
    # Threads share the word, so it is read far more often than it is written.
    if not word(record, words.USED):
        write(record + words.WORD * words.USED, 1)
