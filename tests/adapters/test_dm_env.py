"""Each row of `to_dm_env` keeps dm_env's contract, and sees what a plain loop sees."""

import functools
import unittest

import dm_env
import gymnasium
import numpy as np
import pytest
import torch
import tree
from dm_env import StepType, specs, test_utils
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from support.batches import Climb, Climbs, Lottery, RestingClimbs
from support.envs import NESTED, Counter, Echo, Scripted, Words, lengths
from support.faults import Fragile
from support.tensors import TorchClimbs

import manyenv

FIRST, MID, LAST = StepType


def validate(env, step):
    step_types = specs.BoundedArray((env.num_envs,), np.int32, FIRST, LAST)
    expected = step_types, env.reward_spec(), env.discount_spec(), env.observation_spec()
    tree.map_structure(lambda spec, value: spec.validate(value), expected, tuple(step))


def plain_loop(env, seed, actions):
    yield FIRST, 0, 1, np.array(env.reset(seed=seed)[0])
    ended = False
    for action in actions:
        if ended:
            ended = False
            yield FIRST, 0, 1, np.array(env.reset()[0])
            continue
        observation, reward, terminated, truncated, _ = env.step(action)
        ended = terminated or truncated
        yield LAST if ended else MID, reward, 0 if terminated else 1, np.array(observation)


def assert_plain(pool, factory, tolerance=0):
    env = manyenv.to_dm_env(pool, seed=5)
    pool.action_space.seed(0)
    actions = np.array([pool.action_space.sample() for _ in range(30)])
    # Compared afterwards, so that a time step that a later one changes is caught.
    steps = [env.reset(), *map(env.step, actions)]
    for step in steps:
        validate(env, step)
        assert (step.first() ^ step.mid() ^ step.last()).all()
    got = [np.stack(field, 1) for field in zip(*steps, strict=True)]
    assert (got[0] == LAST).any(1).all()
    for i in range(pool.num_envs):
        expected = zip(*plain_loop(factory(), 5 + i, actions[:, i]), strict=True)
        for field, values in zip(got, expected, strict=True):
            np.testing.assert_allclose(field[i], values, 0, tolerance)
    return got


def limited_climb():
    return gymnasium.wrappers.TimeLimit(Climb(), 3)


@pytest.mark.parametrize("source", [Climb, Climbs, RestingClimbs, TorchClimbs])
def test_time_steps_are_a_plain_loops(make, source, mode):
    pool = make(source, 3, backend="inline", autoreset_mode=mode, max_episode_steps=3, copy=False)
    step_types, _, discounts, _ = assert_plain(pool, limited_climb)
    assert set(discounts[step_types == LAST]) == {0, 1}


def test_over_a_vector_env(make):
    assert_plain(make(SyncVectorEnv([limited_climb] * 3, copy=False)), limited_climb)
    same_step = SyncVectorEnv([limited_climb] * 3, autoreset_mode="SameStep")
    assert_plain(make(same_step, autoreset_mode="SameStep"), limited_climb)


def test_a_vector_env_in_next_step_needs_no_masked_reset(make):
    pool = make(gymnasium.make_vec("CartPole-v1", 2, "vector_entry_point", max_episode_steps=2))
    assert "masked_reset" not in pool.capabilities
    env = manyenv.to_dm_env(pool, seed=0)
    assert [env.step([0, 1]).step_type[0] for _ in range(5)] == [FIRST, MID, LAST, FIRST, MID]


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5"])
def test_over_real_envs(make, env_id):
    pool = make(env_id, 2, max_episode_steps=12, autoreset_mode="SameStep", copy=False)
    assert_plain(pool, functools.partial(gymnasium.make, env_id, max_episode_steps=12), 1e-5)


def test_over_atari(make):
    pool = make("ALE/Pong-v5", 1, max_episode_steps=2, autoreset_mode="Disabled", backend="inline")
    env = manyenv.to_dm_env(pool)
    steps = [env.step([0]) for _ in range(4)]
    validate(env, steps[2])
    assert [(s.step_type[0], s.discount[0]) for s in steps] == [(t, 1) for t in (0, 1, 2, 0)]


def test_the_seed_is_for_the_first_reset_only(make):
    env = manyenv.to_dm_env(make(Lottery, 2), seed=[4, 9])
    assert env.step(None).observation["seed"].tolist() == [4, 9]
    assert not {4, 9} & set(env.reset().observation["seed"].tolist())
    with pytest.raises(ValueError, match="at least 0"):
        manyenv.to_dm_env(make(Lottery, 2), seed=-1)


def test_a_pool_that_was_in_use_starts_anew(make, mode):
    pool = make(Counter, 2, backend="inline", autoreset_mode=mode, env_kwargs=lengths(1, 2))
    pool.reset()
    pool.step([0, 0])
    env = manyenv.to_dm_env(pool)
    step_types = [env.step([0, 0]).step_type.tolist() for _ in range(3)]
    assert step_types == [[FIRST, FIRST], [LAST, MID], [FIRST, LAST]]


SPACE = spaces.Dict(
    nested=NESTED,
    shifted=spaces.Discrete(3, start=-1),
    several=spaces.MultiDiscrete([[2, 5]], np.uint8, start=[[1, 200]]),
    bits=spaces.MultiBinary(2),
    free=spaces.Box(-np.inf, np.inf, (2,)),
    text=spaces.Text(3, min_length=0),
)


