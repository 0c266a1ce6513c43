"""The C base of `random.Random`. The evaluator reads the rest of that class as it is."""

import _random
from typing import Any

import numpy as np

from manyenv.compiler.abi import WIDE_BITS
from manyenv.compiler.library.primitives import (
    allocate,
    cast,
    is_constant,
    load,
    new,
    store,
    unrolled,
    widened,
)
from manyenv.compiler.library.random import mersenne_twister
from manyenv.compiler.library.random.bit_generators import twister32, twister_double
from manyenv.compiler.library.random.mersenne_twister import KEY_WORDS, STATE_WORDS
from manyenv.compiler.library.random.seed_sequence import system_entropy, words_of
from manyenv.compiler.library.registry import methods_of, outlined, specialized


@outlined
def _random_bits(state: Any, k: int) -> Any:
    if k <= 0:
        if k < 0:
            raise ValueError("number of bits must be non-negative")
        return 0
    low = cast(twister32(state), int)
    if k <= 32:
        return low >> 32 - k
    if k > 63:
        raise OverflowError("compiled code cannot hold an int of more than 64 bits")
    return cast(twister32(state), int) >> 64 - k << 32 | low


@methods_of(_random.Random)
class Random:
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return new(cls, _state_=allocate((STATE_WORDS,), np.uint32, True))

    @specialized
    def seed(self: Any, n: Any = None) -> None:
        if n is None:
            n = system_entropy()
        elif not isinstance(n, int):
            n = cast(hash(n), np.uint64)
        mersenne_twister.seed_with_words(self._state_, words_of(abs(n)))

    def random(self: Any) -> Any:
        return twister_double(self._state_)

    def getrandbits(self: Any, k: int) -> Any:
        if is_constant(k) and k > 63:
            if k >= WIDE_BITS:
                raise NotImplementedError(f"the result may not fit in {WIDE_BITS} bits")
            number = widened(0)
            for start in unrolled(range(0, k, 32)):
                number |= widened(_random_bits(self._state_, min(k - start, 32))) << start
            return number & 2**k - 1
        return _random_bits(self._state_, int(k))

    def getstate(self: Any) -> Any:
        return tuple([cast(load(self._state_, i), int) for i in range(STATE_WORDS)])

    def setstate(self: Any, state: Any) -> None:
        if len(state) != STATE_WORDS:
            raise ValueError("state vector is the wrong size")
        if not 0 <= state[KEY_WORDS] <= KEY_WORDS:
            raise ValueError("invalid state")
        for i in range(STATE_WORDS):
            store(self._state_, state[i], i)

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        return {"_state_": np.array(_random.Random.getstate(obj), np.uint32)}

    @staticmethod
    def from_fields(cls: Any, fields: dict[str, Any], into: Any) -> Any:
        obj = cls.__new__(cls) if into is None else into
        _random.Random.setstate(obj, tuple(fields["_state_"].tolist()))
        return obj
