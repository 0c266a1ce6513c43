"""Gives each copy of a policy random numbers of its own."""

import random
from typing import Any

import numpy as np


def reseeded(value: Any) -> Any:
    """How to pickle a generator as a new one, seeded by a draw from it. None for other values.

    Plain copies would give every worker the same noise, and the same again at every call.
    """
    if type(value) is np.random.Generator:
        seed = int.from_bytes(value.bytes(16), "little")
        return _generator, (type(value.bit_generator), seed)
    if type(value) is np.random.RandomState:
        return np.random.RandomState, (np.frombuffer(value.bytes(16), np.uint32),)
    if type(value) is random.Random:
        return random.Random, (value.getrandbits(128),)
    return None


def _generator(bits: type, seed: int) -> np.random.Generator:
    return np.random.Generator(bits(seed))
