"""Random actions that keep to an env's action mask, wherever the env gives it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

# sb3-contrib's name for it.
MASK_METHOD = "action_masks"


def find_mask(observation: Any, info: Any, ask_env: Callable[[], Any]) -> Any:
    """Under "action_mask" in the observation or the info, or else what `ask_env` gives."""
    for holder in (observation, info):
        if isinstance(holder, Mapping) and "action_mask" in holder:
            return holder["action_mask"]
    return ask_env()


def sample_legal(space: spaces.Space, mask: Any) -> Any:
    """`mask` has a flag for each choice of a Discrete, or of a MultiDiscrete's parts in turn.

    Any other mask is ignored.
    """
    flags = np.ravel(mask)
    if flags.dtype.kind in "biuf":
        flags = (flags != 0).astype(np.int8)
        if isinstance(space, spaces.Discrete) and len(flags) == space.n:
            return space.sample(flags)
        is_flat = isinstance(space, spaces.MultiDiscrete) and len(space.shape or ()) == 1
        if is_flat and len(flags) == (sizes := space.nvec).sum():  # type: ignore[attr-defined]
            return space.sample(tuple(np.split(flags, np.cumsum(sizes)[:-1])))
    return space.sample()
