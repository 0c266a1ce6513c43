"""Carries the text of a script, or of a notebook's cells, to the workers that compile it.

Their classes travel as bytecode, and the compiler reads source.
"""

import linecache
import os
import sys
from collections.abc import Iterable

SourceText = dict[str, list[str]]  # The lines of each file, by its name.


def text_of_files(files: Iterable[str]) -> SourceText:
    """Of those that a worker cannot import."""
    own = (file for file in files if file == _main_script() or not os.path.exists(file))
    return {file: lines for file in own if (lines := linecache.getlines(file))}


def text_of_session() -> SourceText:
    """Of the main script and of every cell so far, for when the env's files are not known."""
    # A shell enters a cell in the cache with no time of modification.
    text = {
        name: entry[2]
        for name, entry in list(linecache.cache.items())
        if len(entry) == 4 and entry[1] is None
    }
    if script := _main_script():
        text[script] = linecache.getlines(script)
    return text


def provide_text(text: SourceText) -> None:
    for name, lines in text.items():
        # With no time of modification, `linecache` keeps it whatever is on the disk.
        linecache.cache[name] = sum(map(len, lines)), None, lines, name


def _main_script() -> str | None:
    return getattr(sys.modules.get("__main__"), "__file__", None)
