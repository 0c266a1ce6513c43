"""What programs written for `SyncVectorEnv` and `AsyncVectorEnv` use beyond `VectorEnv`."""

import copy
import multiprocessing
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.wrappers import ReshapeObservation
from support.agents import Visitors
from support.compare import assert_same
from support.envs import CompiledCounter, Counter, Scripted, explode, lengths, only_in, sleep_for

import manyenv


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_async_calls_give_what_plain_ones_give(make, env, backend, mode):
    settings = {"backend": backend, "autoreset_mode": mode, "env_kwargs": lengths(2, 3, 1)}
    ours, theirs = make(env, 3, **settings), make(env, 3, **settings | {"backend": "inline"})
    ours.reset_async(seed=1)
    assert_same(ours.reset_wait(), theirs.reset(seed=1))
    for _ in range(5):
        ours.step_async([0, 1, 1])
        assert_same(ours.step_wait(), expected := theirs.step([0, 1, 1]))
        if mode == "Disabled":
            options = {"reset_mask": expected[2]}
            ours.reset_async(options=options)
            assert_same(ours.reset_wait(), theirs.reset(options=options))
    ours.call_async("length")
    assert ours.call_wait() == (2, 3, 1)


def test_async_calls_out_of_order_and_out_of_time(make):
    envs = make(Scripted, 2, env_kwargs=only_in(1, 2, on_step=sleep_for(0.5)))
    with pytest.raises(NoAsyncCallError):
        envs.step_wait()
    envs.reset()
    envs.step_async([0, 0])
    with pytest.raises(AlreadyPendingCallError, match="step_wait"):
        envs.reset_async()
    with pytest.raises(multiprocessing.TimeoutError):
        envs.step_wait(timeout=0.01)
    assert envs.step_wait()[4]["valid"].all()
    envs.call_async("evaluate", explode)
    with pytest.raises(manyenv.EnvError, match="widget"):
        envs.call_wait()
    for reset in (envs.reset, envs.async_reset):
        envs.step_async([0, 0])
        reset()
        with pytest.raises(NoAsyncCallError):
            envs.step_wait()


def test_envs_in_this_process_are_the_objects_themselves(make):
    envs = make(Counter, 2, backend="inline")
    envs.envs[1].length = 9
    assert type(envs.envs[0]) is Counter
    assert envs.get_attr("length") == (3, 9)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"wrappers": [lambda env: ReshapeObservation(env, (2, 2))]},
        {"wrappers": [lambda env: ReshapeObservation(env, (2, 2))], "compile": True},
    ],
    ids=["built in", "processes", "compile"],
)
def test_a_proxy_reads_sets_and_calls(make, settings):
    envs = make("CartPole-v1", 2, render_mode="rgb_array", **settings)
    observations, _ = envs.reset(seed=0)
    env = envs.envs[1]
    env.unwrapped.gravity = 1.5
    assert (envs.envs[0].gravity, env.gravity) == envs.get_attr("gravity") == (9.8, 1.5)
    assert env.observation_space == envs.single_observation_space
    assert env.unwrapped.observation_space.shape == (4,)
    assert env.spec.id == "CartPole-v1"
    assert env.render().shape == (400, 600, 3)
    np.testing.assert_allclose(env.unwrapped.state, observations[1].ravel(), rtol=1e-6)
    assert not hasattr(env, "gravty")
    with pytest.raises(ValueError, match="read-only"):
        env.unwrapped.state[0] = 0
    with pytest.raises(ValueError, match="behind the pool's back"):
        env.reset()


class Tuned(Counter):
    def __init__(self):
        super().__init__()
        self.gain, self.config = 1, {"wind": 0}

    def describe(self):
        return self.gain, self.config["wind"], getattr(self, "fresh", None)


class Shadowing(gymnasium.Wrapper):
    gain = 10

    def describe(self):
        return "the wrapper"


@pytest.mark.parametrize("settings", [{"num_workers": 1}, {"compile": True}])
def test_a_proxy_s_unwrapped_reaches_under_the_wrappers(make, settings):
    envs = make(Tuned, 2, wrappers=[Shadowing], **settings)
    envs.reset(seed=0)
    env = envs.envs[1]
    env.unwrapped.gain, env.unwrapped.fresh = 2, 3
    envs.step([0, 0])
    assert (env.gain, env.describe(), env.unwrapped.describe()) == (10, "the wrapper", (2, 0, 3))

    env.config["wind"] = 5
    with pytest.warns(UserWarning, match=r"envs\[1\] gave a copy of 'config'"):
        envs.step([0, 0])
    config = env.config
    config["wind"] = 6
    env.config = config
    env.action_space.sample()
    with warnings.catch_warnings(action="error"):
        envs.reset()
    assert env.unwrapped.describe()[1] == 6


