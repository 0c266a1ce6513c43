"""One game in a vector env of its own, which can rest or reset whatever the others do."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from manyenv.sources.atari.controls import Controls
from manyenv.sources.atari.episode import EpisodeProgress, ale_seed
from manyenv.sources.atari.settings import GameSettings
from manyenv.sources.atari.vector_env import INFO_KEYS, NO_SEED, open_vector_env

_ONLY_ENV = [0]


class Console:
    """Each `begin_` method returns at once. Its `finish_` waits, and sets `frames` and `info`."""

    frames: np.ndarray
    info: list[int]

    def __init__(self, settings: GameSettings, limit: int | None) -> None:
        self._settings = settings
        self._episode = EpisodeProgress(limit, settings.life_loss_info)
        self._power_on()
        self.controls = Controls(settings, self._ale.get_action_set())

    def _power_on(self) -> None:
        self._ale = open_vector_env(self._settings, 1, 1)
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
            # After an interrupt there is no telling whether a result is still due.
            self._power_on()
        self._busy = True
        if seed is not None or not self._seeded:
            self._await_reset = helpers.submit(self._ale.reset, _ONLY_ENV, [ale_seed(seed)]).result
        elif self._resets_itself:
            self._ale.send((0,), (1.0,))
            self._await_reset = self._ale.recv
        elif not self._episode.game_goes_on:
            self._await_reset = helpers.submit(self._ale.reset, _ONLY_ENV, [NO_SEED]).result

    def finish_reset(self) -> bool:
        """Returns whether a new game has begun."""
        new_game = self._await_reset is not None
        if self._await_reset is not None:
            frames, *_, info = self._await_reset()
            self._keep(frames, info)
        self._episode.start(self.info[0])
        self._await_reset, self._seeded = None, True
        self._resets_itself = self._busy = False
        return new_game

    @property
    def game_goes_on(self) -> bool:
        return self._episode.game_goes_on

    def _keep(self, frames: np.ndarray, info: dict[str, np.ndarray]) -> None:
        self.frames = frames
        self.info = [info[key].item() for key in INFO_KEYS]
