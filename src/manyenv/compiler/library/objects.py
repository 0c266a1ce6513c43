"""How the compiler sees the Python objects that exist before it starts."""

import collections
import ctypes
import enum
import functools
import random
import types
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.library.registry import heap_model, static

# The evaluator never reads these packages. Their objects are constants, and their functions are
# modelled, called back, or refused.
FOREIGN_PACKAGES = frozenset(
    "numpy scipy pandas torch jax jaxlib pygame cv2 PIL matplotlib Box2D mujoco logging warnings "  # noqa: SIM905
    "numba re pathlib os json datetime decimal fractions typing threading multiprocessing".split()
)
# By id. Each row has stand-ins for them.
GLOBAL_GENERATORS = frozenset(map(id, (vars(random)["_inst"], vars(np.random.mtrand)["_rand"])))
R = TypeVar("R")
_HEAP_TYPE = 1 << 9
IMMUTABLE_TYPE = 1 << 8


class Unset:
    """The class of what a field or a variable holds when it is not there."""

    def __repr__(self) -> str:
        return "<unset>"


UNSET = Unset()


def _remembered(function: Callable[[Any], R]) -> Callable[[Any], R]:
    return functools.lru_cache(maxsize=4096)(function)


class Counterparts(Protocol):
    """How the objects of the first row correspond to those of the others."""

    def is_owned(self, obj: Any) -> bool:
        """Whether a mutable object belongs to one row. All others are shared, as globals are."""

    def canonical(self, obj: Any) -> Any:
        """The first row's counterpart of an owned object, or None if some row has none."""

    def peers(self, obj: Any) -> list[Any]:
        """The counterparts of a canonical object. Rows that are alike may share one entry."""

    def column_of(self, obj: Any) -> Sequence[Any] | None:
        """The counterparts in all rows, if each has one."""

    def varies(self, obj: Any) -> bool:
        """Whether its own items or fields differ among rows. Counterparts count as equal."""


def is_foreign(thing: Any) -> bool:
    return str(getattr(thing, "__module__", None)).partition(".")[0] in FOREIGN_PACKAGES


@_remembered
def has_fields(cls: type) -> bool:
    """Whether objects of a class can live in the heap. Arrays and tuples are kinds of their own."""
    if cls in (Vector, types.CellType, types.SimpleNamespace):
        return True
    if issubclass(cls, tuple | str | frozenset | enum.Enum | type | BaseException):
        return False
    if heap_model(cls) is not None:
        return True
    return cls is not object and all(map(_is_plain_class, cls.__mro__[:-1]))


@static
def type_name(cls: type) -> str:
    """As CPython's messages have it."""
    is_bare = _is_made_in_python(cls) or cls.__module__ == "builtins"
    return cls.__name__ if is_bare else f"{cls.__module__}.{cls.__name__}"


def _is_made_in_python(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | IMMUTABLE_TYPE) == _HEAP_TYPE


def _is_plain_class(cls: type) -> bool:
    if cls.__module__ == "typing":
        return True
    return _is_made_in_python(cls) and not is_foreign(cls) and not _has_native_methods(cls)


def _has_native_methods(cls: type) -> bool:
    native = types.WrapperDescriptorType | types.MethodDescriptorType
    return type(cls).__module__.startswith(("pybind11", "nanobind")) or any(
        isinstance(value, native) and value.__objclass__ is cls for value in vars(cls).values()
    )


def attributes_of(obj: Any) -> dict[Any, Any]:
    """The object's own attributes, read without running any of its code."""
    cls = type(obj)
    found = {}
    if cls is types.CellType:
        return {} if obj == types.CellType() else {"cell_contents": obj.cell_contents}
    if cls.__dictoffset__ and cls is not collections.OrderedDict:
        found.update(object.__getattribute__(obj, "__dict__"))
    for name, slot in slots_of(cls).items():
        try:
            found[name] = slot.__get__(obj)
        except AttributeError:
            continue
    return found


@_remembered
def slots_of(cls: type) -> dict[str, Any]:
    return {
        name: value
        for base in cls.__mro__[::-1]
        if "__slots__" in vars(base)
        for name, value in vars(base).items()
        if isinstance(value, types.MemberDescriptorType)
    }


def hidden_fields_of(obj: Any) -> dict[Any, Any]:
    model = None if type(obj) is Vector else heap_model(type(obj))
    return {} if model is None else model.to_fields(obj)


def namespace_of(owner: Any) -> Any:
    return owner if type(owner) is dict else vars(owner)


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_pointer(capsule: Any) -> int:
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))
