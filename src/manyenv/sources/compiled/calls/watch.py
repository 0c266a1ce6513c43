"""Notices a change to a global that a compiled method took as constant, as Python would see it."""

import sys
from collections.abc import Container
from typing import Any

from manyenv.compiler.analysis.values import UNSET
from manyenv.compiler.library.objects import FOREIGN_PACKAGES, namespace_of
from manyenv.compiler.program import Program
from manyenv.compiler.rows.contents import Kind, children_of, contents_of, kind_of
from manyenv.core.errors import CompileError

_LIBRARIES = frozenset(["manyenv", "gymnasium", *FOREIGN_PACKAGES, *sys.stdlib_module_names])
_MUTABLE = (Kind.ARRAY, Kind.CONTAINER, Kind.INSTANCE)
# To compare more at every call would cost what compiling saves.
_MOST_OBJECTS = 256


class Watch:
    """`known` are the keys in `Heap.globals_read` that the env's steps take as constant too."""

    def __init__(self, program: Program, known: Container[Any] = ()) -> None:
        self._names = [
            (namespace_of(owner), key[1], value)
            for key, (owner, value) in program.heap.globals_read.items()
            if key not in known and not _is_library(owner)
        ]
        pending, objects = [value for _, _, value in self._names], {}
        while pending:
            value = pending.pop()
            kind = kind_of(type(value))
            if kind is Kind.TUPLE or (kind in _MUTABLE and id(value) not in objects):
                pending += children_of(value)
                if kind is not Kind.TUPLE:
                    objects[id(value)] = value
            if len(objects) > _MOST_OBJECTS:
                raise CompileError("it reads a large global that could change")
        self._contents = [(value, contents_of(value)) for value in objects.values()]

    def is_current(self) -> bool:
        for namespace, name, value in self._names:
            if namespace.get(name, UNSET) is not value:
                return False
        for value, before in self._contents:
            now = contents_of(value)
            if now[:2] != before[:2] or [*map(id, now.values)] != [*map(id, before.values)]:
                return False
        return True


def _is_library(owner: Any) -> bool:
    module = owner.__module__ if isinstance(owner, type) else namespace_of(owner).get("__name__")
    return str(module).partition(".")[0] in _LIBRARIES
