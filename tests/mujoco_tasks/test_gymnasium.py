"""The same bits as Gymnasium, whatever the arguments."""

import inspect

import gymnasium
import numpy as np
import pytest
from support.compare import assert_same, play

import manyenv
from manyenv.frontend.families import mujoco as family

IDS = family.ids()
# Each differs from its default in every task that takes it.
ARGUMENTS = {
    "frame_skip": 3,
    "forward_reward_weight": 0.7,
    "ctrl_cost_weight": 0.3,
    "contact_cost_weight": 2e-4,
    "contact_cost_range": (0.5, 3.0),
    "contact_force_range": [-20, 30],
    "impact_cost_weight": 1e-5,
    "impact_cost_range": (0.5, 3.0),
    "uph_cost_weight": 3,
    "healthy_reward": 2,
    "healthy_z_range": np.array([0.5, 1.35]),
    "healthy_angle_range": (-0.1, 0.3),
    "healthy_state_range": (-4.0, 5.0),
    "terminate_when_unhealthy": False,
    "reset_noise_scale": 0.03,
    "main_body": "aux_1",
    "reward_near_weight": 0.2,
    "reward_dist_weight": 1.7,
    "reward_control_weight": np.float64(0.3),
    "exclude_current_positions_from_observation": False,
    "include_cinert_in_observation": False,
    "include_cvel_in_observation": False,
    "include_qfrc_actuator_in_observation": False,
    "include_cfrc_ext_in_observation": False,
}


def arguments_of(env_id):
    creator = gymnasium.envs.registration.load_env_creator(gymnasium.spec(env_id).entry_point)
    names = set(inspect.signature(creator.__init__).parameters)
    names -= {"self", "kwargs", "xml_file", "default_camera_config"}
    return {name: ARGUMENTS[name] for name in sorted(names)}


def test_every_v5_task_is_there():
    specs = [spec for spec in gymnasium.registry.values() if spec.namespace is None]
    own = [spec for spec in specs if str(spec.entry_point).startswith("gymnasium.envs.mujoco")]
    expected = [spec.id for spec in own if spec.version == 5]
    assert sorted(IDS) == sorted(expected)
    assert len(IDS) == 11


@pytest.mark.parametrize("env_id", IDS)
def test_episodes(fast, reference, env_id, mode):
    ours = fast(env_id, 3, autoreset_mode=mode, max_episode_steps=45)
    theirs = reference(env_id, 3, mode, max_episode_steps=45)
    assert ours.single_observation_space == theirs.single_observation_space
    assert ours.single_action_space == theirs.single_action_space
    assert ours.metadata == theirs.metadata
    assert_same(play(ours, 100, seed=5), play(theirs, 100, seed=5))


@pytest.mark.parametrize("env_id", ["Ant-v5", "HalfCheetah-v5", "HumanoidStandup-v5"])
def test_a_long_episode_in_contact(fast, reference, env_id):
    kwargs = {"terminate_when_unhealthy": False} if env_id == "Ant-v5" else {}
    ours = play(fast(env_id, 1, env_kwargs=kwargs), 300)
    assert_same(ours, play(reference(env_id, 1, **kwargs), 300))
    if env_id != "HalfCheetah-v5":
        assert any(step[0][0, -78:].any() for step in ours)


@pytest.mark.parametrize("env_id", IDS)
def test_every_argument(fast, reference, env_id):
    kwargs = arguments_of(env_id)
    ours = fast(env_id, 2, env_kwargs=kwargs)
    assert_same(play(ours, 40), play(reference(env_id, 2, **kwargs), 40))


@pytest.mark.parametrize("env_id", IDS)
def test_each_row_may_have_its_own_numbers(fast, make, env_id):
    fixed = ("exclude", "include", "main_body", "uph")
    own = {k: v for k, v in arguments_of(env_id).items() if not k.startswith(fixed)}
    own |= {"healthy_reward": 2.0} if "healthy_reward" in own else {}
    settings = {"env_kwargs": manyenv.PerEnv([own, {}, own]), "max_episode_steps": 25}
    ours = fast(env_id, 3, **settings)
    python = make(lambda **kw: gymnasium.make(env_id, **kw), 3, backend="inline", **settings)
    assert ours.metadata == python.metadata
    for got, expected in zip(play(ours, 40), play(python, 40), strict=True):
        assert_same(got[:-1], expected[:-1])
        np.testing.assert_equal(got[-1], expected[-1])


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_a_custom_model(fast, reference, edited_xml, backend):
    tail = '<body pos="-.4 0 0"><joint range="-9 9"/><geom type="sphere" size=".1"/></body>'
    sensor = '<sensor><framelinacc objtype="body" objname="torso"/></sensor><actuator>'
    leg = '<body name="front_left_leg"'
    path = edited_xml("ant.xml", (leg, tail + leg), ("<actuator>", sensor))
    ours = fast("Ant-v5", 2, env_kwargs={"xml_file": path}, max_episode_steps=20, backend=backend)
    assert ours.single_observation_space.shape == (113,)
    theirs = reference("Ant-v5", 2, xml_file=path, max_episode_steps=20)
    assert_same(play(ours, 45), play(theirs, 45))


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("Hopper-v5", {"wrappers": [gymnasium.wrappers.ClipAction]}),
        ("Hopper-v5", {"render_mode": "human"}),
        ("Hopper-v5", {"render_mode": "rgb_array_list"}),
        ("Hopper-v5", {"env_kwargs": {"xml_file": manyenv.PerEnv(["hopper.xml"] * 2)}}),
        ("Hopper-v5", {"env_kwargs": {"reset_noise_scale": np.full(6, 0.1)}}),
        ("Hopper-v5", {"env_kwargs": {"healthy_reward": manyenv.PerEnv([1, np.ones(())])}}),
        # Gymnasium counts a 1 in its space, and leaves it out of its observations.
        ("Humanoid-v5", {"env_kwargs": {"include_cvel_in_observation": 1}}),
        ("Hopper-v4", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_what_is_unsupported_runs_in_python(make, env_id, settings):
    assert "Python" in repr(make(env_id, 2, backend="inline", **settings))


def test_a_model_with_state_outside_the_engines_vector_runs_in_python(make, edited_xml):
    path = edited_xml(
        "swimmer.xml",
        ("<default>", '<option integrator="Euler"><flag sleep="enable"/></option><default>'),
    )
    assert "Python" in repr(make("Swimmer-v5", backend="inline", env_kwargs={"xml_file": path}))


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [({"xml_file": "./absent.xml"}, "absent.xml does not exist"), ({"gravity": 1}, "gravity")],
)
def test_a_bad_argument_gets_gymnasiums_error(kwargs, message):
    with pytest.raises(manyenv.EnvError, match=message):
        manyenv.make("Hopper-v5", backend="inline", env_kwargs=kwargs)


def test_a_missing_extra_is_named_and_nothing_is_loaded_early(run_script):
    printed = run_script("""
        import sys
        import manyenv
        print("mujoco" in sys.modules)
        sys.modules["mujoco"] = None
        try:
            manyenv.make("Ant-v5")
        except ModuleNotFoundError as error:
            print(error)
    """)
    assert printed.startswith("False")
    assert printed.endswith('pip install "manyenv[mujoco]"')
