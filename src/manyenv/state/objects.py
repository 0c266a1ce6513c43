"""An object's attributes as they are, whatever its pickling hooks would say of them."""

import contextlib
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

_HEAP_TYPE = 1 << 9


def is_a(value: Any, name: str) -> bool:
    """`isinstance` for the class `module.Name`, without importing it."""
    module, _, kind = name.rpartition(".")
    found = getattr(sys.modules.get(module), kind, None)
    return isinstance(found, type) and issubclass(type(value), found)


def package_of(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def native_base(cls: type) -> type | None:
    """The first base class that is not written in Python, and so may hold more than attributes."""
    for base in cls.__mro__[:-1]:
        allocates = isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        if (allocates or not base.__flags__ & _HEAP_TYPE) and base is not typing.Generic:
            return base
    return None


def attributes_of(holder: Any) -> dict[str, Any]:
    attributes = dict(_dict_of(holder))
    for name, slot in _slots(type(holder)):
        with contextlib.suppress(AttributeError):
            attributes[name] = slot.__get__(holder)
    return attributes


# Pickles name these two functions, so a move needs an entry in `moved.py`.
def blank(base: Any, kind: type) -> Any:
    return base.__new__(kind)


def replace_attributes(holder: Any, attributes: Mapping[str, Any]) -> None:
    """Leave `holder` with exactly these attributes. None of its own code runs."""
    rest = dict(attributes)
    for name, slot in _slots(type(holder)):
        if name in rest:
            slot.__set__(holder, rest.pop(name))
        else:
            with contextlib.suppress(AttributeError):
                slot.__delete__(holder)
    own = _dict_of(holder)
    own.clear()
    own.update(rest)


def _dict_of(holder: Any) -> dict[str, Any]:
    try:
        return object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return {}


def _slots(cls: type) -> Iterator[tuple[str, Any]]:
    for base in cls.__mro__:
        if vars(base).get("__slots__"):
            members = vars(base).items()
            yield from ((k, v) for k, v in members if isinstance(v, types.MemberDescriptorType))
