"""What stands in for the observation or the action of an agent that has none."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.layout import Leaf
from manyenv.core.values import integer_limits


def blank_of(leaf: Leaf) -> Any:
    """Zeros, or the nearest that the space allows. Empty, for a space of variable size."""
    space = leaf.space
    if leaf.fixed:
        value: Any = np.zeros(leaf.shape, leaf.dtype)
        if isinstance(space, spaces.Box):
            value = value.clip(space.low, space.high)
        elif limits := integer_limits(space):
            value = value.clip(*limits)
        return np.asarray(value, leaf.dtype)
    if isinstance(space, spaces.Text):
        return ""
    if isinstance(space, spaces.Sequence):
        return ()
    if isinstance(space, spaces.Graph | spaces.OneOf) or leaf.has_own_batches:
        # These have no empty value. A copy, so that the env's own space draws as it would have.
        space = copy.deepcopy(space)
        space.seed(0)
        return space.sample()
    return None
