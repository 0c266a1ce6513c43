"""Arrays of dtype U1 or S1, such as maps drawn as text. The work is done on their codes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import indexing
from manyenv.compiler.library.primitives import (
    character,
    character_code,
    character_codes,
    is_choice,
    is_constant,
    lookup,
    view,
)
from manyenv.compiler.library.registry import collects, specialized, static

# By the id of the real function. Each serves where the first argument is such an array.
MODELS: dict[int, Callable[..., Any]] = {}
_models = collects(MODELS)


@specialized
def _from_codes(codes: Any, dtype: Any) -> Any:
    if type(codes) is np.ndarray:
        return view(codes, codes.shape, codes.strides, 0, dtype)
    return character(codes, dtype)


@specialized
def _to_codes(value: Any, dtype: Any) -> Any:
    if type(value) is np.ndarray and value.dtype == dtype:
        return character_codes(value)
    if isinstance(value, (str, bytes)) and is_choice(value):
        return character_code(value, dtype)
    if type(value) in (list, tuple):
        return [_to_codes(item, dtype) for item in value]
    raise NotImplementedError("this value for an array of characters", "use one of a few constants")


@_models(np.ndarray.__getitem__)
def get_item(a: Any, key: Any) -> Any:
    if (
        is_constant(a)
        and a.dtype.kind == "U"
        and a.ndim == 1
        and isinstance(key, (list, np.ndarray))
    ):
        # In this form it can be joined with what is picked from arrays of longer strings.
        return indexing.get_item(a, key)
    return _from_codes(character_codes(a)[key], a.dtype)


@_models(np.ndarray.__setitem__)
def set_item(a: Any, key: Any, value: Any) -> None:
    character_codes(a)[key] = _to_codes(value, a.dtype)


@_models(np.ndarray.fill)
def fill(a: Any, value: Any) -> None:
    character_codes(a).fill(_to_codes(value, a.dtype))


@_models(np.ndarray.__iter__)
def iterate(a: Any) -> Iterator[Any]:
    for codes in character_codes(a):
        yield _from_codes(codes, a.dtype)


@static
def _is_text(cls: type, dtype: Any) -> bool:
    return issubclass(cls, str if dtype.kind == "U" else bytes)


def _compared_code(text: Any) -> int:
    """NumPy pads with nulls, so it does not see them at the end."""
    text = text.rstrip("\0" if isinstance(text, str) else b"\0")
    return -1 if len(text) > 1 else ord(text) if text else 0


@_models(np.ndarray.__eq__)
@specialized
def equal(a: Any, other: Any) -> Any:
    if type(other) is np.ndarray and other.dtype == a.dtype:
        return character_codes(a) == character_codes(other)
    if not (_is_text(type(other), a.dtype) and is_choice(other)):
        raise NotImplementedError("comparing an array of characters with this")
    return character_codes(a) == lookup(_compared_code, other)


@_models(np.ndarray.__ne__)
def not_equal(a: Any, other: Any) -> Any:
    return ~equal(a, other)


@_models(np.ndarray.__contains__)
def contains(a: Any, item: Any) -> Any:
    return bool(equal(a, item).any())


@_models(np.ndarray.tolist)
def to_list(a: Any) -> Any:
    if a.ndim == 0:
        return a[()].item()
    return [item.item() if a.ndim == 1 else to_list(item) for item in a]


@_models(np.ndarray.__copy__, np.array)
def copy(a: Any, /) -> Any:
    return _from_codes(character_codes(a).copy("K"), a.dtype)


@_models(np.asarray)
def as_array(a: Any, /) -> Any:
    return a


def _only_moves(function: Any, method: str | None = None) -> None:
    @_models(function)
    def model(a: Any, /, *args: Any, **keywords: Any) -> Any:
        codes = character_codes(a)
        if method is None:
            return _from_codes(function(codes, *args, **keywords), a.dtype)
        return _from_codes(getattr(codes, method)(*args, **keywords), a.dtype)


for _name in "copy flip fliplr flipud ravel reshape roll rot90 squeeze tile transpose".split():  # noqa: SIM905
    _only_moves(getattr(np, _name))
for _name in ("copy", "flatten", "ravel", "reshape", "squeeze", "transpose"):
    _only_moves(getattr(np.ndarray, _name), _name)
