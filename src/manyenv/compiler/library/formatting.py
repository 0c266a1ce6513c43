"""Turning values into text and back. Numbers and choices are native, and the rest calls back."""

import functools
import operator
import re
import string
from typing import Any

import numpy as np

from manyenv.compiler.abi import INT_MAX, INT_MIN
from manyenv.compiler.library import float_text
from manyenv.compiler.library.primitives import (
    bit_cast,
    call_out,
    call_out_like,
    cast,
    dynamic,
    is_choice,
    is_constant,
    is_fixed,
    is_wide,
    item_classes,
    load,
    lookup,
    rarely_call_out,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import models, outlined, specialized, static
from manyenv.compiler.library.strings import blank, codes_of, concatenate

_LIBRARIES = ("collections", "dataclasses", "manyenv.compiler.program")
_MINUS, _POINT, _ZERO, _LETTER_A = b"-.0a"


@outlined
def _digits(number: int, base: int, width: int) -> Any:
    """Zeros after the sign make up the width."""
    is_negative, size, rest = number < 0, 1 + (number < 0), number
    while rest >= base or rest <= -base:
        size, rest = size + 1, _shifted(rest, base)
    result = blank(size := max(size, width))
    store(result._codes_, _MINUS, 0)
    for i in range(size - 1, is_negative - 1, -1):
        digit = abs(number - base * _shifted(number, base))
        store(result._codes_, digit + (_ZERO if digit < 10 else _LETTER_A - 10), i)
        number = _shifted(number, base)
    return result


def _integer_text(number: Any, base: int = 10, width: int = 0) -> Any:
    if is_wide(number) and not INT_MIN <= number <= INT_MAX:
        return call_out_like("", _in_base, number, base, width)
    return _digits(cast(number, int), base, width)


def _in_base(number: int, base: int, width: int) -> str:
    return format(number, f"0{width}{ {2: 'b', 8: 'o', 10: 'd', 16: 'x'}[base] }")


def _shifted(number: int, base: int) -> int:
    """Without its last digit."""
    return number // base if number >= 0 else (number + base - 1) // base


@outlined
def _fixed_point(number: float, places: int) -> Any:
    """None if the number is too large."""
    digits = float_text.rounded(number, places) if places >= 0 else -1
    if digits < 0:
        return None
    sign, codes = bit_cast(number, int) < 0, _digits(digits, 10, places + 1)._codes_
    point, result = len(codes) - places, blank(sign + len(codes) + (places > 0))
    store(result._codes_, _MINUS, 0)
    store(result._codes_, _POINT, min(sign + point, len(result._codes_) - 1))
    for i in range(dynamic(len(codes))):
        store(result._codes_, load(codes, i), sign + i + (i >= point))
    return result


@outlined
def _float_repr(number: float) -> Any:
    text = _fixed_point(number, float_text.shortest(number))
    return rarely_call_out(repr, number) if text is None else text


@static
def _padding(spec: str, cls: type) -> tuple[int, bool] | None:
    """The width, and whether the spaces come first."""
    found = re.fullmatch(f"([<>]?)([1-9][0-9]*){'s' if cls is str else 'd'}?", spec)
    if not found or not (cls is str or _is_decimal(cls)):
        return None
    return int(found[2]), found[1] == ">" or (found[1] == "" and cls is not str)


def _padded(text: Any, width: int, in_front: bool) -> Any:
    spaces = " " * (width - len(text))
    return concatenate((spaces, text) if in_front else (text, spaces))


@static
def _float_format(spec: str) -> tuple[bool, int, int, bool] | None:
    """Whether it has a plus sign, its width and places, and whether it is a percentage."""
    found = re.fullmatch(r"(\+?)([1-9][0-9]?)?\.(1?[0-9])([f%])", spec)
    return found and (bool(found[1]), int(found[2] or 0), int(found[3]), found[4] == "%")


def _format_float(number: float, spec: str) -> Any:
    has_plus, width, places, is_percent = _float_format(spec)  # type: ignore[misc]
    text = _fixed_point(number * 100 if is_percent else number, places)
    if text is None:
        return rarely_call_out(format, number, spec)
    if has_plus and bit_cast(number, int) >= 0:
        text = concatenate(("+", text))
    if is_percent:
        text = concatenate((text, "%"))
    return _padded(text, width, True) if width else text


@static
def _has_plain_items(classes: tuple[type, ...]) -> bool:
    return all(cls in (int, float, bool) for cls in classes)


@outlined
def _sequence_repr(items: Any) -> Any:
    text = ", ".join([repr(item) for item in items])
    if type(items) is list:
        return concatenate(("[", text, "]"))
    return concatenate(("(", text, ",)" if len(items) == 1 else ")"))


@static
def _integer_format(spec: str) -> tuple[int, int] | None:
    """The base and the width, for the specifications that `_digits` can follow."""
    found = re.fullmatch(r"(?:0([0-9]+))?([bodx]?)", spec)
    return found and ({"b": 2, "o": 8, "x": 16}.get(found[2], 10), int(found[1] or 0))


@static
def _is_decimal(cls: type) -> bool:
    return cls is int or (issubclass(cls, np.integer) and np.can_cast(cls, np.int64))


@static
def _own_method(cls: type, *names: str) -> Any:
    """The first of these methods that is not `object`'s, if it is written in Python."""
    for name in names:
        if (method := getattr(cls, name)) is not getattr(object, name):
            source = getattr(getattr(method, "__code__", None), "co_filename", "<")
            is_library = getattr(method, "__module__", None) in _LIBRARIES
            return None if source.startswith("<") or is_library else method
    return None


def _convert(value: Any, function: Any, *methods: str) -> Any:
    if type(value) is bool:
        return "True" if value else "False"
    if type(value) is float or (type(value) is np.float64 and function is str):
        return _float_repr(cast(value, float))
    if type(value) in (list, tuple):  # noqa: SIM102
        if _has_plain_items(item_classes(value if is_fixed(value) else value._items_)):
            return _sequence_repr(value)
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
        return _integer_text(value)
    return _convert(value, str, "__str__", "__repr__")


@models(repr)
@specialized
def repr_(value: Any, /) -> Any:
    return _integer_text(value) if type(value) is int else _convert(value, repr, "__repr__")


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
        if _is_decimal(type(value)) and (style := _integer_format(spec)) is not None:
            return _integer_text(value, *style)
        if (padding := _padding(spec, type(value))) is not None:
            return _padded(str_(value), *padding)
        if _is_real(type(value)) and _float_format(spec) is not None:
            return _format_float(cast(value, float), spec)
        if spec == "" and _formats_as_str(type(value)):
            return str_(value)
    return call_out(format, value, spec)


@static
def _formats_as_str(cls: Any) -> bool:
    return cls in (str, bool, float, np.float64) or cls.__format__ is object.__format__


@static
def _is_real(cls: type) -> bool:
    return cls in (float, np.float32, np.float64) or _is_decimal(cls)


@models(bin)
def bin_(number: Any, /) -> Any:
    number = operator.index(number)
    return concatenate(("-0b" if number < 0 else "0b", _integer_text(abs(number), 2)))


@models(np.binary_repr)
def binary_repr(num: Any, width: Any = None) -> Any:
    num, width = operator.index(num), 0 if width is None else operator.index(width)
    if num < 0 or (0 < width < 63 and num >> width):
        return rarely_call_out(_in_binary, num, width)
    return _integer_text(num, 2, width)


def _in_binary(number: int, width: int) -> str:
    return np.binary_repr(number, width or None)


@static
def _brace_fields(template: Any, count: int, names: Any) -> Any:
    """Text, and for each field its argument's place or name, its conversion and its format."""
    if type(template) is not str:
        raise NotImplementedError("a template that is not a constant")
    parts: list[Any] = []
    numbers = iter(range(count + 1))
    fields = list(string.Formatter().parse(template))
    for text, name, spec, conversion in fields:
        parts.append(text)
        if name is not None:
            key = next(numbers) if name == "" else int(name) if name.isdecimal() else name
            is_mixed = name.isdecimal() and any(field[1] == "" for field in fields)
            is_plain = "{" not in (spec or "") and conversion in (None, "r", "s") and not is_mixed
            if not is_plain or key not in (*range(count), *names):
                raise NotImplementedError("this field of a template")
            parts.append((key, {"r": repr, "s": str}.get(conversion or ""), spec))
    return tuple(parts)


def with_braces(template: Any, args: Any, kwargs: Any) -> Any:
    texts: Any = ()
    for part in unrolled(_brace_fields(template, len(args), (*kwargs,))):
        if type(part) is not str:
            key, convert, spec = part
            value = kwargs[key] if type(key) is str else args[key]
            part = format(value if convert is None else convert(value), spec)
        texts += (part,)
    return concatenate(texts)


@static
def _percent_as_braces(template: Any, classes: Any) -> str:
    if type(template) is not str or not re.fullmatch(r"([^%{}]|%[%sdi]|%\.\d+f)*", template):
        raise NotImplementedError("this template")
    codes = [code for code in re.findall("%.", template) if code != "%%"]
    pairs = zip(codes, classes, strict=False)
    if len(codes) != len(classes) or not all(
        code == "%s" or (isinstance(cls, type) and (_is_real if code == "%." else _is_decimal)(cls))
        for code, cls in pairs
    ):
        raise NotImplementedError("these values for a template")
    braces = {"%": "%", "s": "{!s}", "d": "{!s}", "i": "{!s}"}
    return re.sub(r"%(\.\d+f|.)", lambda x: braces.get(x[1], f"{{:{x[1]}}}"), template)


@specialized
def with_percent(template: Any, values: Any) -> Any:
    values = values if isinstance(values, tuple) else (values,)
    classes = tuple([type(value) for value in unrolled(values)])
    return with_braces(_percent_as_braces(template, classes), values, {})


@specialized
def parsed_integer(text: Any, base: Any) -> Any:
    """Anything but a few plain digits is left to Python."""
    codes, number = codes_of(text), dynamic(0)
    is_plain = len(codes) > 0 and 2 <= base <= 10 and len(codes) <= (62 if base == 2 else 18)
    for i in range(dynamic(len(codes) if is_plain else 0)):
        digit = cast(load(codes, i), int) - _ZERO
        is_plain = is_plain and 0 <= digit < base
        number = number * base + digit if is_plain else 0
    return number if is_plain else call_out_like(0, int, text, base)
