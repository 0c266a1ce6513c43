"""The action space of a game, and what each action does to the joystick."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ale_py import Action
from gymnasium import spaces

from manyenv.sources.atari.settings import GameSettings


class Controls:
    def __init__(self, settings: GameSettings, actions: Sequence[Action]) -> None:
        self.actions = list(actions)
        self._places = {action.name: place for place, action in enumerate(actions)}
        self._continuous = settings.continuous
        self._threshold = settings.continuous_action_threshold
        self.space: spaces.Space = spaces.Discrete(len(actions))
        if settings.continuous:
            # How far the stick is pushed, at what angle, and how hard the button is pressed.
            low, high = np.array([[0, -np.pi, 0], [1, np.pi, 1]], np.float32)
            self.space = spaces.Box(low, high)

    def read(self, action: Any) -> tuple[int, float]:
        """A place in `actions`, and the strength with which it turns a paddle."""
        if not self._continuous:
            return int(action), 1.0
        radius, angle, button = np.asarray(action, np.float32)
        name = (
            self._direction(radius * np.sin(angle), "DOWN", "UP")
            + self._direction(radius * np.cos(angle), "LEFT", "RIGHT")
            + ("FIRE" if button > self._threshold else "")
        )
        # ALE plays NOOP for an action that the game forbids, as Skiing does FIRE.
        return self._places.get(name, self._places["NOOP"]), float(radius)

    def _direction(self, push: Any, negative: str, positive: str) -> str:
        return positive if push > self._threshold else negative if push < -self._threshold else ""
