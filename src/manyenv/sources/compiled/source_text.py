"""Carries the source of a notebook's cells, or of a script, to the workers that compile it.

Their classes travel as bytecode, and the compiler reads source.
"""

import linecache
import sys

Cells = dict[str, list[str]]


def pack_cells() -> Cells:
    # A shell enters a cell in the cache with no time of modification.
    cells = {
        name: entry[2]
        for name, entry in list(linecache.cache.items())
        if len(entry) == 4 and entry[1] is None
    }
    if script := getattr(sys.modules["__main__"], "__file__", None):
        cells[script] = linecache.getlines(script)
    return cells


def unpack_cells(cells: Cells) -> None:
    for name, lines in cells.items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
