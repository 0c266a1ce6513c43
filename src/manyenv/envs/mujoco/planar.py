"""Runners in a vertical plane, whose `qpos` starts with x, z and the torso's angle.

Rules as in Gymnasium's HalfCheetah-v5, Hopper-v5 and Walker2d-v5.
"""

import numpy as np

from manyenv.envs.mujoco.common import HealthyRunningTask, RunningTask
from manyenv.sources.mujoco.task import Info, Range, Sims, by_row, clip, inside


class HalfCheetah(RunningTask):
    GROUND_AXES = 1
    GAUSSIAN_VELOCITY = True

    def observe(self, sims: Sims) -> list[np.ndarray]:
        return [self.pose(sims), sims.qvel]

    def info(self, sims: Sims) -> Info:
        return {"x_position": sims.qpos[:, 0]}


class Walker2d(HealthyRunningTask):
    SETTINGS = (*HealthyRunningTask.SETTINGS, "healthy_angle_range")
    GROUND_AXES = 1

    healthy_angle_range: Range

    def observe(self, sims: Sims) -> list[np.ndarray]:
        return [self.pose(sims), clip(sims.qvel, -10.0, 10.0)]

    def healthy(self, sims: Sims) -> np.ndarray:
        height, angle = sims.qpos[:, 1], sims.qpos[:, 2]
        return inside(height, self.healthy_z_range) & inside(angle, self.healthy_angle_range)

    def info(self, sims: Sims) -> Info:
        rise = sims.qpos[:, 1] - sims.init_qpos[:, 1]
        return {"x_position": sims.qpos[:, 0], "z_distance_from_origin": rise}


class Hopper(Walker2d):
    SETTINGS = (*Walker2d.SETTINGS, "healthy_state_range")

    healthy_state_range: Range

    def healthy(self, sims: Sims) -> np.ndarray:
        rest = np.concatenate([sims.qpos[:, 2:], sims.qvel], axis=1)
        return super().healthy(sims) & inside(rest, by_row(self.healthy_state_range)).all(axis=1)
