"""Notices a change to what a compiled method took as constant, as Python would see it."""

import types
from collections.abc import Iterable, Iterator
from typing import Any

from manyenv.compiler.analysis.values import UNSET
from manyenv.compiler.library.objects import namespace_of
from manyenv.compiler.program import Program
from manyenv.compiler.rows.contents import Kind, children_of, contents_of, kind_of
from manyenv.core.errors import CompileError
from manyenv.sources.compiled.constants import is_library

_MUTABLE = (Kind.ARRAY, Kind.CONTAINER, Kind.INSTANCE)
# To compare more at every call would cost what compiling saves.
_MOST_OBJECTS = 256


class Watch:
    """It covers the program's globals and captured values, and all that the `roots` hold.

    It leaves out what the program `before` used too: the env's steps take that as constant.
    """

    def __init__(
        self, program: Program, roots: Iterable[Any] = (), before: Program | None = None
    ) -> None:
        known = before.heap.globals_read if before else {}
        self._names = [
            (namespace_of(owner), key[1], value)
            for key, (owner, value) in program.heap.globals_read.items()
            if key not in known and not _is_library(owner)
        ]
        used = {id(obj) for obj in _shared_objects(before)} if before else set()
        pending = [*roots, *(value for _, _, value in self._names)]
        for obj in _shared_objects(program):
            if type(obj) is types.FunctionType and not _is_library(obj.__globals__):
                cells = dict(zip(obj.__code__.co_freevars, obj.__closure__ or (), strict=True))
                cells.pop("__class__", None)
                pending += filter(program.heap.is_shared, cells.values())
            elif before and type(obj) is not types.CellType:
                # A method may read more attributes of an object than the steps do.
                is_new = id(obj) not in used or _is_users_instance(obj)
                pending += [obj] * is_new
        self._contents = [(value, contents_of(value)) for value in _mutable_parts(pending)]

    def is_current(self) -> bool:
        for namespace, name, value in self._names:
            if namespace.get(name, UNSET) is not value:
                return False
        for value, before in self._contents:
            now = contents_of(value)
            if now[:2] != before[:2] or [*map(id, now.values)] != [*map(id, before.values)]:
                return False
        return True


def _shared_objects(program: Program) -> Iterator[Any]:
    heap = program.heap
    members = (obj for target in heap.types for obj in target.members.values())
    return (obj for obj in (*heap.folded.values(), *members) if heap.is_shared(obj))


def _mutable_parts(pending: list[Any]) -> Iterable[Any]:
    found: dict[int, Any] = {}
    while pending:
        value = pending.pop()
        kind = kind_of(type(value))
        if kind is Kind.INSTANCE and not _is_users_instance(value):
            continue
        if kind is Kind.TUPLE or (kind in _MUTABLE and id(value) not in found):
            pending += children_of(value)
            if kind is not Kind.TUPLE:
                found[id(value)] = value
        if len(found) > _MOST_OBJECTS:
            raise CompileError("it reads a large shared object that could change")
    return found.values()


def _is_users_instance(obj: Any) -> bool:
    cls = type(obj)
    is_holder = cls is types.SimpleNamespace or cls is types.CellType
    return kind_of(cls) is Kind.INSTANCE and (is_holder or not _is_library(cls))


def _is_library(owner: Any) -> bool:
    module = owner.__module__ if isinstance(owner, type) else namespace_of(owner).get("__name__")
    return is_library(module) or str(module).partition(".")[0] == "manyenv"
