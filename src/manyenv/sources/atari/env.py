"""One game as a Python env, with the same results as a row of ale-py's vector env."""

import dataclasses
import json
import zlib
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from ale_py import Action

from manyenv.sources.atari.controls import Controls
from manyenv.sources.atari.emulator import Emulator
from manyenv.sources.atari.episode import EpisodeProgress, ale_seed
from manyenv.sources.atari.frames import Frames
from manyenv.sources.atari.settings import read_settings
from manyenv.sources.atari.twister import Twister


class AtariEnv(gymnasium.Env):
    """It keeps its own time limit, so that `get_state` holds all that decides its future."""

    def __init__(self, max_episode_steps: int | None = None, /, **kwargs: Any) -> None:
        self._settings = settings = read_settings(kwargs, type(self).__name__)
        self._emulator = Emulator(settings)
        self.ale = ale = self._emulator.ale
        every_action = settings.full_action_space or settings.continuous
        actions = ale.getLegalActionSet() if every_action else ale.getMinimalActionSet()
        self._controls = Controls(settings, actions)
        self._fires = settings.use_fire_reset and Action.FIRE in actions
        self._frames = Frames(settings, ale)
        self._episode = EpisodeProgress(max_episode_steps, settings.life_loss_info)
        self._noops = Twister.seeded(0)
        self._seeded = False
        self._frames_played = 0
        self._score = 0.0
        self.observation_space = settings.observation_space()
        self.action_space = self._controls.space
        self.metadata = settings.metadata()
        self.render_mode = settings.render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        reseed = seed is not None or not self._seeded
        if reseed:
            seed = ale_seed(seed)
            self._emulator.load(seed)
            self._noops, self._seeded = Twister.seeded(seed), True
        if reseed or not self._episode.game_goes_on:
            self._start_game()
        self._episode.start(self.ale.lives())
        return self._frames.stack.copy(), self._info(0, False)

    def _start_game(self) -> None:
        emulator = self._emulator
        emulator.restart()
        if self._fires:
            emulator.act(Action.FIRE)
        # The press of FIRE counts as one of them.
        for _ in range(self._noops.below(self._settings.noop_max or 1) - self._fires):
            emulator.act(Action.NOOP)
            if self.ale.game_over():
                emulator.restart()
        self._frames.clear()
        self._frames.capture(0)
        self._frames.push()
        self._frames_played, self._score = 0, 0.0

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        settings, ale, episode = self._settings, self.ale, self._episode
        place, strength = self._controls.read(action)
        if not 0 <= place < len(self._controls.actions):
            raise ValueError(f"action {action} is not in {self.action_space}")
        reward, over, out_of_frames = 0, False, False
        for frames_left in reversed(range(settings.frameskip)):
            reward += self._emulator.act(self._controls.actions[place], strength)
            self._frames_played += 1
            over = ale.game_over() or (settings.episodic_life and episode.lost_life(ale.lives()))
            out_of_frames = self._frames_played >= settings.frame_limit
            if over or out_of_frames:
                break
            self._frames.capture(frames_left)
        self._frames.push()
        self._score += reward
        terminated, truncated = episode.count_step(over, out_of_frames, ale.lives())
        info = self._info(reward, (terminated or truncated) and not episode.game_goes_on)
        if settings.reward_clipping:
            reward = max(-1, min(1, reward))
        return self._frames.stack.copy(), float(reward), terminated, truncated, info

    def _info(self, reward: int, game_over: bool) -> dict[str, Any]:
        return {
            "lives": np.int32(self.ale.lives()),
            "frame_number": np.int32(self.ale.getFrameNumber()),
            "episode_frame_number": np.int32(self.ale.getEpisodeFrameNumber()),
            "raw_reward": np.float64(reward),
            "game_over": game_over,
            "game_score": np.float64(self._score),
            "game_length": np.int64(-(-self._frames_played // self._settings.frameskip)),
        }

    def render(self) -> Any:
        if self.render_mode is None:
            raise ValueError("render() needs a pool made with render_mode='rgb_array'")
        return self._emulator.screen() if self.render_mode == "rgb_array" else None

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self._controls.actions]

    def get_state(self) -> dict[str, Any]:
        """Everything that decides the env's future, as fresh arrays, numbers and bytes."""
        generator = self.np_random.bit_generator.state, self.np_random_seed
        state = self._emulator.get_state()
        return state | {
            "checksum": zlib.crc32(state["emulator"]),
            "settings": self._identity(),
            "screens": self._frames.screens.copy(),
            "stack": self._frames.stack.copy(),
            "noops": self._noops.state(),
            "np_random": json.dumps(generator).encode(),
            "seeded": self._seeded,
            "frames_played": self._frames_played,
            "score": self._score,
            "steps": self._episode.steps,
            "limit": self._episode.limit or 0,
            "lives": self._episode.lives,
            "game_goes_on": self._episode.game_goes_on,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Raises `ValueError`, with nothing changed, for the state of another game or setting."""
        self._require_fit(state)
        noops, generator = Twister(state["noops"]), np.random.default_rng(0)
        generator.bit_generator.state, seed = json.loads(bytes(state["np_random"]))
        self._emulator.set_state(state)
        self._frames.screens[:], self._frames.stack[:] = state["screens"], state["stack"]
        self._noops, self._np_random, self._np_random_seed = noops, generator, seed
        self._seeded, self._frames_played = bool(state["seeded"]), int(state["frames_played"])
        self._score = float(state.get("score", "nan"))  # Version 0.1 did not keep it.
        self._episode.steps, self._episode.lives = int(state["steps"]), int(state["lives"])
        self._episode.limit = int(state["limit"]) or None
        self._episode.game_goes_on = bool(state["game_goes_on"])

    def _identity(self) -> bytes:
        settings = dataclasses.asdict(self._settings)
        del settings["render_mode"]
        return json.dumps(settings).encode()

    def _require_fit(self, state: Mapping[str, Any]) -> None:
        if missing := sorted(_STATE_KEYS - state.keys()):
            raise ValueError(f"this is not the state of an Atari env: it lacks {missing}")
        theirs, ours = json.loads(bytes(state["settings"])), json.loads(self._identity())
        for name, value in ours.items():
            if theirs.get(name) != value:
                raise ValueError(f"the state has {name}={theirs.get(name)!r}, the env {value!r}")
        shapes = np.shape(state["screens"]), np.shape(state["stack"])
        # ALE trusts what it is given to read.
        intact = zlib.crc32(state["emulator"]) == state["checksum"]
        if not intact or shapes != (self._frames.screens.shape, self._frames.stack.shape):
            raise ValueError("the state is damaged")


_STATE_KEYS = {
    *("emulator", "held_action", "held_strength", "screen", "checksum", "settings", "screens"),
    *("stack", "noops", "np_random", "seeded", "frames_played", "steps", "lives", "game_goes_on"),
    "limit",
}
