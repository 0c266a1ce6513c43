"""`rvs` of SciPy's distributions, on the generator that it is given or on the row's global one."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import constants, is_constant, row_generator, unrolled
from manyenv.compiler.library.random.arguments import is_scalar
from manyenv.compiler.library.random.callback import call_back
from manyenv.compiler.library.random.random_state import GLOBAL
from manyenv.compiler.library.registry import models, static


def _whole(number: Any) -> Any:
    return number == np.floor(number)


def _randint(rng: Any, size: Any, low: Any, high: Any) -> Any:
    if isinstance(rng, np.random.Generator):
        return rng.integers(low, high, size)
    return rng.randint(low, high, size)


# By the name of its class: whether the shape parameters are valid, and the draw that SciPy makes.
_NATIVE: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "norm_gen": (lambda: True, lambda rng, size: rng.standard_normal(size)),
    "uniform_gen": (lambda: True, lambda rng, size: rng.uniform(0.0, 1.0, size)),
    "expon_gen": (lambda: True, lambda rng, size: rng.standard_exponential(size)),
    "laplace_gen": (lambda: True, lambda rng, size: rng.laplace(0, 1, size)),
    "gamma_gen": (lambda a: a > 0, lambda rng, size, a: rng.standard_gamma(a, size)),
    "beta_gen": (lambda a, b: a > 0 and b > 0, lambda rng, size, a, b: rng.beta(a, b, size)),
    "lognorm_gen": (lambda s: s > 0, lambda rng, size, s: np.exp(s * rng.standard_normal(size))),
    "triang_gen": (lambda c: 0 <= c <= 1, lambda rng, size, c: rng.triangular(0, c, 1, size)),
    "poisson_gen": (lambda mu: mu >= 0, lambda rng, size, mu: rng.poisson(mu, size)),
    "geom_gen": (lambda p: 0 < p <= 1, lambda rng, size, p: rng.geometric(p, size)),
    "bernoulli_gen": (lambda p: 0 <= p <= 1, lambda rng, size, p: rng.binomial(1, p, size)),
    "binom_gen": (
        lambda n, p: n >= 0 and _whole(n) and 0 <= p <= 1,
        lambda rng, size, n, p: rng.binomial(n, p, size),
    ),
    "randint_gen": (lambda low, high: high > low and _whole(low) and _whole(high), _randint),
}
_MODULE = "scipy.stats._distn_infrastructure"


@static
def _native(distribution: Any) -> Any:
    cls = type(distribution)
    return _NATIVE.get(cls.__name__) if cls.__module__.startswith("scipy.stats.") else None


@static
def _uses_global_generator(distribution: Any) -> bool:
    return distribution.random_state is GLOBAL


@static
def _parse(distribution: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The shape parameters, the location, the scale (None if it is discrete) and the size."""
    parser = distribution._parse_args_rvs  # noqa: SLF001
    bound = inspect.signature(parser).bind(*args, **kwargs)
    bound.apply_defaults()
    given = dict(bound.arguments)
    loc, scale, size = given.pop("loc"), given.pop("scale", None), given.pop("size")
    return tuple(given.values()), loc, scale, size


@static
def _domain_error(distribution: Any) -> str:
    return (
        "Domain error in arguments. The `scale` parameter must be positive for all distributions, "
        "and many distributions have restrictions on shape parameters. Please see the "
        f"`scipy.stats.{distribution.name}` documentation for details."
    )


@static
def _unfrozen(frozen: Any) -> Any:
    return frozen.dist, frozen.args, tuple(frozen.kwds.items())


def _require_constant(distribution: Any) -> None:
    if not is_constant(distribution):
        raise NotImplementedError(
            "the distribution differs from env to env; keep its parameters, and pass them to `rvs`"
        )


def _generator_for(distribution: Any, random_state: Any) -> Any:
    if random_state is None and not _uses_global_generator(distribution):
        raise NotImplementedError("the distribution holds a generator; pass it as `random_state=`")
    if random_state is None or random_state is np.random:
        return row_generator(GLOBAL)
    if isinstance(random_state, int | np.integer):
        return np.random.RandomState(random_state)
    return random_state


def rvs(rng: Any, distribution: Any, /, *args: Any, **kwargs: Any) -> Any:
    return distribution.rvs(*args, random_state=rng, **kwargs)


def _draw(distribution: Any, rng: Any, args: Any, kwargs: Any) -> Any:
    native = _native(distribution)
    if native is None:
        return call_back(rvs, rng, (distribution, *args), kwargs)
    shapes, loc, scale, size = _parse(distribution, *args, **kwargs)
    for parameter in unrolled((*shapes, loc, scale)):
        # With arrays or float32, SciPy's broadcasting and NumPy's promotion come in.
        if not is_scalar(parameter) or isinstance(parameter, np.float32):
            return call_back(rvs, rng, (distribution, *args), kwargs)
    is_valid, sampler = native
    if not is_valid(*shapes) or not (scale is None or scale >= 0):
        raise ValueError(_domain_error(distribution))
    if scale is None:
        counts = sampler(rng, size, *shapes) + loc
        return int(counts) if size is None else counts.astype(np.int64)
    if scale == 0:
        return np.float64(loc) if size is None else np.full(size, float(loc))
    return sampler(rng, size, *shapes) * np.float64(scale) + loc


@models(f"{_MODULE}:rv_generic.rvs", f"{_MODULE}:rv_discrete.rvs")
def _rvs(self: Any, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
    for distribution in constants(self):
        _require_constant(distribution)
        return _draw(distribution, _generator_for(distribution, random_state), args, kwargs)


@models(f"{_MODULE}:rv_frozen.rvs")
def _frozen_rvs(self: Any, size: Any = None, random_state: Any = None) -> Any:
    for frozen in constants(self):
        _require_constant(frozen)
        distribution, args, keywords = _unfrozen(frozen)
        rng = _generator_for(distribution, random_state)
        return _draw(distribution, rng, args, {**dict(keywords), "size": size})


@models("scipy.stats._multivariate:multivariate_normal_gen.rvs")
def _multivariate_rvs(self: Any, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
    return call_back(rvs, _generator_for(self, random_state), (self, *args), kwargs)
