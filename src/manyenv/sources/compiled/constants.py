"""Which outside values compiled code may use, and a fingerprint of each.

The compiler admits a value only through `freeze`, and the cache key is made from the same
result. So whatever can change the machine code also changes the key.
"""

import collections
import dataclasses
import enum
import functools
import hashlib
import types
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.values import ARRAY_SPACES

# Numba has its own versions of what these offer; their releases are part of the cache key.
_LIBRARIES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "_operator"}
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, enum.Enum)


class Unusable(Exception):
    """Compiled code cannot use this value. The message says why."""


def freeze(value: Any) -> Any:
    """`value` as compiled code sees it: read-only, and no longer tied to the original."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biufc":
            raise Unusable(f"it is an array of {value.dtype}")
        return np.array(value, order="C")
    if isinstance(value, tuple | list | set | frozenset):
        items = [freeze(item) for item in value]
        if not all(isinstance(item, (*_PLAIN, tuple, np.ndarray)) for item in items):
            raise Unusable("it holds something other than numbers, strings and arrays")
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if _draws_globally(value):
        raise Unusable("it ignores the env's seed. Draw from `self.np_random`")
    if value is print:
        raise Unusable("it needs the interpreter. Debug with an instance, which runs in Python")
    if isinstance(value, ARRAY_SPACES):
        names = ("shape", "n", "nvec", "start", "low", "high")
        return _record({name: getattr(value, name) for name in names if hasattr(value, name)})
    if isinstance(value, spaces.Space):
        raise Unusable("it is a nested space. Copy what you need to an attribute in `__init__`")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _record({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        # Compiled again from its Python source: Numba's own copy is unchecked and may be stale.
        return value.py_func
    if isinstance(value, types.FunctionType | types.ModuleType | type) or is_library(value):
        return value
    if isinstance(value, dict):
        raise Unusable("it is a dict. Look values up in a tuple or an array instead")
    raise Unusable(
        f"it is a {type(value).__name__}. Use numbers, strings, tuples, arrays and functions"
    )


def is_library(value: Any) -> bool:
    """Whether this is a module, function or class that Numba implements by itself."""
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0] in _LIBRARIES
    if isinstance(value, np.ufunc):
        return getattr(np, value.__name__, None) is value
    # What `numba.vectorize` and the like return holds user code, and has no `__name__` of Numba's.
    module = getattr(value, "__module__", None) if callable(value) else None
    if isinstance(module, str) and module.startswith("numba."):
        return module.startswith(("numba.core.types", "numba.core.unsafe", "numba.misc.special"))
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def fingerprint(frozen: Any) -> str:
    """Text that differs whenever a frozen value does. Functions and modules give just a name."""
    if isinstance(frozen, np.ndarray):
        return f"{frozen.dtype}{frozen.shape}{hashlib.sha256(frozen.tobytes()).hexdigest()}"
    if isinstance(frozen, tuple):
        return f"{getattr(frozen, '_fields', '')}({','.join(map(fingerprint, frozen))})"
    if isinstance(frozen, enum.Enum):
        return f"{fingerprint(type(frozen))}.{frozen.name}"
    if isinstance(frozen, enum.EnumType):
        members: Any = frozen.__members__
        return f"{frozen.__mro__}{[(name, repr(m.value)) for name, m in members.items()]}"
    if isinstance(frozen, np.generic):
        return f"{frozen.dtype}{frozen.tobytes()!r}"
    if isinstance(frozen, type) and issubclass(frozen, tuple):
        return f"{frozen}{getattr(frozen, '_fields', '')}{getattr(frozen, '_field_defaults', '')}"
    if hasattr(frozen, "__name__"):
        name = getattr(frozen, "__qualname__", frozen.__name__)
        return f"{getattr(frozen, '__module__', '')}.{name}"
    return repr(frozen)


def _draws_globally(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        module = value.__name__
    else:
        owner = getattr(value, "__self__", value)
        module = getattr(owner, "__module__", None) or type(owner).__module__
    return module in ("random", "secrets") or str(module).startswith("numpy.random")


def _record(members: dict[str, Any]) -> tuple[Any, ...]:
    return _record_class(tuple(members))(*freeze(tuple(members.values())))


@functools.cache
def _record_class(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Constants", names, rename=True)
