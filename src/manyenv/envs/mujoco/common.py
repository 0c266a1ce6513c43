"""What several tasks share: a noisy start, a hidden position, and pay for staying upright."""

import numpy as np

from manyenv.sources.mujoco.task import Info, MujocoTask, Number, Range, Sims, length


class NoisyStart(MujocoTask):
    SETTINGS: tuple[str, ...] = ("reset_noise_scale",)
    GAUSSIAN_VELOCITY = False

    reset_noise_scale: Number

    def start(self, rng: np.random.Generator, qpos: np.ndarray, qvel: np.ndarray) -> None:
        scale = self.reset_noise_scale
        qpos += rng.uniform(-scale, scale, len(qpos))
        if self.GAUSSIAN_VELOCITY:
            qvel += scale * rng.standard_normal(len(qvel))
        else:
            qvel += rng.uniform(-scale, scale, len(qvel))


class LocomotionTask(NoisyStart):
    """A body that is free to move over the ground, and by default cannot see where it is."""

    SETTINGS = (*NoisyStart.SETTINGS, "ctrl_cost_weight")
    CONSTANTS: tuple[str, ...] = ("exclude_current_positions_from_observation",)
    GROUND_AXES = 2

    ctrl_cost_weight: Number
    exclude_current_positions_from_observation: bool

    def pose(self, sims: Sims) -> np.ndarray:
        hidden = self.GROUND_AXES if self.exclude_current_positions_from_observation else 0
        return sims.qpos[:, hidden:]

    def info(self, sims: Sims) -> Info:
        place = sims.qpos[:, :2]
        return {
            "x_position": place[:, 0],
            "y_position": place[:, 1],
            "distance_from_origin": length(place),
        }


class RunningTask(LocomotionTask):
    """Paid for its speed along x."""

    SETTINGS = (*LocomotionTask.SETTINGS, "forward_reward_weight")

    forward_reward_weight: Number

    def progress(self, sims: Sims, before: np.ndarray) -> Info:
        velocity = (self.position(sims) - before).T / self.dt
        info = dict(zip(("x_velocity", "y_velocity"), velocity, strict=False))
        return info | {"reward_forward": self.forward_reward_weight * velocity[0]}

    def position(self, sims: Sims) -> np.ndarray:
        return sims.qpos[:, : self.GROUND_AXES]

    def score(
        self, sims: Sims, before: np.ndarray, action: np.ndarray
    ) -> tuple[np.ndarray, Number, Info]:
        info = self.progress(sims, before)
        info["reward_ctrl"] = -self.effort("ctrl_cost_weight", action)
        return info["reward_forward"] + info["reward_ctrl"], False, info


class HealthyRunningTask(RunningTask):
    """A runner that is also paid for staying healthy, and whose episode may end if it does not."""

    SETTINGS = (
        *RunningTask.SETTINGS,
        "healthy_reward",
        "terminate_when_unhealthy",
        "healthy_z_range",
    )

    healthy_reward: Number
    terminate_when_unhealthy: Number
    healthy_z_range: Range

    def healthy(self, sims: Sims) -> np.ndarray:
        raise NotImplementedError

    def penalties(self, sims: Sims, action: np.ndarray) -> Info:
        return {"reward_ctrl": -self.effort("ctrl_cost_weight", action)}

    def score(
        self, sims: Sims, before: np.ndarray, action: np.ndarray
    ) -> tuple[np.ndarray, Number, Info]:
        healthy, penalties = self.healthy(sims), self.penalties(sims, action)
        info = self.progress(sims, before) | penalties
        info["reward_survive"] = healthy * self.healthy_reward
        reward = info["reward_forward"] + info["reward_survive"] + sum(penalties.values())
        return reward, np.logical_and(~healthy, self.terminate_when_unhealthy), info
