"""Envs whose spaces have one shape and unequal bounds."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from support.shelves import SIZES, UNEQUAL, CompiledShelf, Shelf

import manyenv
from manyenv import PerEnv


@pytest.fixture(
    params=[
        (Shelf, {"backend": "inline"}),
        (Shelf, {"backend": "processes", "num_workers": 2}),
        (Shelf, {"compile": True}),
        (CompiledShelf, {}),
        (CompiledShelf, {"backend": "processes", "num_workers": 2}),
    ],
    ids=["inline", "processes", "compile", "CompiledEnv", "CompiledEnv on processes"],
)
def envs(request, make):
    env, settings = request.param
    return make(env, 4, **UNEQUAL, **settings)


def test_each_row_has_its_own_bounds(envs):
    assert envs.single_observation_space == Shelf(3).observation_space
    assert envs.observation_space["slot"] == envs.action_space == spaces.MultiDiscrete(SIZES)
    assert envs.observation_space["depth"].high[:, 0].tolist() == SIZES
    envs.reset()
    assert envs.step(np.array([2, 4, 1, 3]))[0]["slot"].tolist() == [2, 4, 1, 3]
    refusal = r"env 2: action 2 is out of range; its space is Discrete\(2\)"
    with pytest.raises(ValueError, match=refusal):
        envs.step(np.array([0, 0, 2, 0]))
    with pytest.raises(ValueError, match=refusal):
        envs.send(np.array([2, 2]), [1, 2])
    mask = np.array([True, True, False, True])
    assert envs.step([0, 3, 4, 0], mask)[0]["slot"].tolist() == [0, 3, 1, 0]


def test_a_snapshot_goes_only_to_a_row_with_its_actions(envs):
    envs.reset()
    envs.step([1, 4, 1, 3])
    snapshot = envs.snapshot()
    envs.reset()
    with pytest.raises(ValueError, match="row with the same one"):
        envs.restore(snapshot[0], [1])
    assert envs.restore(snapshot[1], [1])["slot"].tolist() == [0, 4, 0, 0]


def test_the_spaces_are_gymnasium_s(make):
    def pendulum(speed):
        env = gymnasium.make("Pendulum-v1")
        env.observation_space = spaces.Box(-speed, speed, (3,))
        return env

    factories = [functools.partial(pendulum, speed) for speed in (8, 9)]
    pair = spaces.Box(-9, 9, (2, 3)), spaces.Box(-9, 9, (3,))
    for mode in ("different", pair):
        ours = make(factories, backend="inline", observation_mode=mode)
        theirs = SyncVectorEnv(factories, observation_mode=mode)
        assert ours.observation_space == theirs.observation_space
        assert ours.single_observation_space == theirs.single_observation_space
    with pytest.raises(ValueError, match=r"env 1 has.*observation_mode='different'"):
        make(factories, backend="inline")
    with pytest.raises(ValueError, match="same observation space"):
        make([lambda: Shelf(2), factories[0]], backend="inline", observation_mode="different")


@pytest.mark.parametrize("backend", ["inline", "processes"])
def test_a_restarted_row_keeps_its_bounds(make, backend):
    kwargs = {"size": PerEnv(SIZES), "breaks": 3}
    envs = make(Shelf, 4, **UNEQUAL | {"env_kwargs": kwargs}, backend=backend, on_error="restart")
    envs.reset()
    assert envs.step([0, 3, 0, 0])[4]["restarted"].tolist() == [False, True, False, False]
    envs.step([0, 0, 0, 0])
    assert envs.step([0, 4, 0, 0])[0]["slot"][1] == 4


def test_lakes_of_two_sizes(make):
    maps = {"env_kwargs": {"map_name": PerEnv(["4x4", "8x8"])}, "backend": "inline"}
    envs = make("FrozenLake-v1", 2, observation_mode="different", **maps)
    assert envs.observation_space == spaces.MultiDiscrete([16, 64])
    with pytest.raises(ValueError, match="observation_mode='different'"):
        make("FrozenLake-v1", 2, **maps)


def test_a_vector_env_s_rows_keep_their_bounds(make):
    def build(size):
        env = Shelf(2)
        parts = spaces.Discrete(size, start=-size), spaces.MultiDiscrete([2, size])
        env.observation_space = spaces.Dict(
            a=spaces.Tuple(parts), b=spaces.Box(0, size, ()), c=spaces.MultiBinary(2)
        )
        return env

    factories = [functools.partial(build, size) for size in SIZES]
    theirs = SyncVectorEnv(factories, observation_mode="different")
    assert make(theirs).observation_space == theirs.observation_space


def test_under_vector_wrappers(make):
    envs = gymnasium.wrappers.vector.NormalizeReward(make(Shelf, 4, **UNEQUAL, backend="inline"))
    rollout = manyenv.collect(envs, lambda obs: [2, 4, 1, 3], 1)
    assert rollout.next_obs["slot"].tolist() == [[2, 4, 1, 3]]
    with pytest.raises(ValueError, match=r"env 2: action 2 is out of range"):
        manyenv.collect(envs, lambda obs: [2, 2, 2, 2], 1)


def test_a_poller_refuses_an_action_outside_one_row_s_bounds_and_goes_on(make):
    poller = manyenv.to_poll(make(Shelf, 4, **UNEQUAL, backend="inline"))
    poller.poll()
    with pytest.raises(ValueError, match=r"env 2, agent 'agent0': action 4 is out of range"):
        poller.send_actions({1: {"agent0": 4}, 2: {"agent0": 4}})
    poller.send_actions({1: {"agent0": 4}})
    assert poller.poll()[0][1]["agent0"]["slot"] == 4
