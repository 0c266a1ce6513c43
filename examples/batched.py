"""A batch of point masses that are steered to the origin, stepped at once in NumPy."""

import numpy as np
from gymnasium import spaces

import manyenv


class Homing(manyenv.BatchedEnv):
    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)
    max_episode_steps = 200

    def __init__(self, num_envs, drag=0.1):
        super().__init__(num_envs)
        self.drag = drag
        self.position = np.zeros((num_envs, 2))
        self.velocity = np.zeros((num_envs, 2))

    def reset(self, mask, seeds):
        # From each row's own seed, so that its episodes are the same on any number of workers.
        angle = seeds[mask] % 10_000
        self.position[mask] = np.stack([np.cos(angle), np.sin(angle)], axis=1)
        self.velocity[mask] = 0
        return self.observe()

    def step(self, actions):
        speed = np.linalg.norm(self.velocity, axis=1, keepdims=True)
        self.velocity += 0.1 * (actions.clip(-1, 1) - self.drag * speed * self.velocity)
        self.position += 0.1 * self.velocity
        distance = np.linalg.norm(self.position, axis=1)
        terminated = (distance < 0.05) | (distance > 2)
        truncated = np.zeros(self.num_envs, bool)
        return self.observe(), -distance, terminated, truncated, {"distance": distance}

    def observe(self):
        return np.concatenate([self.position, self.velocity], axis=1, dtype=np.float32)


if __name__ == "__main__":
    with manyenv.make(Homing, 4096) as envs:
        obs, info = envs.reset(seed=0)
        for _ in range(30):
            obs, reward, terminated, truncated, info = envs.step(-obs[:, :2] - 2 * obs[:, 2:])
        print(f"mean distance after 30 steps: {info['distance'].mean():.2f}")
