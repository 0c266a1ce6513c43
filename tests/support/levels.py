"""Envs that show the seed's draw and the options of their episode, in every kind of source."""

import gymnasium
import numpy as np
from gymnasium import spaces

import manyenv

SHOWN = spaces.Box(0, 1000, (3,), np.float64)  # The draw, the level and the step.


class Levels(gymnasium.Env):
    """An episode lasts 1 to 4 steps. It draws only when it is reset."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space = SHOWN
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.draw, self.level, self.count = 0.0, 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.draw, self.count = self.np_random.random(), 0
        self.level = options["level"] if options else 0
        return self._observe(), {"count": 0}

    def step(self, action):
        self.count += 1
        over = self.count > 4 * self.draw
        return self._observe(), self.draw + int(action), over, False, {"count": self.count}

    def _observe(self):
        return np.array([self.draw, self.level, self.count], np.float64)

    def render(self):
        return np.full((16, 16, 3), self.count, np.uint8)


class CompiledLevels(manyenv.CompiledEnv):
    observation_space = SHOWN
    action_space = Levels.action_space
    draw: float
    level: int
    count: int

    def start(self, level=0):
        self.draw, self.level, self.count = self.np_random.random(), level, 0

    def advance(self, action):
        self.count += 1
        return self.draw + action, self.count > 4 * self.draw

    def observe(self):
        return self.draw, self.level, self.count

    def info(self):
        return {"count": self.count}


class BatchedLevels(manyenv.BatchedEnv):
    observation_space = SHOWN
    action_space = Levels.action_space

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.shown = np.zeros((num_envs, 3))

    def reset(self, mask, seeds, options=None):
        for row in np.flatnonzero(mask):
            draw = np.random.default_rng(abs(seeds[row])).random()
            self.shown[row] = draw, (options or {}).get("level", 0), 0
        return self.shown

    def step(self, actions):
        self.shown[:, 2] += 1
        draw, _, count = self.shown.T
        over = count > 4 * draw
        return self.shown, draw + actions, over, over & False, {"count": count.astype(int)}


def draw_of(seed):
    return np.random.default_rng(int(seed)).random()


# The arguments of `make` for each way to run these envs.
WAYS = {
    "Python": {"env": Levels, "backend": "inline"},
    "processes": {"env": Levels, "backend": "processes", "num_workers": 2},
    "restarts": {"env": Levels, "backend": "threads", "num_workers": 2, "on_error": "restart"},
    "CompiledEnv": {"env": CompiledLevels},
    "compile=True": {"env": Levels, "compile": True},
    "batched": {"env": BatchedLevels},
    "vector env": {"env": lambda: gymnasium.vector.SyncVectorEnv([Levels] * 5)},
}


def pool_of(make, way, **settings):
    """Five rows."""
    settings = WAYS[way] | settings
    env = settings.pop("env")
    return make(env() if way == "vector env" else env, 5, **settings)
