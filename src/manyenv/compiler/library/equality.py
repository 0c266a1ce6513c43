"""How containers compare their items."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import identity, may_overlap
from manyenv.compiler.library.registry import specialized, static

FLOATS = (float, np.floating)
INTEGERS = (int, np.integer, np.bool_)
NUMBERS = (*INTEGERS, *FLOATS)
# For a container, the identity of its items gives the same answer as its own.
_BY_VALUE = (*NUMBERS, str, tuple, frozenset, range, list, dict, set)


@specialized
def same(first: Any, second: Any) -> Any:
    """`first is second or first == second`."""
    if type(first) is int and type(second) is int:
        return first == second
    if type(first) is np.ndarray and type(second) is np.ndarray:
        return _is_one_array(first, second) or bool(first == second)
    if not isinstance(first, _BY_VALUE):
        return first is second or bool(first == second)
    if isinstance(first, FLOATS) and type(first) is type(second):  # noqa: SIM102
        # Numbers have no identity here, and for a NaN the answer depends on it.
        if first != first and second != second:
            raise RuntimeError("compiled code cannot tell whether two NaNs are the same object")
    return bool(first == second)


def _is_one_array(first: Any, second: Any) -> Any:
    if first.dtype != second.dtype or not may_overlap(first, second):
        return False
    is_alike = first.shape == second.shape and first.strides == second.strides
    return is_alike and identity(first) == identity(second)


@specialized
def same_key(first: Any, second: Any) -> Any:
    """The same, for keys of equal hash. It spares NumPy's scalars a comparison with a tuple."""
    return not _are_unlike(type(first), type(second)) and same(first, second)


@static
def _are_unlike(first: type, second: type) -> bool:
    kinds = (NUMBERS, str, tuple, frozenset, type(None))
    a, b = ([issubclass(cls, kind) for kind in kinds] for cls in (first, second))
    return any(a) and any(b) and a != b


def ordered_by(compare: Callable[[Any, Any, Any], Any]) -> Any:
    """A base class for a model, whose four orderings are `compare(self, other, operator)`."""

    def method(test: Any) -> Any:
        return lambda self, other: compare(self, other, test)

    tests = operator.lt, operator.le, operator.gt, operator.ge
    return type("Ordered", (), {f"__{test.__name__}__": method(test) for test in tests})
