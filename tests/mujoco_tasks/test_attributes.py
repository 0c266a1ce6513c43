"""`call`, `get_attr`, `set_attr` and `render` act as they do on Gymnasium's envs."""

import numpy as np
import pytest
from support.compare import assert_same, play

import manyenv


def go_on(envs, steps):
    envs.action_space.seed(1)
    return [envs.step(envs.action_space.sample())[:4] for _ in range(steps)]


@pytest.mark.parametrize(
    ("env_id", "names"),
    [
        ("Ant-v5", ["is_healthy", "contact_forces", "contact_cost", "observation_structure"]),
        ("Humanoid-v5", ["healthy_reward", "_healthy_z_range", "_get_obs"]),
        ("Reacher-v5", ["goal", "_get_obs"]),
        ("Pusher-v5", ["cylinder_pos", "goal_pos"]),
    ],
)
def test_reading_changes_nothing(fast, reference, env_id, names):
    ours, theirs = fast(env_id, 2), reference(env_id, 2)
    names = [*names, "dt", "frame_skip", "init_qpos", "state_vector", "np_random_seed"]
    for steps in 0, 14:
        assert_same(play(ours, steps), play(theirs, steps))
        for name in [*names, "_elapsed_steps", "_max_episode_steps"]:
            assert_same(ours.get_attr(name), theirs.get_attr(name), name)
        for got, expected in zip(ours.get_attr("data"), theirs.get_attr("data"), strict=True):
            for field in "geom_xpos", "cfrc_ext", "qacc", "time", "ncon":
                assert_same(getattr(got, field), getattr(expected, field), field)
        assert_same(go_on(ours, 3), go_on(theirs, 3))


@pytest.mark.parametrize("env_id", ["Ant-v5", "Humanoid-v5", "Hopper-v5"])
@pytest.mark.parametrize("steps", [0, 5])
def test_methods_move_the_simulation(fast, reference, env_id, steps):
    ours, theirs = fast(env_id, 2), reference(env_id, 2)
    qpos, qvel = theirs.get_attr("init_qpos")[0] + 0.01, theirs.get_attr("init_qvel")[0] + 0.1
    action = np.full(ours.single_action_space.shape, 0.2, np.float32)
    calls = [("set_state", qpos, qvel), ("do_simulation", action, 2), ("step", action), ("reset",)]
    for call in calls:
        assert_same(play(ours, steps), play(theirs, steps))
        assert_same(ours.call(*call), theirs.call(*call))
        assert_same(go_on(ours, 6), go_on(theirs, 6))


def test_set_attr_takes_effect(fast, reference, backend):
    ours, theirs = fast("Hopper-v5", 3, backend=backend), reference("Hopper-v5", 3)
    assert_same(play(ours, 2), play(theirs, 2))
    start = theirs.get_attr("init_qpos")[0]
    changes = {
        "frame_skip": [2, 4, 3],
        "_ctrl_cost_weight": [0.3, 0.1, np.float64(0.3)],
        "_healthy_z_range": [(1.2, 2.0)] * 3,
        "_reset_noise_scale": [0.0, 0.01, 0.02],
        "_max_episode_steps": [5, 1000, 9],
        "init_qpos": [start, start + 0.01, start + 0.02],
        "np_random": [np.random.default_rng(seed) for seed in range(3)],
    }
    for name, values in changes.items():
        ours.set_attr(name, values)
        theirs.set_attr(name, values)
    for name in "dt", "_ctrl_cost_weight", "np_random_seed":
        assert_same(ours.get_attr(name), theirs.get_attr(name))
    assert_same(go_on(ours, 40), go_on(theirs, 40))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ctrl_cost_weight", 1.0, "Did you mean '_ctrl_cost_weight'"),
        ("model", None, "cannot be set"),
        ("dt", 0.1, "cannot be set"),
        ("_exclude_current_positions_from_observation", False, "cannot be set"),
        ("frame_skip", 0, "positive integer"),
        ("frame_skip", 2.5, "positive integer"),
        ("_healthy_reward", "high", "must be a number"),
        ("_healthy_z_range", 1.0, "pair of numbers"),
        ("init_qpos", np.zeros(2), r"shape \(6,\)"),
        ("np_random", np.random.Generator(np.random.MT19937()), "PCG64"),
    ],
)
def test_what_cannot_take_effect_is_refused(fast, reference, name, value, message):
    envs = fast("Hopper-v5", 2)
    with pytest.raises(manyenv.EnvError, match=message) as caught:
        envs.set_attr(name, value, env_ids=[1])
    assert caught.value.env_id == 1
    with pytest.raises(manyenv.EnvError, match=message):
        envs.call("set_wrapper_attr", name, value)
    assert_same(play(envs, 3), play(reference("Hopper-v5", 2), 3))


@pytest.mark.system
def test_rendering_chosen_rows(run_script, edited_xml):
    # Software rendering spends its time on shadows.
    plain = '<visual><quality shadowsize="0" numslices="6" numstacks="4"/></visual><worldbody>'
    for name in "ant.xml", "hopper.xml":
        edited_xml(name, ("<worldbody>", plain))
    script = """
        import gymnasium
        import numpy as np
        import manyenv

        def frames(envs, render):
            envs.reset(seed=0)
            envs.action_space.seed(0)
            for _ in range(2):
                for _ in range(4):
                    envs.step(envs.action_space.sample())
                yield render()

        def in_turn(envs):
            for env in envs.envs[::-2]:
                if viewer := env.unwrapped.mujoco_renderer.viewer:
                    viewer.make_context_current()
                yield env.render()

        if __name__ == "__main__":
            cases = [
                ("Ant-v5", "rgb_array", "threads", {"default_camera_config": {"distance": 3.0}}),
                ("Hopper-v5", "rgbd_tuple", "processes", {"camera_name": "track"}),
            ]
            for env_id, mode, backend, kwargs in cases:
                kwargs |= {"width": 48, "height": 32, "render_mode": mode}
                kwargs["xml_file"] = f"./{env_id[:-3].lower()}.xml"
                theirs = gymnasium.make_vec(env_id, 3, "sync", **kwargs)
                expected = list(frames(theirs, lambda: tuple(in_turn(theirs))))
                settings = {"backend": backend, "num_workers": 1, "env_kwargs": kwargs}
                with manyenv.make(env_id, 3, **settings) as ours:
                    assert "MuJoCo" in repr(ours)
                    got = list(frames(ours, lambda: ours.render(env_ids=[2, 0])))
                    np.testing.assert_equal(got, expected)
                    if mode == "rgb_array":
                        assert (got[0][0] != got[1][0]).any()
                        with manyenv.make(env_id, env_kwargs=kwargs) as other:
                            other.reset()
                            other.render()
                            ours.render(env_ids=[0])
                        np.testing.assert_equal(ours.render(env_ids=[2, 0]), expected[-1])
                print(np.shape(got[0][0][0] if mode == "rgbd_tuple" else got[0][0]))
    """
    assert run_script(script, MUJOCO_GL="osmesa").splitlines() == ["(32, 48, 3)"] * 2
