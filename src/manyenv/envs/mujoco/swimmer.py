"""A chain of links in a viscous fluid. Rules as in Gymnasium's Swimmer-v5."""

import numpy as np

from manyenv.envs.mujoco.common import RunningTask
from manyenv.sources.mujoco.task import Sims


class Swimmer(RunningTask):
    def observe(self, sims: Sims) -> list[np.ndarray]:
        return [self.pose(sims), sims.qvel]
