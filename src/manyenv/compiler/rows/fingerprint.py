"""A digest of Python objects, and a number for each, that are the same in any process."""

import builtins
import enum
import functools
import hashlib
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from manyenv.compiler.analysis.values import UNSET
from manyenv.compiler.library.objects import GLOBAL_GENERATORS, is_foreign
from manyenv.compiler.library.standard.functools import CACHED, mentioned_by
from manyenv.compiler.rows.contents import Kind, contents_of, frozen_parts, is_view, kind_of
from manyenv.compiler.rows.counterparts import RowCounterparts
from manyenv.core.code_pickler import code_to_bytes

_MOST_TOKENS = 2_000_000
_PRINTED = frozenset([types.NoneType, types.EllipsisType, bool, int, str, bytes, complex, range])
# Entries of a class that no program's code depends on, or that Python adds as it goes.
_IGNORED = frozenset(
    "__doc__ __dict__ __weakref__ __slotnames__ __annotations__ __orig_bases__ __parameters__ "  # noqa: SIM905
    "__abstractmethods__ _abc_impl".split()
)
_DESCRIPTORS = {
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    types.MethodWrapperType: ("__name__", "__self__"),
}


class Uncacheable(Exception):
    pass


class Fingerprint:
    """What differs among rows counts only by its classes. The data in arrays and foreign objects
    does not count, nor do the globals of functions: few of them matter, and the caller adds those.
    """

    def __init__(self, counterparts: RowCounterparts) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # By id.
        self._counterparts = counterparts
        self._tokens: list[Any] = []

    def digest(self) -> str:
        return hashlib.sha256(repr(self._tokens).encode(errors="backslashreplace")).hexdigest()

    def add(self, start: Any) -> None:
        stack, tokens = [start], self._tokens
        while stack:
            obj = stack.pop()
            cls = type(obj)
            if cls in _PRINTED:
                tokens.append(obj)
            elif cls is float or isinstance(obj, np.number | np.bool_):
                tokens.append((cls.__name__, np.asarray(obj).tobytes()))
            elif cls is tuple:
                tokens.append([len(obj)])
                stack += obj
            elif id(obj) in self.numbers:
                tokens.append({"again": self.numbers[id(obj)]})
            elif isinstance(obj, tuple):
                stack += cls, tuple(obj)
            elif isinstance(obj, np.generic | np.dtype) or obj is UNSET:
                tokens.append((cls.__name__, repr(obj)))
            else:
                self._number(obj)
                tokens.append([self._counterparts.is_owned(obj)])
                stack += cls, tuple(self._parts(obj))
            if len(tokens) > _MOST_TOKENS:
                raise Uncacheable

    def _number(self, obj: Any) -> None:
        self.numbers[id(obj)] = len(self.objects)
        self.objects.append(obj)

    def _parts(self, obj: Any) -> Sequence[Any]:
        cls = type(obj)
        kind = kind_of(cls)
        if isinstance(obj, type):
            return _class_parts(obj)
        if isinstance(obj, types.ModuleType):
            return obj.__name__, _release(obj.__name__)
        if id(obj) in GLOBAL_GENERATORS:
            # Rows have stand-ins for them, so their state does not count.
            return (cls.__name__,)
        if cls is types.CodeType:
            return (code_to_bytes(obj),)
        if cls is types.FunctionType:
            return self._function_parts(obj)
        if isinstance(obj, enum.Enum):
            return obj._name_, obj._value_, tuple(vars(obj).items())
        if kind is Kind.FROZEN or (kind is Kind.ARRAY and (is_view(obj) or obj.dtype != object)):
            form, parts = frozen_parts(obj)
            return form, *parts
        for descriptor, names in _DESCRIPTORS.items():
            if isinstance(obj, descriptor):
                return [getattr(obj, name) for name in names]
        if cls is types.MappingProxyType:
            return tuple(obj.items())
        if kind in (Kind.FOREIGN, Kind.ATOM) or cls.__module__ == "weakref":
            return _foreign_parts(obj)
        differing = self._counterparts.differing(obj)
        if differing is not None:
            return "varies", differing
        if isinstance(obj, Space) and not self._counterparts.is_owned(obj):
            # Python may draw from it at any time, and compiled code never does.
            return [entry for entry in vars(obj).items() if entry[0] != "_np_random"]
        structure, data, values = contents_of(obj)
        return obj.shape if kind is Kind.ARRAY else structure, tuple(data or ()), *values

    def _function_parts(self, function: types.FunctionType) -> Sequence[Any]:
        namespace, module = function.__globals__, function.__globals__.get("__name__")
        if _is_fixed(str(module)) and not function.__closure__:
            return module, function.__qualname__, _release(str(module))
        if id(namespace) in self.numbers:
            place: Any = self.numbers[id(namespace)]
        else:
            self._number(namespace)
            place = module, *sorted(namespace.keys() & vars(builtins).keys())
        keywords = tuple((function.__kwdefaults__ or {}).items())
        parts = function.__code__, function.__defaults__, function.__closure__, function.__dict__
        return place, function.__qualname__, keywords, *parts


def _class_parts(cls: type) -> Sequence[Any]:
    name = cls.__module__, cls.__qualname__
    if _is_fixed(str(cls.__module__)) or is_foreign(cls):
        return name, _release(str(cls.__module__))
    entries = (entry for entry in vars(cls).items() if entry[0] not in _IGNORED)
    return name, cls.__bases__, *entries


def _foreign_parts(obj: Any) -> Sequence[Any]:
    """Enough to tell one callable from another."""
    if not callable(obj):
        return ()
    if type(obj) is CACHED and type(obj.__wrapped__) is types.FunctionType:
        if _is_fixed(str(obj.__module__)):
            return (obj.__wrapped__,)
        # It may have run while compiling, where nothing notes the globals that it reads.
        reads = mentioned_by(obj)
        return obj.__wrapped__, *reads, *(x.tobytes() for x in reads if type(x) is np.ndarray)
    own = vars(obj) if type(obj).__dictoffset__ else {}
    name = getattr(type(obj), "__name__", None), getattr(obj, "__name__", None)
    return name, getattr(obj, "__objclass__", None), own.get("__wrapped__")


def _is_fixed(module: str) -> bool:
    """Whether the toolchain's own digest covers the module."""
    return module == "builtins" or module.startswith("manyenv.compiler.")


@functools.cache
def _release(module: str) -> str:
    package = sys.modules.get(module.partition(".")[0])
    return str(vars(package).get("__version__")) if package else ""
