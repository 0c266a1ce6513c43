"""Finds the attribute names that an env's compiled methods can reach, and so its columns.

It reads bytecode, and errs towards too much, taking any attribute name that the code mentions to
be used on the env and on every module, class or object in reach.
"""

import dis
import types
from collections.abc import Iterable, Mapping
from typing import Any

from manyenv.core.code_objects import nested_code
from manyenv.sources.compiled.constants import is_library, walk
from manyenv.sources.compiled.env import CompiledEnv

ENTRY_POINTS = ("start", "advance", "observe", "info")
_BY_NAME = frozenset(["getattr", "setattr", "hasattr"])


class ReachableCode:
    """What can be reached from the entry points of an env.

    Attributes:
        names: The attribute names that the code mentions.
        assigned: Those it assigns to.
        files: Where its functions were defined.
    """

    def __init__(self, env: CompiledEnv, entry_points: Iterable[str] = ENTRY_POINTS) -> None:
        self.names: set[str] = set(entry_points)
        self.assigned: set[str] = set()
        self.files: set[str] = set()
        self._seen: dict[int, Any] = {id(env): env}
        own = [base for base in type(env).__mro__ if base not in CompiledEnv.__mro__]
        self._seen |= {id(base): base for base in type(env).__mro__}
        self._namespaces: list[Mapping[str, Any]] = [vars(env), *map(vars, own)]
        done: set[tuple[int, str, bool]] = set()
        while pending := self._members() - done:
            done |= pending
            for i, name, is_assigned in pending:
                member = self._namespaces[i].get(name)
                if isinstance(member, property):
                    member = member.fget, is_assigned and member.fset
                self._visit(getattr(member, "__func__", member))

    def _members(self) -> set[tuple[int, str, bool]]:
        names, count = {*self.names, "__call__"}, len(self._namespaces)
        return {(i, name, name in self.assigned) for i in range(count) for name in names}

    def _visit(self, start: Any) -> None:
        for value, _ in walk(start) if not hasattr(start, "dtype") else ():
            if isinstance(value, types.FunctionType):
                if self._is_new(value):
                    self._visit_function(value)
            elif isinstance(value, types.ModuleType):
                if self._is_new(value):
                    self._namespaces.append(vars(value))
            else:
                for cls in (value if isinstance(value, type) else type(value)).__mro__:
                    if self._is_new(cls):
                        self._namespaces.append(vars(cls))

    def _is_new(self, thing: Any) -> bool:
        """Whether it is unseen and the user's own."""
        if id(thing) in self._seen:
            return False
        self._seen[id(thing)] = thing
        module = thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
        return not is_library(module)

    def _visit_function(self, function: types.FunctionType) -> None:
        self.files.add(function.__code__.co_filename)
        for code in nested_code(function.__code__):
            if not _BY_NAME.isdisjoint(code.co_names):
                named = {value for value, _ in walk(code.co_consts) if isinstance(value, str)}
                self.names |= named
                self.assigned |= named if "setattr" in code.co_names else set()
            for instruction in dis.get_instructions(code):
                name = instruction.argval
                if instruction.opname == "LOAD_GLOBAL":
                    self._visit(function.__globals__.get(name))
                elif instruction.opcode in dis.hasname:
                    self.names.add(name)
                    if instruction.opname == "STORE_ATTR":
                        self.assigned.add(name)
