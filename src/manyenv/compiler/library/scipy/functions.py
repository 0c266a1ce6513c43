"""The small functions of SciPy that envs call at every step."""

import importlib
import math
from typing import Any

import numpy as np

from manyenv.compiler.library.objects import capsule_pointer
from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    c_call,
    cases,
    host_value,
    is_constant,
    store,
)
from manyenv.compiler.library.registry import models, specialized, static

_DISTANCE, _STATS = "scipy.spatial.distance", "scipy.stats._distn_infrastructure"
_PRECISE = (int, float, np.int64, np.float64)
_ROOT_OF_TAU = np.float64(math.sqrt(math.tau))


@models("scipy.special._logsumexp:softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    for values in cases(np.asarray(x)):
        powers = np.exp(values - values.max(axis=axis, keepdims=True))
        return powers / powers.sum(axis=axis, keepdims=True)


def _difference(u: Any, v: Any) -> Any:
    first, second = np.asarray(u), np.asarray(v)
    if first.ndim != 1 or second.ndim != 1:
        raise ValueError("Input vector should be 1-D.")
    return first - second


@models(f"{_DISTANCE}:cityblock")
def cityblock(u: Any, v: Any) -> Any:
    return abs(_difference(u, v)).sum()


def _blas_address(name: str) -> int:
    return capsule_pointer(importlib.import_module("scipy.linalg.cython_blas").__pyx_capi__[name])


@models(f"{_DISTANCE}:euclidean")
def euclidean(u: Any, v: Any) -> Any:
    """SciPy's own BLAS gives the length, which rounds otherwise than NumPy's."""
    for gap in cases(_difference(u, v)):
        if gap.dtype.kind != "f" or len(gap) == 0:
            return np.linalg.norm(gap)
        if not np.isfinite(gap).all():
            raise ValueError("array must not contain infs or NaNs")
        counts = allocate((2,), np.int32)
        store(counts, len(gap), 0)
        store(counts, 1, 1)
        function = host_value(_blas_address, "dnrm2" if gap.dtype == np.float64 else "snrm2")
        at = address_of(counts)
        return float(c_call(function, gap.dtype.type, at, address_of(gap), at + 4))


@static
def _normal_parameters(distribution: Any, /, *args: Any, **kwargs: Any) -> Any:
    if hasattr(distribution, "dist"):
        distribution, args, kwargs = distribution.dist, distribution.args, distribution.kwds
    cls = type(distribution)
    if (cls.__module__, cls.__name__) != ("scipy.stats._continuous_distns", "norm_gen"):
        raise NotImplementedError("this distribution")
    return (lambda loc=0, scale=1: (loc, scale))(*args, **kwargs)


@static
def _ndtr() -> Any:
    return importlib.import_module("scipy.special").ndtr


@specialized
def _normal(is_density: bool, x: Any, loc: Any, scale: Any) -> Any:
    is_scalar = type(x) in _PRECISE or type(x) is np.float32
    if not (is_scalar and type(loc) in _PRECISE and type(scale) in _PRECISE):
        raise NotImplementedError("arguments that are not plain numbers")
    if not scale > 0:
        return np.float64(np.nan)
    z = ((np.float64(x) if type(x) is np.float32 else x) - loc) / np.float64(scale)
    return np.exp(-(z * z) / 2.0) / _ROOT_OF_TAU / scale if is_density else _ndtr()(z)


def _model_normal(method: str) -> None:
    @models(f"{_STATS}:rv_continuous.{method}", f"{_STATS}:{_FROZEN[method]}.{method}")
    def model(self: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_constant(self):
            raise NotImplementedError("a distribution that differs from env to env")
        return _normal(method == "pdf", x, *_normal_parameters(self, *args, **kwargs))


_FROZEN = {"pdf": "rv_continuous_frozen", "cdf": "rv_frozen"}
for _method in _FROZEN:
    _model_normal(_method)
