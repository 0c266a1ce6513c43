"""What a Python object is made of, in a form that can be compared with another's."""

import dis
import enum
import functools
import hashlib
import pickle
import struct
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.analysis.values import UNSET, Unset, offset_in_root, root_of
from manyenv.compiler.library.objects import attributes_of, has_fields, hidden_fields_of
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.library.registry import heap_model

_EQUAL_BY_VALUE = frozenset([bool, int, str, bytes, types.CodeType])
_SINGLETONS = (type, types.ModuleType, enum.Enum, Unset, types.NoneType, types.EllipsisType)
_LARGEST_KEPT = 4096  # Of more bytes than this, only a digest is kept.


class Kind(enum.Enum):
    ATOM = enum.auto()  # It never changes, and holds no other object.
    TUPLE = enum.auto()
    FROZEN = enum.auto()  # It never changes, and holds others: a function, a method, a slice.
    ARRAY = enum.auto()
    INSTANCE = enum.auto()  # All its state is in attributes.
    CONTAINER = enum.auto()  # A list, a dict, or any other object that has a model.
    FOREIGN = enum.auto()


class ObjectContents(NamedTuple):
    structure: Any  # Names and lengths.
    data: Any  # Whatever is not an object of its own. Plain equality compares it.
    values: Sequence[Any]


def _kind_of(cls: type) -> Kind:
    if cls in _EQUAL_BY_VALUE or cls in (float, complex, range) or issubclass(cls, _SINGLETONS):
        return Kind.ATOM
    if issubclass(cls, np.generic | np.dtype) and cls is not np.void:
        return Kind.ATOM
    if issubclass(cls, tuple):
        return Kind.TUPLE
    if cls is np.ndarray:
        return Kind.ARRAY
    functions = types.FunctionType, types.MethodType, types.BuiltinMethodType, functools.partial
    if cls in (*functions, slice, frozenset):
        return Kind.FROZEN
    if cls in (list, dict, Vector):
        return Kind.CONTAINER
    if has_fields(cls):
        return Kind.INSTANCE if heap_model(cls) is None else Kind.CONTAINER
    return Kind.FOREIGN


kind_of: Callable[[type], Kind] = functools.lru_cache(maxsize=4096)(_kind_of)


def atom_key(atom: Any) -> Any:
    """Equal for two atoms just when no program could tell them apart."""
    cls = type(atom)
    if cls in _EQUAL_BY_VALUE:
        return cls, atom
    if cls is float:
        return cls, struct.pack("d", atom)
    if cls is complex or cls is range:
        return cls, repr(atom)
    if isinstance(atom, _SINGLETONS):
        return id(atom)
    return (cls, atom) if isinstance(atom, np.dtype) else (atom.dtype, atom.tobytes())


def is_view(array: np.ndarray) -> bool:
    return type(array.base) is np.ndarray


def frozen_parts(obj: Any) -> tuple[Any, Sequence[Any]]:
    """What never changes in a frozen object or an array: plain data, and other objects."""
    cls = type(obj)
    if cls is np.ndarray:
        form = obj.dtype, obj.shape, obj.strides, obj.flags.writeable
        return ((*form, offset_in_root(obj)), (root_of(obj),)) if is_view(obj) else (form, ())
    if cls is types.FunctionType:
        keywords = obj.__kwdefaults__ or {}
        parts = obj.__code__, obj.__defaults__, obj.__closure__, obj.__dict__, *keywords.values()
        return (_globals_used(obj), tuple(keywords)), parts
    if cls is types.MethodType:
        return None, (obj.__func__, obj.__self__)
    if cls is types.BuiltinMethodType:
        return obj.__qualname__, (obj.__self__,)
    if cls is functools.partial:
        return None, (obj.func, obj.args, obj.keywords)
    if cls is slice:
        return None, (obj.start, obj.stop, obj.step)
    return len(obj), tuple(obj)


def _globals_used(function: types.FunctionType) -> list[Hashable]:
    """A copy that cloudpickle has made has a dict of its own, with only these in it."""
    values = (function.__globals__.get(name, UNSET) for name in _global_names(function.__code__))
    return [atom_key(value) if kind_of(type(value)) is Kind.ATOM else id(value) for value in values]


@functools.lru_cache(maxsize=4096)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    nested = (constant for constant in code.co_consts if type(constant) is types.CodeType)
    return (*names, *(name for inner in nested for name in _global_names(inner)))


def contents_of(obj: Any, hidden_fields: Callable[[Any], Any] = hidden_fields_of) -> ObjectContents:
    """The present state of a mutable object, one level deep. An array must be a root."""
    cls = type(obj)
    if cls is list or cls is Vector:
        return ObjectContents(len(obj), None, tuple(obj))
    if cls is dict:
        return ObjectContents(len(obj), None, (*obj, *obj.values()))
    kind = kind_of(cls)
    if kind is Kind.ARRAY:
        if obj.dtype == object:
            return ObjectContents(None, None, obj.ravel().tolist())
        return ObjectContents(None, _shortened(obj.tobytes("A")), ())
    if kind is Kind.FOREIGN:
        return ObjectContents(None, pickled(obj), ())
    attributes = attributes_of(obj)
    structure, data, values = list(attributes), [], list(attributes.values())
    try:
        hidden = hidden_fields(obj)
    except Exception:  # The evaluator reports this, if the program uses the object.
        return ObjectContents(None, pickled(obj), values)
    for name, value in hidden.items():
        if type(value) is Vector:
            structure.append((name, len(value)))
            values += value
        elif type(value) is np.ndarray and type(name) is str:
            structure.append((name, value.dtype, value.shape))
            data.append(_shortened(value.tobytes()))
        else:
            structure.append(name)
            values.append(value)
    return ObjectContents(tuple(structure), data, values)


def children_of(obj: Any) -> Sequence[Any]:
    kind = kind_of(type(obj))
    if kind is Kind.TUPLE:
        return tuple(obj)
    if kind is Kind.FROZEN or (kind is Kind.ARRAY and is_view(obj)):
        return frozen_parts(obj)[1]
    if kind in (Kind.ATOM, Kind.FOREIGN) or (kind is Kind.ARRAY and obj.dtype != object):
        return ()
    return contents_of(obj).values


def pickled(obj: Any) -> bytes | None:
    try:
        return _shortened(pickle.dumps(obj, pickle.HIGHEST_PROTOCOL))
    except Exception:
        return None


def _shortened(data: bytes) -> bytes:
    return data if len(data) <= _LARGEST_KEPT else hashlib.sha256(data).digest()
