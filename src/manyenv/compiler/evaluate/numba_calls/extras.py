"""What Numba adds to Python, which a program with `Entry.numba_extras` may use.

None of it changes the meaning of code that runs in Python. There, each of these raises, except for
`array.ctypes.data`, which here holds only until the entry returns.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import Array, Record
from manyenv.compiler.evaluate.classes import MISSING, bound, python_class
from manyenv.compiler.evaluate.control import checkpoint, join_at, roll_back, run_path
from manyenv.compiler.evaluate.numba_calls.call import call_overload
from manyenv.compiler.evaluate.numba_calls.dispatchers import is_from_numba
from manyenv.compiler.evaluate.state import Args, Evaluator, Keywords
from manyenv.compiler.library.numba import dtype_of
from manyenv.compiler.library.numpy.record_arrays import Records
from manyenv.compiler.library.primitives import address_of, record


def _templates(kind: str) -> Iterator[Any]:
    """Those that `numba.extending` has made for code outside Numba."""
    module = sys.modules.get("numba.core.typing.templates")
    for template in getattr(module.builtin_registry, kind) if module else ():
        function = getattr(template, "_overload_func", None)
        if function and not (function.__module__ or "numba.").startswith("numba."):
            yield template


def _registered(ev: Evaluator) -> tuple[set[int], dict[str, bool]]:
    """The ids of the overloaded functions, and whether each overloaded attribute is a method."""
    if "overloads" not in ev.facts.made:
        functions = {id(template.key) for template in _templates("functions")}
        attributes = {t._attr: t.is_method for t in _templates("attributes")}  # noqa: SLF001
        ev.facts.made["overloads"] = functions, attributes
    return ev.facts.made["overloads"]


def is_overloaded(ev: Evaluator, function: Any) -> bool:
    is_written = ev.facts.numba_extras and ev.frame is not None and not ev.frame.is_library
    return is_written and id(function) in _registered(ev)[0]


def _under_numba(ev: Evaluator, name: str, text: str, args: Args, function: Any = None) -> Any:
    """Have Numba compute an expression of `function` and the arguments `_0`, `_1` and so on."""
    if (key := ("overload", text, id(function))) not in ev.facts.made:
        parameters = ", ".join(f"_{i}" for i in range(len(args)))
        made = eval(f"lambda {parameters}: {text}", {"function": function})
        made.__name__ = made.__qualname__ = name
        ev.facts.made[key] = sys.modules["numba"].njit(made)
    return call_overload(ev, ev.facts.made[key], tuple(args))


def _passed(args: Args, keywords: Keywords, start: int = 0) -> str:
    names = [*[""] * len(args), *(f"{name}=" for name in keywords)]
    return ", ".join(f"{name}_{i}" for i, name in enumerate(names, start))


def call_overloaded(
    ev: Evaluator, in_python: Callable[[], Any], function: Any, args: Args, keywords: Keywords
) -> Any:
    """The overload runs only where the function itself is refused, or is sure to raise."""
    name = getattr(function, "__name__", "function")
    text, given = f"function({_passed(args, keywords)})", (*args, *keywords.values())
    under_numba = functools.partial(_under_numba, ev, name, text, given, function)
    start = checkpoint(ev)
    for way in (in_python, under_numba):
        done = ev.label()
        run_path(ev, way, done)
        returns = any(each.label is done for each in ev.exits[start.exits :])
        if returns and len(ev.obstacles) == start.obstacles:
            return join_at(ev, done)
        roll_back(ev, start)
    return in_python()


def call_method(ev: Evaluator, name: str, obj: Any, /, *args: Any, **keywords: Any) -> Any:
    text = f"_0.{name}({_passed(args, keywords, 1)})"
    return _under_numba(ev, name, text, (obj, *args, *keywords.values()))


def attribute(ev: Evaluator, obj: Any, name: str) -> Any:
    """A field of a record, or what `overload_attribute` or `overload_method` adds. Or `MISSING`."""
    if name == "ctypes" and type(obj) is Array:
        return ev.call(_address, obj)
    cls = python_class(obj)
    is_ours = type(obj) is Record and issubclass(cls, Records)
    if hasattr(vars(cls)["_stands_for_"] if is_ours else cls, name):
        return MISSING
    if (is_ours or type(obj) is np.void) and name in (ev.attribute(obj, "dtype").names or ()):
        return ev.call(_field, obj, name)
    is_method = _registered(ev)[1].get(name)
    if is_method is None or cls.__dictoffset__ or hasattr(obj, "__dict__"):
        return MISSING
    if is_method:
        return bound(bound(call_method, name), obj)
    return _under_numba(ev, name, f"_0.{name}", (obj,))


class _CTypes:
    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`ctypes.{name}`")


def _address(array: Any) -> Any:
    """Compiled, not run."""
    return record(_CTypes, data=address_of(array))


def _field(records: Any, name: str) -> Any:
    """Compiled, not run."""
    return records[name]


def with_dtypes(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> tuple[Any, Any]:
    """The arguments for a function of NumPy's, with a dtype for each type of Numba's."""
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    if not ev.facts.numba_extras or module != "numpy":
        return args, keywords
    return tuple(map(_as_dtype, args)), {name: _as_dtype(x) for name, x in keywords.items()}


def _as_dtype(value: Any) -> Any:
    if not is_from_numba(value):
        return value
    if type(value).__name__ == "Record":
        return value.dtype
    return value if (dtype := dtype_of(value)) is None else dtype


def with_classes(args: Args) -> tuple[Any, Args]:
    """What to call for `isinstance`, which may be given Numba's types of numbers."""
    kinds = args[-1] if args and type(args[-1]) is tuple else args[-1:]
    dtypes = [dtype_of(kind) if is_from_numba(kind) else None for kind in kinds]
    if len(args) != 2 or all(dtype is None for dtype in dtypes):
        return isinstance, args
    others = tuple(kind for kind, dtype in zip(kinds, dtypes, strict=True) if dtype is None)
    exact = [dtype.type for dtype in dtypes if dtype is not None]
    exact += [cls for cls in (bool, int, float) if np.dtype(cls).type in exact]
    return _is_instance, (args[0], tuple(exact), others)


def _is_instance(value: Any, exact: tuple[type, ...], others: tuple[type, ...]) -> bool:
    """Compiled, not run."""
    return type(value) in exact or isinstance(value, others)
