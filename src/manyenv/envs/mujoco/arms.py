"""Arms with a goal. Rules as in Gymnasium's Reacher-v5 and Pusher-v5."""

from typing import Any

import numpy as np

from manyenv.sources.mujoco.task import Info, MujocoTask, Number, Sims, length


class _Arm(MujocoTask):
    FIELDS = ("xpos",)
    SETTINGS: tuple[str, ...] = ("reward_dist_weight", "reward_control_weight")

    reward_dist_weight: Number

    def place(self, sims: Sims, body: str) -> np.ndarray:
        return sims.xpos[:, self.model.body(body).id]

    def penalties(self, miss: np.ndarray, action: np.ndarray) -> Info:
        return {
            "reward_dist": -length(miss) * self.reward_dist_weight,
            "reward_ctrl": -self.effort("reward_control_weight", action),
        }

    def nudge(self, rng: np.random.Generator, qvel: np.ndarray, still: int) -> None:
        """Set all but the last `still` joints in slight motion."""
        qvel += rng.uniform(-0.005, 0.005, len(qvel))
        qvel[-still:] = 0


class Reacher(_Arm):
    """The last two joints place the target."""

    def start(self, rng: np.random.Generator, qpos: np.ndarray, qvel: np.ndarray) -> None:
        qpos += rng.uniform(-0.1, 0.1, len(qpos))
        while length(target := rng.uniform(-0.2, 0.2, 2)) >= 0.2:
            pass
        qpos[-2:] = target
        self.nudge(rng, qvel, still=2)

    def observe(self, sims: Sims) -> list[np.ndarray]:
        angles, target = sims.qpos[:, :2], sims.qpos[:, 2:]
        return [np.cos(angles), np.sin(angles), target, sims.qvel[:, :2], self._miss(sims)[:, :2]]

    def score(self, sims: Sims, before: None, action: np.ndarray) -> tuple[np.ndarray, bool, Info]:
        info = self.penalties(self._miss(sims), action)
        return info["reward_dist"] + info["reward_ctrl"], False, info

    def reset_attributes(self, qpos: np.ndarray, init_qpos: np.ndarray) -> dict[str, Any]:
        return {"goal": qpos[-2:]}

    def _miss(self, sims: Sims) -> np.ndarray:
        return self.place(sims, "fingertip") - self.place(sims, "target")


class Pusher(_Arm):
    """The last four joints place the object and the goal."""

    SETTINGS = (*_Arm.SETTINGS, "reward_near_weight")

    reward_near_weight: Number

    def start(self, rng: np.random.Generator, qpos: np.ndarray, qvel: np.ndarray) -> None:
        while length(spot := np.array([rng.uniform(-0.3, 0), rng.uniform(-0.2, 0.2)])) <= 0.17:
            pass
        qpos[-4:] = *spot, 0, 0
        self.nudge(rng, qvel, still=4)

    def observe(self, sims: Sims) -> list[np.ndarray]:
        places = (self.place(sims, body) for body in ("tips_arm", "object", "goal"))
        return [sims.qpos[:, :7], sims.qvel[:, :7], *places]

    def score(self, sims: Sims, before: None, action: np.ndarray) -> tuple[np.ndarray, bool, Info]:
        spot = self.place(sims, "object")
        info = self.penalties(spot - self.place(sims, "goal"), action)
        info["reward_near"] = -length(spot - self.place(sims, "tips_arm")) * self.reward_near_weight
        return info["reward_dist"] + info["reward_ctrl"] + info["reward_near"], False, info

    def reset_attributes(self, qpos: np.ndarray, init_qpos: np.ndarray) -> dict[str, Any]:
        # Gymnasium's reset writes the places into `init_qpos` itself.
        start = np.concatenate([init_qpos[:-4], qpos[-4:]])
        return {"cylinder_pos": qpos[-4:-2], "goal_pos": np.zeros(2, int), "init_qpos": start}
