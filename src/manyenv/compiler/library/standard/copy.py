"""`copy`, and `id`, which `__deepcopy__` methods use."""

import collections
import copy
import enum
import operator
import types
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import NUMBERS
from manyenv.compiler.library.objects import has_fields
from manyenv.compiler.library.primitives import (
    allocate_objects,
    dynamic,
    field_names,
    get_field,
    has_field,
    heap_type_of,
    identity,
    indices,
    is_fixed,
    item_classes,
    load_object,
    new,
    record,
    select,
    set_field,
    store_object,
    unrolled,
)
from manyenv.compiler.library.registry import (
    heap_model,
    is_hidden_name,
    models,
    outlined,
    specialized,
    static,
)
from manyenv.compiler.library.sequences import blank, copied

_ATOMS = (*NUMBERS, str, bytes, type(None), range, type, enum.Enum, np.dtype, np.generic)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType)
_CONTAINERS = (list, dict, set, collections.deque)


@static
def _is_atom(cls: type) -> bool:
    return issubclass(cls, (*_ATOMS, *_FUNCTIONS))


@static
def _are_atoms(classes: Any) -> bool:
    return all(map(_is_atom, classes))


@static
def _check_copyable(cls: type, is_deep: bool) -> None:
    name = cls.__qualname__
    if not has_fields(cls):
        raise NotImplementedError(f"copying a `{name}`")
    if heap_model(cls) is not None and not issubclass(cls, _CONTAINERS) and not is_deep:
        raise NotImplementedError(f"a shallow copy of a `{name}`")
    for base in cls.__mro__:
        if heap_model(base) is not None and base.__module__.partition(".")[0] in _MODELLED:
            return
        own = {"__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__", "__new__"}
        if base.__module__ not in ("builtins", "types", "typing") and own & vars(base).keys():
            raise NotImplementedError(f"copying a `{name}`, which says how it is pickled")


_MODELLED = ("builtins", "collections", "numpy", "random", "itertools")


@static
def _has_own_state(cls: Any) -> bool:
    return heap_model(cls) is None and (
        cls.__getstate__ is not object.__getstate__ or hasattr(cls, "__setstate__")
    )


@static
def _attribute_names(cls: type, names: Any) -> tuple[str, ...]:
    """Without the hidden fields of a container, which are copied with its items."""
    return tuple(n for n in names if not (issubclass(cls, _CONTAINERS) and is_hidden_name(n)))


def _copy_state(source: Any, result: Any, convert: Any) -> None:
    cls: Any = type(source)
    if _has_own_state(cls):
        if cls.__getstate__ is object.__getstate__:
            raise NotImplementedError("copying an object that has only `__setstate__`")
        state = convert(source.__getstate__())
        if state is not None and hasattr(cls, "__setstate__"):
            result.__setstate__(state)
        elif state is not None:
            for name, value in state.items():
                set_field(result, name, value)
        return
    for name in unrolled(_attribute_names(cls, field_names(source))):
        if has_field(source, name):
            set_field(result, name, convert(get_field(source, name)))


def _empty_like(source: Any) -> Any:
    cls: Any = type(source)
    if isinstance(source, collections.deque):
        return cls((), source.maxlen)
    if isinstance(source, collections.defaultdict):
        return cls(source.default_factory)
    if isinstance(source, (collections.OrderedDict, collections.Counter)):
        return cls()
    return cls.__new__(cls) if isinstance(source, _CONTAINERS) else new(cls)


def _rebuild(source: Any, result: Any, convert: Any) -> Any:
    _copy_state(source, result, convert)
    if isinstance(source, dict):
        for key, value in source.items():
            result[convert(key)] = convert(value)
    elif isinstance(source, set):
        set.update(result, [convert(item) for item in source])
    elif isinstance(source, _CONTAINERS):
        for item in source:
            result.append(convert(item))
    return result


@models(copy.copy)
@specialized
def shallow_copy(x: Any) -> Any:
    cls = type(x)
    is_named_tuple = isinstance(x, tuple) and hasattr(cls, "_fields")
    if _is_atom(cls) or cls is tuple or cls is frozenset or is_named_tuple:
        return x
    if cls is np.ndarray:
        return np.copy(x)
    if cls is list or cls is dict or cls is set:
        return x.copy()
    if hasattr(cls, "__copy__"):
        return x.__copy__()
    _check_copyable(cls, False)
    return _rebuild(x, _empty_like(x), lambda value: value)


class _Id:
    """Objects move, so what `id` gives can only be compared, or be a key."""

    obj: Any
    _stands_for_ = int

    @staticmethod
    def to_python(fields: dict[str, Any]) -> int:
        return id(fields["obj"])

    @staticmethod
    def from_python(number: int) -> dict[str, Any]:
        """A number does not lead back to its object, so it never fits."""
        return {}

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, int):
            raise NotImplementedError("the `id` of an object is compared with a number")
        return isinstance(other, _Id) and operator.is_(self.obj, other.obj)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        raise NotImplementedError("the `id` of an object as text")


@models(id)
def id_(obj: Any, /) -> Any:
    return record(_Id, obj=obj)


