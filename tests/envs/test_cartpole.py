"""`CartPole-v1` means the same on the compiled path as in Gymnasium."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from support.compare import assert_same, play


def reference(env_id="CartPole-v1", count=6, mode="NextStep", **kwargs):
    return SyncVectorEnv([lambda: gymnasium.make(env_id, **kwargs)] * count, autoreset_mode=mode)


@pytest.mark.parametrize("kwargs", [{}, {"sutton_barto_reward": True}])
def test_episodes_equal_gymnasiums(make, mode, kwargs):
    envs = make("CartPole-v1", 6, autoreset_mode=mode, env_kwargs=kwargs)
    theirs = reference(mode=mode, **kwargs)
    assert "compiled" in repr(envs)
    assert (envs.observation_space, envs.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert_same(play(envs, 400), play(theirs, 400), atol=1e-6)


@pytest.mark.parametrize(("env_id", "limit"), [("CartPole-v1", 500), ("CartPole-v0", 200)])
def test_a_balanced_pole_is_truncated_at_the_ids_limit(make, env_id, limit):
    envs = make(env_id, 4)
    observations, _ = envs.reset(seed=0)
    for step in range(1, limit + 1):
        actions = observations @ [0.1, 0.5, 10.0, 2.0] > 0
        observations, _, terminated, truncated, _ = envs.step(actions)
        assert not terminated.any()
        assert truncated.tolist() == [step == limit] * 4


def test_options_and_attributes_work_as_gymnasiums(make):
    results = []
    for envs in make("CartPole-v1", 6), reference():
        first = envs.reset(seed=0, options={"low": -0.2, "high": 0.1})
        envs.set_attr("length", [0.3, 0.4, 0.5, 0.6, 0.7, 0.8])
        envs.set_attr("masspole", 0.3)
        envs.set_attr("kinematics_integrator", "semi-implicit")
        envs.set_attr("state", np.array([0.1, 0.2, 0.05, -0.1]))
        results.append(
            (first, envs.step(np.ones(6, int))[:4], play(envs, 50), envs.get_attr("tau"))
        )
    assert_same(*results, atol=1e-6)


def test_frames_equal_gymnasiums(make):
    envs = make("CartPole-v1", 2, render_mode="rgb_array")
    theirs = reference(count=2, render_mode="rgb_array")
    play(envs, 5), play(theirs, 5)
    assert "compiled" in repr(envs)
    assert_same(envs.render(), theirs.render())


def test_what_the_fast_version_cannot_do_runs_in_python(make):
    assert "Python" in repr(make("CartPole-v1", wrappers=[gymnasium.Wrapper], backend="inline"))
    assert "Python" in repr(make("CartPole-v1", render_mode="rgb_array_list", backend="inline"))
    assert "Python" in repr(make(lambda: gymnasium.make("CartPole-v1"), backend="inline"))


def test_an_id_that_points_elsewhere_is_not_replaced(make, monkeypatch):
    monkeypatch.setattr(gymnasium.spec("CartPole-v1"), "entry_point", "support.envs:Counter")
    assert make("CartPole-v1", backend="inline").reset()[0].tolist() == [[1, 0]]


def test_the_id_takes_only_gymnasiums_arguments(make):
    with pytest.raises(TypeError, match="takes no argument 'gravity'"):
        make("CartPole-v1", env_kwargs={"gravity": 1.0})
