"""Arrays of strings or objects that were picked from others. They can be read, but not changed."""

import enum
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from manyenv.compiler.library.primitives import allocate, indices, record, store


def _refuse(*args: Any) -> NoReturn:
    raise NotImplementedError("this use of an array of strings or objects is not compiled")


class TextArray:
    """`elements` is a list of `np.str_` in C order. `width` is the length in its dtype."""

    _stands_for_ = np.ndarray
    elements: list[Any]
    width: int
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.elements)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and self.ndim == 1:
            elements = self.elements[key]
            return record(type(self), elements=elements, shape=(len(elements),), width=self.width)
        if isinstance(key, bool) or not isinstance(key, int | np.integer):
            _refuse()
        length, place = self.shape[0], int(key)
        if not -length <= place < length:
            raise IndexError(f"index {key} is out of bounds for axis 0 with size {length}")
        if self.ndim == 1:
            return self.elements[place]
        step = self.size // length
        start = place % length * step
        return text_array(self.elements[start : start + step], self.shape[1:], self.width)

    def __iter__(self) -> Iterator[Any]:
        for i in range(self.shape[0]):
            yield self[i]

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, str):
            _refuse()
        # NumPy pads with nulls, so it does not see them at the end.
        out, i, text = allocate(self.shape, np.bool_), 0, other.rstrip("\0")
        for index in indices(self.shape):
            store(out, self.elements[i] == text, *index)
            i += 1  # noqa: SIM113
        return out

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    def tolist(self) -> Any:
        return [str(item) if self.ndim == 1 else item.tolist() for item in self]

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return str(self.elements[0])

    def copy(self, *memo: Any) -> Any:
        return self

    __copy__ = __deepcopy__ = copy
    __getattr__ = __setitem__ = __bool__ = __repr__ = __str__ = __format__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        return np.array(fields["elements"], f"U{fields['width']}").reshape(fields["shape"])

    @staticmethod
    def from_python(array: Any) -> dict[str, Any]:
        if array.dtype.kind != "U":
            return {}
        return {"elements": list(array.flat), "shape": array.shape, "width": array.itemsize // 4}


class ObjectArray(TextArray):
    """It has one axis."""

    _stands_for_ = np.ndarray
    __eq__ = __ne__ = item = _refuse

    def __contains__(self, item: Any) -> bool:
        if hasattr(type(item), "__iter__") and not isinstance(item, str | enum.Enum):
            _refuse()
        return any([element == item for element in self.elements])  # noqa: C419

    def tolist(self) -> Any:
        return list(self.elements)

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        return np.fromiter(fields["elements"], object, len(fields["elements"]))

    @staticmethod
    def from_python(array: Any) -> dict[str, Any]:
        is_vector = array.dtype == object and array.ndim == 1
        return {"elements": list(array), "shape": array.shape, "width": 0} if is_vector else {}


def object_array(elements: Any) -> Any:
    return record(ObjectArray, elements=elements, shape=(len(elements),), width=0)


def text_array(elements: Any, shape: Any, width: int) -> Any:
    return record(TextArray, elements=elements, shape=shape, width=width)


def join(parts: Any, axis: Any, stacking: bool) -> Any:
    """`np.stack` or `np.concatenate`, along the first axis."""
    if axis != 0:
        _refuse()
    elements: list[Any] = []
    inner, length, width = parts[0].shape[0 if stacking else 1 :], 0, 0
    for part in parts:
        if type(part) is not TextArray:
            _refuse()
        if part.shape[0 if stacking else 1 :] != inner:
            raise ValueError("all input arrays must have the same shape")
        elements.extend(part.elements)
        length, width = length + (1 if stacking else len(part)), max(width, part.width)
    return text_array(elements, (length, *inner), width)
