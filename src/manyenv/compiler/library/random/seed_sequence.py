"""`np.random.SeedSequence`: the hash that spreads a seed over a generator's state."""

import sys
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.abi import INT_MAX
from manyenv.compiler.library.primitives import (
    abort,
    address_of,
    allocate,
    c_call,
    cast,
    constant_array,
    dynamic,
    is_choice,
    is_constant,
    is_wide,
    load,
    lookup,
    new,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import methods_of, outlined, specialized

POOL_SIZE = 4
_IS_WINDOWS = sys.platform == "win32"
_FIRST_MIXING_KEY, _FIRST_OUTPUT_KEY = np.uint32(0x43B0D7E5), np.uint32(0x8B51F9DD)


class _WideSeed(NamedTuple):
    """The words of a seed such as NumPy draws for itself, which give the same pool as the seed.

    As an int it would be a constant of the program, and no two pools could share one.
    """

    lowest: np.uint32
    low: np.uint32
    high: np.uint32
    highest: np.uint32


@outlined
def system_entropy() -> Any:
    """A seed from the operating system. It has 63 bits, so that it is an ordinary int."""
    buffer = allocate((1,), np.uint64)
    start = address_of(buffer, True)
    if _IS_WINDOWS:
        failed = c_call("rand_s", np.int32, start) | c_call("rand_s", np.int32, start + 4)
    else:
        failed = c_call("getentropy", np.int32, start, 8)
    if failed:
        raise OSError("the operating system gave no entropy")
    return cast(load(buffer, 0) >> 1, int)


def _constant_words(number: int) -> Any:
    count = max(1, -(-number.bit_length() // 32))
    return np.frombuffer(number.to_bytes(4 * count, "little"), "<u4").copy()


@specialized
def words_of(entropy: Any) -> Any:
    """The 32-bit words of an integer, lowest first, or those of each integer in a sequence."""
    if isinstance(entropy, int | np.integer):
        if entropy < 0:
            raise ValueError("expected non-negative integer")
        if is_constant(entropy):
            return constant_array(_constant_words, int(entropy))
        if is_choice(entropy):  # Beyond 64 bits, as from a sequence that was given no seed.
            return lookup(_constant_words, entropy)
        if is_wide(entropy):
            return _split_wide(entropy)
        return _split(cast(entropy, np.uint64))
    if not isinstance(entropy, list | tuple | range | np.ndarray):
        raise TypeError(f"SeedSequence expects int or sequence of ints for entropy not {entropy}")
    words = allocate((dynamic(0),), np.uint32)
    for item in entropy:
        if isinstance(item, float | np.floating):
            raise TypeError("seed must be integer")
        words = _joined(words, len(words), words_of(item))
    return words


def _split(number: Any) -> Any:
    words = allocate((2 if number >> 32 else 1,), np.uint32)
    store(words, number >> 32, len(words) - 1)
    store(words, number, 0)
    return words


def _split_wide(number: Any) -> Any:
    words = allocate((max((number.bit_length() + 31) // 32, 1),), np.uint32)
    for i in range(len(words)):
        store(words, number >> 32 * i & 0xFFFFFFFF, i)
    return words


@outlined
def _joined(first: Any, start: int, second: Any) -> Any:
    words = allocate((start + len(second),), np.uint32, True)
    for i in range(len(first)):
        store(words, load(first, i), i)
    for i in range(len(second)):
        store(words, load(second, i), start + i)
    return words


def _hash(value: Any, key: Any, multiplier: int) -> Any:
    following = key * multiplier
    value = (value ^ key) * following
    return value ^ value >> 16, following


@outlined
def pool_of(words: Any) -> Any:
    pool, key = allocate((POOL_SIZE,), np.uint32), _FIRST_MIXING_KEY
    for i in range(dynamic(POOL_SIZE)):
        value, key = _hash(load(words, i) if i < len(words) else np.uint32(0), key, 0x931E8875)
        store(pool, value, i)
    # Each word of the pool is mixed into the others, and then each word that did not fit.
    for source in range(len(words) if len(words) > POOL_SIZE else dynamic(POOL_SIZE)):
        word = load(pool, source) if source < POOL_SIZE else load(words, source)
        for target in range(dynamic(POOL_SIZE)):
            if source != target:
                value, key = _hash(word, key, 0x931E8875)
                value = load(pool, target) * 0xCA01F9DD - value * 0x4973F715
                store(pool, value ^ value >> 16, target)
    return load(pool, 0), load(pool, 1), load(pool, 2), load(pool, 3)


@outlined
def expand(sequence: Any, words: Any) -> None:
    """Fill an array of uint32 from a sequence's pool."""
    pool, key = allocate((len(sequence._pool_),), np.uint32), _FIRST_OUTPUT_KEY
    for i in unrolled(range(len(pool))):
        store(pool, sequence._pool_[i], i)
    for i in range(dynamic(len(words))):
        value, key = _hash(load(pool, i % len(pool)), key, 0x58F38DED)
        store(words, value, i)


def expand_wide(sequence: Any, count: int, into: Any) -> None:
    words = allocate((2 * count,), np.uint32)
    expand(sequence, words)
    for i in range(dynamic(count)):
        store(into, cast(load(words, 2 * i + 1), np.uint64) << 32 | load(words, 2 * i), i)


@methods_of(np.random.SeedSequence)
class SeedSequence:
    def __new__(cls, entropy: Any = None, *, spawn_key: Any = ()) -> Any:
        if entropy is None:
            entropy = system_entropy()
        words = words_of(entropy)
        if len(spawn_key):
            start = len(words) if len(words) > POOL_SIZE else POOL_SIZE
            words = _joined(words, start, words_of(spawn_key))
        key = spawn_key if isinstance(spawn_key, tuple) else tuple(spawn_key)
        return new(cls, _entropy_=entropy, _spawn_key_=key, _spawned_=0, _pool_=pool_of(words))

    @property
    def entropy(self: Any) -> Any:
        entropy = self._entropy_
        if isinstance(entropy, _WideSeed):
            abort(OverflowError, "the seed sequence's entropy does not fit in 64 bits")
        return entropy

    @property
    def spawn_key(self: Any) -> Any:
        return self._spawn_key_

    @property
    def n_children_spawned(self: Any) -> Any:
        return self._spawned_

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        words = allocate((int(n_words),), np.dtype(dtype))
        if words.dtype == np.uint32:
            expand(self, words)
        elif words.dtype == np.uint64:
            expand_wide(self, len(words), words)
        else:
            raise ValueError("only support uint32 or uint64")
        return words

    def spawn(self: Any, n_children: int) -> Any:
        if len(self._pool_) != POOL_SIZE:
            raise NotImplementedError("the seed sequence has a pool of another size than 4")
        first = self._spawned_
        self._spawned_ = first + int(n_children)
        return [
            np.random.SeedSequence(self._entropy_, spawn_key=(*self._spawn_key_, first + i))
            for i in range(n_children)
        ]

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        entropy = obj.entropy
        if type(entropy) is int and INT_MAX < entropy < 2**128:
            entropy = _WideSeed(*np.frombuffer(entropy.to_bytes(16, "little"), "<u4"))
        return {
            "_entropy_": entropy,
            "_spawn_key_": obj.spawn_key,
            "_spawned_": obj.n_children_spawned,
            "_pool_": tuple(obj.pool),
        }

    @staticmethod
    def from_fields(cls: Any, fields: dict[str, Any], into: Any) -> Any:
        obj = cls.__new__(cls) if into is None else into
        if type(entropy := fields["_entropy_"]) is _WideSeed:
            entropy = int.from_bytes(np.array(entropy, "<u4").tobytes(), "little")
        np.random.SeedSequence.__init__(
            obj,
            entropy,
            spawn_key=fields["_spawn_key_"],
            pool_size=len(fields["_pool_"]),
            n_children_spawned=fields["_spawned_"],
        )
        return obj