def test_nested_specs(make):
    env = manyenv.to_dm_env(make(lambda: Echo(SPACE), 2, backend="inline"), seed=0)
    validate(env, env.reset())
    actions = tree.map_structure(lambda spec: spec.generate_value(), env.action_spec())
    validate(env, step := env.step(actions))
    tree.map_structure(np.testing.assert_array_equal, step.observation, actions)
    batched, single = env.observation_spec(), env.single_action_spec()
    assert batched["shifted"] == specs.BoundedArray((2,), np.int64, -1, 1)
    assert batched["several"] == specs.BoundedArray((2, 1, 2), np.uint8, [[1, 200]], [[2, 204]])
    assert (type(batched["free"]), type(batched["text"])) == (specs.Array, specs.StringArray)
    assert single["nested"][2][1].num_values == 3
    assert single == env.single_observation_spec()
    tree.map_structure(lambda spec, batch: spec.validate(batch[0]), single, step.observation)


def test_leaves_that_have_no_spec_are_refused_or_left_out(make):
    space = spaces.Tuple((spaces.Dict(words=Words()), spaces.Discrete(2), NESTED))
    pool = make(lambda: Scripted(space), 2, backend="inline", autoreset_mode="SameStep")
    with pytest.raises(ValueError, match=r"observation\[0\]\['words'\].*leave_out=\['0/words'\]"):
        manyenv.to_dm_env(pool)
    assert pool.autoreset_mode.value == "SameStep"
    with pytest.raises(ValueError, match="at least one leaf"):
        manyenv.to_dm_env(pool, leave_out=["0", "1", "2"])
    env = manyenv.to_dm_env(pool, leave_out=["0"])
    validate(env, step := env.reset())
    assert list(step.observation) == ["1", "2"]
    assert isinstance(step.observation["2"], tuple)
    with pytest.raises(ValueError, match=r"cannot hold action\[0\]"):
        manyenv.to_dm_env(make(lambda: Echo(space), 1, backend="inline"), leave_out=["0"])


def test_minigrid_s_missions_are_strings(make):
    env = manyenv.to_dm_env(make("minigrid:MiniGrid-Empty-5x5-v0", 2, backend="inline"))
    validate(env, step := env.reset())
    assert step.observation["mission"].tolist() == ["get to the green goal square"] * 2


def test_normalisation_holds(make):
    ours, plain = make(Climbs, 3, autoreset_mode="SameStep"), make(Climbs, 3)
    for pool in ours, plain:
        manyenv.normalize(pool)
    env = manyenv.to_dm_env(ours, seed=1)
    assert np.array_equal(env.reset().observation, plain.reset(seed=1)[0])
    for _ in range(10):
        step, (observations, rewards, *_) = env.step([0, 1, 1]), plain.step([0, 1, 1])
        validate(env, step)
        assert np.array_equal(step.observation, observations)
        assert np.array_equal(step.reward, rewards)


@pytest.mark.parametrize(
    ("method", "expected"),
    [("step", [LAST, FIRST, MID, LAST, FIRST]), ("reset", [MID, LAST, FIRST, MID, LAST])],
)
def test_restarts_need_consent_and_keep_the_order(make, method, expected):
    pool = make(Fragile, 1, backend="inline", on_error="restart", env_kwargs={"length": 2})
    with pytest.raises(ValueError, match="allow_restarts=True"):
        manyenv.to_dm_env(pool)
    env = manyenv.to_dm_env(pool, allow_restarts=True)
    env.reset()
    pool.call("arm", method)
    steps = [env.step([0]) for _ in range(5)]
    assert [step.step_type[0] for step in steps] == expected
    assert steps[0].discount[0] == 1


def test_tensors_are_never_copied_to_the_host(make, mode):
    # A tensor on the "meta" device has no values, so any such copy would raise.
    env = manyenv.to_dm_env(make(TorchClimbs, 3, env_kwargs={"on": "meta"}, autoreset_mode=mode))
    steps = [env.step(torch.zeros(3, dtype=torch.int64, device="meta")) for _ in range(3)]
    assert {field.device.type for step in steps for field in step} == {"meta"}


def test_closing(make):
    with manyenv.to_dm_env(pool := make(Climbs, 2)) as env:
        assert isinstance(env, dm_env.Environment)
    env.close()
    assert pool.closed


class LastRow(dm_env.Environment):
    """dm_env's own tests take one env, so they get one row, while the others end at other steps."""

    def __init__(self, env):
        self.env, self.close = env, env.close

    def observation_spec(self):
        return self.env.single_observation_spec()

    def action_spec(self):
        return self.env.single_action_spec()

    def reset(self):
        return self.row(self.env.reset())

    def step(self, action):
        rows = self.env.num_envs
        return self.row(self.env.step(tree.map_structure(lambda a: np.stack([a] * rows), action)))

    def row(self, step):
        validate(self.env, step)
        kind, reward, discount, observation = tree.map_structure(lambda batch: batch[-1], step)
        if kind == FIRST:
            assert (reward, discount) == (0, 1)
            return dm_env.restart(observation)
        return dm_env.TimeStep(StepType(kind), reward, discount, observation)


class TestDmEnvsOwnChecks(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        pool = manyenv.make(lambda: Echo(NESTED), 3, backend="inline", autoreset_mode="SameStep")
        return LastRow(manyenv.to_dm_env(pool, seed=0))
