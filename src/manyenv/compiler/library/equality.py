"""How containers compare their items."""

from typing import Any

import numpy as np

from manyenv.compiler.library.registry import specialized, static

FLOATS = (float, np.floating)
INTEGERS = (int, np.integer, np.bool_)
NUMBERS = (*INTEGERS, *FLOATS)
_BY_VALUE = (*NUMBERS, str, tuple, frozenset, range)


@specialized
def same(first: Any, second: Any) -> Any:
    """`first is second or first == second`."""
    if not isinstance(first, _BY_VALUE):
        return first is second or bool(first == second)
    if isinstance(first, FLOATS) and type(first) is type(second):  # noqa: SIM102
        # Numbers have no identity here, and for a NaN the answer depends on it.
        if first != first and second != second:
            raise RuntimeError("compiled code cannot tell whether two NaNs are the same object")
    return bool(first == second)


@specialized
def same_key(first: Any, second: Any) -> Any:
    """The same, for keys of equal hash. It spares NumPy's scalars a comparison with a tuple."""
    return not _are_unlike(type(first), type(second)) and same(first, second)


@static
def _are_unlike(first: type, second: type) -> bool:
    kinds = (NUMBERS, str, tuple, frozenset, type(None))
    a, b = ([issubclass(cls, kind) for kind in kinds] for cls in (first, second))
    return any(a) and any(b) and a != b
