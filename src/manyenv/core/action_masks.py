"""Action masks in the forms that envs give them, and random actions that keep to them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.values import on_host

# Where an observation or an info has the mask.
MASK_KEY = "action_mask"
# sb3-contrib's name for an env's method that returns it.
MASK_METHOD = "action_masks"


def find_mask(observation: Any, info: Any, ask_env: Callable[[], Any]) -> Any:
    """Under `MASK_KEY` in the observation or the info, or else what `ask_env` gives."""
    for holder in (observation, info):
        if isinstance(holder, Mapping) and MASK_KEY in holder:
            return holder[MASK_KEY]
    return ask_env()


def flat_masks(batch: Any) -> np.ndarray:
    """A table of booleans, in which the parts of each row's mask lie end to end.

    A row whose mask is None allows nothing. Raises `ValueError` unless the masks are numbers, and
    as many in each row.
    """
    if isinstance(batch, tuple):
        return np.concatenate(list(map(flat_masks, batch)), axis=1)
    batch = np.asarray(on_host(batch))
    if batch.dtype == object and batch.ndim == 1:
        given = {row: _flat(mask) for row, mask in enumerate(batch) if mask is not None}
        masks = np.stack(list(given.values()))
        batch = np.zeros((len(batch), masks.shape[1]), masks.dtype)
        batch[list(given)] = masks
    if batch.dtype.kind not in "biuf" or not batch.ndim:
        raise ValueError(f"action masks must be arrays of numbers, got {batch!r:.80}")
    return batch.reshape(len(batch), -1) != 0


def _flat(mask: Any) -> np.ndarray:
    has_parts = isinstance(mask, tuple | list) and any(map(np.ndim, mask))
    return np.concatenate(list(map(_flat, mask))) if has_parts else np.ravel(on_host(mask))


def keep_to_masks(space: spaces.Space, actions: Any, masks: Any, rng: np.random.Generator) -> Any:
    """A copy of a batch of actions from `space`, in which each forbidden one is drawn again.

    A mask has a flag for each choice of a Discrete, or of a MultiDiscrete's parts in turn. Any
    other mask is ignored, and so is one that allows nothing.
    """
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return actions
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    try:
        allowed = flat_masks(masks)
    except ValueError:
        return actions
    if allowed.shape != (len(actions), sum(sizes)):
        return actions
    table = np.array(actions).reshape(len(actions), -1)
    parts = np.split(allowed, np.cumsum(sizes)[:-1], axis=1)
    for chosen, part, start in zip(table.T, parts, np.ravel(space.start).tolist(), strict=True):
        redraw_forbidden(chosen, start, ~part & part.any(axis=1, keepdims=True), rng)
    return table.reshape(np.shape(actions))


def redraw_forbidden(
    chosen: np.ndarray, start: Any, forbidden: np.ndarray, rng: np.random.Generator
) -> None:
    """In place, for one choice in each row. `forbidden[row, i]` is of the action `start + i`."""
    (wrong,) = forbidden[np.arange(len(chosen)), chosen - start].nonzero()
    allowed = ~forbidden[wrong]
    chosen[wrong] = start + (allowed * (1 + rng.random(allowed.shape))).argmax(1)
