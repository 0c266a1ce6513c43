"""Draws that have no model run in Python, on a copy of the state that is then taken back."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import call_out, dynamic, load, store
from manyenv.compiler.library.random.bit_generators import BitGenerator, algorithm_of
from manyenv.compiler.library.registry import specialized, static


@static
@functools.cache
def _in_python(function: Callable[..., Any], cls: Any, bits_class: Any) -> Callable[..., Any]:
    def draw(words: Any, has_gauss: int, gauss: float, /, *args: Any, **kwargs: Any) -> Any:
        bits = BitGenerator.from_fields(bits_class, {"_state_": words, "_seed_seq_": None}, None)
        if not words.any():
            # Only the compiler's sample of a state is all zeros, from which a draw may never end.
            bits = bits_class(0)
        rng = cls(bits)
        if isinstance(rng, np.random.RandomState):
            rng.set_state({**bits.state, "has_gauss": has_gauss, "gauss": gauss})
        result = function(rng, *args, **kwargs)
        if isinstance(rng, np.random.RandomState):
            after = rng.get_state(legacy=False)
            has_gauss, gauss = after["has_gauss"], after["gauss"]
        return result, BitGenerator.to_fields(bits)["_state_"], has_gauss, gauss

    draw.__name__, draw.__qualname__ = function.__name__, function.__qualname__
    return draw


@specialized
def call_back(function: Callable[..., Any], rng: Any, args: Any, kwargs: Any) -> Any:
    """`function(rng, *args, **kwargs)`, for a function that changes nothing but the generator."""
    algorithm_of(type(rng._bits_))
    state, is_legacy = rng._bits_._state_, isinstance(rng, np.random.RandomState)
    spare = (rng._has_gauss_, rng._gauss_) if is_legacy else (0, 0.0)
    draw = _in_python(function, type(rng), type(rng._bits_))  # type: ignore[arg-type]
    result, words, has_gauss, gauss = call_out(draw, state, *spare, *args, **kwargs)
    for i in range(dynamic(len(state))):
        store(state, load(words, i), i)
    if is_legacy:
        rng._has_gauss_, rng._gauss_ = has_gauss, gauss
    return result


def called_back(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            raise NotImplementedError("`out` is not supported")
        return call_back(function, self, args, kwargs)

    return method


def call_back_for(model: type, real: type, names: str) -> None:
    for name in names.split():
        setattr(model, name, called_back(getattr(real, name)))
