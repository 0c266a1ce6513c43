"""`a[key]` and `a[key] = value`."""

import functools
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import advanced_indexing
from manyenv.compiler.library.numpy.assignment import assign
from manyenv.compiler.library.numpy.conversion import as_array
from manyenv.compiler.library.numpy.dtypes import SEQUENCES, as_dtype, convert, is_numeric
from manyenv.compiler.library.numpy.shapes import Shape, as_index, each
from manyenv.compiler.library.numpy.text_arrays import text_array
from manyenv.compiler.library.primitives import (
    cases,
    constants,
    dynamic,
    is_constant,
    is_fixed,
    item_classes,
    load,
    position,
    select,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import outlined, specialized, static

_INTEGERS = frozenset([int, *(np.dtype(code).type for code in "bhilqBHILQ")])
_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean "
    "arrays are valid indices"
)


@specialized
def get_item(a: Any, key: Any) -> Any:
    if not isinstance(key, tuple):
        key = (key,)
    if not is_fixed(key):
        return _with_length(get_item, a, key)
    if _is_element(item_classes(key), len(key), a.ndim, a.dtype):
        if len(key) == 1:
            return load(a, position(key[0], len(a), 0))
        return load(a, *_positions(a, key))
    if _may_be_element(item_classes(key), len(key), a.ndim, a.dtype):
        if _holds_bool(key):
            return _get_with_bools(a, each(dynamic, key))
        return load(a, *_positions(a, key))
    if not is_numeric(a.dtype):
        return _look_up(a, key)
    return _get(a, *each(_as_item, key))


@specialized
def set_item(a: Any, key: Any, value: Any) -> None:
    if not isinstance(key, tuple):
        key = (key,)
    if not is_fixed(key):
        _with_length(set_item, a, key, value)
    elif _is_element(item_classes(key), len(key), a.ndim, a.dtype):
        index = _positions(a, key)
        store(a, convert(value, a.dtype), *index)
    elif _may_be_element(item_classes(key), len(key), a.ndim, a.dtype):
        if _holds_bool(key):
            _set_with_bools(a, each(dynamic, key), value)
        else:
            index = _positions(a, key)
            store(a, convert(value, a.dtype), *index)
    else:
        as_dtype(a.dtype)
        _set(a, value, *each(_as_item, key))


@static
def _is_element(classes: tuple[type, ...], count: int, ndim: int, dtype: Any) -> bool:
    return count == ndim and _INTEGERS.issuperset(classes) and is_numeric(dtype)


@static
def _may_be_element(classes: tuple[type, ...], count: int, ndim: int, dtype: Any) -> bool:
    """An item of a list such as `[x, y, alive]` may be a bool, as far as its type tells."""
    integers = tuple(cls for cls in classes if cls not in (bool, np.bool_))
    return bool(integers) and _is_element(integers, count, ndim, dtype)


def _holds_bool(key: Any) -> bool:
    found = False
    for i in key:
        found |= isinstance(i, (bool, np.bool_))
    return found


@outlined
def _get_with_bools(a: Any, key: Any) -> Any:
    return _get(a, *each(_as_item, key))


@outlined
def _set_with_bools(a: Any, key: Any, value: Any) -> None:
    _set(a, value, *each(_as_item, key))


def _positions(a: Any, key: Any) -> Shape:
    index: Shape = ()
    for i in key:
        index += (position(i, a.shape[len(index)], len(index)),)
    return index


def _with_length(access: Any, a: Any, key: Any, *value: Any) -> Any:
    """For a tuple of run-time length, such as `tuple(positions)`."""
    for count in unrolled(range(a.ndim, -1, -1)):
        if len(key) == count:
            return access(a, each(_item_of, range(count), key), *value)
    raise IndexError(
        f"too many indices for array: array is {a.ndim}-dimensional, but {len(key)} were indexed"
    )


def _item_of(i: int, key: Any) -> Any:
    return key[i]


@specialized
def _as_item(item: Any) -> Any:
    """An int, a slice, None, an ellipsis, or an array of ints or bools."""
    if type(item) is slice or item is None or item is ...:
        return item
    if isinstance(item, (bool, np.bool_)):
        return as_array(item)
    if isinstance(item, (int, np.integer)):
        return as_index(item)
    if type(item) is np.ndarray:
        if item.dtype.kind not in "biu":
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
        return item
    if isinstance(item, SEQUENCES):
        for found in cases(as_array(item)):
            if found.dtype.kind != "f":
                return found
            if found.size == 0:
                return found.astype(np.intp)
    elif not isinstance(item, (float, np.floating, str)):
        raise NotImplementedError("this kind of index")
    raise IndexError(_INVALID)


@specialized
def _get(a: Any, *key: Any) -> Any:
    part, arrays, axes, place, is_element = _select(a, key)
    if arrays:
        return advanced_indexing.gather(part, arrays, axes, place)
    return load(part) if is_element else part


@specialized
def _set(a: Any, value: Any, *key: Any) -> None:
    part, arrays, axes, place, is_element = _select(a, key)
    if arrays:
        advanced_indexing.scatter(part, arrays, axes, place, value)
    elif is_element:
        store(part, convert(value, a.dtype))
    else:
        assign(part, value)


