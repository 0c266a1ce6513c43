"""Turns the items of a `RecordType` into the Python object, and back."""

import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.compiler.analysis.types import RecordType
from manyenv.compiler.analysis.values import UNSET
from manyenv.compiler.library.objects import attributes_of, slots_of
from manyenv.compiler.library.registry import CLASSES
from manyenv.compiler.program import Message

_BOUNDS = ("start", "stop", "step")


def from_items(record: RecordType, items: list[Any]) -> Any:
    cls, names = record.cls, record.names
    if cls is Message:
        return str(Message(*items))
    if issubclass(cls, tuple):
        return tuple.__new__(cls, items)
    if cls is list:
        return items
    if cls is types.MethodType or issubclass(cls, BaseException):
        return cls(*items)
    fields = dict(zip(names or (() if cls is dict else _BOUNDS), items, strict=True))
    if cls is dict:
        return fields
    if cls is slice or cls is range:
        return cls(*(fields[name] for name in _BOUNDS))
    if "_stands_for_" in vars(cls):
        return vars(cls)["to_python"](fields)
    model: Any = CLASSES.get(cls)
    if hasattr(model, "from_fields"):
        return model.from_fields(cls, fields, None)
    obj: Any = object.__new__(cls)
    set_attributes(obj, fields)
    return obj


def to_items(record: RecordType, obj: Any) -> Sequence[Any] | None:
    """None if the object does not have the record's class, length and names."""
    cls, names = record.cls, record.names
    if type(obj) is not vars(cls).get("_stands_for_", cls):
        return None
    items: Sequence[Any]
    if issubclass(cls, tuple) or cls is list:
        items = obj
    elif cls is types.MethodType:
        items = obj.__func__, obj.__self__
    elif issubclass(cls, BaseException):
        items = obj.args
    elif cls is slice or cls is range:
        items = [getattr(obj, name) for name in names or _BOUNDS]
    elif cls is dict:
        if [(type(key), key) for key in obj] != [(type(key), key) for key in names or ()]:
            return None
        items = list(obj.values())
    else:
        read = vars(cls).get("from_python", attributes_of)
        fields = getattr(CLASSES.get(cls), "to_fields", read)(obj)
        if fields.keys() != set(names or ()):
            return None
        items = [fields[name] for name in names or ()]
    return items if len(items) == len(record.items) else None


def set_attributes(obj: Any, fields: dict[Any, Any]) -> None:
    """Set or delete attributes, without running any of the object's code."""
    cls = type(obj)
    slots = {"cell_contents": cls.cell_contents} if cls is types.CellType else slots_of(cls)
    for name, value in fields.items():
        if name in slots:
            # Setting it first means that there is something to delete.
            slots[name].__set__(obj, value)
            if value is UNSET:
                slots[name].__delete__(obj)
        elif value is not UNSET:
            object.__getattribute__(obj, "__dict__")[name] = value
        elif cls.__dictoffset__:
            object.__getattribute__(obj, "__dict__").pop(name, None)


def view_of(root: np.ndarray, dtype: np.dtype, geometry: Sequence[int]) -> np.ndarray:
    """The array with this shape, these strides and this offset in the memory of a root."""
    rank = len(geometry) // 2
    shape, strides, offset = tuple(geometry[:rank]), tuple(geometry[rank:-1]), geometry[-1]
    if (root.dtype, root.shape, root.strides, 0) == (dtype, shape, strides, offset):
        return root
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, root if root.flags.forc else root.ravel("K"), offset, strides)
