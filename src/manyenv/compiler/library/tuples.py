"""Tuples, including those whose length is known only at run time."""

from typing import Any

import numpy as np

from manyenv.compiler.library.hashing import hash_
from manyenv.compiler.library.primitives import Vector, is_constant, is_fixed, unrolled
from manyenv.compiler.library.registry import methods_of, models, specialized
from manyenv.compiler.library.sequences import Sequence, copied

# A tuple of a known length up to this is passed by value.
_LONGEST_FIXED = 32


@models(tuple)
@specialized
def tuple_(items: Any = (), /) -> Any:
    if type(items) is tuple:
        return items
    if type(items) is not list and not (type(items) is np.ndarray and items.ndim):
        items = [*items]
    if is_fixed(items):
        return (*items,)
    size = len(items)
    if not is_constant(size) or size > _LONGEST_FIXED:
        return copied(tuple, items if type(items) is list else [*items])
    result: Any = ()
    for i in unrolled(range(size)):
        result += (items._items_[i] if type(items) is list else items[i],)  # type: ignore[attr-defined]
    return result


@methods_of(tuple)
class Tuple(Sequence):
    def __hash__(self) -> Any:
        return hash_(self)

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        return {"_items_": Vector(tuple.__iter__(obj)), "_size_": tuple.__len__(obj)}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        return tuple.__new__(cls, fields["_items_"][: fields["_size_"]])
