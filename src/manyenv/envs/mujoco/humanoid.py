"""A biped that runs or gets up. Rules as in Gymnasium's Humanoid-v5 and HumanoidStandup-v5."""

import numpy as np

from manyenv.envs.mujoco.common import HealthyRunningTask, LocomotionTask
from manyenv.sources.mujoco.task import Info, Number, Range, Sims, clip, flat, inside, squares

# What may be observed, less the entries of the world body or of the free joint.
_OPTIONAL = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}


class _Biped(LocomotionTask):
    FIELDS: tuple[str, ...] = (*_OPTIONAL, "ten_length", "ten_velocity")
    CONSTANTS = (
        *LocomotionTask.CONSTANTS,
        *(f"include_{name}_in_observation" for name in _OPTIONAL),
    )

    def observe(self, sims: Sims) -> list[np.ndarray]:
        return [self.pose(sims), sims.qvel] + [
            flat(getattr(sims, name)[:, skipped:])
            for name, skipped in _OPTIONAL.items()
            if getattr(self, f"include_{name}_in_observation")
        ]

    def info(self, sims: Sims) -> Info:
        tendons = {"tendon_length": sims.ten_length, "tendon_velocity": sims.ten_velocity}
        return super().info(sims) | tendons


class Humanoid(_Biped, HealthyRunningTask):
    FIELDS = (*_Biped.FIELDS, "xipos")
    SETTINGS = (*HealthyRunningTask.SETTINGS, "contact_cost_weight", "contact_cost_range")

    contact_cost_weight: Number
    contact_cost_range: Range

    def position(self, sims: Sims) -> np.ndarray:
        """The centre of mass."""
        masses = self.model.body_mass
        return np.einsum("b,nbj->nj", masses, sims.xipos)[:, :2] / masses.sum()

    def healthy(self, sims: Sims) -> np.ndarray:
        return inside(sims.qpos[:, 2], self.healthy_z_range)

    def penalties(self, sims: Sims, action: np.ndarray) -> Info:
        impact = self.contact_cost_weight * squares(sims.cfrc_ext)
        return {
            "reward_ctrl": -(self.ctrl_cost_weight * squares(sims.ctrl)),
            "reward_contact": -clip(impact, *self.contact_cost_range),
        }


class HumanoidStandup(_Biped):
    # Gymnasium takes `uph_cost_weight` too, and does not use it.
    SETTINGS = (*_Biped.SETTINGS, "impact_cost_weight", "impact_cost_range")

    impact_cost_weight: Number
    impact_cost_range: Range

    def score(self, sims: Sims, before: None, action: np.ndarray) -> tuple[np.ndarray, bool, Info]:
        lift = sims.qpos[:, 2] / self.model.opt.timestep
        effort = self.ctrl_cost_weight * squares(sims.ctrl)
        impact = clip(self.impact_cost_weight * squares(sims.cfrc_ext), *self.impact_cost_range)
        info = {"reward_linup": lift, "reward_quadctrl": -effort, "reward_impact": -impact}
        return lift - effort - impact + 1, False, info

    def info(self, sims: Sims) -> Info:
        info = super().info(sims)
        del info["distance_from_origin"]
        return info | {"z_distance_from_origin": sims.qpos[:, 2] - sims.init_qpos[:, 2]}
