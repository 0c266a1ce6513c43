"""Strings made at run time, which keep their code points in the array `_codes_`."""

import functools
import operator
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    allocate,
    cast,
    dynamic,
    is_choice,
    is_constant,
    load,
    lookup,
    new,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import models, specialized, static

_CODE = np.dtype(np.uint32)


def encode(text: str) -> Any:
    return np.frombuffer(str.encode(text, "utf-32-le", "surrogatepass"), _CODE).copy()


# One array for each string, as the evaluator knows arrays by their identity.
_constant_codes = functools.cache(encode)


@specialized
def codes_of(text: Any) -> Any:
    return lookup(_constant_codes, text) if is_choice(text) else text._codes_


def blank(size: int) -> Any:
    return new(str, _codes_=allocate((dynamic(size),), _CODE))


def write_codes(result: Any, start: int, codes: Any) -> Any:
    target = result._codes_
    for i in range(dynamic(len(codes))):
        store(target, load(codes, i), start + i)
    return start + len(codes)


def in_heap(text: Any) -> Any:
    codes = codes_of(text)
    result = blank(len(codes))
    write_codes(result, 0, codes)
    return result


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
    result, start = blank(size), 0
    for codes in unrolled(pieces):
        start = write_codes(result, start, codes)
    return result


@models(chr)
def chr_(code: Any, /) -> Any:
    code = operator.index(code)
    if not 0 <= code < 0x110000:
        raise ValueError("chr() arg not in range(0x110000)")
    result = blank(1)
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
