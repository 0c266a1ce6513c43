"""The samplers of `RandomState`, whose streams NumPy has frozen and does not export.

The order of each floating-point operation is part of the stream.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import c_call, cast, intrinsic
from manyenv.compiler.library.random import exported
from manyenv.compiler.library.random.arguments import LARGEST_LONG
from manyenv.compiler.library.random.bit_generators import next_double
from manyenv.compiler.library.registry import outlined

_geometric_search = exported.sampler("geometric_search", int)


# C's functions, which give infinity or NaN where those of `math` raise.


def _log(x: float) -> Any:
    return c_call("log", float, x)


def _exp(x: float) -> Any:
    return c_call("exp", float, x)


def _pow(x: float, y: float) -> Any:
    return c_call("pow", float, x, y)


def _sqrt(x: float) -> Any:
    return intrinsic("sqrt", x)


def _floor(x: float) -> Any:
    return cast(intrinsic("floor", x), int)


def _divide(x: float, y: float) -> Any:
    return cast(cast(x, np.float64) / y, float)


@outlined
def standard_normal(rng: Any) -> Any:
    """Marsaglia's polar method, which makes two at a time."""
    if rng._has_gauss_:
        kept = rng._gauss_
        rng._has_gauss_, rng._gauss_ = 0, 0.0
        return kept
    while True:
        x, y = 2.0 * next_double(rng._bits_) - 1.0, 2.0 * next_double(rng._bits_) - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            factor = _sqrt(-2.0 * _log(square) / square)
            rng._has_gauss_, rng._gauss_ = 1, factor * x
            return factor * y


def standard_exponential(rng: Any) -> Any:
    return -_log(1.0 - next_double(rng._bits_))


@outlined
def standard_gamma(rng: Any, shape: float) -> Any:
    if shape == 1.0:
        return standard_exponential(rng)
    if shape == 0.0:
        return 0.0
    while shape < 1.0:
        u, limit = next_double(rng._bits_), standard_exponential(rng)
        if u > 1.0 - shape:
            tail = -_log((1.0 - u) / shape)
            u, limit = 1.0 - shape + shape * tail, limit + tail
        if (x := _pow(u, 1.0 / shape)) <= limit:
            return x
    # Marsaglia and Tsang's method.
    b = shape - 1.0 / 3.0
    c = 1.0 / _sqrt(9.0 * b)
    while True:
        x = standard_normal(rng)
        v = 1.0 + c * x
        if v <= 0.0:
            continue
        v, u = v * v * v, next_double(rng._bits_)
        if u < 1.0 - 0.0331 * (x * x) * (x * x) or _log(u) < 0.5 * x * x + b * (1.0 - v + _log(v)):
            return b * v
        if shape != shape:
            return shape


def normal(rng: Any, loc: float, scale: float) -> Any:
    return loc + scale * standard_normal(rng)


def lognormal(rng: Any, mean: float, sigma: float) -> Any:
    return _exp(normal(rng, mean, sigma))


def exponential(rng: Any, scale: float) -> Any:
    return scale * standard_exponential(rng)


def gamma(rng: Any, shape: float, scale: float) -> Any:
    return scale * standard_gamma(rng, shape)


def chisquare(rng: Any, df: float) -> Any:
    return 2.0 * standard_gamma(rng, df / 2.0)


def pareto(rng: Any, a: float) -> Any:
    return _exp(standard_exponential(rng) / a) - 1.0


def weibull(rng: Any, a: float) -> Any:
    return _pow(standard_exponential(rng), 1.0 / a) if a else 0.0


def power(rng: Any, a: float) -> Any:
    return _pow(1.0 - _exp(-standard_exponential(rng)), 1.0 / a)


def rayleigh(rng: Any, scale: float) -> Any:
    return scale * _sqrt(-2.0 * c_call("log1p", float, -next_double(rng._bits_)))


def standard_cauchy(rng: Any) -> Any:
    return _divide(standard_normal(rng), standard_normal(rng))


def standard_t(rng: Any, df: float) -> Any:
    return _divide(_sqrt(df / 2.0) * standard_normal(rng), _sqrt(standard_gamma(rng, df / 2.0)))


