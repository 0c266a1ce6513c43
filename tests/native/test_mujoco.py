"""MuJoCo envs under `compile=True` give Python's bits, and fail without ending the process."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium import wrappers
from support.compare import assert_same, play
from support.robots import XML, Robot, Watcher
from support.snapshots import assert_resumes, future, under_way

import manyenv

FULL_M_TAKES_DATA = "MjData" in mujoco.mj_fullM.__doc__
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    # In Python, MuJoCo leaves MUJOCO_LOG.TXT wherever it warns.
    monkeypatch.chdir(tmp_path)


def edited(tmp_path, old, new):
    text, path = Path(XML).read_text(), tmp_path / "edited.xml"
    assert old in text
    path.write_text(text.replace(old, new))
    return str(path)


def assert_native(envs):
    assert "Nothing in the env calls back" in envs.explain()
    assert "it was equal to Python over" in envs.explain()


@pytest.mark.parametrize("env_id", ["Humanoid-v4", "Ant-v5", "Pusher-v5"])
def test_gymnasium_s_classes(both, env_id):
    pools = both(lambda: gymnasium.make(env_id, max_episode_steps=12), 2)
    assert_same(*(play(envs, 30) for envs in pools))
    assert "it was equal to Python over" in pools[0].explain()


def test_the_usual_wrappers_on_threads(both):
    usual = [
        wrappers.FlattenObservation,
        wrappers.RecordEpisodeStatistics,
        wrappers.ClipAction,
        wrappers.NormalizeObservation,
        lambda env: wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), None),
        wrappers.NormalizeReward,
        lambda env: wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10)),
    ]
    pools = both("Hopper-v5", 16, "threads", num_workers=2, wrappers=usual)
    assert_same(*(future(under_way(envs), 60) for envs in pools))
    assert_native(pools[0])
    assert_resumes(*pools)


def test_a_maze_of_gymnasium_robotics(both):
    pools = both("gymnasium_robotics:PointMaze_UMaze-v3", 2, max_episode_steps=15)
    assert_same(*(play(envs, 40) for envs in pools))
    assert_native(pools[0])


@pytest.mark.skipif(
    np.int32(3) not in (mujoco.mjtJoint.mjJNT_HINGE,),
    reason="Fetch compares joint types in this way, so it cannot be built on this release",
)
def test_fetch(both):
    pools = both("gymnasium_robotics:FetchPush-v4", 2, max_episode_steps=6)
    assert_same(*(play(envs, 15) for envs in pools))
    assert_native(pools[0])


def test_sensors_contacts_and_a_randomised_model(both, mode):
    compiled, python = both(Robot, 3, autoreset_mode=mode)
    results = play(compiled, 50)
    assert_same(results, play(python, 50))
    assert_native(compiled)
    assert {"foot", "nothing"} <= {n for *_, info in results for n in info.get("touching", ())}
    masses = [[model.body_mass for model in envs.get_attr("model")] for envs in (compiled, python)]
    assert_same(*masses)
    assert len({mass[1] for mass in masses[0]}) == 3


def test_reaching_saving_and_restoring_rows(both):
    def script(envs):
        under_way(envs)
        qpos, qvel = envs.get_attr("init_qpos")[0], envs.get_attr("init_qvel")[0]
        return [
            [data.qpos for data in envs.get_attr("data")],
            envs.call("set_state", qpos, qvel + 0.5, env_ids=[1]),
            future(envs, 3),
            envs.call("get_body_com", "leg"),
            envs.restore(envs.snapshot([0]), [2]),
            future(envs, 20),
        ]

    compiled, python = both(Robot, 3)
    assert_same(script(compiled), script(python))
    assert_resumes(compiled, python)
    assert_resumes(python, compiled)
    assert "Compiles since" not in compiled.explain()


@pytest.mark.system
def test_frames_are_those_of_python_and_the_program_comes_from_the_cache(make):
    under_way(make(Robot, 1, compile=True, backend="inline", render_mode="rgb_array"))
    script = """
import numpy as np, manyenv
from manyenv.compiler.evaluate import passes
from support.robots import Robot
from support.snapshots import under_way

def frames(compile):
    with manyenv.make(Robot, 1, compile=compile, backend="inline", render_mode="rgb_array") as envs:
        return [under_way(envs, steps).render()[0] for steps in (1, 15)]

