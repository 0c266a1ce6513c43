"""Which of a row's Python objects the program's constants and the row's blocks stand for."""

from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.values import UNSET
from manyenv.compiler.rows.contents import Kind, atom_key, frozen_parts, is_view, kind_of
from manyenv.compiler.rows.counterparts import RowCounterparts


class ProgramMismatch(Exception):
    """An object is not what the program was compiled for."""


class Binding:
    """That of a row as it was when the program was compiled, or taken from the cache.

    What all rows have in common fits by construction, so only what is encoded is checked.

    A block that came from a Python object has one more than its index in `origins` in the upper
    half of its header's first word.
    """

    def __init__(self, heap: Heap, counterparts: RowCounterparts, row: int) -> None:
        self.heap, self.counterparts, self.row = heap, counterparts, row
        self.origins: list[Any] = []
        counterparts.expand(row)
        self.loans: list[np.ndarray] = []  # The roots of its arrays over native objects' memory.

    def own(self, constant: Any) -> Any:
        """The row's counterpart of an owned object, or None."""
        return self.counterparts.in_row(constant, self.row)

    def stands_for(self, obj: Any) -> Any:
        """The constant whose counterpart an object is. One that has none stands for itself."""
        return self.heap.canonical(obj)

    def was_in_heap(self, obj: Any) -> bool:
        """If not, a list or a dict is taken for a record where it can be one."""
        return True

    def could_be(self, constant: Any, obj: Any) -> bool:
        """Whether `expect` is worth trying. It has no effects."""
        if constant is obj or type(constant) is not type(obj):
            return constant is obj
        kind = kind_of(type(obj))
        if kind is Kind.ATOM:
            return atom_key(constant) == atom_key(obj)
        if self.stands_for(obj) is constant:
            return True
        if kind is Kind.ARRAY and is_view(constant) and is_view(obj):
            kind = Kind.FROZEN
        pairs = immutable_pairs(constant, obj, kind)
        return pairs not in (None, False) and all(self.could_be(*pair) for pair in pairs)

    def expect(self, constant: Any, obj: Any) -> None:
        """The program takes this object for that constant."""
        if not self.could_be(constant, obj):
            raise ProgramMismatch(f"{describe(constant)} has become {describe(obj)}")

    def claim(self, obj: Any) -> None:
        """The program takes this object for the row's own."""
        if self.counterparts.is_elsewhere(obj, self.row):
            raise ProgramMismatch(f"{describe(obj)} is now shared among rows")

    def next_typed(self) -> tuple[Any, Any] | None:
        """A constant and its counterpart whose constant fields are still to be checked."""
        return None


class CopiedBinding(Binding):
    """That of a row whose memory began as a copy of the first row's."""

    def __init__(self, first: Binding, row: int, origins: list[Any]) -> None:
        super().__init__(first.heap, first.counterparts, row)
        self.origins = [self.own(origin) for origin in origins]


def describe(obj: Any) -> str:
    if type(obj) is np.ndarray:
        return f"an array of {obj.dtype} and shape {obj.shape}"
    if obj is UNSET:
        return "a missing attribute"
    return f"{obj!r:.60}" if kind_of(type(obj)) is Kind.ATOM else f"a `{type(obj).__name__}`"


def immutable_pairs(constant: Any, obj: Any, kind: Kind) -> Any:
    """The parts of two immutable objects in pairs. False if they differ, and None if mutable."""
    if kind is Kind.TUPLE:
        return len(constant) == len(obj) and list(zip(constant, obj, strict=True))
    if kind is Kind.FROZEN:
        (form, parts), (other_form, other_parts) = frozen_parts(constant), frozen_parts(obj)
        return form == other_form and list(zip(parts, other_parts, strict=True))
    return None
