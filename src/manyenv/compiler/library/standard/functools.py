"""`functools`."""

import builtins
import enum
import functools
import operator
import types
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import NUMBERS, ordered_by
from manyenv.compiler.library.primitives import call_out, is_constant, record, set_field
from manyenv.compiler.library.registry import methods_of, models, specialized, static
from manyenv.core.code_objects import nested_code

CACHED: Any = type(functools.cache(len))
_VALUES = (*NUMBERS, str, type(None), enum.Enum)
_PLAIN_DATA = (*_VALUES, tuple, list, dict, set, frozenset, range, np.ndarray)
_PURE_MODULES = ("math", "numpy", "itertools", "operator", "_operator")
_IMPURE_NAMES = {
    "random",
    "print",
    "open",
    "input",
    "eval",
    "exec",
    "load",
    "loadtxt",
    "__import__",
}


@models(functools.reduce)
def reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    last = initial or None
    for item in items:
        last = (item if last is None else function(last[0], item),)
    if last is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return last[0]


@models(functools.partial)
def partial(func: Any, /, *args: Any, **keywords: Any) -> Any:
    return record(functools.partial, func=func, args=args, keywords=keywords)


@methods_of(functools.partial)
class Partial:
    def __call__(self: Any, /, *args: Any, **keywords: Any) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        return cls(fields["func"], *fields["args"], **fields["keywords"])


def _compare_keys(first: Any, second: Any, test: Any) -> Any:
    return test(first.compare(first.obj, second.obj), 0)


_Ordered: Any = ordered_by(_compare_keys)


class _ComparisonKey(_Ordered):
    def __eq__(self, other: Any) -> Any:
        return _compare_keys(self, other, operator.eq)

    def __ne__(self, other: Any) -> Any:
        return _compare_keys(self, other, operator.ne)


@models(functools.cmp_to_key)
def cmp_to_key(mycmp: Any) -> Any:
    return lambda obj: record(_ComparisonKey, compare=mycmp, obj=obj)


@models(functools.cached_property.__get__)
def get_cached_property(self: Any, instance: Any, owner: Any = None) -> Any:
    """It runs only while the object lacks the attribute."""
    if instance is None:
        return self
    value = self.func(instance)
    set_field(instance, self.attrname, value)
    return value


@methods_of(CACHED)
class Cached:
    """A cache cannot be seen if the function depends only on arguments that never change."""

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_value((*args, *kwargs.values())) or not _is_self_contained(self):
            raise NotImplementedError(
                "a cached function that may depend on more than its arguments"
            )
        if is_constant((*args, *kwargs.values())):
            return _call_now(self, *args, **kwargs)
        if _is_recursive(self):
            result = call_out(self, *args, **kwargs)
        else:
            result = _uncached(self)(*args, **kwargs)
        if not _is_value(result):
            raise NotImplementedError("a cached function whose result can be changed")
        return result


@specialized
def _is_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return all([_is_value(item) for item in value])  # noqa: C419
    return isinstance(value, _VALUES)


@static
def _uncached(cached: Any) -> Any:
    return cached.__wrapped__


@static
def _call_now(cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    return cached(*args, **kwargs)


def mentioned_by(cached: Any) -> list[Any]:
    """The globals that a function may use, and those of the functions among them."""
    found, waiting = {}, [cached.__wrapped__]
    while waiting:
        function = waiting.pop()
        names = {name for code in nested_code(function.__code__) for name in code.co_names}
        values = [
            function.__globals__[name] for name in sorted(names & function.__globals__.keys())
        ]
        values += [cell.cell_contents for cell in function.__closure__ or ()]
        values += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for value in [*values, builtins] if names & _IMPURE_NAMES else values:
            inner = value.__wrapped__ if type(value) is CACHED else value
            if id(value) not in found and _is_programs_function(inner):
                waiting.append(inner)
            found[id(value)] = value
    return list(found.values())


def _is_programs_function(value: Any) -> bool:
    return type(value) is types.FunctionType and not _is_from_pure_module(value)


def _is_from_pure_module(value: Any) -> bool:
    is_module = isinstance(value, types.ModuleType)
    parts = str(getattr(value, "__name__" if is_module else "__module__", "")).split(".")
    return parts[0] in _PURE_MODULES and "random" not in parts and (is_module or callable(value))


@static
def _is_self_contained(cached: Any) -> bool:
    function = cached.__wrapped__
    if not _is_programs_function(function) or function.__closure__:
        return False
    return all(
        isinstance(value, (*_PLAIN_DATA, CACHED, types.FunctionType, enum.EnumType))
        or _is_from_pure_module(value)
        for value in mentioned_by(cached)
    )


@static
def _is_recursive(cached: Any) -> bool:
    """Without its cache, it might take exponential time."""
    return any(type(value) is CACHED for value in mentioned_by(cached))
