"""Calls of the samplers that NumPy exports from C, on a `bitgen_t` over the row's state."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    array_at,
    c_call,
    c_function,
    host_value,
    store,
)
from manyenv.compiler.library.random.bit_generators import algorithm_of
from manyenv.compiler.library.registry import outlined, specialized, static

_BINOMIAL_WORDS = 32  # Room for `binomial_t`, a cache that may start empty.


def _address(name: str) -> int:
    library = ctypes.CDLL(np.random._generator.__file__)  # noqa: SLF001
    return ctypes.cast(library[f"random_{name}"], ctypes.c_void_p).value or 0


@static
@functools.cache
def _callbacks(cls: type) -> tuple[Callable[[int], Any], ...]:
    algorithm = algorithm_of(cls)
    shape, dtype = (algorithm.words,), algorithm.dtype

    def at_address(function: Callable[[Any], Any]) -> Callable[[int], Any]:
        def callback(address: int) -> Any:
            return function(array_at(address, shape, dtype))

        return callback

    return tuple(map(at_address, (algorithm.next64, algorithm.next32, algorithm.next_double)))


@specialized
def call(bits: Any, name: str, result: Any, arguments: Any) -> Any:
    next64, next32, next_double = _callbacks(type(bits))  # type: ignore[arg-type]
    bitgen = allocate((5,), np.int64)
    store(bitgen, address_of(bits._state_, True), 0)
    store(bitgen, c_function(next64, np.uint64, int), 1)
    store(bitgen, c_function(next32, np.uint32, int), 2)
    store(bitgen, c_function(next_double, float, int), 3)
    store(bitgen, 0, 4)  # No sampler asks for raw words.
    return c_call(host_value(_address, name), result, address_of(bitgen), *arguments)


@outlined
def _sample(bits: Any, name: str, result: Any, arguments: Any) -> Any:
    return call(bits, name, result, arguments)


def sampler(name: str, result: Any = float) -> Callable[..., Any]:
    def sample(rng: Any, *arguments: Any) -> Any:
        return _sample(rng._bits_, name, result, arguments)

    return sample


@outlined
def binomial(rng: Any, p: float, n: int) -> Any:
    cache = allocate((_BINOMIAL_WORDS,), np.int64, True)
    return call(rng._bits_, "binomial", int, (p, n, address_of(cache, True)))


@outlined
def multinomial(rng: Any, n: int, counts: Any, p: Any) -> None:
    """`counts` and `p` are rows without gaps, and `counts` is zeroed."""
    cache = allocate((_BINOMIAL_WORDS,), np.int64, True)
    arguments = n, address_of(counts, True), address_of(p), len(p), address_of(cache, True)
    call(rng._bits_, "multinomial", None, arguments)
