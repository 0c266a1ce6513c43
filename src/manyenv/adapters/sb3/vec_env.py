"""A pool behind Stable-Baselines3's `VecEnv`."""

from collections.abc import Iterable
from threading import get_ident
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from manyenv.adapters.restarts import refuse_restarts
from manyenv.adapters.sb3.access import EnvAccess
from manyenv.adapters.sb3.actions import ActionConverter
from manyenv.adapters.sb3.episode_log import EpisodeLog
from manyenv.adapters.sb3.infos import unbatch
from manyenv.adapters.sb3.observations import ObservationConverter
from manyenv.core.batching import Info, vacate
from manyenv.core.guard import Guard, guarded
from manyenv.core.recipe import PerEnv
from manyenv.pool.pool import Pool, engine_of
from manyenv.pool.results import Step
from manyenv.rollouts.vector_wrappers import WrappedPool, is_wrapped_pool

_TRUNCATED = "TimeLimit.truncated"


class PoolVecEnv(EnvAccess):
    """Build one with `manyenv.to_sb3`. Its methods are those of SB3's `VecEnv`.

    Attributes:
        pool: The pool, for `call` and the like. Step and reset through this env only.
    """

    def __init__(self, envs: Any, leave_out: Iterable[str], allow_restarts: bool) -> None:
        # Every refusal comes before the first change to the pool.
        wrapped = WrappedPool(envs, "to_sb3()", owns=True) if is_wrapped_pool(envs) else None
        if wrapped and wrapped.autoreset_mode is not AutoresetMode.SAME_STEP:
            wrapped.require_masks()
        self._stepped: Any = Pool(wrapped.outer_engine()) if wrapped else envs
        engine = engine_of(self._stepped, "to_sb3()")
        engine.require_one_reward("to_sb3()")
        refuse_restarts(engine, "to_sb3()", allow_restarts)
        if engine.autoreset_mode is not AutoresetMode.SAME_STEP:
            engine.require("masked_reset", "to_sb3()")
        self._fetch = engine.ops.fetch
        self._observations = ObservationConverter(engine.observation_layout, leave_out, self._fetch)
        self._actions = ActionConverter(engine.description.action)
        if not engine.episodes.is_new:
            engine.end_episodes("has not been reset since to_sb3()")
        engine.claim("to_sb3()", AutoresetMode.SAME_STEP, dense_finals=True)
        if wrapped:
            wrapped.engine.claim("to_sb3()", wrapped.engine.autoreset_mode)
            wrapped.closes = True
        reached = wrapped.pool if wrapped else envs
        super().__init__(reached, engine, self._observations.space, self._actions.space)
        self._log = EpisodeLog(self._monitored())
        self._everyone = np.arange(self.num_envs)
        self._guard = Guard()
        # By thread, so that no thread's `step` ever waits for another's actions.
        self._pending: dict[int, Any] = {}
        keys = ["valid", "final_obs", "final_info"]
        keys += ["episode"] * engine.has_statistics + ["restarted"] * engine.restarts
        self._pool_keys = frozenset(keys + [f"_{key}" for key in keys])

    @guarded
    def reset(self) -> VecEnvObs:
        return self._reset()

    def _reset(self) -> VecEnvObs:
        self._pending.clear()
        seed = None if all(seed is None for seed in self._seeds) else self._seeds
        each = self._row_options()
        options = each[0] if all(own is each[0] for own in each) else PerEnv(each)
        observations, info = self._stepped.reset(seed=seed, options=options)
        self.reset_infos[:] = unbatch(info, self._everyone)
        self._log.clear()
        self._reset_seeds()
        self._reset_options()
        return self._observations.batch(observations)

    def step_async(self, actions: np.ndarray) -> None:
        self._pending[get_ident()] = self._actions.restore(actions)

    def step_wait(self) -> VecEnvStepReturn:
        actions = self._pending.pop(get_ident(), None)
        if actions is None and len(self._pending) == 1:
            actions = self._pending.popitem()[1]  # One thread has handed the step to another.
        return self._guard.run("step()", self._step, actions)

    def _step(self, actions: Any) -> VecEnvStepReturn:
        if actions is None:
            raise RuntimeError("no step is under way: call step_async() before step_wait()")
        return self._convert(self._stepped.step(actions))

    def _convert(self, step: Step) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, batch = step
        fetch = self._fetch
        self._log.add(self._engine.last_rewards())
        dones = fetch(terminated | truncated)
        (ended,) = dones.nonzero()
        if self._pool_keys.issuperset(batch):
            infos: list[Info] = [{_TRUNCATED: False} for _ in range(self.num_envs)]
            firsts: list[Info] = [{} for _ in range(len(ended))]
        else:
            infos, firsts = self._env_infos(batch, ended)
        if len(ended):
            lasts = self._last_infos(batch, ended, fetch(terminated))
            for row, first, last in zip(ended.tolist(), firsts, lasts, strict=True):
                self.reset_infos[row], infos[row] = first, last
        rewards = fetch(rewards).astype(np.float32)
        return self._observations.batch(observations), rewards, dones, infos

    def _env_infos(self, batch: Info, ended: np.ndarray) -> tuple[list[Info], list[Info]]:
        """Each row's info, and apart those of the rows `ended`, which are from their reset."""
        own = {key: column for key, column in batch.items() if key not in self._pool_keys}
        if not isinstance(own.get("episode", {}), dict):
            # SB3 would take it for a log.
            vacate(own, "episode")
        self._move_untrusted_keys(own)
        infos = unbatch(own, self._everyone)
        firsts = [dict(infos[row]) for row in ended.tolist()]
        for info in infos:
            info[_TRUNCATED] = False
        return infos, firsts

    def _last_infos(self, batch: Info, ended: np.ndarray, terminated: np.ndarray) -> list[Info]:
        self._move_untrusted_keys(batch["final_info"])
        infos = unbatch(batch["final_info"], ended)
        finals = self._observations.each(batch["final_obs"], ended)
        lost = [False] * len(ended)
        if self._engine.restarts:
            lost = self._fetch(batch["restarted"])[ended].tolist()
        self._log.finish(ended, infos, lost)
        for info, final, is_terminal, is_lost in zip(
            infos, finals, terminated[ended].tolist(), lost, strict=True
        ):
            info[_TRUNCATED], info["terminal_observation"] = not is_terminal, final
            if is_lost:
                info["restarted"] = True
        return infos

    def _move_untrusted_keys(self, infos: Info) -> None:
        """SB3 computes with these keys, and a simulator may have put anything under them."""
        if self._engine.source.traits.untrusted_infos:
            vacate(infos, "episode")
            vacate(infos, "is_success")

    def _row_options(self) -> list[dict[str, Any] | None]:
        """One for each row of the engine."""
        if len(self._options) != self.num_envs:
            raise ValueError(
                f"set_options() got a list of {len(self._options)} for {self.num_envs} envs"
            )
        if any(options and "reset_mask" in options for options in self._options):
            raise ValueError("a VecEnv resets all its envs: leave out options['reset_mask']")
        return [options or None for options in self._options]
