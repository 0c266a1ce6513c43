"""What an env's code refers to, read from its bytecode: a worker has no source to read."""

import collections
import contextlib
import ctypes
import dis
import functools
import gc
import importlib.machinery
import itertools
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from manyenv.core.code_objects import nested_code
from manyenv.state.generators import is_generator, is_global
from manyenv.state.objects import attributes_of, is_a, package_of

_LIBRARIES = sys.stdlib_module_names | {"gym", "gymnasium"}
_LIBRARIES |= {"jax", "numpy", "pandas", "scipy", "torch"}
# Their native functions work on the objects that they are given.
_STATELESS_NATIVES = _LIBRARIES | {"cv2", "mujoco", "pygame"}
_TORCH_DRAWS = {"bernoulli", "multinomial", "normal", "poisson", "randperm"} | {
    name + suffix for name in ("rand", "randint", "randn") for suffix in ("", "_like")
}
_METHODS = types.MethodType, types.BuiltinMethodType
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
# These touch a generator without drawing from it.
_NO_DRAW = {"seed", "get_state", "getstate"}


def functions_behind(
    classes: Iterable[type],
    others: Iterable[Any] = (),
    is_library: Callable[[Any], bool] | None = None,
) -> list[Any]:
    """The functions that `reset` and `step` may reach in these classes, except libraries' own.

    It errs towards too many, taking each name that the code mentions to be used on every class.
    """
    is_library = is_library or _is_library
    names = {"reset", "step", "__call__", "__getattr__"}
    holders = {base for cls in classes for base in cls.__mro__}
    found: dict[types.FunctionType, None] = {}
    pending, count = list(others), -1
    while count != len(found):
        count = len(found)
        for holder in holders:
            # Gymnasium's wrappers call methods such as `observation`, which users write.
            pending += [vars(holder)[k] for k in names & vars(holder).keys() if k != "__init__"]
        while pending:
            function = _function_in(pending.pop())
            if function is None or function in found:
                continue
            found[function] = None
            names.update(name for code in nested_code(function.__code__) for name in code.co_names)
            for _, value in () if is_library(function) else _outside_values(function):
                if isinstance(value, type) and not is_library(value):
                    holders.update(value.__mro__)
                    pending += [vars(base).get("__init__") for base in value.__mro__]
                pending.append(value)
    return [function for function in found if not is_library(function)]


def classes_around(envs: Iterable[Any]) -> frozenset[type]:
    """The classes of these objects, and those of their attributes that are not a library's."""
    envs = list(envs)
    parts = {type(value) for env in envs for value in attributes_of(env).values()}
    return frozenset([*map(type, envs), *(kind for kind in parts if not _is_library(kind))])


def mentions(functions: Iterable[types.FunctionType], name: str) -> bool:
    return any(name in code.co_names for f in functions for code in nested_code(f.__code__))


@functools.lru_cache(256)
def sampled_attributes(classes: frozenset[type]) -> frozenset[str]:
    """Each `name` for which the code of these classes has `.name.sample`."""
    codes = (
        code for function in functions_behind(classes) for code in nested_code(function.__code__)
    )
    return frozenset(
        first[1]
        for code in codes
        for first, second in itertools.pairwise(_operations(code))
        if first[0] in _ATTRIBUTE_LOADS and second[0] in _ATTRIBUTE_LOADS and second[1] == "sample"
    )


@functools.lru_cache(256)
def outside_draw(classes: frozenset[type], watched: bool = False) -> str | None:
    """Says where these classes draw from a generator that no env owns, if they do.

    With `watched`, code that only falls back on `np.random` passes: a `FallbackWatch` watches it.
    """
    functions = functions_behind(classes)
    for cls in classes:
        members = {k: (base, v) for base in reversed(cls.__mro__) for k, v in vars(base).items()}
        for name, (base, value) in members.items():
            sampled = isinstance(value, Space) and name in sampled_attributes(classes)
            if sampled or (is_generator(value) and mentions(functions, name)):
                return f"it draws from {base.__name__}.{name}, which all envs of a process share"
    return first_outside_draw(functions, watched)


def global_draw(envs: Sequence[Any]) -> str | None:
    """Says where these objects' own code draws from `np.random` or `random`, if it does.

    It reads no installed package but theirs, so the jitter of an HTTP client does not count.
    """
    own = {package_of(base) for env in envs for base in type(env).__mro__} - _LIBRARIES

    def is_library(value: Any) -> bool:
        return _is_library(value) or (package_of(value) not in own and _is_installed(value))

    for env in envs:
        for name, value in attributes_of(env).items():
            if is_global(value):
                return f"{type(env).__name__}.{name} is a global generator"
    classes = [cls for cls in classes_around(envs) if not is_library(cls)]
    for function in functions_behind([*map(type, envs), *classes], (), is_library):
        for path, value in _outside_values(function):
            shared = isinstance(value, _METHODS) and is_global(value.__self__)
            if shared and _draws(function, path, value) and not _is_fallback(function, value):
                return f"{function.__qualname__}() draws from {path}"
    return None


