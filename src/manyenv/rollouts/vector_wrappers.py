"""A pool under Gymnasium's vector wrappers, as a pool again."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces, vector
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.wrappers.vector import (
    DictInfoToList,
    NormalizeObservation,
    NormalizeReward,
    RecordEpisodeStatistics,
)

from manyenv.core.batching import Info
from manyenv.core.copies import own_copy
from manyenv.core.errors import Unsupported
from manyenv.core.infos import overlay
from manyenv.core.shard import declared_capabilities
from manyenv.executors.inline import InlineExecutor
from manyenv.pool.arguments import AutomaticReset
from manyenv.pool.current_info import current_info
from manyenv.pool.engine import Engine
from manyenv.pool.pool import Pool, engine_of
from manyenv.sources.batched.source import VectorSource

T = TypeVar("T")
# The wrappers' own `reset` methods that are known to be right for a reset of some rows, with
# `_heeding_mask`.
_KNOWN = (
    VectorWrapper,
    vector.VectorObservationWrapper,
    NormalizeObservation,
    NormalizeReward,
    RecordEpisodeStatistics,
)


def is_wrapped_pool(envs: Any) -> bool:
    return isinstance(envs, VectorWrapper) and isinstance(envs.unwrapped, Pool)


class WrappedPool(VectorEnv):
    """The wrappers and their pool, as a vector env that can reset some of its rows.

    Attributes:
        pool, engine: What is under the wrappers.
        obstacle: The name of a wrapper that may not be able to, if there is one.
        closes: Whether `close` closes the pool.
    """

    def __init__(self, envs: Any, user: str, owns: bool) -> None:
        self.pool: Pool = envs.unwrapped
        self.engine = engine = engine_of(self.pool, user, owns)
        if engine.restarts:
            raise Unsupported(
                f"{user} cannot take on_error='restart' under vector wrappers, which count a lost "
                "step as a real one. Leave them out: the pool has episode_stats= and normalize()"
            )
        while isinstance(envs, DictInfoToList):  # It only changes the form of the infos.
            envs = envs.env
        self._envs, self._layers, self._user = envs, _layers_of(envs), user
        self.num_envs, self.render_mode, self.closes = envs.num_envs, envs.render_mode, False
        self.single_observation_space = envs.single_observation_space
        self.single_action_space = envs.single_action_space
        self.observation_space, self.action_space = envs.observation_space, envs.action_space
        if engine.description.has_vector_rewards:
            shape = _reward_shape(self._layers, self.num_envs, engine.description.reward_shape)
            self.reward_space = spaces.Box(-np.inf, np.inf, shape)
        mode, known = engine.autoreset_mode, [cls.reset for cls in _KNOWN]
        unknown = [type(layer).__name__ for layer in self._layers if type(layer).reset not in known]
        # Under Disabled every loop resets by mask, so a wrapper must expect that.
        self.obstacle = unknown[0] if unknown and mode is not AutoresetMode.DISABLED else None
        self.offered = engine.capabilities & {"seed", "masked_reset"}
        if self.obstacle:
            self.offered -= {"masked_reset"}
        elif "masked_reset" in self.offered and mode is AutoresetMode.NEXT_STEP:
            mode = AutoresetMode.DISABLED  # Each row is reset before it would reset by itself.
        self.autoreset_mode = mode
        self.metadata = {**envs.metadata, "autoreset_mode": mode}
        self._goes_on = False
        keys = ["episode"] * engine.has_statistics
        recorders = (each for each in self._layers if isinstance(each, RecordEpisodeStatistics))
        keys += [each._stats_key for each in recorders]  # noqa: SLF001
        self._statistics_keys = {mask + key for key in keys for mask in ("", "_")}

    def require_masks(self) -> None:
        self.engine.require("masked_reset", self._user)
        if self.obstacle:
            raise Unsupported(
                f"{self._user} resets some rows at a time, and the reset() of the vector wrapper "
                f"{self.obstacle} may take that for a reset of them all. If it heeds "
                "options['reset_mask'], make the pool with autoreset_mode='Disabled'"
            )

    def outer_engine(self) -> Engine:
        """An engine whose envs are the wrappers."""
        source = VectorSource(self, None, self.autoreset_mode)
        source.name, executor = self.engine.source.name, InlineExecutor(self.num_envs)
        (description,) = executor.start(source)
        return Engine(executor, description, source, autoreset_mode=self.autoreset_mode)

    def lend(self, work: Callable[[Engine], T], goes_on: bool) -> T:
        """Run `work` on an outer engine. If it `goes_on`, that starts from where the pool is.

        If not, running statistics are left alone, and the pool needs a reset afterwards.
        """
        engine, outer = self.engine, self.outer_engine()

        def run(_: Any) -> T:
            if not goes_on:
                with _frozen(self._layers):
                    return engine.without_learning(work, outer)
            if not engine.episodes.is_new:
                engine.episodes.require_started()
                self._goes_on = True
                outer.reset()
            return work(outer)

        try:
            return engine.lend(self._user, engine.autoreset_mode, run, ends_episodes=not goes_on)
        finally:
            outer.close()

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Info]:
        options = options or {}
        if self._goes_on:
            self._goes_on = False
            ended = self.engine.ops.fetch(self.engine.episodes.ended).copy()
            observations, info = self._reset(None, AutomaticReset(reset_mask=ended))
            with contextlib.suppress(Unsupported):
                info = overlay(current_info(self.engine, self._user), info, ended)
            return observations, info
        is_own = options.keys() <= {"reset_mask"}
        return self._reset(seed, AutomaticReset(options) if is_own else options)

    def _reset(self, seed: Any, options: dict[str, Any]) -> tuple[Any, Info]:
        with contextlib.ExitStack() as stack:
            for layer in self._layers if "reset_mask" in options else ():
                _heeding_mask(layer, options["reset_mask"], stack)
            return self._envs.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        *results, info = self._envs.step(actions)
        info = {key: value for key, value in info.items() if key not in ("valid", "_valid")}
        if "final_info" in info:
            # Under SameStep, statistics come beside the next episode's first info.
            moved = {key: info.pop(key) for key in self._statistics_keys & info.keys()}
            info["final_info"] = info["final_info"] | moved
        return *results, info

    def close_extras(self, **kwargs: Any) -> None:
        if self.closes:
            self._envs.close()

    def __del__(self) -> None:
        """Older Gymnasium would close here."""


@declared_capabilities.register
def _(envs: WrappedPool) -> frozenset[str]:
    return envs.offered


def _layers_of(envs: Any) -> list[Any]:
    return [envs, *_layers_of(envs.env)] if isinstance(envs, VectorWrapper) else []


def _reward_shape(layers: list[Any], count: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A wrapper may or may not add vector rewards up. A copy of it is asked, lest it learn."""
    rewards = np.ones((count, *shape))
    for layer in reversed(layers):
        if isinstance(layer, vector.VectorRewardWrapper):
            twin = object.__new__(type(layer))
            state = vars(layer).items()
            vars(twin).update({key: v if key == "env" else own_copy(v) for key, v in state})
            try:
                rewards = twin.rewards(rewards)
            finally:
                vars(twin).clear()  # Older Gymnasium closes the envs when a wrapper is deleted.
    return np.shape(rewards)[1:]