del passes.build_program
ours = frames(True)
assert np.array_equal(ours, frames(False)) and not np.array_equal(*ours)
"""
    run(script, MUJOCO_GL="osmesa")


def run(script, **variables):
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | variables | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], check=True, env=variables)


def test_views_that_the_env_keeps_stay_views(both):
    def script(envs):
        results = play(envs, 25)
        for _ in range(3):
            # Each takes the views to Python and back.
            results += [envs.call("seen"), envs.get_attr("watched"), future(envs, 9)]
        return [*results, envs.reset(seed=1, options={"any": 1}), future(envs, 5)]

    compiled, python = both(Watcher, 2)
    assert_same(script(compiled), script(python))
    assert_native(compiled)
    assert_resumes(compiled, steps=25)


def test_workers(both):
    assert_same(*(play(envs, 20) for envs in both(Robot, 2, "processes", num_workers=1)))


def test_jax_leaves_the_state_in_the_pool(both):
    import jax

    def script(envs):
        sim = manyenv.to_jax(envs)
        assert not sim.is_pure

        def step(state, _):
            state, *results = sim.step(state, np.ones((2, 1), np.float32))
            return state, results

        results = jax.jit(lambda: jax.lax.scan(step, sim.init(0)[0], length=20)[1])()
        return [np.asarray(leaf) for leaf in jax.tree.leaves(results)]

    assert_same(*map(script, both(Robot, 2)))


def test_rows_whose_models_differ(both, tmp_path):
    ball = '<body name="ball" pos="1 0 1"><geom size=".1"/></body><body name="torso"'
    files = manyenv.PerEnv([XML, XML, edited(tmp_path, '<body name="torso"', ball)])
    assert_same(*(play(envs, 25) for envs in both(Robot, 3, env_kwargs={"xml_file": files})))


class Plain(gymnasium.Env):
    """No `MujocoEnv`: one model serves every env, and each has its own data."""

    model = mujoco.MjModel.from_xml_path(XML)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (8,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, then=lambda env, action: 0.0):
        self.data, self.then = mujoco.MjData(self.model), then

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        return self.data.qpos, {}

    def step(self, action):
        self.data.ctrl = action
        mujoco.mj_step(self.model, self.data, nstep=5)
        reward = self.then(self, action)
        return self.data.qpos, reward, False, False, {}


def many_functions(env, action):
    model, data, kinds = env.model, env.data, mujoco.mjtGeom
    contacts, first = data.contact, data.contact[:1]
    mujoco.mj_step(model, data, 4)
    state = np.zeros(mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_PHYSICS))
    mujoco.mj_getState(model, data, state, mujoco.mjtState.mjSTATE_PHYSICS)
    velocity, hit = np.zeros(6), np.zeros(1, np.int32)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, action + 1, velocity, 0)
    total = state.sum() + velocity.sum() + mujoco.mj_getTotalmass(m=model)
    total += mujoco.mj_ray(model, data, data.xpos[1], [0, 0, -1], None, 1, 1, hit) + hit[0]
    total += len(contacts) + 3 * len(first)
    total += dynamics(model, data, state)
    total += data.joint(action).qpos.sum() + model.joint(action).qposadr[0]
    total += data.body("leg" if action else "torso").xpos[2] + model.stat.extent
    total += sum(contact.pos[0] for contact in data.contact[:1]) + data.warning[0].number
    # Whether a NumPy int equals such an enum depends on the release and on their order.
    kind = model.geom_type[action]
    total += (kind == kinds.mjGEOM_BOX) + 2 * (kinds.mjGEOM_BOX == kind)
    total += 4 * (kind in (kinds.mjGEOM_BOX, kinds.mjGEOM_SPHERE)) + 8 * (kind != kinds.mjGEOM_BOX)
    return total + 16 * (model.geom_type == kinds.mjGEOM_BOX).sum()


def dynamics(model, data, state):
    inertia, (push, bias, motion) = np.zeros((7, 7)), np.zeros((3, 7))
    if FULL_M_TAKES_DATA:
        mujoco.mj_fullM(model, data, inertia)
    else:
        mujoco.mj_fullM(model, inertia, data.qM)
    mujoco.mj_mulM(model, data, push, data.qvel)
    mujoco.mj_applyFT(model, data, [1, 0, 0], np.ones(3, np.float32), data.xpos[2], 2, push)
    mujoco.mj_rne(model, data, 1, bias)
    ahead = data.qpos.copy()
    mujoco.mj_integratePos(model, ahead, data.qvel, 0.1)
    mujoco.mj_normalizeQuat(model, ahead)
    mujoco.mj_differentiatePos(model, motion, 0.2, data.qpos, ahead)
    mujoco.mj_setState(model, data, state * 0.999, mujoco.mjtState.mjSTATE_PHYSICS)
    return inertia.sum() + push.sum() + bias.sum() + motion.sum()


def test_a_shared_model_and_more_of_the_library(both):
    pools = both(Plain, 2, env_kwargs={"then": many_functions})
    assert_same(*(play(envs, 30) for envs in pools))
    assert_native(pools[0])


class Rewired(Plain):
    def __init__(self):
        self.model = mujoco.MjModel.from_xml_path(XML)
        super().__init__(lambda env, action: env.model.actuator_biastype[0])

    def rewire(self):
        self.model.actuator_biastype[0] = 1


def test_a_change_of_structure_is_compiled_again(make):
    envs = make(Rewired, 2, compile=True)
    assert play(envs, 1)[-1][1].tolist() == [0, 0]
    envs.call("rewire", env_ids=[1])
    assert envs.step([0, 0])[1].tolist() == [0, 1]


def test_contacts_that_the_constructor_keeps_are_refused(make):
    def factory():
        env = Plain(lambda env, action: len(env.contacts))
        env.contacts = env.data.contact
        return env

    with pytest.raises(manyenv.CompileError, match="the env keeps this part"):
        make(factory, 2, compile=True)


def change_the_shared_model(env, action):
    env.model.opt.timestep = 0.001


def change_a_connection(env, action):
    env.model.jnt_qposadr[0] = action


@pytest.mark.parametrize(
    ("then", "message"),
    [
        (change_the_shared_model, "all envs share"),
        (change_a_connection, "read-only"),
        (lambda env, action: mujoco.mj_setConst(env.model, env.data), "all envs share"),
        (lambda env, action: mujoco.MjData(env.model).time, "object is made here"),
        (lambda env, action: copy.deepcopy(env.data).time, "object is copied here"),
        (lambda env, action: env.data.timer[0].duration, "cannot use `timer`"),
        (
            lambda env, action: mujoco.mj_printData(env.model, env.data, "data"),
            "does not know this function",
        ),
    ],
)
def test_refusals(make, then, message):
    with pytest.raises(manyenv.CompileError, match=message):
        make(Plain, 2, compile=True, env_kwargs={"then": then})


def misbehave(env, action):
    if env.fault == 1:
        env.data.qvel[0] = 1e9 * (1 + action)
        env.data.qvel[4] = 1e9
        try:
            mujoco.mj_step(env.model, env.data, 3)
        except Exception:
            return -1.0
    if env.fault == 2:
        mujoco.mj_objectVelocity(env.model, env.data, 99, 0, np.zeros(6), 0)
    if env.fault == 3:
        try:
            mujoco.mj_objectVelocity(env.model, env.data, 99, 0, np.zeros(6), 0)
        except mujoco.FatalError:
            return 7.0
    if env.fault == 4:
        mujoco.mj_jacBody(env.model, env.data, np.zeros((3, 7)), None, action - 2)
    if env.fault == 5:
        mujoco.mj_jacBody(env.model, env.data, np.zeros((3, 2)), None, 1)
    return 0.0


class Faulty(Plain):
    def __init__(self, fault=0):
        super().__init__(misbehave)
        self.fault = fault


def test_failures_name_their_row_and_leave_the_pool_usable(make, tmp_path):
    faults = manyenv.PerEnv([0, 0, 0, 3])
    envs = make(Faulty, 4, compile=True, num_workers=2, env_kwargs={"fault": faults})
    expected = play(envs, 3)
    assert_same(expected[-1][1], np.array([0, 0, 0, 7.0]))
    for fault, message in (
        (1, "The simulation is unstable"),
        (2, "FatalError: mj_objectVelocity: invalid object type 99"),
        (4, "IndexError: mj_jacBody"),
        (5, r"TypeError: mj_jacBody\(\) needs a contiguous array of shape \(3, 7\)"),
    ):
        envs.set_attr("fault", fault, env_ids=[2])
        with pytest.raises(manyenv.EnvError, match=rf"env 2 failed in step.*{message}") as caught:
            play(envs, 3)
        assert caught.value.env_id == 2
    envs.set_attr("fault", 0, env_ids=[2])
    assert_same(play(envs, 3), expected)
    assert list(tmp_path.iterdir()) == []


def test_an_unstable_env_compiles_and_is_restarted(make):
    faults = manyenv.PerEnv([1, 0])
    envs = make(Faulty, 2, compile=True, on_error="restart", env_kwargs={"fault": faults})
    assert "and then its simulation failed" in envs.explain()
    envs.reset(seed=0)
    for _ in range(3):
        assert envs.step([1, 1])[-1]["valid"].tolist() == [False, True]
        envs.step([1, 1])


def test_a_python_callback_is_never_ignored(make):
    envs = make(Faulty, 2, compile=True)
    envs.reset(seed=0)
    mujoco.set_mjcb_passive(lambda model, data: None)
    try:
        with pytest.raises(manyenv.EnvError, match="callback"):
            envs.step([0, 0])
        with pytest.raises(manyenv.CompileError, match="callback"):
            make(Faulty, 2, compile=True)
    finally:
        mujoco.set_mjcb_passive(None)


def test_the_profiling_clock_is_left_as_it_was(make):
    def is_on():
        data = mujoco.MjData(Plain.model)
        mujoco.mj_step(Plain.model, data, 10)
        return data.timer[0].duration > 0

    before = is_on()
    play(make(Faulty, 8, compile=True, num_workers=2), 5)
    assert is_on() == before


def test_an_unknown_release_is_refused():
    script = """
import mujoco, pytest, manyenv
from support.robots import Robot

mujoco.__version__ = "5.0.0"
with pytest.raises(manyenv.CompileError, match="MuJoCo 5.0.0 cannot be compiled"):
    manyenv.make(Robot, 2, compile=True)
with manyenv.make(Robot, 2, compile="auto", backend="inline") as envs:
    assert "compiled" not in repr(envs)
"""
    run(script)
