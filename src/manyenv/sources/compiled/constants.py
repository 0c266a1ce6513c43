"""Tells the values apart that are compiled into an env's kernel."""

import collections
import enum
import functools
import hashlib
import pickle
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.compiler.library.objects import FOREIGN_PACKAGES, attributes_of, is_foreign
from manyenv.core.code_pickler import code_to_bytes
from manyenv.sources.compiled.env import CompiledEnv

_PLAIN = (bool, int, float, complex, str, bytes, range, slice, type(None), np.dtype, np.generic)
_LIBRARIES = frozenset(["gymnasium", *FOREIGN_PACKAGES, *sys.stdlib_module_names])
_SEQUENCES = (tuple, list, collections.deque)


def fingerprint(value: Any) -> str:
    """Text that differs whenever the value does, or anything that it holds."""
    return _digest([text for _, text in walk(value)])


def _digest(texts: list[str]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()


def same_constant(compiled_in: str, member: Any) -> bool:
    """Whether an env's attribute would compile to the constant with this fingerprint."""
    return fingerprint(member) == compiled_in


class RowFingerprints:
    """Stricter fingerprints, for comparing rows within one process.

    They also tell apart two classes of one name, and one function's code under other globals.
    """

    def __init__(self) -> None:
        self._of_class: dict[type, str] = {}

    def of(self, value: Any) -> str:
        return _digest([text + self._definition(part) for part, text in walk(value)])

    def _definition(self, value: Any) -> str:
        if isinstance(value, types.FunctionType):
            return str(id(value.__globals__))
        cls = value if isinstance(value, type) else type(value)
        if cls not in self._of_class:
            self._of_class[cls] = fingerprint(list(_members(cls)))
        return self._of_class[cls]


def _members(cls: type) -> Iterator[tuple[str, Any]]:
    """The data and the functions of a class that the user wrote."""
    for base in cls.__mro__:
        if is_library(base.__module__):
            continue
        for name, member in vars(base).items():
            inner = member.fget if type(member) is property else getattr(member, "__func__", member)
            is_data = not (name.startswith(("__", "_abc_")) or hasattr(inner, "__get__"))
            if is_data or isinstance(inner, types.FunctionType):
                yield name, inner


def walk(start: Any) -> Iterator[tuple[Any, str]]:
    """All that a value holds, each with text for what is its own. Globals are not followed."""
    stack: list[Any] = [start]
    # They are kept, so that no other object takes the id of one.
    seen: dict[int, tuple[int, Any]] = {}
    while stack:
        value = stack.pop()
        if isinstance(value, _PLAIN):
            yield value, repr(value)
        elif id(value) in seen and not isinstance(value, tuple):
            yield value, f"number {seen[id(value)][0]} again"
        else:
            if not isinstance(value, tuple):
                seen[id(value)] = len(seen), value
            text, parts = _open(value)
            yield value, f"{type(value).__qualname__} {text} of {len(parts)}"
            stack += parts


def _open(value: Any) -> tuple[str, list[Any]]:
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return str(value.shape), list(value.flat)
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}", []
    if isinstance(value, types.ModuleType):
        return value.__name__, []
    if isinstance(value, CompiledEnv):
        return "", []
    if isinstance(value, type | enum.Enum):
        return repr(value), []
    if isinstance(value, spaces.Space):
        # Its generator is no part of what it is.
        return "", [item for item in vars(value).items() if item[0] != "_np_random"]
    if isinstance(value, Mapping):
        factory = [value.default_factory] if isinstance(value, collections.defaultdict) else []
        return "", [*value.items(), *factory, *_added_attributes(value)]
    if isinstance(value, _SEQUENCES):
        return str(getattr(value, "maxlen", "")), [*value, *_added_attributes(value)]
    if isinstance(value, set | frozenset):
        return "", [*sorted(value, key=repr), *_added_attributes(value)]
    is_of_array = type(value) is types.BuiltinMethodType and isinstance(value.__self__, np.ndarray)
    if is_of_array or isinstance(value, types.MethodWrapperType):
        return value.__name__, [value.__self__]
    if isinstance(value, types.FunctionType):
        code = hashlib.sha256(code_to_bytes(value.__code__)).hexdigest()
        return code, [value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())]
    if isinstance(value, types.MethodType):
        return "", [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return "", [value.func, value.args, value.keywords]
    if hasattr(value, "py_func"):
        return "", [value.py_func]
    if is_foreign(type(value)) or isinstance(value, types.BuiltinFunctionType):
        return _opaque(value), []
    return "", list(attributes_of(value).items())


def _added_attributes(container: Any) -> Iterable[tuple[Any, Any]]:
    """What a user's subclass keeps beside the items."""
    return () if is_library(type(container).__module__) else attributes_of(container).items()


def is_library(module: Any) -> bool:
    """Whether the module of this name is a library's, whose code knows nothing of an env."""
    return str(module).partition(".")[0] in _LIBRARIES


def _opaque(value: Any) -> str:
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except Exception:
        return repr(value)
