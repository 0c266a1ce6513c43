"""The functions of `dataclasses`."""

import copy
import dataclasses
from typing import Any

from manyenv.compiler.library.primitives import unrolled
from manyenv.compiler.library.registry import models, specialized, static


@static
def _fields_of(cls: type) -> Any:
    return dataclasses.fields(cls)


@static
def _names_of(cls: Any, only_in_init: bool = False) -> tuple[str, ...]:
    if only_in_init and any(isinstance(f.type, dataclasses.InitVar) for f in _all_fields(cls)):
        raise NotImplementedError("`replace` on a dataclass with an `InitVar`")
    return tuple(f.name for f in dataclasses.fields(cls) if f.init or not only_in_init)


def _all_fields(cls: Any) -> Any:
    return getattr(cls, "__dataclass_fields__", {}).values()


@models(dataclasses.fields)
@specialized
def fields(class_or_instance: Any) -> Any:
    is_class = isinstance(class_or_instance, type)
    return _fields_of(class_or_instance if is_class else type(class_or_instance))


@models(dataclasses.is_dataclass)
@specialized
def is_dataclass(obj: Any) -> bool:
    return hasattr(obj if isinstance(obj, type) else type(obj), "__dataclass_fields__")


@models(dataclasses.replace)
@specialized
def replace(obj: Any, /, **changes: Any) -> Any:
    names = _names_of(type(obj), True)
    for name in unrolled(changes):
        if name not in names and name in _names_of(type(obj)):
            raise NotImplementedError("replacing a field that has `init=False`")
    kept = {name: getattr(obj, name) for name in unrolled(names) if name not in changes}
    return type(obj)(**changes, **kept)


@specialized
def _converted(value: Any, with_names: bool) -> Any:
    cls = type(value)
    if hasattr(cls, "__dataclass_fields__"):
        names = _names_of(cls)
        if with_names:
            return {name: _converted(getattr(value, name), True) for name in unrolled(names)}
        return tuple([_converted(getattr(value, name), False) for name in unrolled(names)])
    if isinstance(value, (list, tuple)):
        items = [_converted(item, with_names) for item in value]
        return cls(*items) if hasattr(cls, "_fields") else cls(items)
    if isinstance(value, dict):
        if cls is not dict:
            raise NotImplementedError("a subclass of `dict` in a dataclass")
        return {_converted(k, with_names): _converted(v, with_names) for k, v in value.items()}
    return copy.deepcopy(value)


@models(dataclasses.asdict)
def asdict(obj: Any) -> Any:
    if not hasattr(type(obj), "__dataclass_fields__"):
        raise TypeError("asdict() should be called on dataclass instances")
    return _converted(obj, True)


@models(dataclasses.astuple)
def astuple(obj: Any) -> Any:
    if not hasattr(type(obj), "__dataclass_fields__"):
        raise TypeError("astuple() should be called on dataclass instances")
    return _converted(obj, False)
