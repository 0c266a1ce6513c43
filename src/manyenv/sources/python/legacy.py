"""Runs envs written for older conventions, or for none, as Gymnasium envs."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding

from manyenv.core.errors import NeedsMakeMulti
from manyenv.sources.python.inner import WrapsEnv

# Reading a signature takes longer than building a small env.
_signature = functools.lru_cache(64)(inspect.signature)
# Mixed into the seed of the wrappers' generator, so that they do not repeat the env's own draws.
_WRAPPER_STREAM = 0x2545F4914F6CDD1D
# Of 63 bits. A compiled env would be compiled again for each wider seed that a generator keeps.
_LARGEST_PRIME = 2**63 - 25


def as_gymnasium_env(env: Any) -> gymnasium.Env:
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(type(env), "render_at"):
        raise TypeError(
            f"the factory returned a {type(env).__name__}, which is a whole batch. Give make() "
            "the vector env itself, or the BatchedEnv's class"
        )
    if hasattr(env, "possible_agents") and callable(getattr(env, "observation_space", None)):
        raise NeedsMakeMulti(f"{type(env).__name__} is a PettingZoo env: use manyenv.make_multi")
    for name in ("reset", "step", "observation_space", "action_space"):
        if not hasattr(env, name):
            raise TypeError(f"the factory returned {env!r:.80}, which has no `{name}`")
    return env if is_modern(env) else LegacyEnv(env)


def as_given(env: gymnasium.Env) -> Any:
    """The inverse of `as_gymnasium_env`."""
    return env.env if isinstance(env, LegacyEnv) else env


def is_modern(env: Any) -> bool:
    """Whether an env, or an env class, follows Gymnasium's conventions."""
    kind = env if isinstance(env, type) else type(env)
    return issubclass(kind, gymnasium.Env) and all(
        _reset_takes(env, k) for k in ("seed", "options")
    )


def split_reset(result: Any, space: spaces.Space) -> tuple[Any, Any]:
    """(observation, info) from a `reset` that may return the observation alone."""
    if not (isinstance(result, tuple) and len(result) == 2):
        return result, {}
    if result[1] is None:
        return result[0], {}
    if isinstance(result[1], dict | Mapping):
        # A bare observation looks the same if its space is a pair that ends in a Dict.
        if isinstance(space, spaces.Tuple) and len(space) == 2:
            last = space[1]
            has_its_keys = isinstance(last, spaces.Dict) and last.keys() == result[1].keys()
            # An info may have those keys too, but then the whole pair comes before it.
            if has_its_keys and (
                isinstance(space[0], spaces.Tuple) or not _ends_in_dict(result[0])
            ):
                return result, {}
        return result
    return result, {}


def _ends_in_dict(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict | Mapping)


def five_values(result: Any) -> tuple[Any, Any, Any, Any, Any]:
    """A step's result, from a `step` that may return old Gym's four values."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise TypeError(
            "step() must return (observation, reward, terminated, truncated, info), "
            f"got {result!r:.80}"
        )
    if len(result) == 5:
        return tuple(result)
    observation, reward, done, info = result
    truncated = bool(done and info and info.get("TimeLimit.truncated", False))
    return observation, reward, bool(done) and not truncated, truncated, info


def takes_seeds(env: gymnasium.Env) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        env = env.env
    return not isinstance(env, LegacyEnv) or env.takes_seeds


class FiveValues(gymnasium.Wrapper):
    """Goes under wrappers that unpack a step, in case the env returns old Gym's four values."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return five_values(self.env.step(action))

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.env.spec


class LegacyEnv(gymnasium.Env, WrapsEnv):
    """Any object with `reset`, `step` and spaces. Attributes are read and set on that object."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self._takes_seed = _reset_takes(env, "seed")
        self._takes_options = _reset_takes(env, "options")
        self.takes_seeds = self._takes_seed or callable(getattr(env, "seed", None))
        self.observation_space = _gymnasium_space(env.observation_space)
        self.action_space = _gymnasium_space(env.action_space)
        self.metadata = dict(getattr(env, "metadata", None) or {"render_modes": []})
        self.render_mode = getattr(env, "render_mode", None)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        spec = getattr(self.unwrapped, "spec", None)
        return spec if isinstance(spec, EnvSpec) else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options and not self._takes_options:
            raise TypeError(f"this env's reset() takes no options, got {options!r:.80}")
        arguments = {"options": options} if options else {}
        if seed is not None:
            # Wrappers around this object draw from its generator, and not from the env's.
            self.np_random, _ = seeding.np_random(seed % _LARGEST_PRIME ^ _WRAPPER_STREAM)
            if self._takes_seed:
                return split_reset(self.env.reset(seed=seed, **arguments), self.observation_space)
            if isinstance(self.env, gymnasium.Env):
                # What `super().reset(seed=seed)` would have done.
                self.env.np_random, _ = seeding.np_random(seed)
            if self.takes_seeds:
                # Old envs pass it on to `RandomState`, which takes 32 bits.
                self.env.seed(seed % 2**32)
        return split_reset(self.env.reset(**arguments), self.observation_space)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return five_values(self.env.step(action))

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def render(self) -> Any:
        return self.env.render()

    def has_wrapper_attr(self, name: str) -> bool:
        if isinstance(self.env, gymnasium.Env):
            return self.env.has_wrapper_attr(name)
        return hasattr(self.env, name)

    def get_wrapper_attr(self, name: str) -> Any:
        if isinstance(self.env, gymnasium.Env):
            return self.env.get_wrapper_attr(name)
        return getattr(self.env, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if isinstance(self.env, gymnasium.Env):
            return self.env.set_wrapper_attr(name, value, force=force)
        if not (force or hasattr(self.env, name)):
            return False
        # Old wrappers forward reads but not writes, so write where the attribute lives.
        holder = self.env
        while name not in getattr(holder, "__dict__", (name,)) and hasattr(
            getattr(holder, "env", None), name
        ):
            holder = holder.env
        setattr(holder, name, value)
        return True


def _reset_takes(env: Any, name: str) -> bool:
    """Whether `env.reset` takes this keyword, following `**kwargs` down through wrappers."""
    try:
        parameters = _signature(getattr(env.reset, "__func__", env.reset)).parameters
    except (TypeError, ValueError):
        return True
    if name in parameters:
        return True
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return False
    inner = getattr(env, "env", None)
    if inner is not env and hasattr(inner, "reset"):
        return _reset_takes(inner, name)
    return name != "seed" or not callable(getattr(env, "seed", None))


def _gymnasium_space(space: Any) -> Any:
    """Gymnasium's form of a space from old Gym. Anything else is returned as it is."""
    kinds = {kind.__name__ for kind in type(space).__mro__ if kind.__module__.startswith("gym.")}
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec, space.dtype)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Tuple" in kinds:
        return spaces.Tuple([_gymnasium_space(part) for part in space.spaces])
    if "Dict" in kinds:
        return spaces.Dict([(key, _gymnasium_space(part)) for key, part in space.spaces.items()])
    return space
