"""Finds where two sets of results first differ, and says it in words."""

from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from manyenv.core.layout import Path, path_name
from manyenv.core.values import defines_equality


def difference(
    one: Any,
    other: Any,
    sides: tuple[str, str],
    exact: bool = True,
    typed: bool = False,
    path: Path = (),
) -> str | None:
    """Floats may round unless `exact`, and arrays must have the same dtype if `typed`."""
    name = path_name(str(path[0]), path[1:]) if path else ""
    if isinstance(one, dict) and isinstance(other, dict):
        if one.keys() != other.keys():
            return f"{name} has the keys {list(one)} {sides[0]}, {list(other)} {sides[1]}"
        parts = [(key, one[key], other[key]) for key in one]
    elif _is_container(one) and _is_container(other) and len(one) == len(other):
        parts = [(i, *pair) for i, pair in enumerate(zip(one, other, strict=True))]
    elif typed and (kind := _kind(one)) != _kind(other):
        return f"{name} is of {kind} {sides[0]} and of {_kind(other)} {sides[1]}"
    elif _same(one, other, exact):
        return None
    else:
        with np.printoptions(floatmode="unique"):
            return f"{name} is {one!s:.120} {sides[0]} and {other!s:.120} {sides[1]}"
    found = (difference(a, b, sides, exact, typed, (*path, key)) for key, a, b in parts)
    return next(filter(None, found), None)


def _kind(value: Any) -> str:
    return f"dtype {value.dtype}" if type(value) is np.ndarray else f"type {type(value).__name__}"


def _is_container(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "dtype", None) == np.dtype(object)


def _same(one: Any, other: Any, exact: bool) -> bool:
    if isinstance(one, np.ndarray | np.generic | float):
        if np.shape(one) != np.shape(other):
            return False
        floats = np.asarray(one).dtype.kind == "f"
        if floats and not exact:
            return bool(np.allclose(one, other, rtol=1e-5, atol=1e-6, equal_nan=True))
        return bool(np.array_equal(one, other, equal_nan=floats))
    if type(one) is type(other) and one is not None and not defines_equality(one):
        # Copies of an object that has no `==` cannot be compared.
        return True
    return bool(data_equivalence(one, other, exact=True))
