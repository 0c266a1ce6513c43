"""A simulation that goes wrong is an `EnvError` that names its row."""

import mujoco
import numpy as np
import pytest
from support.compare import assert_same, play

import manyenv


@pytest.mark.parametrize(
    ("env_id", "backend"),
    [("Ant-v5", "threads"), ("HalfCheetah-v5", "inline"), ("HalfCheetah-v5", "processes")],
)
def test_divergence(fast, reference, env_id, backend, tmp_path):
    envs = fast(env_id, 4, backend=backend, num_workers=2)
    envs.reset(seed=0)
    qpos, qvel = envs.get_attr("init_qpos")[0], envs.get_attr("init_qvel")[0]
    envs.call("set_state", qpos, qvel + 1e9, env_ids=[3])
    with pytest.raises(manyenv.EnvError, match=r"env 3 failed in step.*unstable") as caught:
        envs.step(np.zeros(envs.action_space.shape))
    assert caught.value.env_id == 3
    after = play(envs, 5)
    envs.close()
    assert list(tmp_path.iterdir()) == []
    assert_same(after, play(reference(env_id, 4), 5))


def test_controls_that_mujoco_would_zero(fast, edited_xml):
    path = edited_xml("inverted_pendulum.xml", ('ctrllimited="true"', 'ctrllimited="false"'))
    envs = fast("InvertedPendulum-v5", 2, env_kwargs={"xml_file": path})
    envs.reset(seed=0)
    with pytest.raises(manyenv.EnvError, match=r"env 1 failed in step.*CTRL"):
        envs.step([[0.0], [np.inf]])


def test_a_start_that_is_not_finite(fast):
    envs = fast("Hopper-v5", 2)
    envs.set_attr("init_qvel", np.full(6, np.nan), env_ids=[1])
    with pytest.raises(manyenv.EnvError, match=r"env 1 failed in reset"):
        envs.reset()


def test_an_engine_error(fast, edited_xml, backend, tmp_path):
    """The memory is enough for an ant in the air, and not for one that has landed."""
    path = edited_xml("ant.xml", ("<custom>", '<size memory="8K"/><custom>'))
    envs = fast("Ant-v5", 2, env_kwargs={"xml_file": path}, backend=backend, num_workers=2)
    envs.reset(seed=0)
    idle = np.zeros((2, 8))
    with pytest.raises(manyenv.EnvError, match=r"env 1 failed in step.*raised an error"):  # noqa: PT012
        for _ in range(50):
            envs.step(idle, mask=[False, True])
    assert [file.name for file in tmp_path.iterdir()] == ["ant.xml"]
    envs.reset(seed=0)
    assert envs.step(idle)[-1]["valid"].all()


def test_a_python_callback_is_never_ignored(fast, make):
    envs = fast("Hopper-v5")
    envs.reset(seed=0)
    mujoco.set_mjcb_passive(lambda model, data: None)
    try:
        with pytest.raises(manyenv.EnvError, match="callback"):
            envs.step(np.zeros((1, 3)))
    finally:
        mujoco.set_mjcb_passive(None)


def test_the_log_file_is_left_as_it_was(fast):
    before = mujoco.MjLogConfig.get().logto_file
    first, second = fast("Hopper-v5"), fast("Hopper-v5")
    first.close()
    assert not mujoco.MjLogConfig.get().logto_file
    second.close()
    assert mujoco.MjLogConfig.get().logto_file == before
