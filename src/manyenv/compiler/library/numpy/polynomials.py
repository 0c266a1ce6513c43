"""`np.polynomial.Polynomial` as a record of its arrays. Its methods are refused."""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import record
from manyenv.compiler.library.registry import models


@models("numpy.polynomial.polynomial:Polynomial")
def polynomial(coef: Any, domain: Any = None, window: Any = None) -> Any:
    cls = np.polynomial.Polynomial
    return record(
        cls,
        coef=_series(coef),
        domain=cls.domain if domain is None else _interval(domain, "Domain"),
        window=cls.window if window is None else _interval(window, "Window"),
        _symbol="x",
    )


def _series(given: Any) -> Any:
    values = np.atleast_1d(np.array(given))
    if values.dtype.kind not in "iuf":
        raise NotImplementedError("a polynomial of other than real numbers")
    if values.size == 0:
        raise ValueError("Coefficient array is empty")
    if values.ndim != 1:
        raise ValueError("Coefficient array is not 1-d")
    return values if values.dtype.kind == "f" else values.astype(np.float64)


def _interval(given: Any, name: str) -> Any:
    ends = _series(given)
    if len(ends) != 2:
        raise ValueError(f"{name} has wrong number of elements.")
    return ends
