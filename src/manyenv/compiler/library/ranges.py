"""Ranges, as records of `start`, `stop` and `step`."""

import operator
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library.equality import INTEGERS
from manyenv.compiler.library.primitives import record
from manyenv.compiler.library.registry import methods_of, models
from manyenv.compiler.library.sequences import check_index, count_steps, position, slice_bounds


@models(range)
def range_(first: Any, /, *rest: Any) -> Any:
    if type(first) is not int:
        first = operator.index(first)
    if not rest:
        return record(range, start=0, stop=first, step=1)
    if len(rest) > 2:
        raise TypeError(f"range expected at most 3 arguments, got {len(rest) + 1}")
    stop = operator.index(rest[0])
    step = operator.index(rest[1]) if len(rest) == 2 else 1
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    return record(range, start=first, stop=stop, step=step)


def _find(numbers: Any, value: Any) -> Any:
    """The place of a value, or -1."""
    if isinstance(value, INTEGERS):
        value, start, step = int(value), numbers.start, numbers.step
        inside = start <= value < numbers.stop if step > 0 else numbers.stop < value <= start
        return (value - start) // step if inside and (value - start) % step == 0 else -1
    for i, number in enumerate(numbers):
        if number == value:
            return i
    return -1


@methods_of(range)
class Range:
    start: int
    stop: int
    step: int

    def __len__(self) -> Any:
        return count_steps(self.start, self.stop, self.step)

    def __bool__(self) -> Any:
        return len(self) > 0

    def __iter__(self) -> Iterator[int]:
        for number in range(self.start, self.stop, self.step):  # noqa: UP028
            yield number

    def __reversed__(self) -> Iterator[int]:
        last = self.start + (len(self) - 1) * self.step
        for number in range(last, self.start - self.step, -self.step):  # noqa: UP028
            yield number

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start, stop, step = slice_bounds(index, len(self))
            first, stride = self.start, self.step
            return range(first + start * stride, first + stop * stride, step * stride)
        check_index(index, "range")
        index = position(index, len(self), "range object index out of range")
        return self.start + index * self.step

    def __contains__(self, value: Any) -> Any:
        return _find(self, value) >= 0

    def count(self, value: Any, /) -> Any:
        return int(_find(self, value) >= 0)

    def index(self, value: Any, /) -> Any:
        found = _find(self, value)
        if found < 0:
            if type(value) is int or type(value) is bool:
                raise ValueError(f"{value!r} is not in range")
            raise ValueError("sequence.index(x): x not in sequence")
        return found

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, range):
            return NotImplemented
        size = len(self)
        if size != len(other):
            return False
        return size == 0 or (self.start == other.start and (size == 1 or self.step == other.step))

    def __ne__(self, other: Any) -> Any:
        return not Range.__eq__(self, other) if isinstance(other, range) else NotImplemented
