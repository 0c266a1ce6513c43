"""Runs pure functions of constants while compiling."""

import collections
import enum
import itertools
import types
import typing
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import (
    Array,
    Record,
    Value,
    has_memory,
    is_number,
    is_objects,
    root_of,
)
from manyenv.compiler.evaluate.containers import make_dict, make_list
from manyenv.compiler.evaluate.faults import fail_as
from manyenv.compiler.evaluate.memory import new_buffer
from manyenv.compiler.evaluate.purity import is_pure
from manyenv.compiler.evaluate.state import Args, Evaluator, Keywords
from manyenv.compiler.evaluate.words import address
from manyenv.compiler.ir.builder import word
from manyenv.compiler.library.objects import has_fields, is_foreign

NOT_FOLDED: Any = object()
_PLAIN = (int, float, complex, str, bytes, range, enum.Enum, np.number, np.bool_, np.dtype)
_SINGLETONS = (
    type,
    types.UnionType,
    types.GenericAlias,
    # Annotations, as `typing.cast` takes them.
    *(type(typing.Optional), type(typing.List), type(typing.List[int]), typing.TypeVar),  # noqa: UP006
    slice,
    type(None),
    type(Ellipsis),
    type(NotImplemented),
)
_CONTAINERS = (list, set, frozenset, collections.deque)
_MAPPINGS = (dict, collections.OrderedDict, types.MappingProxyType)
# A model makes a longer list or a larger array in less code or memory than a constant takes.
_LONGEST_LIST, _LARGEST_ARRAY = 64, 1 << 16
_LONGEST_ITERATOR = 1 << 16


def is_immutable(value: Any) -> bool:
    """Whether it is a constant that needs no identity."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_immutable, value))
    return isinstance(value, _PLAIN + _SINGLETONS)


def is_constant(ev: Evaluator, value: Any) -> bool:
    """Whether it is plain data that is the same in every row, at every moment."""
    if isinstance(value, Value):
        if type(value) is not Record or value.cls not in (list, dict, slice):
            return False
        return all(is_constant(ev, item) for item in value.items)
    if isinstance(value, _PLAIN + _SINGLETONS):
        return True
    if isinstance(value, tuple):
        return all(is_constant(ev, item) for item in value)
    if id(value) not in ev.constant_objects:
        # It may hold itself.
        ev.constant_objects[id(value)] = value, True
        ev.constant_objects[id(value)] = value, _is_constant_object(ev, value)
    return ev.constant_objects[id(value)][1]


def _is_constant_object(ev: Evaluator, obj: Any) -> bool:
    cls = type(obj)
    if cls is np.ndarray:
        ev.constant_objects[id(root_of(obj))] = root_of(obj), ev.heap.is_unchanged(obj)
        items = obj.flat if obj.dtype.hasobject else ()
    elif cls in _CONTAINERS or cls in _MAPPINGS:
        items = itertools.chain(obj, obj.values() if cls in _MAPPINGS else ())
    elif isinstance(obj, types.ModuleType):
        return True
    elif has_fields(cls) or hasattr(cls, "__next__"):
        return False
    elif callable(obj) and not is_pure(obj):
        # A pure function that is given this one would run it, on the state of one moment.
        return False
    else:
        items = ()
    return ev.heap.is_unchanged(obj) and all(is_constant(ev, item) for item in items)


def as_python(value: Any, records: dict[int, Any] | None = None) -> Any:
    """A constant as a real object. `records` remembers what each list and dict stands for."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [as_python(item, records) for item in value])
    if type(value) is not Record:
        return value
    items = [as_python(item, records) for item in value.items]
    if value.cls is slice:
        return slice(*items)
    real = items if value.cls is list else dict(zip(value.names or (), items, strict=True))
    if records is not None:
        records[id(real)] = real, value
    return real


def key_of(value: Any) -> Any:
    """Equal for constants that no program can tell apart."""
    if type(value) is Record:
        return value.cls, value.names, key_of(value.items)
    if isinstance(value, tuple):
        return type(value), *map(key_of, value)
    if is_number(value) or isinstance(value, slice):
        return type(value), repr(value)
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return key_of(value.__self__), value.__qualname__
    return (type(value), value) if isinstance(value, _PLAIN) else id(value)


