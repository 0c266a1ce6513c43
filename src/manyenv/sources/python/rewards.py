"""Vector rewards, as in MO-Gymnasium: finds out whether an env gives them, and stores them."""

import contextlib
import copy
import random
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from manyenv.core.action_masks import MASK_METHOD, find_mask, keep_to_masks
from manyenv.core.values import read_vector
from manyenv.sources.python.legacy import five_values, split_reset

# An env may refuse some of its actions.
_TRIES = 8


def declares_vectors(env: gymnasium.Env) -> bool:
    """Whether it has a `reward_space` of several numbers. It may still return only one."""
    try:
        space = env.get_wrapper_attr("reward_space")
    except Exception:
        return False
    return (
        isinstance(space, gymnasium.Space) and len(space.shape or ()) == 1 and space.shape != (1,)
    )


def try_reward_shape(env: gymnasium.Env) -> tuple[int, ...]:
    """Step an env that is to be thrown away. If it will not step, its reward counts as a number.

    Only a step can tell, since a wrapper that adds the objectives up keeps their `reward_space`.
    """
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    for _ in range(_TRIES):
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            shown = split_reset(env.reset(seed=0, options=None), env.observation_space)
            masks = np.fromiter([find_mask(*shown, lambda: _own_mask(env))], object)
            (action,) = keep_to_masks(space, [space.sample()], masks, space.np_random)
            shape = np.shape(five_values(env.step(action))[1])
            return shape if len(shape) == 1 and shape != (1,) else ()
    return ()


def _own_mask(env: gymnasium.Env) -> Any:
    return env.get_wrapper_attr(MASK_METHOD)() if env.has_wrapper_attr(MASK_METHOD) else None


def note_generators() -> Callable[[], object]:
    """Returns a function that puts the global generators back as they are now."""
    of_numpy, of_python = np.random.get_state(legacy=False), random.getstate()
    return lambda: (np.random.set_state(of_numpy), random.setstate(of_python))


class VectorRewards:
    """Stands in for the rewards' buffer, and checks what is written to it."""

    def __init__(self, buffer: np.ndarray) -> None:
        self._buffer, self._shape = buffer, buffer.shape[1:]

    def __setitem__(self, i: int, reward: Any) -> None:
        fits = type(reward) is np.ndarray and reward.shape == self._shape
        self._buffer[i] = reward if fits and reward.dtype.kind == "f" else self.read(reward)

    def read(self, reward: Any) -> np.ndarray:
        return read_vector(reward, self._shape, "reward")
