"""What Numba offers to plain Python, which programs written for Numba use."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.registry import models, static


@models("numba.misc.special:prange")
def prange(*bounds: Any) -> range:
    return range(*bounds)


@models("numba.misc.special:pndindex")
def pndindex(*shape: Any) -> Iterator[Any]:
    return np.ndindex(*shape)


@models("numba.misc.special:literally", "numba.misc.special:literal_unroll")
def unchanged(value: Any) -> Any:
    return value


@models("numba.np.arraymath:cross2d")
def cross2d(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 2 or b.shape[-1] != 2:
        raise ValueError("Incompatible dimensions for 2D cross product")
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])


@static
def dtype_of(kind: Any) -> np.dtype | None:
    """None unless this type of Numba's is that of a real number or a bool."""
    kind = getattr(kind, "literal_type", kind)
    is_number = type(kind).__name__ in ("Boolean", "Integer", "Float")
    return np.dtype(kind.name) if is_number else None


def _converted(dtype: Any, value: Any) -> Any:
    """Numba's containers cast each number to their type, and give back Python's numbers."""
    return value if dtype is None else np.asarray(value).astype(dtype).item()


class _TypedList(list[Any]):
    item: Any = None

    def append(self, value: Any) -> None:
        list.append(self, _converted(self.item, value))

    def insert(self, index: Any, value: Any) -> None:
        list.insert(self, index, _converted(self.item, value))

    def extend(self, values: Any) -> None:
        for value in list(values):
            self.append(value)

    def __setitem__(self, index: Any, value: Any) -> None:
        item = None if isinstance(index, slice) else self.item
        list.__setitem__(self, index, _converted(item, value))


@models("numba.typed.typedlist:List")
def typed_list(items: Any = ()) -> Any:
    return list(items)


@models("numba.typed.typedlist:List.empty_list")
def empty_list(cls: Any, item_type: Any, allocated: Any = 0) -> Any:
    made = _TypedList()
    made.item = dtype_of(item_type)
    return made


class _TypedDict(dict[Any, Any]):
    key: Any = None
    value: Any = None

    def __setitem__(self, key: Any, value: Any) -> None:
        dict.__setitem__(self, _converted(self.key, key), _converted(self.value, value))


@models("numba.typed.typeddict:Dict")
def typed_dict(items: Any = ()) -> Any:
    return dict(items)


@models("numba.typed.typeddict:Dict.empty")
def empty_dict(cls: Any, key_type: Any, value_type: Any, n_keys: Any = 0) -> Any:
    made = _TypedDict()
    made.key, made.value = dtype_of(key_type), dtype_of(value_type)
    return made
