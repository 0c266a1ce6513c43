"""Gymnasium envs as people write them, for `compile=True`."""

import enum
import random
from collections import deque
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = spaces.Box(-100, 100, (2,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, edge=2.0, render_mode=None):
        self.edge, self.render_mode = edge, render_mode
        self.position, self.steps, self.episodes = 0.0, 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = options["start"] if options else self.np_random.uniform(-1, 1)
        self.steps = 0
        self.episodes += 1
        return self._observe(), {"episodes": self.episodes}

    def step(self, action):
        self.position += float(action - 1) + self.np_random.uniform(-0.1, 0.1)
        self.steps += 1
        ended = abs(self.position) > self.edge
        return self._observe(), self.position, ended, self.steps == 7, {"steps": self.steps}

    def _observe(self):
        return np.array([self.position, self.steps], np.float32)

    def render(self):
        return np.full((16, 16, 3), self.steps, np.uint8)

    def push(self, distance):
        self.position += distance
        return self.position


class Mood(enum.Enum):
    CALM = 1
    WILD = 2


class Chatty(Walk):
    """Its info has every kind of value, and keys that come and go."""

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        steps = self.steps
        info = {
            "float": reward,
            "numpy": action,
            "flag": terminated,
            "mixed": 1 if action else 0.5,
            "huge": 2**60 + 1 if action else 0.5,
            "maybe": None if action == 1 else steps,
            "word": "left" if action == 0 else "other",
            "text": f"step {steps} é" * (1 + 3 * (steps > 4)),
            "mood": Mood.WILD if steps % 2 else Mood.CALM,
            "array": observation * 2,
            "growing": np.arange(steps * 5),
            "pair": (steps, steps + 1),
            "ragged": [0.5] * steps,
            "odd": [(steps, "x")],
            "deep": [[steps, -(2**40), reward], (action, None, Mood.CALM, {"a": [observation]})],
            "kinds": [{steps}, f"{steps} é€𝄞", terminated, np.float32(0.1), deque([steps], 2)],
            "table": {i: [i] * action for i in range(steps)},
            "object": [range(steps)],
            "nested": {"a": {"b": steps}, "empty": {}},
            "either": {"deep": reward} if action else steps,
            7: steps,
        }
        if steps % 3 == 0:
            info["third"] = {"sum": reward, "list": []}
        if action == 2:
            info[100 + steps] = True
        return observation, reward, terminated, truncated, info


class Nested(gymnasium.Env):
    """It gives values that need converting, and keeps and changes its action."""

    observation_space = spaces.Dict(
        grid=spaces.Box(0, 255, (2, 2), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(100), spaces.Box(-9, 9, (2,), np.float32)]),
        word=spaces.Text(8),
    )
    action_space = spaces.Dict(
        kind=spaces.Discrete(2),
        more=spaces.Tuple([spaces.Box(-1, 1, (2,), np.float64), spaces.MultiBinary(2)]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.last = 0, np.zeros(2)
        return self._observe("start"), {}

    def step(self, action):
        force, switches = action["more"]
        force += self.last * 0.1
        self.last = force
        self.steps += 1
        word = "on" if action["kind"] else "off"
        return self._observe(word), force[:1], switches[0] & switches[1], self.steps > 4, {}

    def _observe(self, word):
        grid = [[self.steps, 1.0], [True, 3]]
        return {"grid": grid, "pair": [self.steps, self.last], "word": word, "extra": None}


class Fragile(Walk):
    def step(self, action):
        if action == 2 and self.steps == 1:
            raise ValueError(f"cannot take {action} at step {self.steps}")
        return super().step(action)


class GlobalDraws(Walk):
    def reset(self, *, seed=None, options=None):
        self.position, self.steps = random.random(), 0
        return self._observe(), {}

    def step(self, action):
        self.position += np.random.normal() + random.randrange(3)
        self.steps += 1
        return self._observe(), 0.0, False, self.steps == 4, {}

    def roll(self):
        return np.random.random()


class Diarist(Walk):
    """It cannot be compiled, for two reasons."""

    visits: ClassVar = []

    def step(self, action):
        if action == 7:
            Diarist.visits.append(self.steps)
        if action == 8:
            open("diary.txt", "w").close()
        return super().step(action)
