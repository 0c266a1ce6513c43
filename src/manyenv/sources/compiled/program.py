"""Finds all the code and constants that an env's compiled methods can reach.

It reads bytecode, not source: source may be missing (a prompt, a worker) or newer than the code
that is loaded. It errs towards too much, taking any attribute name that the code mentions to be
used on the env and on every module or class in reach.
"""

import contextlib
import dis
import hashlib
import inspect
import types
from collections.abc import Iterator, Mapping
from typing import Any

from manyenv.sources.compiled.constants import Unusable, fingerprint, freeze, is_library
from manyenv.sources.compiled.env import CompiledEnv

ENTRY_POINTS = ("start", "advance", "observe", "info")
_MISSING = object()


class Program:
    """What can be reached from the entry points in some namespaces: an env's and its classes'.

    Attributes:
        names: The attribute names that the code mentions.
        assigned: Those it assigns to.
        digest: Changes if any reachable code or outside constant does.
    """

    def __init__(self, namespaces: list[Mapping[str, Any]]) -> None:
        self.names: set[str] = set(ENTRY_POINTS)
        self.assigned: set[str] = set()
        self._hash = hashlib.sha256()
        self._functions: dict[types.FunctionType, int] = {}
        self._holders: list[Any] = []
        seen: set[tuple[int, str]] = set()
        while True:
            pending = [
                (i, name)
                for i in range(len(namespaces) + len(self._holders))
                for name in sorted(self.names)
                if (i, name) not in seen
            ]
            if not pending:
                break
            for i, name in pending:
                seen.add((i, name))
                if i >= len(namespaces):
                    self._visit(
                        f"{i}.{name}", attribute_of(self._holders[i - len(namespaces)], name)
                    )
                elif (function := function_in(namespaces[i].get(name))) is not None:
                    # The env's data is left to the schema, which knows what becomes a column.
                    self._visit(f"{i}.{name}:{type(namespaces[i][name]).__name__}", function)
        self.digest = self._hash.hexdigest()

    def _note(self, *parts: object) -> None:
        self._hash.update(repr(parts).encode())

    def _visit(self, label: str, value: Any) -> None:
        if value is _MISSING:
            return
        try:
            value = freeze(value)
        except Unusable:
            self._note(label, "unusable")
            return
        self._note(label, fingerprint(value))
        if is_library(value):
            return
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.ModuleType | type):
            if value not in self._holders:
                self._holders.append(value)
            self._note(self._holders.index(value))

    def _visit_function(self, function: types.FunctionType) -> None:
        known = function in self._functions
        self._note(self._functions.setdefault(function, len(self._functions)))
        if known:
            return
        for code in _code_objects(function.__code__):
            constants = [_constant(c) for c in code.co_consts if not inspect.iscode(c)]
            self._note(code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars)
            self._note(code.co_argcount, code.co_kwonlyargcount, code.co_flags)
            # Errors at run time carry their file and line.
            self._note(code.co_exceptiontable, code.co_filename, list(code.co_lines()))
            for instruction in dis.get_instructions(code):
                name = instruction.argval
                if instruction.opname == "LOAD_GLOBAL":
                    self._visit(name, function.__globals__.get(name, _MISSING))
                elif instruction.opcode in dis.hasname:
                    self.names.add(name)
                    if instruction.opname == "STORE_ATTR":
                        self.assigned.add(name)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):
                if name != "__class__":
                    self._visit(name, cell.cell_contents)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._visit("default", default)


def program_of(env: CompiledEnv) -> Program:
    own = [base for base in type(env).__mro__ if base not in CompiledEnv.__mro__]
    return Program([vars(env), *map(vars, own)])


def same_constant(frozen: Any, member: Any) -> bool:
    """Whether an env's attribute would compile to what `frozen` did."""
    other = freeze(member)
    if isinstance(frozen, types.FunctionType) and other is not frozen:
        # Closures of one function share its name, so their code and captured values must agree.
        return len({Program([{ENTRY_POINTS[0]: f}]).digest for f in (frozen, other)}) == 1
    return fingerprint(other) == fingerprint(frozen)


def attribute_of(holder: Any, name: str) -> Any:
    """A module's or class's attribute. A module's `__getattr__` is left alone: it may import."""
    if isinstance(holder, types.ModuleType) and not is_library(holder):
        return vars(holder).get(name, _MISSING)
    return getattr(holder, name, _MISSING)


def is_missing(value: Any) -> bool:
    return value is _MISSING


def function_in(member: Any) -> types.FunctionType | None:
    """The Python function behind a method, property, static method or jitted function."""
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, staticmethod):
        member = member.__func__
    member = getattr(member, "py_func", member)
    return member if isinstance(member, types.FunctionType) else None


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _code_objects(constant)


def _constant(value: Any) -> str:
    # A set's order differs from one process to the next.
    return str(sorted(map(repr, value))) if isinstance(value, frozenset) else repr(value)
