"""NumPy's bit generators, as functions of an array of state words."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.primitives import cast, dynamic, load, multiply_high, store
from manyenv.compiler.library.random import mersenne_twister
from manyenv.compiler.library.random.seed_sequence import expand, expand_wide

# A 64-bit generator has four words of its own, and keeps half of a draw for the next 32-bit one.
_HAS_HALF, _HALF = 4, 5
_PCG_HIGH, _PCG_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
_DXSM_MULTIPLIER = np.uint64(0xDA942042E4DD58B5)


class Algorithm(NamedTuple):
    dtype: type
    words: int
    seed: Callable[[Any, Any], None]
    next64: Callable[[Any], Any]
    next32: Callable[[Any], Any]
    next_double: Callable[[Any], Any]
    # These two run in Python: between the words and a real generator's `state`.
    to_words: Callable[[Any], Any]
    from_words: Callable[[Any], dict[str, Any]]


def _advance(state: Any, by_high: Any, by_low: Any) -> Any:
    """One step of a 128-bit linear congruence. The words are state and increment, high first."""
    high, low = load(state, 0), load(state, 1)
    high = high * by_low + low * by_high + multiply_high(low, by_low) + load(state, 2)
    product = low * by_low
    low = product + load(state, 3)
    high += cast(low < product, np.uint64)
    store(state, high, 0)
    store(state, low, 1)
    return high, low


def _pcg64(state: Any) -> Any:
    high, low = _advance(state, _PCG_HIGH, _PCG_LOW)
    folded, turn = high ^ low, high >> 58
    return folded >> turn | folded << (64 - turn & 63)


def _pcg64_dxsm(state: Any) -> Any:
    high, low = load(state, 0), load(state, 1)
    _advance(state, np.uint64(0), _DXSM_MULTIPLIER)
    high = (high ^ high >> 32) * _DXSM_MULTIPLIER
    return (high ^ high >> 48) * (low | 1)


def _seed_pcg64(state: Any, sequence: Any) -> None:
    expand_wide(sequence, 4, state)
    high, low = load(state, 2) << 1 | load(state, 3) >> 63, load(state, 3) << 1 | 1
    store(state, high, 2)
    store(state, low, 3)
    total = load(state, 1) + low
    store(state, load(state, 0) + high + cast(total < low, np.uint64), 0)
    store(state, total, 1)
    _advance(state, _PCG_HIGH, _PCG_LOW)


def _sfc64(state: Any) -> Any:
    a, b, c, counter = load(state, 0), load(state, 1), load(state, 2), load(state, 3)
    result = a + b + counter
    store(state, b ^ b >> 11, 0)
    store(state, c + (c << 3), 1)
    store(state, (c << 24 | c >> 40) + result, 2)
    store(state, counter + 1, 3)
    return result


def _seed_sfc64(state: Any, sequence: Any) -> None:
    expand_wide(sequence, 3, state)
    store(state, 1, 3)
    for _ in range(dynamic(12)):
        _sfc64(state)


def _wide(
    next64: Callable[[Any], Any],
    seed: Callable[[Any, Any], None],
    own_words: Callable[[Any], Any],
    own_state: Callable[[list[int]], dict[str, Any]],
) -> Algorithm:
    def next32(state: Any) -> Any:
        if load(state, _HAS_HALF):
            store(state, 0, _HAS_HALF)
            return cast(load(state, _HALF), np.uint32)
        draw = next64(state)
        store(state, 1, _HAS_HALF)
        store(state, draw >> 32, _HALF)
        return cast(draw, np.uint32)

    def next_double(state: Any) -> Any:
        return cast(cast(next64(state) >> 11, int), float) * 2.0**-53

    def to_words(state: Any) -> list[int]:
        return [*own_words(state["state"]), state["has_uint32"], state["uinteger"]]

    def from_words(words: Any) -> dict[str, Any]:
        *own, has_half, half = words.tolist()
        return {"state": own_state(own), "has_uint32": has_half, "uinteger": half}

    return Algorithm(np.uint64, 6, seed, next64, next32, next_double, to_words, from_words)


def _pcg_words(state: Any) -> Any:
    return *divmod(state["state"], 2**64), *divmod(state["inc"], 2**64)


def _pcg_state(words: list[int]) -> dict[str, Any]:
    return {"state": words[0] << 64 | words[1], "inc": words[2] << 64 | words[3]}


def _seed_twister(state: Any, sequence: Any) -> None:
    expand(sequence, state)
    store(state, 0x80000000, 0)
    store(state, mersenne_twister.KEY_WORDS - 1, mersenne_twister.POSITION)


def _twister64(state: Any) -> Any:
    return cast(mersenne_twister.next32(state), np.uint64) << 32 | mersenne_twister.next32(state)


def _twister_double(state: Any) -> Any:
    first = mersenne_twister.next32(state)
    return mersenne_twister.to_double(first, mersenne_twister.next32(state))


ALGORITHMS: dict[type, Algorithm] = {
    np.random.PCG64: _wide(_pcg64, _seed_pcg64, _pcg_words, _pcg_state),
    np.random.PCG64DXSM: _wide(_pcg64_dxsm, _seed_pcg64, _pcg_words, _pcg_state),
    np.random.SFC64: _wide(
        _sfc64,
        _seed_sfc64,
        lambda state: state["state"].tolist(),
        lambda words: {"state": np.array(words, np.uint64)},
    ),
    np.random.MT19937: Algorithm(
        np.uint32,
        mersenne_twister.STATE_WORDS,
        _seed_twister,
        _twister64,
        mersenne_twister.next32,
        _twister_double,
        lambda state: np.append(state["state"]["key"], state["state"]["pos"]),
        lambda words: {"state": {"key": words[:-1].tolist(), "pos": int(words[-1])}},
    ),
}
