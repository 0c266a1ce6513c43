"""Factories for envs that the user named rather than built."""

import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from manyenv.core.copies import deep_copy, large_arrays_in
from manyenv.core.large_arrays import ArrayStore
from manyenv.sources.python.legacy import as_gymnasium_env, is_modern

# Arguments of `gymnasium.make` itself, which reach an env only from its spec.
_OWN_NAMES = ("id", "max_episode_steps", "disable_env_checker")


def make_from_spec(
    spec: EnvSpec, limit: int | None, own_limit: bool, store: ArrayStore, /, **kwargs: Any
) -> Any:
    """`gymnasium.make`. With `own_limit`, the env has a time limit that `limit` must replace."""
    creator = spec.entry_point
    assert creator is not None
    build = creator if callable(creator) else load_env_creator(creator)

    if isinstance(build, type) and not is_modern(build):
        # `gymnasium.make` would refuse it, or call its `reset` with a seed.
        spec = dataclasses.replace(
            spec, entry_point=lambda **given: as_gymnasium_env(build(**given))
        )
    if next(large_arrays_in(spec.kwargs), None) is not None:
        # `gymnasium.make` would copy the registered arguments in full, but not those it is given.
        registered = {key: value for key, value in spec.kwargs.items() if key not in kwargs}
        copies = deep_copy(registered, store)
        kwargs = {key: copies.pop(key) for key in registered if key not in _OWN_NAMES} | kwargs
        spec = dataclasses.replace(spec, kwargs=dict.fromkeys(spec.kwargs) | copies)
    # The passive checker only repeats, for the first step, what the shard checks at every step.
    env = gymnasium.make(spec, max_episode_steps=limit, disable_env_checker=True, **kwargs)
    if own_limit:
        _set_limit(env.unwrapped, limit)
    return env


def make_with_limit(cls: Callable[..., Any], limit: int | None, /, **kwargs: Any) -> Any:
    """The Python form of a compiled env, with `limit`, if any, in place of its own."""
    env = cls(**kwargs)
    _set_limit(env, limit)
    return env


def _set_limit(env: Any, limit: int | None) -> None:
    """Wrappers such as `TimeAwareObservation` look for the limit in the spec."""
    if limit is not None:
        env.max_episode_steps = limit
    if env.max_episode_steps is not None:
        spec = env.spec or EnvSpec(type(env).__name__)
        env.spec = dataclasses.replace(spec, max_episode_steps=env.max_episode_steps)
