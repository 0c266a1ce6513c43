"""The `BitGenerator` classes, and the raw draws that every distribution is made from."""

import ctypes
from typing import Any

import numpy as np

from manyenv.compiler.library.objects import capsule_pointer
from manyenv.compiler.library.primitives import allocate, new
from manyenv.compiler.library.random import mersenne_twister
from manyenv.compiler.library.random.algorithms import ALGORITHMS, Algorithm
from manyenv.compiler.library.registry import methods_of, outlined, specialized, static
from manyenv.core.numpy_versions import set_bit_generator


@static
def algorithm_of(cls: type) -> Algorithm:
    for base in cls.__mro__:
        if base in ALGORITHMS:
            return ALGORITHMS[base]
    raise NotImplementedError(f"{cls.__name__} does not compile, but PCG64, SFC64 and MT19937 do")


@outlined
def twister32(state: Any) -> Any:
    return mersenne_twister.next32(state)


def twister_double(state: Any) -> Any:
    return mersenne_twister.to_double(twister32(state), twister32(state))


@outlined
@specialized
def next32(bits: Any) -> Any:
    if issubclass(type(bits), np.random.MT19937):
        return twister32(bits._state_)
    return algorithm_of(type(bits)).next32(bits._state_)


@outlined
@specialized
def next64(bits: Any) -> Any:
    return algorithm_of(type(bits)).next64(bits._state_)


@outlined
@specialized
def next_double(bits: Any) -> Any:
    if issubclass(type(bits), np.random.MT19937):
        return twister_double(bits._state_)
    return algorithm_of(type(bits)).next_double(bits._state_)


@outlined
def _seed(cls: type, state: Any, sequence: Any) -> None:
    algorithm_of(cls).seed(state, sequence)


def _twister_words(bits: Any) -> Any:
    """Its `state` takes longer than most envs take to build. In C it is the key, then the place."""
    state = ctypes.c_void_p.from_address(capsule_pointer(bits.capsule)).value or 0
    data = ctypes.string_at(state, 4 * mersenne_twister.STATE_WORDS)
    return np.frombuffer(data, np.uint32).copy()


@methods_of(*ALGORITHMS)
class BitGenerator:
    def __new__(cls, seed: Any = None) -> Any:
        if not isinstance(seed, np.random.SeedSequence):
            seed = np.random.SeedSequence(seed)
        algorithm = algorithm_of(cls)
        state = allocate((algorithm.words,), algorithm.dtype, True)
        _seed(cls, state, seed)
        return new(cls, _state_=state, _seed_seq_=seed)

    @property
    def seed_seq(self: Any) -> Any:
        return self._seed_seq_

    def spawn(self: Any, n_children: int) -> Any:
        sequence = self._seed_seq_
        if sequence is None:
            raise TypeError("The underlying SeedSequence does not implement spawning.")
        return [type(self)(child) for child in sequence.spawn(n_children)]

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        algorithm = algorithm_of(type(obj))
        if type(obj) is np.random.MT19937:
            return {"_state_": _twister_words(obj), "_seed_seq_": obj.seed_seq}
        state: Any = np.array(algorithm.to_words(obj.state), algorithm.dtype)
        return {"_state_": state, "_seed_seq_": obj.seed_seq}

    @staticmethod
    def from_fields(cls: Any, fields: dict[str, Any], into: Any) -> Any:
        obj = cls(0) if into is None else into
        state = {"bit_generator": cls.__name__, **algorithm_of(cls).from_words(fields["_state_"])}
        set_bit_generator(obj, state, fields["_seed_seq_"])
        return obj
