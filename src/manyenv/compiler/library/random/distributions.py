"""The methods that `Generator` and `RandomState` share. Most differ only in their samplers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.fusing import multiply_add
from manyenv.compiler.library.primitives import allocate, bit_cast, dynamic, indices, load, store
from manyenv.compiler.library.random import exported, legacy
from manyenv.compiler.library.random.arguments import (
    checked_array,
    count,
    draw,
    empty,
    integer_dtype,
    is_scalar,
    legacy_count,
    legacy_rate,
    non_negative,
    positive,
    positive_probability,
    probability,
    rate,
    real,
)
from manyenv.compiler.library.random.bit_generators import next_double
from manyenv.compiler.library.registry import static

_REALS = (  # noqa: SIM905
    "beta chisquare exponential gamma gumbel laplace logistic lognormal normal pareto power "
    "rayleigh standard_cauchy standard_exponential standard_gamma standard_normal standard_t "
    "triangular weibull"
).split()
_EXPORTED = {name: exported.sampler(name) for name in _REALS}
_EXPORTED |= {name: exported.sampler(name, int) for name in ("geometric", "poisson")}
_EXPORTED["binomial"] = exported.binomial


@static
def sampler_of(cls: type, name: str) -> Callable[..., Any]:
    is_frozen = issubclass(cls, np.random.RandomState) and hasattr(legacy, name)
    return getattr(legacy, name) if is_frozen else _EXPORTED[name]


def reals(rng: Any, name: str, size: Any, *parameters: Any) -> Any:
    return draw(sampler_of(type(rng), name), rng, size, np.float64, *parameters)


def _counts(rng: Any, name: str, size: Any, *parameters: Any) -> Any:
    return draw(sampler_of(type(rng), name), rng, size, integer_dtype(type(rng)), *parameters)


def standard_uniform(rng: Any) -> Any:
    return next_double(rng._bits_)


def _uniform(rng: Any, low: float, width: float) -> Any:
    return multiply_add(width, next_double(rng._bits_), low)


def _legacy_width(value: Any, name: str, in_array: bool) -> float:
    width = float(value)
    if not -math.inf < width < math.inf:
        raise OverflowError("Range exceeds valid bounds")
    return width


def _width(value: Any, name: str, in_array: bool) -> float:
    width = float(value)
    if not -math.inf < width < math.inf:
        raise OverflowError(("Range" if in_array else "high - low range") + " exceeds valid bounds")
    if bit_cast(width, int) < 0:
        raise ValueError("high - low < 0")
    return width


def _triangular(rng: Any, left: float, mode: float, right: float) -> Any:
    if left > mode:
        raise ValueError("left > mode")
    if mode > right:
        raise ValueError("mode > right")
    if left == right:
        raise ValueError("left == right")
    return sampler_of(type(rng), "triangular")(rng, left, mode, right)


def rows_of(size: Any, length: int, dtype: Any) -> Any:
    """Zeros for draws that are each a vector, and the shape of their first axes."""
    shape = () if size is None else empty(size, np.bool_).shape
    return allocate((*shape, length), dtype, True), shape


class Distributions:
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        width: Any
        if is_scalar(low) and is_scalar(high):
            width = float(high) - float(low)
        else:
            width = np.asarray(high, np.float64) - np.asarray(low, np.float64)
        rule = _legacy_width if isinstance(self, np.random.RandomState) else _width
        return draw(_uniform, self, size, np.float64, (low, "low", real), (width, "", rule))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return reals(self, "normal", size, (loc, "loc", real), (scale, "scale", non_negative))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return reals(self, "laplace", size, (loc, "loc", real), (scale, "scale", non_negative))

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return reals(self, "gumbel", size, (loc, "loc", real), (scale, "scale", non_negative))

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return reals(self, "logistic", size, (loc, "loc", real), (scale, "scale", non_negative))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return reals(self, "lognormal", size, (mean, "mean", real), (sigma, "sigma", non_negative))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return reals(self, "exponential", size, (scale, "scale", non_negative))

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        return reals(self, "rayleigh", size, (scale, "scale", non_negative))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        parameters = (shape, "shape", non_negative), (scale, "scale", non_negative)
        return reals(self, "gamma", size, *parameters)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return reals(self, "beta", size, (a, "a", positive), (b, "b", positive))

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return reals(self, "chisquare", size, (df, "df", positive))

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return reals(self, "standard_t", size, (df, "df", positive))

    def standard_cauchy(self, size: Any = None) -> Any:
        return reals(self, "standard_cauchy", size)

    def pareto(self, a: Any, size: Any = None) -> Any:
        return reals(self, "pareto", size, (a, "a", positive))

    def power(self, a: Any, size: Any = None) -> Any:
        return reals(self, "power", size, (a, "a", positive))

    def weibull(self, a: Any, size: Any = None) -> Any:
        return reals(self, "weibull", size, (a, "a", non_negative))

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        parameters = (left, "left", real), (mode, "mode", real), (right, "right", real)
        return draw(_triangular, self, size, np.float64, *parameters)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        rule = legacy_rate if isinstance(self, np.random.RandomState) else rate
        return _counts(self, "poisson", size, (lam, "lam", rule))

    def geometric(self, p: Any, size: Any = None) -> Any:
        return _counts(self, "geometric", size, (p, "p", positive_probability))

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        rule = legacy_count if isinstance(self, np.random.RandomState) else count
        return _counts(self, "binomial", size, (p, "p", probability), (n, "n", rule))

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        is_legacy = isinstance(self, np.random.RandomState)
        alpha = checked_array(alpha, "alpha", positive if is_legacy else non_negative)
        if alpha.ndim != 1:
            raise NotImplementedError("alpha is not a vector")
        out, shape = rows_of(size, len(alpha), np.float64)
        for index in indices(shape):
            if not is_legacy and len(alpha) and alpha.max() < 0.1:
                _break_stick(self, alpha, out[index])
            else:
                _normalize_gammas(self, alpha, out[index])
        return out


def _normalize_gammas(rng: Any, alpha: Any, row: Any) -> None:
    total = np.float64(0)
    for i in range(dynamic(len(row))):
        store(row, sampler_of(type(rng), "standard_gamma")(rng, float(load(alpha, i))), i)
        total += load(row, i)
    for i in range(dynamic(len(row))):
        store(row, load(row, i) * (1.0 / total), i)


def _break_stick(rng: Any, alpha: Any, row: Any) -> None:
    """For concentrations so small that their gamma variates could all be zero."""
    rest = alpha[::-1].cumsum()[::-1]
    if load(rest, 0) > 0:
        stick = 1.0
        for i in range(dynamic(len(row) - 1)):
            share = _EXPORTED["beta"](rng, float(load(alpha, i)), float(load(rest, i + 1)))
            store(row, stick * share, i)
            stick *= 1.0 - share
            if load(rest, i + 1) == 0:
                break
        store(row, stick, len(row) - 1)