@outlined
def beta(rng: Any, a: float, b: float) -> Any:
    while a <= 1.0 and b <= 1.0:
        # Jöhnk's method, in logarithms if both powers underflow.
        u, v = next_double(rng._bits_), next_double(rng._bits_)
        x, y = _pow(u, 1.0 / a), _pow(v, 1.0 / b)
        if x + y == 0.0:
            x, y = _log(u) / a, _log(v) / b
            larger = x if x > y else y
            x, y = x - larger, y - larger
            return _exp(x - _log(_exp(x) + _exp(y)))
        if x + y <= 1.0:
            return x / (x + y)
    x = standard_gamma(rng, a)
    return _divide(x, x + standard_gamma(rng, b))


@outlined
def geometric(rng: Any, p: float) -> Any:
    if p >= 1.0 / 3.0:
        return _geometric_search(rng, p)
    trials = _divide(c_call("log1p", float, -next_double(rng._bits_)), _log(1.0 - p))
    count = cast(intrinsic("ceil", trials), int)
    # That is what x86 makes of a float that is too large for a `long`.
    return count if count <= LARGEST_LONG else -LARGEST_LONG - 1


@outlined
def binomial(rng: Any, p: float, n: int) -> Any:
    rarer = p if p <= 0.5 else 1.0 - p
    if rarer * n <= 30.0:
        successes = _binomial_by_inversion(rng._bits_, n, rarer)
    else:
        successes = _binomial_by_rejection(rng._bits_, n, rarer)
    return successes if p <= 0.5 else n - successes


def _binomial_by_inversion(bits: Any, n: int, p: float) -> int:
    q, mean = 1.0 - p, n * p
    bound = mean + 10.0 * _sqrt(mean * q + 1.0)
    while True:
        x, mass, u = 0, _exp(n * _log(q)), next_double(bits)
        while x <= n and x <= bound:
            if u <= mass:
                return x
            x += 1
            u, mass = u - mass, (n - x + 1) * p * mass / (x * q)


def _stirling_error(x: float) -> float:
    square = x * x
    series = 13680.0 - (462.0 - (132.0 - (99.0 - 140.0 / square) / square) / square) / square
    return series / x / 166320.0


def _binomial_by_rejection(bits: Any, n: int, p: float) -> Any:
    """Kachitvichyanukul and Schmeiser's BTPE: a triangle, two parallelograms and two tails."""
    q, peak = 1.0 - p, n * p + p
    mode, variance = _floor(peak), n * p * q
    triangle = _floor(2.195 * _sqrt(variance) - 4.6 * q) + 0.5
    middle, height = mode + 0.5, 0.134 + 20.5 / (15.3 + mode)
    left, right = middle - triangle, middle + triangle
    a, b = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    left_rate, right_rate = a * (1.0 + a / 2.0), b * (1.0 + b / 2.0)
    sides = triangle * (1.0 + 2.0 * height)
    left_tail = sides + height / left_rate
    while True:
        u, v = next_double(bits) * (left_tail + height / right_rate), next_double(bits)
        if u <= triangle:
            return _floor(middle - triangle * v + u)
        if u <= sides:
            x = left + (u - triangle) / height
            y, v = _floor(x), v * height + 1.0 - abs(mode - x + 0.5) / triangle
            if v > 1.0:
                continue
        elif v == 0.0:
            continue
        elif u <= left_tail:
            y, v = _floor(left + _log(v) / left_rate), v * (u - sides) * left_rate
        else:
            y, v = _floor(right - _log(v) / right_rate), v * (u - left_tail) * right_rate
        if 0 <= y <= n and _is_under_binomial(n, p, mode, y, v):
            return y


def _is_under_binomial(n: int, p: float, mode: int, y: int, v: float) -> Any:
    q, k = 1.0 - p, abs(y - mode)
    variance = n * p * q
    if not 20 < k < variance / 2.0 - 1.0:
        odds, ratio = p / q, 1.0
        for i in range(mode + 1, y + 1):
            ratio *= odds * (n + 1) / i - odds
        for i in range(y + 1, mode + 1):
            ratio /= odds * (n + 1) / i - odds
        return v <= ratio
    margin = k / variance * ((k * (k / 3.0 + 0.625) + 0.16666666666666666) / variance + 0.5)
    estimate, level = -k * k / (2.0 * variance), _log(v)
    if level < estimate - margin or level > estimate + margin:
        return level < estimate
    x, f, z, w = y + 1.0, mode + 1.0, n + 1.0 - mode, n - y + 1.0
    exact = (mode + 0.5) * _log(f / x) + (n - mode + 0.5) * _log(z / w)
    exact += (y - mode) * _log(w * p / (x * q))
    for term in (f, z, x, w):
        exact += _stirling_error(term)
    return not level > exact
