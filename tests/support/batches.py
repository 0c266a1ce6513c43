"""One small task in three forms: a single env, a NumPy batch, and a batch whose rows can rest."""

import gymnasium
import numpy as np
from gymnasium import spaces

import manyenv


class Climb(gymnasium.Env):
    """Climbs by 1 + action from `seed % 3`, and ends at `top`. Only the first seed matters."""

    observation_space = spaces.Box(0, 100, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, top=6):
        self.top, self.episode = top, 0

    def reset(self, *, seed=None, options=None):
        self.height, self.episode = (seed or 0) % 3, self.episode + 1
        return np.array([self.height, self.episode], np.float32), {}

    def step(self, action):
        self.height += 1 + int(action)
        observation = np.array([self.height, self.episode], np.float32)
        return observation, self.height / 2, self.height >= self.top, False, {"height": self.height}


class Climbs(manyenv.BatchedEnv):
    observation_space = Climb.observation_space
    action_space = Climb.action_space

    def __init__(self, num_envs, top=6):
        super().__init__(num_envs)
        self.top = top
        self.height = np.zeros(num_envs, np.int64)
        self.episode = np.zeros(num_envs, np.int64)
        # Reused on purpose: the pool must copy it.
        self.view = np.zeros((num_envs, 2), np.float32)

    def observe(self):
        self.view[:, 0], self.view[:, 1] = self.height, self.episode
        return self.view

    def reset(self, mask, seeds):
        self.height[mask] = np.where(self.episode == 0, seeds % 3, 0)[mask]
        self.episode += mask
        return self.observe()

    def step(self, actions):
        return self.climb(1 + actions)

    def climb(self, rise):
        self.height += rise
        never = np.zeros(self.num_envs, bool)
        info = {"height": self.height}
        return self.observe(), self.height / 2, self.height >= self.top, never, info

    def render_at(self, i):
        return np.full((2, 2, 3), self.height[i], np.uint8)


class RestingClimbs(Climbs):
    def step(self, actions, mask):
        return self.climb((1 + actions) * mask)


class Lottery(manyenv.BatchedEnv):
    """Shows each episode's seed, and a draw from the batch's generator. Episodes last 2 steps."""

    observation_space = spaces.Dict(
        {"seed": spaces.Box(0, 2**63 - 1, (), np.int64), "draw": spaces.Box(0, 1, (), np.float64)}
    )
    action_space = spaces.Discrete(1)
    max_episode_steps = 2

    def __init__(self, num_envs):
        self.seeds = np.zeros(num_envs, np.int64)

    def reset(self, mask, seeds):
        self.seeds[mask] = seeds[mask]
        return {"seed": self.seeds, "draw": self.np_random.random(self.num_envs)}

    def step(self, actions):
        zeros = np.zeros(self.num_envs)
        observation = {"seed": self.seeds, "draw": self.np_random.random(self.num_envs)}
        return observation, self.seeds % 7, zeros, zeros, {}
