"""Which of a row's Python objects the program's constants and the row's blocks stand for."""

from typing import Any

from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.rows.contents import Kind, kind_of
from manyenv.compiler.rows.counterparts import RowCounterparts


class Misfit(Exception):
    """An object is not what the program was compiled for."""


class Binding:
    """That of a row as it was when the program was compiled, which fits by construction.

    A block that came from a Python object has one more than its index in `origins` in the upper
    half of its header's first word.
    """

    def __init__(self, heap: Heap, counterparts: RowCounterparts, row: int) -> None:
        self.heap, self.counterparts, self.row = heap, counterparts, row
        self.origins: list[Any] = []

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
        found = self.stands_for(obj)
        if type(constant) is not type(obj):
            return False
        return found is constant or kind_of(type(obj)) is not Kind.FROZEN or found == constant

    def expect(self, constant: Any, obj: Any) -> None:
        """The program takes this object for that constant."""

    def claim(self, obj: Any) -> None:
        """The program takes this object for the row's own."""

    def next_typed(self) -> tuple[Any, Any] | None:
        """A constant and its counterpart whose constant fields are still to be checked."""
        return None


class CopiedBinding(Binding):
    """That of a row whose memory began as a copy of the first row's."""

    def __init__(self, first: Binding, row: int, origins: list[Any]) -> None:
        super().__init__(first.heap, first.counterparts, row)
        self.origins = [self.own(origin) for origin in origins]
