"""Gives the classes and functions of the installed bindings their models."""

import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.borrowed import BASE_TESTS, BorrowedMemory
from manyenv.compiler.library.mujoco import calls, elements, members
from manyenv.compiler.library.mujoco.members import LISTS, PARTS, bindings_class, holder_of
from manyenv.compiler.library.mujoco.signatures import signatures
from manyenv.compiler.library.mujoco.structs import (
    address_by_array,
    address_of_struct,
    pointer_in,
    probe,
    struct,
)
from manyenv.compiler.library.mujoco.structure import DATA, MODEL, structure_of
from manyenv.compiler.library.registry import methods_of, models, once_imported

_ELEMENT = re.compile(r"-> [\w.:]+(Mj\w+Views)")
# They point into a model or its data, so they must not pass for constants.
_OTHERS = ("MjVisual", "MjSolverStat", "MjTimerStat", "_MjSolverStatList", "_MjTimerStatList")
_destructor_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCapsule_GetDestructor", ctypes.pythonapi)
)


class _InPlace:
    """The objects stay where they are, so compiled code can neither make nor copy one."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a MuJoCo object is made here, and not once in `__init__`")

    def __copy__(self, *memo: Any) -> Any:
        raise NotImplementedError("a MuJoCo object is copied here, and not once in `__init__`")

    __deepcopy__ = __copy__

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        return {}

    @staticmethod
    def regions(obj: Any) -> list[BorrowedMemory]:
        return []


@once_imported("mujoco")
def _register() -> None:
    import mujoco

    try:
        model, data = probe()
        functions = signatures()
    except NotImplementedError as error:
        for name in dir(mujoco):
            if name.startswith(("mj_", "mju_")):
                models(getattr(mujoco, name))(_refusal(str(error)))
        for cls in (mujoco.MjModel, mujoco.MjData):
            _refuse(cls, str(error))
        return
    capsule, destructors = type(data.qpos.base), set()
    for owner, kind, array in ((model, MODEL, model.qpos0), (data, DATA, data.qpos)):
        destructors.add(_destructor_of(array.base))
        _model_owner(type(owner), kind)
    BASE_TESTS.append(lambda base: type(base) is capsule and _destructor_of(base) in destructors)
    for name in (*PARTS, *LISTS):
        _model_part(bindings_class(name))
    nested = [cls for cls in vars(mujoco.MjVisual).values() if isinstance(cls, type)]
    for cls in (*map(bindings_class, _OTHERS), *nested):
        _refuse(cls, f"compiled code cannot use an {cls.__qualname__}")
    for name in functions:
        models(getattr(mujoco, name))(_function(name))
    models(mujoco.mj_step)(calls.step)
    models(mujoco.mj_name2id)(elements.name_to_id)
    models(mujoco.mj_id2name)(elements.id_to_name)


def _function(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: calls.call(name, args, kwargs)


def _refusal(reason: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(reason)

    return refuse


def _refuse(cls: type, reason: str) -> None:
    refuse = _refusal(reason)
    entries = dict.fromkeys(
        ["__len__", "__getitem__", "__iter__"] * ("List" in cls.__name__), refuse
    )
    public = (name for name in dir(cls) if name[0] != "_")
    _define(cls, entries | dict.fromkeys(public, property(refuse, refuse)))


def _define(cls: type, entries: dict[str, Any], *bases: type, **in_python: Any) -> None:
    entries |= {name: staticmethod(function) for name, function in in_python.items()}
    methods_of(cls)(type(cls.__name__, (*bases, _InPlace), entries))


def _property_names(cls: type) -> list[str]:
    return [n for n in dir(cls) if n[0] != "_" and isinstance(getattr(cls, n), property)]


def _properties(cls: type, get: Any, put: Any, *args: Any) -> dict[str, Any]:
    def of(name: str) -> property:
        return property(
            lambda self: get(self, *args, name), lambda self, value: put(self, value, *args, name)
        )

    return {name: of(name) for name in _property_names(cls)}


def _model_owner(cls: type, kind: str) -> None:
    def to_fields(obj: Any) -> dict[str, Any]:
        return {"_address_": address_of_struct(obj), "_structure_": structure_of(obj, kind)}

    def regions(obj: Any) -> list[BorrowedMemory]:
        found = [BorrowedMemory(address_of_struct(obj), struct(kind).size, struct(kind).size)]
        found.append(BorrowedMemory(pointer_in(obj, kind, "buffer"), obj.nbuffer, obj.nbuffer))
        if kind == DATA:
            found.append(BorrowedMemory(pointer_in(obj, kind, "arena"), obj.narena, obj.parena))
        return found

    entries = _properties(cls, members.get_of_owner, members.set_of_owner, kind)
    for method in dir(cls):
        documentation = "" if method in entries else str(getattr(cls, method).__doc__)
        if method[0] != "_" and "bind" not in method and (found := _ELEMENT.search(documentation)):
            entries[method] = _model_element(bindings_class(f"_{found[1]}"), method)
    _define(cls, entries, to_fields=to_fields, regions=regions)


def _model_element(cls: type, method: str) -> Callable[..., Any]:
    """Returns the model of the method that finds one."""
    names = _property_names(cls)

    def to_fields(obj: Any) -> dict[str, Any]:
        return {elements.hidden_name(name): _described(getattr(obj, name)) for name in names}

    def from_fields(_: type, fields: dict[str, Any], into: Any) -> Any:
        return getattr(fields["_owner_"], method)(fields["_id_"])

    def regions(obj: Any) -> list[BorrowedMemory]:
        arrays = (a for name in names if type(a := getattr(obj, name)) is np.ndarray and a.size)
        return [BorrowedMemory(array.ctypes.data, array.nbytes, 0) for array in arrays]

    entries = _properties(cls, elements.get_of_element, elements.set_of_element, method)
    _define(cls, entries, to_fields=to_fields, from_fields=from_fields, regions=regions)
    return lambda self, name: elements.find(self, name, cls, method)


def _described(value: Any) -> Any:
    return (value.ctypes.data, value.shape, value.dtype) if type(value) is np.ndarray else value


def _model_part(cls: type) -> None:
    kind, from_fields = holder_of(cls).item, functools.partial(_part_of_owner, cls)
    if cls.__name__ in LISTS:
        entries = _properties(cls, members.get_of_list, members.set_of_list)
        return _define(cls, entries, members.ElementList, from_fields=from_fields)
    entries = _properties(cls, members.get_of_part, members.set_of_part)
    if not any(member.shape for member in struct(kind).members.values()):
        return _define(cls, entries, from_fields=from_fields)
    _define(
        cls,
        entries,
        from_fields=from_fields,
        to_fields=lambda obj: {"_address_": address_by_array(obj, kind)},
        regions=lambda obj: [BorrowedMemory(address_by_array(obj, kind), struct(kind).size, 0)],
    )


def _part_of_owner(cls: type, _: type, fields: dict[str, Any], into: Any) -> Any:
    owner, index, holder = fields["_owner_"], fields["_index_"], holder_of(cls)
    whole = getattr(owner, PARTS[LISTS.get(cls.__name__, cls.__name__)][1])
    if "_count_" in fields:
        count = fields["_count_"]
        is_whole = (index, count) == (0, None)
        return whole if is_whole else whole[index : None if count is None else index + count]
    if not holder.shape or index < len(whole):
        return whole[index] if holder.shape else whole
    # A contact of an earlier step, which the bindings no longer give out.
    contact, size = cls(), struct(holder.item).size
    start = pointer_in(owner, DATA, "contact") + index * size
    ctypes.memmove(address_by_array(contact, holder.item), start, size)
    return contact
