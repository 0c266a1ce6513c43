"""What goes into RLlib's registry, and builds a pool in whichever process takes it out."""

import dataclasses
import importlib
import pickle
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from manyenv.adapters.make_args import overlay
from manyenv.adapters.restarts import refuse_restarts
from manyenv.adapters.rllib.env import USER, RunnerEnv
from manyenv.core.machine import usable_cores
from manyenv.executors.pickling import dumps_for_worker
from manyenv.frontend import ids
from manyenv.frontend.make import make
from manyenv.pool.pool import Pool, engine_of
from manyenv.sources.python.registry import pack_registry, unpack_registry

# RLlib registers this anew for every runner's env.
_RLLIB_ID = "rllib-single-agent-env-v0"
# By name, what this process has registered. To unpickle it here would overwrite the methods of
# the user's own classes with copies that no longer see the script's globals.
_OWN: dict[str, tuple[uuid.UUID, "PoolRecipe"]] = {}


@dataclasses.dataclass(frozen=True)
class PoolRecipe:
    env: Any
    make_args: dict[str, Any]
    prepare: Callable[[Pool], Any] | None
    flatten: bool | None
    leave_out: tuple[str, ...]
    allow_restarts: bool

    def build(self, num_envs: int, env_config: Mapping[str, Any]) -> RunnerEnv:
        if isinstance(self.env, list | tuple) and len(self.env) != num_envs:
            raise ValueError(
                f"num_envs_per_env_runner={num_envs}, but the list has {len(self.env)} factories"
            )
        given = self.make_args
        settled = {
            # RLlib records whatever follows an ending as a reset, and keeps rows of the results.
            "autoreset_mode": AutoresetMode.NEXT_STEP,
            "copy": True,
            "env_kwargs": overlay(given.get("env_kwargs"), env_config),
        }
        if given.get("num_workers") is None:
            settled["num_workers"] = _own_cores()
        pool = make(self.env, num_envs, **{**given, **settled})
        try:
            # Where the envs' bounds differ, RLlib's models must cover them all.
            spec = engine_of(pool, USER).description
            pool.single_observation_space = spec.observation.space
            pool.single_action_space = spec.action.space
            envs = self._prepared(pool)
            engine = engine_of(pool, USER)
            engine.require_one_reward(USER)
            refuse_restarts(engine, USER, self.allow_restarts)
            engine.claim(USER, AutoresetMode.NEXT_STEP)
            return RunnerEnv(envs, engine.ops, self.flatten, self.leave_out)
        except BaseException:
            pool.close()
            raise

    def _prepared(self, pool: Pool) -> VectorEnv:
        result = self.prepare(pool) if self.prepare else None
        if not isinstance(result, VectorEnv):
            return pool
        if result.unwrapped is not pool:
            raise ValueError(f"prepare returned {result!r:.80}, which does not wrap its pool")
        return result


class EnvCreator:
    def __init__(self, name: str, recipe: PoolRecipe) -> None:
        self._name, self._token = name, uuid.uuid4()
        portable = recipe
        if isinstance(spec := recipe.env, EnvSpec) and str(spec.entry_point).startswith("__main__"):
            portable = dataclasses.replace(
                recipe, env=ids.spec_by_value(spec, ids.creator_of(spec))
            )
        try:
            self._recipe = dumps_for_worker(portable, "the env")
        except TypeError as error:
            raise TypeError(
                f"{USER} cannot pickle the env or its arguments for RLlib's env runners "
                f"({error.__cause__}). Make what cannot be pickled inside the env."
            ) from error
        # A factory may call `gymnasium.make` on an id that only the script has registered.
        self._registry = {key: spec for key, spec in pack_registry().items() if key != _RLLIB_ID}
        _OWN[name] = self._token, recipe

    def __call__(self, config: Mapping[str, Any]) -> RunnerEnv:
        env_config = dict(config)
        # RLlib adds this key only when it asks for a whole vector env.
        if "num_envs" not in env_config:
            raise ValueError(
                f"{self._name!r} is a whole pool, but RLlib asked for a single env. Set "
                'config.env_runners(gym_env_vectorize_mode="vector_entry_point")'
            )
        num_envs = env_config.pop("num_envs")
        return self._load().build(num_envs, env_config)

    def _load(self) -> PoolRecipe:
        token, recipe = _OWN.get(self._name, (None, None))
        if recipe is not None and token == self._token:
            return recipe
        loaded = pickle.loads(self._recipe)
        gymnasium.registry.update(unpack_registry(self._registry))
        return loaded


def _own_cores() -> int:
    """A Ray worker shares its machine with other runners, each of which would take every core."""
    ray = importlib.import_module("ray")
    if (
        ray.is_initialized()
        and (context := ray.get_runtime_context()).worker.mode == ray.WORKER_MODE
    ):
        return max(1, min(int(context.get_assigned_resources().get("CPU", 1)), usable_cores()))
    return usable_cores()
