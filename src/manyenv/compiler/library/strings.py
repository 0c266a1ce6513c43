"""Strings made at run time, which keep their code points in the array `_codes_`.

The methods that are not here call back into Python.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    allocate,
    call_out,
    cast,
    dynamic,
    is_choice,
    is_constant,
    is_fixed,
    load,
    lookup,
    new,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import methods_of, models, outlined, specialized, static

_CODE = np.dtype(np.uint32)


def _encode(text: str) -> Any:
    return np.frombuffer(str.encode(text, "utf-32-le", "surrogatepass"), _CODE).copy()


# One array for each string, as the evaluator knows arrays by their identity.
_constant_codes = functools.cache(_encode)


@specialized
def codes_of(text: Any) -> Any:
    return lookup(_constant_codes, text) if is_choice(text) else text._codes_


def _blank(size: int) -> Any:
    return new(str, _codes_=allocate((dynamic(size),), _CODE))


def _write(result: Any, start: int, codes: Any) -> Any:
    target = result._codes_
    for i in range(dynamic(len(codes))):
        store(target, load(codes, i), start + i)
    return start + len(codes)


@static
def _varying(constant: Any) -> tuple[int, ...]:
    return tuple(i for i, is_known in enumerate(constant) if not is_known)


@static
def _surrounder(before: Any, after: Any) -> Any:
    return _cached_surrounder("".join(before), "".join(after))


@functools.cache
def _cached_surrounder(before: str, after: str) -> Any:
    return lambda text: "".join((before, text, after))


def concatenate(parts: tuple[Any, ...]) -> Any:
    if is_constant(parts):
        return "".join(parts)
    varying = _varying(tuple([is_constant(part) for part in unrolled(parts)]))
    if len(varying) == 1 and is_choice(parts[at := varying[0]]):
        return lookup(_surrounder(parts[:at], parts[at + 1 :]), parts[at])
    pieces, size = [codes_of(part) for part in unrolled(parts)], 0
    for codes in unrolled(pieces):
        size += len(codes)
    result, start = _blank(size), 0
    for codes in unrolled(pieces):
        start = _write(result, start, codes)
    return result


@outlined
def _decimal(number: int) -> Any:
    size, rest = 1 + (number < 0), number
    while rest > 9 or rest < -9:
        size, rest = size + 1, _tenth(rest)
    result = _blank(size)
    store(result._codes_, 45, 0)
    for i in range(size - 1, (number < 0) - 1, -1):
        store(result._codes_, 48 + abs(number - 10 * _tenth(number)), i)
        number = _tenth(number)
    return result


def _tenth(number: int) -> int:
    """Rounded toward zero."""
    return number // 10 if number >= 0 else (number + 9) // 10


@static
def _is_decimal(cls: type) -> bool:
    return cls is int or (issubclass(cls, np.integer) and np.can_cast(cls, np.int64))


@static
def _own_method(cls: type, *names: str) -> Any:
    """The first of these methods that is not `object`'s, if it is written in Python."""
    for name in names:
        if (method := getattr(cls, name)) is not getattr(object, name):
            source = getattr(getattr(method, "__code__", None), "co_filename", "<")
            is_library = getattr(method, "__module__", None) in ("collections", "dataclasses")
            return None if source.startswith("<") or is_library else method
    return None


def _convert(value: Any, function: Any, *methods: str) -> Any:
    if type(value) is bool:
        return "True" if value else "False"
    if (method := _own_method(type(value), *methods)) is not None:
        return lookup(function, value) if _is_enum(type(value)) else method(value)
    return lookup(function, value) if is_choice(value) else call_out(function, value)


@static
def _is_enum(cls: type) -> bool:
    return hasattr(cls, "__members__")


@models(str)
@specialized
def str_(value: Any = "", /) -> Any:
    if type(value) is str:
        return value
    if _is_decimal(type(value)):
        return _decimal(cast(value, int))
    return _convert(value, str, "__str__", "__repr__")


@models(repr)
@specialized
def repr_(value: Any, /) -> Any:
    return _decimal(value) if type(value) is int else _convert(value, repr, "__repr__")


@static
@functools.cache
def _formatter(spec: str) -> Any:
    return lambda value: format(value, spec)


@models(format)
@specialized
def format_(value: Any, spec: Any = "", /) -> Any:
    if is_constant(spec):
        if is_choice(value):
            return lookup(_formatter(spec), value)
        if _is_decimal(type(value)) and spec in ("", "d"):
            return _decimal(cast(value, int))
        if spec == "" and _formats_as_str(type(value)):
            return str_(value)
    return call_out(format, value, spec)


@static
def _formats_as_str(cls: type) -> bool:
    return cls in (str, bool) or cls.__format__ is object.__format__


@models(chr)
def chr_(code: Any, /) -> Any:
    code = operator.index(code)
    if not 0 <= code < 0x110000:
        raise ValueError("chr() arg not in range(0x110000)")
    result = _blank(1)
    store(result._codes_, code, 0)
    return result


@models(ord)
@specialized
def ord_(text: Any, /) -> Any:
    if not isinstance(text, str):
        raise NotImplementedError("`ord` of anything but a string")
    codes = codes_of(text)
    if len(codes) != 1:
        raise TypeError(f"ord() expected a character, but string of length {len(codes)} found")
    return cast(load(codes, 0), int)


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


@methods_of(str)
class String:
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
            result = _blank(len(taken))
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

    def startswith(self, prefix: Any, /) -> Any:
        return _has_affix(self, prefix, False)

    def endswith(self, suffix: Any, /) -> Any:
        return _has_affix(self, suffix, True)

    def __eq__(self, other: Any) -> Any:
        return _equal(self, other) if isinstance(other, str) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return not _equal(self, other) if isinstance(other, str) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return _compare(self, other, operator.lt)

    def __le__(self, other: Any) -> Any:
        return _compare(self, other, operator.le)

    def __gt__(self, other: Any) -> Any:
        return _compare(self, other, operator.gt)

    def __ge__(self, other: Any) -> Any:
        return _compare(self, other, operator.ge)

    def __hash__(self) -> Any:
        return hash(self)

    def __add__(self, other: Any) -> Any:
        return concatenate((self, _checked(other)))

    def __mul__(self, times: Any) -> Any:
        if not isinstance(times, (int, np.integer)):
            return NotImplemented
        codes, times = codes_of(self), max(int(times), 0)
        result = _blank(len(codes) * times)
        for i in range(dynamic(times)):
            _write(result, i * len(codes), codes)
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
        result, start = _blank(size + len(separator) * max(len(texts) - 1, 0)), 0
        for i, text in enumerate(texts):
            if i:
                start = _write(result, start, separator)
            start = _write(result, start, codes_of(text))
        return result

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        return {"_codes_": _encode(obj)}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        return cls(fields["_codes_"].tobytes().decode("utf-32-le", "surrogatepass"))