def fold(ev: Evaluator, function: Any, args: Args, keywords: Keywords, modelled: bool) -> Any:
    """The result of a call, or `NOT_FOLDED`. The function is pure and the arguments constant."""
    records: dict[int, Any] = {}
    given = (function, tuple(args), tuple(keywords.items()))
    real_args, real_keywords = as_python(given[1:], records)
    try:
        result = function(*real_args, **dict(real_keywords))
        if is_immutable(result):
            return result
        if hasattr(type(result), "__next__"):
            if modelled:
                return NOT_FOLDED
            items = tuple(itertools.islice(result, _LONGEST_ITERATOR))
            result = _Iterated(items) if len(items) < _LONGEST_ITERATOR else result
    except Exception as error:
        fail_as(ev, error)
    if not _can_revive(ev, result, modelled):
        return NOT_FOLDED
    if not records or not _mentions(result, records):
        result = ev.facts.made.setdefault((ev.child("fold"), key_of(given)), (result, given))[0]
    return _revive(ev, result, records)


class _Iterated(tuple[Any, ...]):
    """What an iterator gave."""


def _parts(value: Any) -> Any:
    return value.values() if type(value) is dict else value


def _mentions(result: Any, records: dict[int, Any]) -> bool:
    if id(result) in records:
        return True
    nested = isinstance(result, tuple) or type(result) in (list, dict)
    return nested and any(_mentions(item, records) for item in _parts(result))


def _existed(ev: Evaluator, obj: Any) -> bool:
    return id(root_of(obj) if type(obj) is np.ndarray else obj) in ev.constant_objects


def _can_revive(ev: Evaluator, result: Any, modelled: bool) -> bool:
    cls = type(result)
    if is_immutable(result) or _existed(ev, result):
        return True
    if isinstance(result, tuple) or cls in (list, dict):
        if modelled and len(result) > _LONGEST_LIST:
            return False
        # One new object in two places would become two.
        new = [id(x) for x in _parts(result) if not (is_immutable(x) or _existed(ev, x))]
        apart = len(new) == len(set(new))
        return apart and all(_can_revive(ev, item, modelled) for item in _parts(result))
    if cls is np.ndarray:
        return not (modelled and result.nbytes > _LARGEST_ARRAY and not result.any())
    if has_fields(cls) or hasattr(cls, "__next__"):
        return False
    return is_foreign(cls) or callable(result) or cls is slice


def _revive(ev: Evaluator, result: Any, records: dict[int, Any]) -> Any:
    """The value for a result. What is new in it must be new each time that the code runs."""
    if id(result) in records:
        return records[id(result)][1]
    if is_immutable(result) or _existed(ev, result):
        return result
    if has_memory(result) and not is_objects(result):
        return _array(ev, result)
    if not (isinstance(result, tuple) or type(result) in (list, dict)):
        return result
    site, items = ev.site, []
    for i, item in enumerate(_parts(result)):
        ev.site = site if is_immutable(item) else ev.child(i)
        items.append(_revive(ev, item, records))
        ev.site = site
    if type(result) is _Iterated:
        return ev.call(iter, tuple(items))
    if type(result) is list:
        return make_list(ev, tuple(items))
    if type(result) is dict:
        return make_dict(ev, dict(zip(result, items, strict=True)))
    return tuple.__new__(type(result), items)


def _array(ev: Evaluator, result: np.ndarray) -> Any:
    """A constant for as long as nothing writes to it, and otherwise a copy of the constant."""
    key = ev.child("array"), id(result)
    if key not in ev.facts.made:
        ev.facts.made[key] = result.copy(order="K"), result
        ev.facts.made[key][0].flags.writeable = result.flags.writeable
        ev.heap.add_made(ev.facts.made[key][0])
    array = ev.facts.made[key][0]
    target = ev.heap.type_of_object(array)
    if not target.written:
        return array
    zeroed = not any(array.tobytes())
    pointer = new_buffer(ev, target, array.nbytes, zeroed)
    if not zeroed:
        ev.ir.copy_bytes(pointer, address(ev, array), word(array.nbytes))
    return Array(
        array.dtype, array.shape, array.strides, 0, pointer, target, not array.flags.writeable
    )
