"""MuJoCo envs as people write their own."""

import collections
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

XML = str(Path(__file__).with_name("robot.xml"))


class Robot(MujocoEnv):
    """A hopping box with a leg. It draws its masses, friction and gravity anew for each episode."""

    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}

    def __init__(self, xml_file=XML, **kwargs):
        space = gymnasium.spaces.Box(-np.inf, np.inf, (26,), np.float64)
        super().__init__(xml_file, 3, space, width=32, height=32, **kwargs)
        self.masses = self.model.body_mass.copy()

    def reset_model(self):
        model, draw = self.model, self.np_random.uniform
        model.body_mass[:] = self.masses * draw(0.5, 1.5, model.nbody)
        model.geom("floor").friction[0] = draw(0.5, 1.5)
        model.geom_type[2] = mujoco.mjtGeom.mjGEOM_CAPSULE
        model.opt.disableflags ^= mujoco.mjtDisableBit.mjDSBL_WARMSTART
        model.opt.gravity[2] = -draw(8, 11)
        model.opt.timestep = draw(0.004, 0.006)
        model.dof_damping[model.joint("knee").dofadr[0]] *= 1.01
        mujoco.mj_setConst(model, self.data)
        self.set_state(self.init_qpos + draw(-0.01, 0.01, model.nq), self.init_qvel)
        self.data.joint("knee").qvel = draw(-1, 1)
        return self.observe()

    def step(self, action):
        self.data.body("torso").xfrc_applied[0] = self.np_random.normal()
        self.do_simulation(action, self.frame_skip)
        force, pressure, touching = np.zeros(6), 0.0, "nothing"
        for i, contact in enumerate(self.data.contact):
            mujoco.mj_contactForce(self.model, self.data, i, force)
            if self.model.geom(contact.geom2).name == "foot":
                pressure += force[0] * contact.frame[2] - contact.dist
            touching = mujoco.mj_id2name(self.model, mujoco.mjtObj.mjOBJ_GEOM, contact.geom[1])
        info = {
            "touching": touching,
            "contacts": self.data.ncon,
            "depth": self.data.contact.dist.sum(),
            "forces": self.data.efc_force.sum(),
            "time": self.data.time,
            "tip": self.data.site("tip").xpos,
        }
        return self.observe(), pressure * self.dt, bool(self.data.time > 0.25), False, info

    def observe(self):
        tip = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_SITE, "tip")
        jacobian, up = np.zeros((3, self.model.nv)), np.zeros(3)
        mujoco.mj_jacSite(self.model, self.data, jacobian, None, tip)
        mujoco.mju_rotVecQuat(up, [0, 0, 1], self.data.body("torso").xquat)
        sensors = self.data.sensor("touch").data, self.data.sensor("spin").data
        return np.concatenate([self.state_vector(), *sensors, jacobian @ self.data.qvel, up, [tip]])


class Watcher(Robot):
    """It keeps views of the simulation, which must go on showing it."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.height = self.data.qpos[2:3]
        self.parts = {"torso": self.data.body("torso").xpos, "gains": self.model.actuator_gear}
        self.leg, self.options = self.data.body("leg"), self.model.opt
        self.pairs = np.lib.stride_tricks.sliding_window_view(self.data.qvel, 2)
        self.trail = collections.deque(maxlen=3)
        self.watched = None

    def reset_model(self):
        self.parts["gains"][0, 0] = self.np_random.uniform(5, 10)
        self.knee = self.data.joint("knee")
        self.watched = self.data.qvel[::-2] if self.np_random.random() < 0.7 else np.ones(4)
        self.trail.clear()
        return super().reset_model()

    def step(self, action):
        *results, info = super().step(action)
        self.trail.append(self.data.xpos[1] if action[0] > 0 else self.data.xpos[1].copy())
        self.watched *= 0.99
        self.data.qvel[1:] = self.data.qvel[:-1] * 0.01 + self.data.qvel[1:]
        self.data.qfrc_applied[1:] = self.data.qfrc_applied[:-1]
        return *results, info | {"seen": self.seen()}

    def seen(self):
        kept = self.height, self.parts["torso"], self.leg.xpos, self.knee.qpos, self.watched
        return np.concatenate(
            [*kept, self.pairs[3], sum(self.trail, np.zeros(3)), [self.options.timestep]]
        )
