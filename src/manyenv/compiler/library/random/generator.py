"""`np.random.Generator` and `default_rng`."""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import cast, indices, new
from manyenv.compiler.library.random import exported, sampling
from manyenv.compiler.library.random.arguments import (
    above_one,
    checked_array,
    count,
    draw,
    is_scalar,
    non_negative,
    positive,
    probability,
    real,
)
from manyenv.compiler.library.random.bit_generators import next32
from manyenv.compiler.library.random.callback import call_back, call_back_for
from manyenv.compiler.library.random.distributions import (
    Distributions,
    reals,
    rows_of,
    standard_uniform,
)
from manyenv.compiler.library.random.integers import integers, lemire
from manyenv.compiler.library.registry import methods_of, models, specialized, static

_normal32 = exported.sampler("standard_normal_f", np.float32)
_exponential32 = exported.sampler("standard_exponential_f", np.float32)
_vonmises = exported.sampler("vonmises")
_wald = exported.sampler("wald")
_zipf = exported.sampler("zipf", int)
# Compiled code that looks these up on the class gets their models.
_EXPONENTIAL, _GAMMA = np.random.Generator.standard_exponential, np.random.Generator.standard_gamma
_MULTINOMIAL = np.random.Generator.multinomial


@static
def _is_single(dtype: Any) -> Any:
    return {"f": True, "d": False}.get(np.dtype(dtype).char)


def _wants_float32(dtype: Any) -> Any:
    if _is_single(dtype) is None:
        raise NotImplementedError("the dtype is neither float32 nor float64")
    return _is_single(dtype)


def _uniform32(rng: Any) -> Any:
    return cast(next32(rng._bits_) >> 8, np.float32) * 2.0**-24


@methods_of(np.random.Generator)
class NumpyGenerator(Distributions):
    def __new__(cls, bit_generator: Any) -> Any:
        return new(cls, _bits_=bit_generator)

    @property
    def bit_generator(self: Any) -> Any:
        return self._bits_

    def spawn(self: Any, n_children: int) -> Any:
        return [type(self)(bits) for bits in self._bits_.spawn(n_children)]

    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        if _wants_float32(dtype):
            return draw(_uniform32, self, size, np.float32)
        return draw(standard_uniform, self, size, np.float64)

    def integers(
        self: Any,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        return integers(lemire, self._bits_, low, high, size, dtype, endpoint)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        return sampling.choice(self, a, size, replace, p, axis, shuffle)

    def shuffle(self: Any, x: Any, axis: int = 0) -> None:
        sampling.shuffle(self._bits_, x, axis)

    def permutation(self: Any, x: Any, axis: int = 0) -> Any:
        return sampling.permutation(self._bits_, x, axis)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Any:
        if _wants_float32(dtype):
            return draw(_normal32, self, size, np.float32)
        return reals(self, "standard_normal", size)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: Any = "zig"
    ) -> Any:
        if method != "zig":
            return call_back(_EXPONENTIAL, self, (size, dtype, method), {})
        if _wants_float32(dtype):
            return draw(_exponential32, self, size, np.float32)
        return reals(self, "standard_exponential", size)

    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = np.float64) -> Any:
        if _wants_float32(dtype):
            return call_back(_GAMMA, self, (shape, size, dtype), {})
        return reals(self, "standard_gamma", size, (shape, "shape", non_negative))

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        parameters = (mu, "mu", real), (kappa, "kappa", non_negative)
        return draw(_vonmises, self, size, np.float64, *parameters)

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        parameters = (mean, "mean", positive), (scale, "scale", positive)
        return draw(_wald, self, size, np.float64, *parameters)

    def zipf(self, a: Any, size: Any = None) -> Any:
        return draw(_zipf, self, size, np.int64, (a, "a", above_one))

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        p = checked_array(pvals, "pvals", probability)
        if p.ndim != 1 or not is_scalar(n):
            return call_back(_MULTINOMIAL, self, (n, pvals, size), {})
        if len(p) == 0:
            raise ValueError(
                "pvals must have at least 1 dimension and the last dimension of pvals must be "
                "greater than 0."
            )
        if sampling.compensated_sum(p, len(p) - 1) > 1.0 + 1e-12:
            raise ValueError("sum(pvals[:-1]) > 1.0")
        trials = count(n, "n", False)
        out, shape = rows_of(size, len(p), np.int64)
        for index in indices(shape):
            exported.multinomial(self, trials, out[index], p)
        return out

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        return {"_bits_": obj.bit_generator}

    @staticmethod
    def from_fields(cls: Any, fields: dict[str, Any], into: Any) -> Any:
        obj = cls.__new__(cls) if into is None else into
        np.random.Generator.__init__(obj, fields["_bits_"])
        return obj


call_back_for(
    NumpyGenerator,
    np.random.Generator,
    "bytes f hypergeometric logseries multivariate_hypergeometric multivariate_normal "
    "negative_binomial noncentral_chisquare noncentral_f permuted",
)


@models(np.random.default_rng)
@specialized
def default_rng(seed: Any = None) -> Any:
    if isinstance(seed, np.random.Generator):
        return seed
    if isinstance(seed, np.random.RandomState):
        raise NotImplementedError("what a `RandomState` gives depends on NumPy's version")
    if isinstance(seed, np.random.BitGenerator):
        return np.random.Generator(seed)
    return np.random.Generator(np.random.PCG64(seed))
