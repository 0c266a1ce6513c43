"""A quadruped. Rules as in Gymnasium's Ant-v5."""

import numpy as np

from manyenv.envs.mujoco.common import HealthyRunningTask
from manyenv.sources.mujoco.task import Info, Number, Range, Sims, by_row, clip, flat, squares


class Ant(HealthyRunningTask):
    FIELDS = ("xpos", "cfrc_ext")
    SETTINGS = (*HealthyRunningTask.SETTINGS, "contact_cost_weight", "contact_force_range")
    CONSTANTS = (*HealthyRunningTask.CONSTANTS, "main_body", "include_cfrc_ext_in_observation")
    GAUSSIAN_VELOCITY = True

    contact_cost_weight: Number
    contact_force_range: Range
    main_body: int | str
    include_cfrc_ext_in_observation: bool

    def observe(self, sims: Sims) -> list[np.ndarray]:
        parts = [self.pose(sims), sims.qvel]
        if self.include_cfrc_ext_in_observation:
            parts.append(self._forces(sims)[:, 6:])  # Without the world's.
        return parts

    def position(self, sims: Sims) -> np.ndarray:
        return sims.xpos[:, self.model.body(self.main_body).id, :2]

    def healthy(self, sims: Sims) -> np.ndarray:
        # Unlike the other tasks' ranges, this one holds its ends.
        (low, high), height = self.healthy_z_range, sims.qpos[:, 2]
        return (low <= height) & (height <= high)

    def penalties(self, sims: Sims, action: np.ndarray) -> Info:
        impact = self.contact_cost_weight * squares(self._forces(sims))
        return super().penalties(sims, action) | {"reward_contact": -impact}

    def _forces(self, sims: Sims) -> np.ndarray:
        return clip(flat(sims.cfrc_ext), *by_row(self.contact_force_range))
