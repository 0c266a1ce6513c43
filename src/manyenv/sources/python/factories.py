"""Factories for envs that the user named rather than built."""

from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec


def make_from_spec(spec: EnvSpec, limit: int | None, own_limit: bool, /, **kwargs: Any) -> Any:
    """`gymnasium.make`. With `own_limit`, the env has a time limit that `limit` must replace."""
    # The passive checker only repeats, for the first step, what the shard checks at every step.
    env = gymnasium.make(spec, max_episode_steps=limit, disable_env_checker=True, **kwargs)
    if own_limit and limit is not None:
        env.unwrapped.max_episode_steps = limit  # type: ignore[attr-defined]
    return env


def make_with_limit(cls: Callable[..., Any], limit: int | None, /, **kwargs: Any) -> Any:
    """The Python form of a compiled env, with `limit`, if any, in place of its own."""
    env = cls(**kwargs)
    if limit is not None:
        env.max_episode_steps = limit
    return env
