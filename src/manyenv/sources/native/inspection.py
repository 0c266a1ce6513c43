"""Tells what an env's Python code could do, without running it.

Reading rows back into Python and compiling again are slow, and these tests show when they can be
left out. When in doubt, each gives the answer that leads to the slow way.
"""

import dis
import inspect
import itertools
import types
from collections.abc import Collection, Container
from typing import Any

import gymnasium
import numpy as np

from manyenv.core.code_objects import nested_code

_ATOMS = (int, float, str, np.float32, np.float64, np.int64)
_INNER_ENVS = ("env", "unwrapped")
# Methods and properties that show nothing of an env's state.
_STATELESS = frozenset({"close", "render_mode", "metadata", "spec", *_INNER_ENVS})


def is_plain_data(env: Any, name: str) -> bool:
    """Whether reading the attribute, through any wrappers, runs no code."""
    while name not in vars(env) and not hasattr(type(env), name):
        if not isinstance(env, gymnasium.Wrapper):
            return False
        env = env.env
    found = inspect.getattr_static(env, name)
    return not (callable(found) or hasattr(found, "__get__"))


def closing_may_read(classes: Collection[type], fields: Container[Any]) -> bool:
    """Whether the `close` of an env or wrapper of these classes may read one of these fields."""

    def may_show_state(name: str) -> bool:
        is_code = any(hasattr(inspect.getattr_static(c, name, None), "__get__") for c in classes)
        return name not in _STATELESS and (name in fields or is_code)

    bases = {base for cls in classes for base in cls.__mro__}
    for method in (vars(base)["close"] for base in bases if "close" in vars(base)):
        outer = getattr(inspect.unwrap(method), "__code__", None)
        if outer is None or not outer.co_argcount:
            return True
        for code in nested_code(outer):
            if any(map(may_show_state, code.co_names)) or _passes_on(code, outer.co_varnames[0]):
                return True
    return False


def _passes_on(code: types.CodeType, self_name: str) -> bool:
    """Whether it uses `self`, or an env inside it, for anything but reaching an attribute."""
    for load, use in itertools.pairwise(dis.get_instructions(code)):
        # One instruction may load two names.
        names = load.argval if type(load.argval) is tuple else (load.argval,)
        is_load = "LOAD" in load.opname and load.opname not in ("LOAD_CONST", "LOAD_CLOSURE")
        passed = names[:-1] if use.opname.endswith(("_ATTR", "_METHOD")) else names
        if is_load and any(name in passed for name in (self_name, *_INNER_ENVS)):
            return True
    return False


def does_the_same(function: types.FunctionType, other: Any) -> bool:
    """Whether `other` is a copy of the function, as one from a snapshot is."""
    if type(other) is not types.FunctionType or function.__code__ != other.__code__:
        return False
    ours, theirs = _captured(function), _captured(other)
    return len(ours) == len(theirs) and all(
        a is b or (type(a) is type(b) and type(a) in _ATOMS and repr(a) == repr(b))
        for a, b in zip(ours, theirs, strict=True)
    )


def _captured(function: types.FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    return [*cells, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
