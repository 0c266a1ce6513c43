"""What is known of the heap objects that share a layout. `Heap` widens and unifies these types."""

from typing import Any

import numpy as np

from manyenv.compiler.analysis.types import Type
from manyenv.compiler.library.primitives import Vector

# The one field of a `Vector`.
ITEM = "item"


class HeapType:
    """Objects of one class that share a layout. For arrays it is their memory, with no fields."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.fields: dict[Any, Type] = {}  # Only those that the program uses.
        self.members: dict[int, Any] = {}  # The Python objects that are of this type, by id.
        self.written = False
        self.borrowed = False  # Whether an array may be in memory that is not a block.
        self.lent = False  # Whether one may be a native object's: see `library/borrowed.py`.
        self.listed = False  # Whether the program takes `fields` for all that its objects have.
        # The fields that every object made by compiled code starts with. None if it makes none.
        self.certain: frozenset[Any] | None = None
        self.cleared: set[tuple[Any, int]] = set()  # The fields that code sets to None or deletes.
        self.parent: HeapType | None = None

    def find(self) -> "HeapType":
        """The type that this one has been unified into. Only that one is kept up to date."""
        found = self
        while found.parent is not None:
            found = found.parent
        if found is not self:
            self.parent = found
        return found

    def __repr__(self) -> str:
        return f"<{self.cls.__name__} {id(self.find()):x}>"


def is_hidden_part(name: Any, value: Any) -> bool:
    """Whether a hidden field is memory of the model's own, rather than something it was given."""
    return type(name) is str and type(value) in (Vector, np.ndarray)