def test_mujoco_through_proxies(make):
    envs = make("Hopper-v5", 2)
    envs.reset(seed=0)
    envs.set_attr("_forward_reward_weight", np.array([2.0, 3.0]))
    envs.set_attr("init_qvel", np.ones(6))
    env = envs.envs[1].unwrapped
    assert (env._forward_reward_weight, env.init_qvel.tolist()) == (3, [1] * 6)
    env.set_state(np.ones(6), np.zeros(6))
    assert env.data.qpos.tolist() == [1] * 6
    env.model.opt.gravity[2] = -1
    with pytest.warns(UserWarning, match="copy of 'model'") as caught:
        envs.step(np.zeros((2, 3)))
    assert len(caught) == 1


def test_a_pool_with_no_single_envs_has_no_such_attribute(make):
    envs = make(CartPoleVectorEnv(2))
    assert not hasattr(envs, "envs")
    with pytest.raises(ValueError, match="capability 'call'"):
        _ = envs.envs


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_a_missing_attribute_is_an_attribute_error(make, env, backend):
    with pytest.raises(AttributeError, match="lenght") as caught:
        make(env, 2, backend=backend).get_attr("lenght")
    assert isinstance(caught.value, manyenv.EnvError)


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_a_row_that_only_resets_takes_any_action(make, env):
    envs = make(env, 2, backend="inline", env_kwargs=lengths(1, 9))
    envs.reset()
    for step in (
        envs.step,
        lambda a: envs.step(a, [True, True]),
        lambda a: envs.send(a) or envs.recv(),
    ):
        step(np.array([0, 0]))
        with pytest.raises(ValueError, match="env 1: action -1 is out of range"):
            step(np.array([-1, -1]))
        assert step(np.array([-1, 0]))[4]["valid"].tolist() == [False, True]


def test_the_spec_makes_the_same_pool_again(make):
    gravity = {"g": manyenv.PerEnv([1.0, 2.0, 3.0])}
    envs = make(
        "Pendulum-v1", 3, env_kwargs=gravity, max_episode_steps=2, autoreset_mode="SameStep"
    )
    for spec in (envs.spec, pickle.loads(pickle.dumps(envs.spec))):
        with gymnasium.make_vec(spec) as again:
            assert repr(again) == repr(envs)
            for pool in (envs, again):
                pool.reset(seed=0)
            for _ in range(3):
                assert_same(again.step(np.ones((3, 1))), envs.step(np.ones((3, 1))))
    plain = make("CartPole-v1", 3).spec
    assert plain == gymnasium.spec("CartPole-v1")
    assert plain.to_json() == gymnasium.spec("CartPole-v1").to_json()
    assert gymnasium.make_vec(plain, 5).num_envs == make(plain, 5).num_envs == 5
    assert type(gymnasium.make(plain).unwrapped) is CartPoleEnv


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickle.dumps])
def test_copying_a_pool_points_to_snapshots(make, duplicate):
    with pytest.raises(TypeError, match=r"snapshot\(\)"):
        duplicate(make("CartPole-v1", 2))
    with manyenv.make_multi(Visitors, 2, backend="inline") as multi:
        poller = manyenv.to_poll(make("CartPole-v1", 2))
        for view in (multi, multi.flatten(), poller, make("CartPole-v1", 2).envs[0]):
            with pytest.raises(TypeError, match=r"snapshot\(\)"):
                duplicate(view)


def test_a_shallow_copy_is_the_same_envs(make):
    envs = make("CartPole-v1", 2)
    copy.copy(envs).reset(seed=4)
    assert envs.np_random_seed == (4, 5)


@pytest.mark.parametrize(("name", "advice"), [("seed", "reset"), ("vectorization_mode", "backend")])
def test_other_libraries_arguments_get_the_next_step(name, advice):
    with pytest.raises(TypeError, match=advice):
        manyenv.make("CartPole-v1", **{name: 1})


def test_an_id_with_only_a_vector_entry_point_runs(make, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Poles-v0", vector_entry_point=CartPoleVectorEnv)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    ours, theirs = make(spec.id, 3, max_episode_steps=2), CartPoleVectorEnv(3, 2)
    assert_same(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for _ in range(4):
        got, expected = (envs.step(np.ones(3, int)) for envs in (ours, theirs))
        assert_same((got[0], got[3]), (expected[0], expected[3]))


def test_a_reset_that_is_refused_leaves_a_step_pending(make):
    envs = make(Counter, 2, backend="inline")
    envs.reset_async(options=manyenv.PerEnv([None, {}]))
    envs.reset_wait()
    envs.step_async([0, 0])
    for reset in (envs.reset, envs.async_reset):
        with pytest.raises((RuntimeError, ValueError), match="in flight"):
            reset(mask=[True, False])
    assert envs.step_wait()[4]["valid"].all()