def _select(a: Any, key: Any) -> Any:
    """Apply all of the key but its arrays, whose axes come first in the view that this gives.

    Also gives those arrays, the axis of `a` at which each starts, the place of their shape in the
    result, and whether the key names one element.
    """
    steps, place, is_element = _plan(each(_kind_of, key), a.ndim)
    shape: Shape = ()
    strides: Shape = ()
    arrays: Shape = ()
    axes: Shape = ()
    lead = offset = 0
    for kind, at, axis, count in unrolled(steps):
        if kind == "int":
            offset += position(as_index(key[at]), a.shape[axis], axis) * a.strides[axis]
        elif kind == "slice":
            start, length, step = slice_bounds(key[at], a.shape[axis])
            offset += start * a.strides[axis]
            shape += (length,)
            strides += (step * a.strides[axis],)
        elif kind == "rest":
            shape += a.shape[axis : axis + count]
            strides += a.strides[axis : axis + count]
        elif kind == "new":
            shape += (1,)
            strides += (0,)
        else:
            shape = shape[:lead] + a.shape[axis : axis + count] + shape[lead:]
            strides = strides[:lead] + a.strides[axis : axis + count] + strides[lead:]
            lead += count
            arrays += (key[at],)
            axes += (axis,)
    return view(a, shape, strides, offset), arrays, axes, place, is_element


def _kind_of(item: Any) -> tuple[str, int]:
    """Its kind, and the number of axes that it takes."""
    if type(item) is int:
        return "int", 1
    if type(item) is slice:
        return "slice", 1
    if type(item) is not np.ndarray:
        return ("new" if item is None else "rest"), 0
    if item.dtype.kind == "b":
        return "array", item.ndim
    return ("array" if item.ndim else "0-d"), 1


@static
@functools.cache
def _plan(kinds: tuple[tuple[str, int], ...], ndim: int) -> Any:
    names = [name for name, _ in kinds]
    taken = sum(count for _, count in kinds)
    if names.count("rest") > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if taken > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {taken} were indexed"
        )
    is_element = taken == ndim and set(names) <= {"int", "0-d"}
    steps, axis, before, added = [], 0, [], 0
    for at, (name, count) in enumerate(kinds if "rest" in names else (*kinds, ("rest", 0))):
        count = ndim - taken if name == "rest" else count
        # A 0-d array gives what an int gives, but as a copy.
        is_int = name == "0-d" and is_element
        steps.append(("int" if is_int else name, at, axis, count))
        before.append(added)
        axis += count
        added += {"slice": 1, "new": 1, "rest": count}.get(name, 0)
    advanced = [at for at, name in enumerate(names) if name in ("int", "0-d", "array")]
    together = advanced and advanced[-1] - advanced[0] < len(advanced)
    return tuple(steps), before[advanced[0]] if together else 0, is_element


def slice_bounds(key: Any, length: Any) -> tuple[Any, Any, Any]:
    """The first index, the number of indices, and the step."""
    if is_constant(key) and is_constant(length):
        return _known_bounds(length, key.start, key.stop, key.step)
    step = _bound(key.step, 1)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if step > 0:
        start, stop = _clamped(key.start, 0, length, 0), _clamped(key.stop, length, length, 0)
        span = stop - start
    else:
        start, stop = _clamped(key.start, length - 1, length, 1), _clamped(key.stop, -1, length, 1)
        span = start - stop
    count = span if is_constant(step) and step == 1 else (span - 1) // abs(step) + 1
    return select(span > 0, start, 0), select(span > 0, count, 0), step


@static
def _known_bounds(length: int, *bounds: Any) -> tuple[int, int, int]:
    chosen = range(length)[slice(*bounds)]
    return (chosen.start, len(chosen), chosen.step) if chosen else (0, 0, 1)


@specialized
def _bound(bound: Any, default: Any) -> Any:
    if bound is None:
        return default
    if not isinstance(bound, (int, np.integer, np.ndarray)):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return as_index(bound)


@specialized
def _clamped(bound: Any, default: Any, length: Any, shift: int) -> Any:
    if bound is None:
        return default
    at = _bound(bound, 0)
    at += select(at < 0, length, 0)
    return select(at < 0, -shift, select(at > length - shift, length - shift, at))


def _look_up(table: Any, key: Any) -> Any:
    """Index a constant array of strings, objects or records."""
    for a in constants(table):
        if a.dtype.names and not (is_constant(a) and _INTEGERS.issuperset(item_classes(key))):
            raise NotImplementedError("a structured array made beforehand takes only int indices")
        if is_constant(a) and a.dtype.kind == "U" and a.ndim == len(key) == 1:  # noqa: SIM102
            if isinstance(key[0], (list, np.ndarray)):
                return _pick_strings(a, np.arange(len(a))[key[0]])
        if not is_constant(a) or len(key) > a.ndim or not _INTEGERS.issuperset(item_classes(key)):
            raise NotImplementedError("an array of strings or objects takes only ints as indices")
        flat = 0
        for axis in unrolled(range(len(key))):
            flat = flat * a.shape[axis] + position(key[axis], a.shape[axis], axis)
        return _entries(a, len(key))[flat]


def _pick_strings(a: Any, places: Any) -> Any:
    strings = _entries(a, 1)
    if not isinstance(places, np.ndarray):
        return strings[places]
    return text_array([strings[place] for place in places.ravel()], places.shape, a.itemsize // 4)


# By the array's id. Each pass must see the same objects, and the entry keeps the array alive.
_TABLES: dict[tuple[int, int], tuple[Any, tuple[Any, ...]]] = {}


@static
def _entries(a: Any, depth: int) -> tuple[Any, ...]:
    if depth == a.ndim and not a.dtype.names:
        return tuple(a.flat)
    if (id(a), depth) not in _TABLES:
        _TABLES[id(a), depth] = a, tuple(a[index] for index in np.ndindex(a.shape[:depth]))
    return _TABLES[id(a), depth][1]
