"""Poles on a cart. Rules as in Gymnasium's InvertedPendulum-v5 and InvertedDoublePendulum-v5."""

import numpy as np

from manyenv.envs.mujoco.common import NoisyStart
from manyenv.sources.mujoco.task import Info, Number, Sims, clip


class InvertedPendulum(NoisyStart):
    def observe(self, sims: Sims) -> list[np.ndarray]:
        return [sims.qpos, sims.qvel]

    def score(
        self, sims: Sims, before: None, action: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Info]:
        fallen = np.abs(sims.qpos[:, 1]) > 0.2
        reward = (~fallen).astype(int)
        return reward, fallen, {"reward_survive": reward}


class InvertedDoublePendulum(NoisyStart):
    FIELDS = ("site_xpos", "qfrc_constraint")
    SETTINGS = (*NoisyStart.SETTINGS, "healthy_reward")
    GAUSSIAN_VELOCITY = True

    healthy_reward: Number

    def observe(self, sims: Sims) -> list[np.ndarray]:
        cart, angles = sims.qpos[:, :1], sims.qpos[:, 1:]
        limited = (clip(part, -10.0, 10.0) for part in (sims.qvel, sims.qfrc_constraint[:, :1]))
        return [cart, np.sin(angles), np.cos(angles), *limited]

    def score(
        self, sims: Sims, before: None, action: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Info]:
        offset, _, height = sims.site_xpos[:, 0].T  # Of the tip.
        fallen = height <= 1
        # A scalar's `** 2` is libm's `pow`, which now and then rounds otherwise than a product.
        terms = np.float_power([offset, height - 2, sims.qvel[:, 1], sims.qvel[:, 2]], 2)
        distance = 0.01 * terms[0] + terms[1]
        speed = 1e-3 * terms[2] + 5e-3 * terms[3]
        bonus = self.healthy_reward * ~fallen
        info = {"reward_survive": bonus, "distance_penalty": -distance, "velocity_penalty": -speed}
        return bonus - distance - speed, fallen, info