class _Memo:
    """The copies made so far. Each heap type has fields of its own, so the types stay apart."""

    def __setitem__(self, key: _Id, value: Any) -> None:
        _remember(self, key.obj, value)

    def __contains__(self, key: _Id) -> Any:
        return _recall(self, key.obj) is not None

    def get(self, key: _Id, default: Any = None) -> Any:
        found = _recall(self, key.obj)
        return default if found is None else found[0]

    def __getitem__(self, key: _Id) -> Any:
        found = _recall(self, key.obj)
        if found is None:
            raise KeyError("the object has not been copied")
        return found[0]


def _known_by(obj: Any) -> Any:
    """A record of the library's own has no address, but a mutable one holds an array that has."""
    return obj.held_array if hasattr(type(obj), "_stands_for_") else obj


def _kind_of(obj: Any) -> Any:
    if hasattr(type(obj), "_stands_for_"):
        return type(obj), obj.dtype, _kind_of(obj.held_array)
    if type(obj) is np.ndarray:
        return heap_type_of(obj), obj.dtype, obj.ndim
    return heap_type_of(obj)


def _geometry_of(obj: Any) -> Any:
    known = _known_by(obj)
    return known.shape + known.strides if type(known) is np.ndarray else ()


def _recall(memo: Any, obj: Any) -> Any:
    if not has_field(memo, kind := _kind_of(obj)):
        return None
    address, (low, high, entry) = identity(_known_by(obj)), get_field(memo, kind)
    # Objects are mostly met in the order that they were made, so most need no search.
    if low <= address <= high:
        while entry is not None:
            if entry.address == address and entry.geometry == _geometry_of(obj):
                return (entry.copy,)
            entry = entry.previous
    return None


class _Entry:
    """One copy, in a linked list."""


def _remember(memo: Any, obj: Any, result: Any) -> Any:
    kind, address = _kind_of(obj), identity(_known_by(obj))
    low, high, last = get_field(memo, kind) if has_field(memo, kind) else (address, address, None)
    entry = new(_Entry, address=address, geometry=_geometry_of(obj), copy=result, previous=last)
    low, high = select(address < low, address, low), select(address > high, address, high)
    set_field(memo, kind, (low, high, entry))
    return result


@models(copy.deepcopy)
@specialized
def deep_copy(x: Any, memo: Any = None) -> Any:
    if memo is not None and type(memo) is not _Memo:
        raise NotImplementedError("a memo of the program's own")
    if memo is None:
        if type(x) is np.ndarray and not x.dtype.hasobject:
            return np.copy(x)
        if _is_flat(x):
            return x.copy()
        memo = new(_Memo)
        if type(x) is dict and is_fixed(x) and _holds_only_arrays(item_classes((*x.values(),))):
            return {_deep(key, memo): _deep(x[key], memo) for key in unrolled(x)}
    return _deep(x, memo)


@static
def _holds_only_arrays(classes: Any) -> bool:
    """Then nothing in a dict can lead back to it, so its copy need not be in the memo."""
    return all(cls is np.ndarray or _is_atom(cls) for cls in classes)


def _is_flat(x: Any) -> Any:
    if type(x) is list:
        return _are_atoms(item_classes(x if is_fixed(x) else x._items_))  # type: ignore[attr-defined]
    return type(x) is dict and is_fixed(x) and _are_atoms(item_classes((*x, *x.values())))


@specialized
def _deep(x: Any, memo: Any) -> Any:
    cls: Any = type(x)
    if _is_atom(cls):
        return x
    if isinstance(x, (tuple, frozenset)):
        items = [_deep(item, memo) for item in (unrolled(x) if is_fixed(x) else x)]
        return cls(*items) if hasattr(cls, "_fields") else cls(items)
    if hasattr(cls, "_stands_for_"):
        return _deep_mutable(x, memo) if hasattr(cls, "held_array") else x.__deepcopy__(memo)
    return _deep_mutable(x, memo) if cls in (np.ndarray, list, dict) else _deep_object(x, memo)


@outlined
def _deep_object(x: Any, memo: Any) -> Any:
    """Inlined, it would be compiled once for each way that objects can lead to one another."""
    return _deep_mutable(x, memo)


def _deep_mutable(x: Any, memo: Any) -> Any:
    cls: Any = type(x)
    found = _recall(memo, x)
    if found is not None:
        return found[0]
    if cls is np.ndarray and x.dtype.hasobject:
        result = _remember(memo, x, allocate_objects(x.shape))
        for index in indices(x.shape):
            store_object(result, _deep(load_object(x, *index), memo), *index)
        return result
    if cls is np.ndarray:
        return _remember(memo, x, np.copy(x))
    if cls is list:
        if _are_atoms(item_classes(x._items_)):
            return _remember(memo, x, copied(list, x))
        result = _remember(memo, x, blank(list, x._size_))
        for i in range(dynamic(x._size_)):
            result._items_[i] = _deep(x._items_[i], memo)
        return result
    if hasattr(cls, "__deepcopy__"):
        return _remember(memo, x, x.__deepcopy__(memo))
    _check_copyable(cls, True)
    result = _remember(memo, x, _empty_like(x))
    if not isinstance(x, _CONTAINERS):
        # Meeting in a field gives all copies of a class one type. Otherwise a copy that is kept in
        # its original would be copied to a new type in each pass, without end.
        set_field(memo, cls, result)
    return _rebuild(x, result, lambda value: _deep(value, memo))
