"""The few parts of Gymnasium that cannot be read as they are, or would be slow that way."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.wrappers import PassiveEnvChecker

from manyenv.compiler.library.primitives import call_out_like, indices, load, store
from manyenv.compiler.library.random.seed_sequence import system_entropy
from manyenv.compiler.library.registry import models, outlined, specialized


@models(seeding.np_random)
@outlined  # Every use of `env.np_random` has a branch that calls this.
@specialized
def np_random(seed: Any = None) -> Any:
    if seed is None:
        seed = system_entropy()
    elif not isinstance(seed, int):
        raise gym.error.Error(f"Seed must be a python integer, actual type: {type(seed)}")
    elif seed < 0:
        raise gym.error.Error(f"Seed must be greater or equal to zero, actual value: {seed}")
    return np.random.Generator(np.random.PCG64(seed)), seed


def _logged(function: Any) -> None:
    @models(function)
    def log(*args: Any, **kwargs: Any) -> None:
        call_out_like(None, function, *args, **kwargs)


for _function in (gym.logger.warn, gym.logger.deprecation, gym.logger.error):
    _logged(_function)


# The checker looks at an env's first results and warns. `make` runs those in Python as well.


@models(PassiveEnvChecker.reset)
def _reset_unchecked(self: Any, *, seed: Any = None, options: Any = None) -> Any:
    # Python may step this row later, and must not look for what the first check would have kept.
    self.checked_reset = self.checked_step = self.checked_data_reuse = True
    return self.env.reset(seed=seed, options=options)


@models(PassiveEnvChecker.step)
def _step_unchecked(self: Any, action: Any) -> Any:
    return self.env.step(action)


@models(gym.spaces.Box.contains)
@specialized
def _box_contains(self: Any, x: Any) -> bool:
    """It leaves out the warning about a value that is not an array, which would cost a call-out."""
    if not isinstance(x, np.ndarray):
        try:
            x = np.asarray(x, dtype=self.dtype)
        except (ValueError, TypeError, OverflowError):
            return False
    if not np.can_cast(x.dtype, self.dtype) or x.shape != self.shape:
        return False
    return bool((x >= self.low).all() and (x <= self.high).all())


@models("gymnasium.vector.utils.space_utils:_concatenate_base")
def _concatenate(space: Any, items: Any, out: Any) -> Any:
    """`np.stack` without a list of the items, as `FrameStackObservation` calls it at each step."""
    if out is None:
        return np.stack(list(items))
    if len(items) != len(out):
        raise ValueError("Output array is the wrong shape")
    row = 0
    for item in items:
        _set_row(out, row, np.asarray(item))
        row += 1  # noqa: SIM113
    return out


@specialized
def _set_row(out: Any, row: int, item: Any) -> None:
    if item.shape != out.shape[1:]:
        raise ValueError("all input arrays must have the same shape")
    if not np.can_cast(item.dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"Cannot cast array data from {item.dtype!r} to {out.dtype!r} according to the rule "
            "'same_kind'"
        )
    for index in indices(out.shape[1:]):
        store(out, load(item, *index), row, *index)
