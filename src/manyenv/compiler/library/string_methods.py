"""The methods of `str`. Those that are not here call back into Python."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library import formatting
from manyenv.compiler.library.equality import ordered_by
from manyenv.compiler.library.primitives import (
    dynamic,
    is_choice,
    is_constant,
    is_fixed,
    load,
    lookup,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import methods_of, static
from manyenv.compiler.library.strings import blank, chr_, codes_of, concatenate, encode, write_codes


def _matches(codes: Any, start: int, part: Any) -> Any:
    for i in range(dynamic(len(part))):  # noqa: SIM110
        if load(codes, start + i) != load(part, i):
            return False
    return True


def _equal(first: Any, second: Any) -> Any:
    a, b = codes_of(first), codes_of(second)
    return len(a) == len(b) and _matches(a, 0, b)


def _compare(first: Any, second: Any, compare: Any) -> Any:
    if not isinstance(second, str):
        return NotImplemented
    a, b = codes_of(first), codes_of(second)
    for i in range(dynamic(min(len(a), len(b)))):
        if load(a, i) != load(b, i):
            return bool(compare(load(a, i), load(b, i)))
    return compare(len(a), len(b))


def _has_affix(text: Any, affix: Any, at_end: bool) -> Any:
    if isinstance(affix, tuple):
        return any(_has_affix(text, one, at_end) for one in affix)
    codes, part = codes_of(text), codes_of(_checked(affix))
    spare = len(codes) - len(part)
    return spare >= 0 and _matches(codes, spare if at_end else 0, part)


def _checked(text: Any) -> Any:
    if not isinstance(text, str):
        raise NotImplementedError("an argument that is not a string")
    return text


@static
@functools.cache
def _characters(text: str) -> tuple[str, ...]:
    return tuple(text)


_Ordered: Any = ordered_by(_compare)


@methods_of(str)
class String(_Ordered):
    _codes_: Any

    def __len__(self) -> Any:
        return len(codes_of(self))

    def __iter__(self: Any) -> Iterator[Any]:
        if is_choice(self):
            for character in lookup(tuple, self):  # noqa: UP028
                yield character
        else:
            for i in range(len(self._codes_)):
                yield chr_(load(self._codes_, i))

    def __getitem__(self: Any, index: Any) -> Any:
        codes = codes_of(self)
        if isinstance(index, slice):
            taken = range(len(codes))[index]
            result = blank(len(taken))
            for i in range(len(taken)):
                store(result._codes_, load(codes, taken.start + i * taken.step), i)
            return result
        index = operator.index(index)
        if not -len(codes) <= index < len(codes):
            raise IndexError("string index out of range")
        if is_constant(self):
            return _characters(self)[index]
        return chr_(load(codes, index + len(codes) if index < 0 else index))

    def __contains__(self, text: Any) -> Any:
        return String.find(self, text) >= 0

    def find(self, text: Any, /) -> Any:
        codes, part = codes_of(self), codes_of(_checked(text))
        for start in range(dynamic(len(codes) - len(part) + 1)):
            if _matches(codes, start, part):
                return start
        return -1

    def index(self, text: Any, /) -> Any:
        if (found := String.find(self, text)) < 0:
            raise ValueError("substring not found")
        return found

    def zfill(self: Any, width: Any, /) -> Any:
        zeros = "0" * (operator.index(width) - len(self))
        start = int(String.startswith(self, ("+", "-")))
        return concatenate((self[:start], zeros, self[start:]))

    def startswith(self, prefix: Any, /) -> Any:
        return _has_affix(self, prefix, False)

    def endswith(self, suffix: Any, /) -> Any:
        return _has_affix(self, suffix, True)

    def __eq__(self, other: Any) -> Any:
        return _equal(self, other) if isinstance(other, str) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return not _equal(self, other) if isinstance(other, str) else NotImplemented

    def __hash__(self) -> Any:
        return hash(self)

    def __add__(self, other: Any) -> Any:
        return concatenate((self, _checked(other)))

    def __mod__(self: Any, values: Any) -> Any:
        return formatting.with_percent(self, values)

    def format(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return formatting.with_braces(self, args, kwargs)

    def __mul__(self, times: Any) -> Any:
        if not isinstance(times, (int, np.integer)):
            return NotImplemented
        codes, times = codes_of(self), max(int(times), 0)
        result = blank(len(codes) * times)
        for i in range(dynamic(times)):
            write_codes(result, i * len(codes), codes)
        return result

    __rmul__ = __mul__

    def join(self: Any, items: Any, /) -> Any:
        texts = items if type(items) is list or type(items) is tuple else [*items]
        if is_fixed(texts) and len(texts) <= 8:
            parts: Any = ()
            for text in unrolled(texts):
                parts += (self, _checked(text))
            return concatenate(parts[1:])
        separator, size = codes_of(self), 0
        for text in texts:
            size += len(codes_of(_checked(text)))
        result, start = blank(size + len(separator) * max(len(texts) - 1, 0)), 0
        for i, text in enumerate(texts):
            if i:
                start = write_codes(result, start, separator)
            start = write_codes(result, start, codes_of(text))
        return result

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        return {"_codes_": encode(obj)}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        return cls(fields["_codes_"].tobytes().decode("utf-32-le", "surrogatepass"))