def _heeding_mask(layer: Any, mask: np.ndarray, stack: contextlib.ExitStack) -> None:
    """Until `stack` closes, have a wrapper of Gymnasium's treat a reset as one of `mask` alone."""
    reset = None
    if isinstance(layer, NormalizeObservation):
        reset = functools.partial(_reset_normalized, layer, mask)
    elif isinstance(layer, NormalizeReward):
        reset = functools.partial(_reset_returns, layer, mask)
    elif isinstance(layer, RecordEpisodeStatistics):
        reset = functools.partial(_reset_statistics, layer, mask)
    if reset is not None and type(layer).reset in [cls.reset for cls in _KNOWN]:
        layer.reset = reset
        stack.callback(delattr, layer, "reset")


def _reset_normalized(layer: Any, mask: np.ndarray, **arguments: Any) -> tuple[Any, Info]:
    """The other rows' observations have been counted already."""
    observations, info = layer.env.reset(**arguments)
    if layer.update_running_mean and mask.any():
        layer.obs_rms.update(observations[mask])
    with _frozen([layer]):
        return layer.observations(observations), info


def _reset_statistics(layer: Any, mask: np.ndarray, *, seed: Any, options: Any) -> Any:
    """It refuses a mask of no rows, and takes any other out of the dict that it is given."""
    if not mask.any():
        return layer.env.reset(seed=seed, options=options)
    return type(layer).reset(layer, seed=seed, options=type(options)(options))


def _reset_returns(layer: Any, mask: np.ndarray, **arguments: Any) -> Any:
    for name in vars(layer).keys() & {"accumulated_reward", "_prev_dones"}:
        getattr(layer, name)[mask] = 0
    return layer.env.reset(**arguments)


@contextlib.contextmanager
def _frozen(layers: list[Any]) -> Iterator[None]:
    normalizers = (NormalizeObservation, NormalizeReward)
    learning = [
        each for each in layers if isinstance(each, normalizers) and each.update_running_mean
    ]
    try:
        for layer in learning:
            layer.update_running_mean = False
        yield
    finally:
        for layer in learning:
            layer.update_running_mean = True
