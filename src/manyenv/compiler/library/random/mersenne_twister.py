"""Matsumoto and Nishimura's MT19937. Its state is 624 words and the position of the next one."""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import cast, dynamic, load, store
from manyenv.compiler.library.registry import outlined

KEY_WORDS = POSITION = 624
STATE_WORDS = KEY_WORDS + 1
_SHIFT = 397


def _twist(state: Any, i: int, following: int, far: int) -> None:
    joined = load(state, i) & 0x80000000 | load(state, following) & 0x7FFFFFFF
    store(state, load(state, far) ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF, i)


def next32(state: Any) -> Any:
    position = cast(load(state, POSITION), int)
    if position >= KEY_WORDS:
        # Without a wrap-around inside them, these loops become vector instructions.
        for i in range(KEY_WORDS - _SHIFT):
            _twist(state, i, i + 1, i + _SHIFT)
        for i in range(KEY_WORDS - _SHIFT, KEY_WORDS - 1):
            _twist(state, i, i + 1, i + (_SHIFT - KEY_WORDS))
        _twist(state, KEY_WORDS - 1, 0, _SHIFT - 1)
        position = 0
    store(state, position + 1, POSITION)
    word = load(state, position)
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


def to_double(first: Any, second: Any) -> Any:
    return (cast(first >> 5, float) * 2.0**26 + cast(second >> 6, float)) * 2.0**-53


@outlined
def seed_with_word(state: Any, word: Any) -> None:
    for i in range(KEY_WORDS):
        store(state, word, i)
        word = (word ^ word >> 30) * 1812433253 + cast(i + 1, np.uint32)
    store(state, KEY_WORDS, POSITION)


@outlined
def seed_with_words(state: Any, words: Any) -> None:
    seed_with_word(state, np.uint32(19650218))
    absorbing = len(words) if len(words) > KEY_WORDS else KEY_WORDS
    i, j, word = 1, dynamic(0), load(state, 0)
    for step in range(absorbing + KEY_WORDS - 1):
        word ^= word >> 30
        if step < absorbing:
            word = (load(state, i) ^ word * 1664525) + load(words, j) + cast(j, np.uint32)
            j = j + 1 if j + 1 < len(words) else 0
        else:
            word = (load(state, i) ^ word * 1566083941) - cast(i, np.uint32)
        store(state, word, i)
        i = i + 1 if i + 1 < KEY_WORDS else 1
    store(state, 0x80000000, 0)
