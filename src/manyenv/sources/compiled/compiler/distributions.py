"""Gives Numba's distributions NumPy's checks of their arguments, and arrays as arguments."""

import re
from typing import Any

import numpy as np
from numba.core import types
from numba.core.extending import overload, overload_method, register_jitable
from numba.np.numpy_support import is_nonelike

from manyenv.sources.compiled.compiler.generator import RowGenerator, plain_generator

# Numba matches a method's parameters by name, so each is written out from this template.
_CHECKED_METHOD = """
def select(self, {declared}, size=None):
    def checked(self, {declared}, size=None):
        if not ({rule}):
            raise ValueError("np_random.{name}() needs {rule}")
        return numbas(self).{name}({names}, size)
    draw = register_jitable(checked)
    def each(self, {declared}, size=None):
        shape = shape_of(size, {arrays})
        {each_name}, = {flattened},
        out = np.empty(shape, {dtype})
        flat = out.reshape(-1)
        for i in range(len(flat)):
            flat[i] = draw(self, {elements})
        return out
    return each if has_arrays({names}) else checked
"""
_RULES = {
    "uniform": ("low=0.0, high=1.0", "low <= high and np.isfinite(high - low)"),
    "normal": ("loc=0.0, scale=1.0", "scale >= 0"),
    "laplace": ("loc=0.0, scale=1.0", "scale >= 0"),
    "logistic": ("loc=0.0, scale=1.0", "scale >= 0"),
    "lognormal": ("mean=0.0, sigma=1.0", "sigma >= 0"),
    "exponential": ("scale=1.0", "scale >= 0"),
    "gamma": ("shape, scale=1.0", "shape >= 0 and scale >= 0"),
    "beta": ("a, b", "a > 0 and b > 0"),
    "poisson": ("lam=1.0", "lam >= 0"),
    "binomial": ("n, p", "n >= 0 and 0 <= p <= 1"),
    "geometric": ("p", "0 < p <= 1"),
    "negative_binomial": ("n, p", "n > 0 and 0 < p <= 1"),
    "weibull": ("a", "a >= 0"),
    "pareto": ("a", "a > 0"),
    "power": ("a", "a > 0"),
    "zipf": ("a", "a > 1"),
    "rayleigh": ("scale=1.0", "scale >= 0"),
    "chisquare": ("df", "df > 0"),
    "standard_t": ("df", "df > 0"),
    "wald": ("mean, scale", "mean > 0 and scale > 0"),
    "triangular": ("left, mode, right", "left <= mode <= right"),
}
_COUNTS = ("poisson", "binomial", "geometric", "negative_binomial", "zipf")


def _has_arrays(*arguments: Any) -> bool:
    return any(isinstance(a, types.Array | types.Sequence | types.BaseTuple) for a in arguments)


def _shape_of(size: Any, together: Any) -> Any:
    return together.shape if size is None else size


@overload(_shape_of, strict=False)
def _select_shape_of(size: Any, together: Any) -> Any:
    return (lambda _, together: together.shape) if is_nonelike(size) else lambda size, _: size


def _add_checked_methods() -> None:
    for name, (declared, rule) in _RULES.items():
        names = re.sub(r"=[\d.]+", "", declared).split(", ")
        source = _CHECKED_METHOD.format(
            name=name,
            declared=declared,
            rule=rule,
            names=", ".join(names),
            arrays=" + ".join(f"np.asarray({n})" for n in names),
            flattened=", ".join(
                f"np.broadcast_to(np.asarray({n}), shape).flatten()" for n in names
            ),
            elements=", ".join(f"{n}_[i]" for n in names),
            each_name=", ".join(f"{n}_" for n in names),
            dtype="np.int64" if name in _COUNTS else "np.float64",
        )
        scope: dict[str, Any] = {"__name__": __name__, "np": np, "numbas": plain_generator}
        scope |= {"register_jitable": register_jitable}
        scope |= {"has_arrays": _has_arrays, "shape_of": _shape_of}
        exec(source, scope)
        overload_method(RowGenerator, name)(scope["select"])


_add_checked_methods()
