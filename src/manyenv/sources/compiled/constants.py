"""Tells the values apart that are compiled into an env's kernel."""

import collections
import enum
import functools
import hashlib
import pickle
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.compiler.library.objects import attributes_of, is_foreign
from manyenv.core.code_pickler import code_to_bytes
from manyenv.sources.compiled.env import CompiledEnv

_PLAIN = (bool, int, float, complex, str, bytes, range, slice, type(None), np.dtype, np.generic)
_SEQUENCES = (tuple, list, collections.deque)


def fingerprint(value: Any) -> str:
    """Text that differs whenever the value does, or anything that it holds."""
    return hashlib.sha256(repr([text for _, text in walk(value)]).encode()).hexdigest()


def same_constant(compiled_in: str, member: Any) -> bool:
    """Whether an env's attribute would compile to the constant with this fingerprint."""
    return fingerprint(member) == compiled_in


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
        return "", list(value.items())
    if isinstance(value, _SEQUENCES):
        return "", list(value)
    if isinstance(value, set | frozenset):
        return "", sorted(value, key=repr)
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


def _opaque(value: Any) -> str:
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except Exception:
        return repr(value)
