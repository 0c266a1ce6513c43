"""One row on ale-py's native vector env.

ale-py steps all the envs of a vector env at once and resets them when it sees fit. So each row has
a vector env to itself: it can then rest, finish first, or reset at the pool's time limit.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import ale_py
import numpy as np

from manyenv.sources.atari.controls import Controls
from manyenv.sources.atari.episode import Episode, ale_seed
from manyenv.sources.atari.settings import Settings, rom_path

INFO_KEYS = ("lives", "frame_number", "episode_frame_number")
_ONLY_ENV, _NO_SEED = [0], -1


class Console:
    """Each `begin_` method returns at once. Its `finish_` waits, and sets `frames` and `info`."""

    frames: np.ndarray
    info: list[int]

    def __init__(self, settings: Settings, limit: int | None) -> None:
        self._settings = settings
        self._episode = Episode(limit, settings.life_loss_info)
        self._power_on()
        self.controls = Controls(settings, self._ale.get_action_set())

    def _power_on(self) -> None:
        settings = self._settings
        self._ale: Any = ale_py.ALEVectorInterface(
            rom_path=rom_path(settings.game),
            num_envs=1,
            frame_skip=settings.frameskip,
            stack_num=settings.stack_num,
            img_height=settings.img_height,
            img_width=settings.img_width,
            grayscale=settings.grayscale,
            maxpool=settings.maxpool,
            noop_max=settings.noop_max,
            use_fire_reset=settings.use_fire_reset,
            episodic_life=settings.episodic_life,
            # `Episode` adds this, so that ale-py's flags say whether its next step is a reset.
            life_loss_info=False,
            reward_clipping=settings.reward_clipping,
            max_episode_steps=settings.frame_limit,
            repeat_action_probability=settings.repeat_action_probability,
            full_action_space=settings.full_action_space or settings.continuous,
            batch_size=1,
            num_threads=1,
            thread_affinity_offset=-1,
            autoreset_mode="NextStep",
        )
        self._seeded = self._resets_itself = self._busy = False
        self._await_reset: Callable[[], Any] | None = None

    def begin_step(self, action: Any) -> None:
        place, strength = self.controls.read(action)
        self._busy = True
        self._ale.send((place,), (strength,))

    def finish_step(self) -> tuple[int, bool, bool]:
        """Returns the reward, `terminated` and `truncated`."""
        frames, reward, over, out_of_frames, info = self._ale.recv()
        over, out_of_frames = over.item(), out_of_frames.item()
        self._keep(frames, info)
        self._resets_itself = over or out_of_frames
        flags = self._episode.count_step(over, out_of_frames, self.info[0])
        self._busy = False
        return reward.item(), *flags

    def begin_reset(self, seed: int | None, helpers: Executor) -> None:
        if self._busy:
            # After an interrupt there is no telling whether a result is due, and to guess wrong
            # is to wait for ever or to take the last step's result for this one.
            self._power_on()
        self._busy = True
        if seed is not None or not self._seeded:
            self._await_reset = helpers.submit(self._ale.reset, _ONLY_ENV, [ale_seed(seed)]).result
        elif self._resets_itself:
            self._ale.send((0,), (1.0,))
            self._await_reset = self._ale.recv
        elif not self._episode.game_goes_on:
            self._await_reset = helpers.submit(self._ale.reset, _ONLY_ENV, [_NO_SEED]).result

    def finish_reset(self) -> None:
        if self._await_reset is not None:
            frames, *_, info = self._await_reset()
            self._keep(frames, info)
        self._episode.start(self.info[0])
        self._await_reset, self._seeded = None, True
        self._resets_itself = self._busy = False

    def _keep(self, frames: np.ndarray, info: dict[str, np.ndarray]) -> None:
        self.frames = frames
        self.info = [info[key].item() for key in INFO_KEYS]
