"""Random generators that an env keeps as attributes."""

import random
from typing import Any

import numpy as np

from manyenv.core.numpy_versions import set_bit_generator
from manyenv.state.objects import attributes_of, is_a


def is_generator(value: Any) -> bool:
    kinds = np.random.Generator, np.random.RandomState, random.Random
    return issubclass(type(value), kinds) or is_a(value, "torch.Generator")


def is_global(value: Any) -> bool:
    """Whether this is the generator behind `np.random.*` or `random.*`, or one of those modules."""
    shared: tuple[Any, ...] = np.random.random, random.random
    return value is np.random or value is random or any(value is f.__self__ for f in shared)


def generators_of(holder: Any) -> dict[str, Any]:
    """The attributes that are generators of its own."""
    return {k: v for k, v in attributes_of(holder).items() if is_generator(v) and not is_global(v)}


def copy_state(saved: Any, live: Any) -> bool:
    """Make `live` go on as `saved` would, so that all who hold it do. False if they are unlike."""
    if type(saved) is not type(live):
        return False
    if isinstance(live, np.random.Generator):
        if type(saved.bit_generator) is not type(live.bit_generator):
            return False
        bits = saved.bit_generator
        set_bit_generator(live.bit_generator, bits.state, bits.seed_seq)
    elif isinstance(live, np.random.RandomState):
        live.set_state(saved.get_state(legacy=False))
    else:
        live.setstate(saved.getstate())
    return True
