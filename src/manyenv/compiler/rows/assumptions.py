"""What a program took as constant, and the check that a row still agrees after Python has run."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.values import UNSET, offset_in_root, root_of
from manyenv.compiler.library.borrowed import is_borrowed
from manyenv.compiler.library.objects import attributes_of, namespace_of
from manyenv.compiler.rows.binding import Binding, ProgramMismatch, describe, immutable_pairs
from manyenv.compiler.rows.contents import (
    Kind,
    ObjectContents,
    atom_key,
    contents_of,
    frozen_parts,
    kind_of,
)

_MUTABLE = (Kind.ARRAY, Kind.INSTANCE, Kind.CONTAINER, Kind.FOREIGN)


class Assumptions:
    """The contents, as they were compiled, of the objects that no row has in its own memory."""

    def __init__(self, heap: Heap, static: Iterable[Any]) -> None:
        self._heap = heap
        self._contents: dict[int, tuple[Any, ObjectContents]] = {}
        for obj in (*heap.folded.values(), *static):
            if kind_of(type(obj)) in _MUTABLE and heap.holder(obj) is obj:
                self._contents[id(obj)] = obj, self.read(obj, obj)

    def read(self, constant: Any, obj: Any) -> ObjectContents:
        """As much of an object as the program knows of this constant."""
        target = self._heap.known_type(constant)
        whole = id(constant) in self._heap.folded or kind_of(type(obj)) is not Kind.INSTANCE
        if whole or target is None:
            return contents_of(obj)
        attributes = attributes_of(obj)
        return ObjectContents(None, None, [attributes.get(name, UNSET) for name in target.fields])

    def of(self, constant: Any) -> ObjectContents | None:
        found = self._contents.get(id(constant))
        return None if found is None else found[1]

    def check_shared(self, checker: "CheckedBinding") -> None:
        for obj, _ in self._shared():
            checker.compare(obj, obj)
        for (_, name), (owner, value) in self._heap.globals_read.items():
            now = namespace_of(owner).get(name, UNSET)
            if now is not value and not _same_atom(value, now):
                raise ProgramMismatch(f"`{name}` has changed")

    def owned_yet_shared(self) -> list[Any]:
        """Objects that only one row holds, but that the program also reaches by way of a global."""
        reads = self._heap.globals_read.values()
        values = [value for owner, value in reads if not self._heap.is_owned(owner)]
        values += (value for _, contents in self._shared() for value in contents.values)
        return [obj for obj in _mutable_parts(values) if self._heap.is_owned(obj)]

    def _shared(self) -> Iterator[tuple[Any, ObjectContents]]:
        return (found for found in self._contents.values() if self._heap.is_shared(found[0]))


class CheckedBinding(Binding):
    """Follows the program's own paths through a row that may have changed in any way.

    `hints` are the constants that objects stood for until now, and `owners` the row of each object
    that has come since the program was compiled, both by id.
    """

    def __init__(
        self,
        before: Binding,
        assumptions: Assumptions,
        hints: dict[int, Any],
        owners: dict[int, int],
    ) -> None:
        super().__init__(before.heap, before.counterparts, before.row)
        self.hints = hints
        self.claimed: dict[int, Any] = {}
        self.constants: dict[int, Any] = {}  # By the id of the counterpart.
        self._counterparts: dict[int, Any] = {}  # By the id of the constant.
        self._assumptions, self._owners = assumptions, owners
        self._in_heap = {id(origin) for origin in before.origins}
        self._queue: collections.deque[tuple[Any, Any]] = collections.deque()

    def own(self, constant: Any) -> Any:
        return self._counterparts.get(id(self.heap.canonical(constant)))

    def stands_for(self, obj: Any) -> Any:
        if id(obj) in self.constants:
            return self.constants[id(obj)]
        hint = self._hint(obj)
        if hint is not None and id(hint) not in self._counterparts:
            return hint
        return None if self.counterparts.is_owned(obj) else obj

    def _hint(self, obj: Any) -> Any:
        if id(obj) in self.hints:
            return self.hints[id(obj)]
        return self.heap.canonical(obj) if self.counterparts.is_owned(obj) else None

    def was_in_heap(self, obj: Any) -> bool:
        known = id(obj) in self._in_heap or id(obj) in self.constants or self._hint(obj) is not None
        return known or self.heap.known_type(obj) is not None

    def could_be(self, constant: Any, obj: Any) -> bool:
        if type(constant) is not type(obj):
            return False
        kind = kind_of(type(obj))
        if kind is Kind.ATOM:
            return _same_atom(constant, obj)
        if (pairs := immutable_pairs(constant, obj, kind)) is not None:
            return pairs is not False and all(self.could_be(*pair) for pair in pairs)
        if kind is Kind.ARRAY:
            if _geometry(constant) != _geometry(obj):
                return False
            if is_borrowed(obj) and root_of(obj) is not root_of(constant):
                return False
            constant, obj = root_of(constant), root_of(obj)
        if not self.heap.is_owned(constant):
            return constant is obj or self.heap.is_made(constant)
        constant = self.heap.canonical(constant)
        if id(constant) in self._counterparts or id(obj) in self.constants:
            return self._counterparts.get(id(constant)) is obj
        return True

    def expect(self, constant: Any, obj: Any) -> None:
        if constant is obj and not self.heap.is_owned(constant):
            if kind_of(type(obj)) in (Kind.ATOM, *_MUTABLE):
                return
        elif not self.could_be(constant, obj):
            raise ProgramMismatch(f"{describe(constant)} has become {describe(obj)}")
        kind = kind_of(type(obj))
        if kind is Kind.ATOM:
            return
        constant = self.heap.canonical(constant)
        if (pairs := immutable_pairs(constant, obj, kind)) is not None:
            for pair in pairs or ():
                self.expect(*pair)
            self._counterparts.setdefault(id(constant), obj)
            return
        if kind is Kind.ARRAY:
            constant, obj = self.heap.canonical(root_of(constant)), root_of(obj)
        if not self.heap.is_owned(constant):
            if contents_of(constant) != contents_of(obj):
                raise ProgramMismatch(f"{describe(obj)} has changed")
        elif id(constant) not in self._counterparts:
            self.claim(obj)
            self._counterparts[id(constant)], self.constants[id(obj)] = obj, constant
            self._queue.append((constant, obj))

    def claim(self, obj: Any) -> None:
        super().claim(obj)
        if self._owners.get(id(obj), self.row) != self.row:
            raise ProgramMismatch(f"{describe(obj)} is now shared among rows")
        self.claimed[id(obj)] = obj

    def next_typed(self) -> tuple[Any, Any] | None:
        while self._queue:
            constant, obj = self._queue.popleft()
            self.compare(constant, obj)
            if self.heap.known_type(constant) is not None:
                return constant, obj
        return None

    def compare(self, constant: Any, obj: Any) -> None:
        if (before := self._assumptions.of(constant)) is not None:
            now = self._assumptions.read(constant, obj)
            if now[:2] != before[:2] or len(now.values) != len(before.values):
                raise ProgramMismatch(f"{describe(obj)} has changed")
            for pair in zip(before.values, now.values, strict=True):
                self.expect(*pair)


def _same_atom(first: Any, second: Any) -> bool:
    if type(first) is not type(second) or kind_of(type(first)) is not Kind.ATOM:
        return False
    return first is second or atom_key(first) == atom_key(second)


def _geometry(array: np.ndarray) -> tuple[Any, ...]:
    """Of the root only the size counts, since pickling makes an array a view of a flat one."""
    memory = offset_in_root(array), root_of(array).nbytes
    return array.dtype, array.shape, array.strides, array.flags.writeable, memory


def _mutable_parts(values: list[Any]) -> Iterator[Any]:
    while values:
        value = values.pop()
        kind = kind_of(type(value))
        if kind is Kind.TUPLE:
            values += value
        elif kind is Kind.FROZEN:
            values += frozen_parts(value)[1]
        elif kind is not Kind.ATOM:
            yield root_of(value) if kind is Kind.ARRAY else value