def outside_state(classes: frozenset[type]) -> str | None:
    """Says where these classes use what may hold state outside any Python object, if they do."""
    for function in functions_behind(classes):
        for path, value in _outside_values(function):
            if _is_foreign(value):
                return f"{function.__qualname__}() uses {path}, which is native code"
        for code in nested_code(function.__code__):
            for operation, name in _operations(code):
                if operation == "STORE_GLOBAL":
                    return f"{function.__qualname__}() sets the global variable {name}"
    return None


def _is_foreign(value: Any) -> bool:
    if isinstance(value, types.BuiltinFunctionType):
        value = sys.modules.get(value.__module__)
    if isinstance(value, types.ModuleType):
        file = str(vars(value).get("__file__"))
        native = file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
        return native and value.__name__.partition(".")[0] not in _STATELESS_NATIVES
    return isinstance(value, ctypes.CDLL) or is_a(value, "_ctypes.CFuncPtr")


def first_outside_draw(
    functions: Iterable[types.FunctionType], watched: bool = False
) -> str | None:
    for function in functions:
        for path, value in _outside_values(function):
            if _draws(function, path, value) and not (watched and _is_fallback(function, value)):
                return (
                    f"{function.__qualname__}() draws from {path}, which all envs of a process "
                    "share, and not from self.np_random"
                )
    return None


def _is_fallback(function: types.FunctionType, value: Any) -> bool:
    """As in `def shuffle(rng=None)`, or `rng = rng or np.random`."""
    owner = getattr(value, "__self__", None)
    if not (isinstance(owner, np.random.RandomState) and is_global(owner)):
        return value is np.random
    if function.__module__ == "mpe2._mpe_utils.core":
        return True  # It draws only for agents with noise, which no scenario of its own has.
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return any(re.search("rng|random|generator", name) for name in parameters)


def _draws(function: types.FunctionType, path: str, value: Any) -> bool:
    if isinstance(value, _METHODS):
        name = getattr(value, "__name__", None)
        if name in _TORCH_DRAWS and package_of(value) == "torch":
            keywords = (c for code in nested_code(function.__code__) for c in code.co_consts)
            return not any(type(c) is tuple and "generator" in c for c in keywords)
        return name not in _NO_DRAW and is_generator(getattr(value, "__self__", None))
    if is_global(value):
        return True
    # A generator in a closure is saved with its function; a global one is not.
    return is_generator(value) and path.partition(".")[0] not in function.__code__.co_freevars


def find_definition(module: str, name: str, roots: Iterable[Any]) -> Any:
    """The class or function of this name that is nearest to `roots`, or None."""
    queue, seen = collections.deque(roots), set()
    while queue:
        value = queue.popleft()
        if id(value) in seen or issubclass(type(value), types.ModuleType):
            continue
        seen.add(id(value))
        if issubclass(type(value), type | types.FunctionType):
            if (value.__module__, value.__name__) == (module, name):
                return value
            if _is_library(value):
                continue
        if type(value) is types.FunctionType:
            queue.extend(found for _, found in _outside_values(value))
            queue.extend(value.__defaults__ or ())
        elif issubclass(type(value), type):
            queue.extend([*vars(value).values(), *value.__bases__])
        else:
            queue.extend(filter(gc.is_tracked, gc.get_referents(value)))
    return None


def _is_library(value: Any) -> bool:
    return package_of(value) in _LIBRARIES


def _is_installed(value: Any) -> bool:
    file = getattr(sys.modules.get(package_of(value)), "__file__", None) or ""
    return "site-packages" in file or "dist-packages" in file


def _function_in(member: Any) -> types.FunctionType | None:
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, staticmethod | classmethod | types.MethodType):
        member = member.__func__
    return member if isinstance(member, types.FunctionType) else None


def _outside_values(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Each global, imported or enclosed value that a function loads, followed through modules."""
    near = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            near[name] = cell.cell_contents
    for code in nested_code(function.__code__):
        path, value, imported = "", None, None
        for operation, name in _operations(code):
            if path and isinstance(value, types.ModuleType) and operation in _ATTRIBUTE_LOADS:
                # Not `getattr`: a module's `__getattr__` may import or warn.
                inner = sys.modules.get(f"{value.__name__}.{name}")
                path, value = f"{path}.{name}", vars(value).get(name, inner)
                continue
            if path:
                yield path, value
            path = ""
            if operation == "IMPORT_NAME":
                imported = sys.modules.get(name)
                near[name.partition(".")[0]] = sys.modules.get(name.partition(".")[0])
            elif operation == "IMPORT_FROM" and imported is not None:
                imported = near[name] = vars(imported).get(name) if _is_module(imported) else None
            elif operation.startswith("STORE_") and imported is not None:
                near.setdefault(name, imported)
                imported = None
            elif operation == "LOAD_GLOBAL":
                path, value = name, function.__globals__.get(name)
            elif operation.startswith(("LOAD_DEREF", "LOAD_FAST")) and name in near:
                path, value = name, near[name]


def _is_module(value: Any) -> bool:
    return isinstance(value, types.ModuleType)


@functools.lru_cache(4096)
def _operations(code: types.CodeType) -> list[tuple[str, str]]:
    # Python 3.13 loads two locals in one instruction; the second is the one left on top.
    return [
        (
            i.opname,
            str(i.argval[-1] if "FAST" in i.opname and type(i.argval) is tuple else i.argval),
        )
        for i in dis.get_instructions(code)
        if i.opname != "EXTENDED_ARG"
    ]
