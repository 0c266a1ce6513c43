"""Arrays of strings that were picked from a constant one. They can be read, but not changed."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from manyenv.compiler.library.primitives import allocate, indices, record, store


def _refuse(*args: Any) -> NoReturn:
    raise NotImplementedError("an array of strings can only be indexed, compared and joined")


class TextArray:
    """`strings` is a list of `np.str_` in C order, and `width` the length that the dtype allows."""

    stands_for = np.ndarray
    strings: list[Any]
    width: int
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.strings)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, bool) or not isinstance(key, int | np.integer):
            _refuse()
        length, place = self.shape[0], int(key)
        if not -length <= place < length:
            raise IndexError(f"index {key} is out of bounds for axis 0 with size {length}")
        if self.ndim == 1:
            return self.strings[place]
        step = self.size // length
        start = place % length * step
        return text_array(self.strings[start : start + step], self.shape[1:], self.width)

    def __iter__(self) -> Iterator[Any]:
        for i in range(self.shape[0]):
            yield self[i]

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, str):
            _refuse()
        # NumPy pads with nulls, so it does not see them at the end.
        out, i, text = allocate(self.shape, np.bool_), 0, other.rstrip("\0")
        for index in indices(self.shape):
            store(out, self.strings[i] == text, *index)
            i += 1  # noqa: SIM113
        return out

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    def tolist(self) -> Any:
        return [str(item) if self.ndim == 1 else item.tolist() for item in self]

    def copy(self, *memo: Any) -> Any:
        return self

    __copy__ = __deepcopy__ = copy
    __getattr__ = __setitem__ = __bool__ = __repr__ = __str__ = __format__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        return np.array(fields["strings"], f"U{fields['width']}").reshape(fields["shape"])

    @staticmethod
    def from_python(array: Any) -> dict[str, Any]:
        if array.dtype.kind != "U":
            return {}
        return {"strings": list(array.flat), "shape": array.shape, "width": array.itemsize // 4}


def text_array(strings: Any, shape: Any, width: int) -> Any:
    return record(TextArray, strings=strings, shape=shape, width=width)


def join(parts: Any, axis: Any, stacking: bool) -> Any:
    """`np.stack` or `np.concatenate`, along the first axis."""
    if axis != 0:
        _refuse()
    strings: list[Any] = []
    inner, length, width = parts[0].shape[0 if stacking else 1 :], 0, 0
    for part in parts:
        if not isinstance(part, TextArray):
            _refuse()
        if part.shape[0 if stacking else 1 :] != inner:
            raise ValueError("all input arrays must have the same shape")
        strings.extend(part.strings)
        length, width = length + (1 if stacking else len(part)), max(width, part.width)
    return text_array(strings, (length, *inner), width)
