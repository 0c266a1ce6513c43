"""A game and its preprocessing. Checked here, because ALE exits or hangs on a bad value."""

import dataclasses
import functools
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ale_py import ALEInterface, roms
from gymnasium import spaces

from manyenv.core.argument_checks import not_one_of
from manyenv.core.errors import did_you_mean

RENDER_MODES = ("rgb_array", "human")
# ALE counts in 32 bits, and adds one to its frame limit.
LARGEST = 2**31 - 2

_LEAST = {
    "img_height": 1,
    "img_width": 1,
    "stack_num": 1,
    "frameskip": 1,
    "noop_max": 0,
    "max_num_frames_per_episode": 1,
    "mode": 0,
    "difficulty": 0,
}
_OPTIONAL = ("max_num_frames_per_episode", "mode", "difficulty", "render_mode")
_RAW = "It belongs to gymnasium.make's raw env: pass a factory that makes that."
_ELSEWHERE = {
    "num_envs": "Pass it to make() itself.",
    "batch_size": "Pass it to make() itself.",
    "autoreset_mode": "Pass it to make() itself.",
    "max_episode_steps": "Pass it to make() itself.",
    "num_threads": "Pass num_workers to make().",
    "obs_type": _RAW,
    "sound_obs": _RAW,
}


@dataclasses.dataclass(frozen=True)
class GameSettings:
    """The names and defaults are those of ale-py's `AtariVectorEnv`; an id registers its own."""

    game: str
    repeat_action_probability: float = 0.0
    full_action_space: bool = False
    continuous: bool = False
    continuous_action_threshold: float = 0.5
    max_num_frames_per_episode: int | None = 108_000
    img_height: int = 84
    img_width: int = 84
    grayscale: bool = True
    stack_num: int = 4
    frameskip: int = 4
    maxpool: bool = True
    noop_max: int = 30
    use_fire_reset: bool = True
    episodic_life: bool = False
    life_loss_info: bool = False
    reward_clipping: bool = True
    # The vector env has none of these.
    mode: int | None = None
    difficulty: int | None = None
    render_mode: str | None = None

    @property
    def runs_natively(self) -> bool:
        return self.mode is None and self.difficulty is None and self.render_mode is None

    @property
    def frame_limit(self) -> int:
        return self.max_num_frames_per_episode or LARGEST

    @property
    def shape(self) -> tuple[int, ...]:
        channels = () if self.grayscale else (3,)
        return self.stack_num, self.img_height, self.img_width, *channels

    @property
    def observation_bytes(self) -> int:
        return self.stack_num * self.img_height * self.img_width * (1 if self.grayscale else 3)

    def observation_space(self) -> spaces.Box:
        return spaces.Box(0, 255, self.shape, np.uint8)

    def metadata(self) -> dict[str, Any]:
        return {"render_modes": list(RENDER_MODES), "render_fps": 60 / self.frameskip}


def read_settings(kwargs: Mapping[str, Any], label: str) -> GameSettings:
    defaults = {field.name: field.default for field in dataclasses.fields(GameSettings)}
    for name in kwargs:
        if name not in defaults:
            hint = f" {_ELSEWHERE[name]}" if name in _ELSEWHERE else did_you_mean(name, defaults)
            raise TypeError(f"{label} takes no argument {name!r}; it takes {[*defaults]}.{hint}")
    settings = GameSettings(**{k: _read(k, value, defaults[k]) for k, value in kwargs.items()})
    if settings.observation_bytes > LARGEST:
        raise ValueError(f"an observation of shape {settings.shape} is too large for ALE")
    rom_path(settings.game)
    return settings


def _read(name: str, value: Any, default: Any) -> Any:
    is_flag = isinstance(value, bool | np.bool_)
    if value is None and name in _OPTIONAL:
        return None
    if name in _LEAST:
        if is_flag or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, got {value!r:.80}")
        if not _LEAST[name] <= int(value) <= LARGEST:
            raise ValueError(f"{name} must be from {_LEAST[name]} to {LARGEST}, got {value}")
        return int(value)
    if isinstance(default, bool):
        if not is_flag:
            raise TypeError(f"{name} must be True or False, got {value!r:.80}")
        return bool(value)
    if isinstance(default, float):
        if is_flag or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r:.80}")
        if not 0 <= float(value) <= 1:
            raise ValueError(f"{name} must be from 0 to 1, got {value}")
        return float(value)
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, got {value!r:.80}")
    if name == "render_mode" and value not in RENDER_MODES:
        raise not_one_of(name, value, RENDER_MODES)
    return value


@functools.cache
def rom_path(game: str) -> Path:
    games = roms.get_all_rom_ids()
    path = roms.get_rom_path(game) if game in games else None
    if path is None:
        raise ValueError(f"ale-py has no game {game!r}.{did_you_mean(game, games)}")
    if ALEInterface.isSupportedROM(path) is None:
        raise ValueError(f"ale-py cannot run {game!r} for a single player")
    return path
