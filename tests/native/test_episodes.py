"""A compiled pool gives what the Python pool gives."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from support.compare import assert_same, play
from support.plain_envs import Chatty, GlobalDraws, Nested, Walk

import manyenv

pytestmark = pytest.mark.filterwarnings("error:.*runs in Python from now on")


def test_every_autoreset_mode(both, mode):
    compiled, python = both(Walk, autoreset_mode=mode)
    assert_same(play(compiled, 30), play(python, 30))


def test_every_backend(both, backend):
    compiled, python = both(Walk, 7, backend, num_workers=2, autoreset_mode="SameStep")
    assert_same(play(compiled, 30), play(python, 30))


def test_threads_share_a_large_pool_and_give_the_same_bits(make):
    shared = make(Walk, 3000, compile=True, num_workers=2)
    assert shared.backend == "threads"
    assert_same(play(shared, 20), play(make(Walk, 3000, compile=True, backend="inline"), 20))


@pytest.mark.parametrize("num_envs", [1, 6])
def test_infos_come_out_whole(both, num_envs):
    compiled, python = both(Chatty, num_envs, autoreset_mode="SameStep")
    assert_same(play(compiled, 40), play(python, 40))


def test_nested_spaces_and_conversions(both):
    compiled, python = both(Nested, autoreset_mode="SameStep")
    assert_same(play(compiled, 20), play(python, 20))


def test_an_id_under_wrappers_and_a_time_limit(both):
    stack = [
        lambda env: wrappers.FrameStackObservation(env, 3),
        lambda env: wrappers.TransformReward(env, lambda reward: reward / 2),
    ]
    compiled, python = both("CartPole-v1", wrappers=stack, max_episode_steps=12)
    assert_same(play(compiled, 40), play(python, 40))


def test_episode_statistics_differ_only_in_their_clock(both):
    pools = both(Walk, wrappers=[wrappers.RecordEpisodeStatistics])
    runs = [play(pool, 20) for pool in pools]
    clocks = [[r[-1]["episode"].pop("t") for r in run if "episode" in r[-1]] for run in runs]
    assert clocks[0]
    assert_same(*runs)


def test_rows_with_arguments_of_their_own(both):
    edges = manyenv.PerEnv([1, 2.5, np.float32(3), 1, 9.0])
    compiled, python = both(Walk, env_kwargs={"edge": edges})
    assert_same(play(compiled, 30), play(python, 30))


def test_an_env_of_the_old_convention(both):
    class Old:
        observation_space, action_space = Walk.observation_space, Walk.action_space
        steps = 0

        def seed(self, seed):
            self.start = seed

        def reset(self):
            self.steps = 0
            return [self.start, 0]

        def step(self, action):
            self.steps += 1
            return [action, self.steps], 1, self.steps == 3, {"TimeLimit.truncated": action == 0}

    compiled, python = both(Old)
    assert_same(play(compiled, 20), play(python, 20))


def test_masks_large_seeds_and_options(both):
    def script(envs):
        mask, actions = np.array([1, 0, 1, 1, 0], bool), np.array([0, 1, 2, 1, 1])
        return [
            envs.reset(seed=[2**127 + 1, 2**63, 2**63 - 1, 0, 5]),
            envs.step(actions, mask),
            envs.reset(mask=~mask, options={"start": 1}),
            *(envs.step(actions) for _ in range(8)),
            envs.reset(seed=np.random.SeedSequence(3), options={"start": 0.25}),
            envs.step(actions),
            envs.reset(mask=mask),
            envs.np_random_seed,
        ]

    assert_same(*map(script, both(Walk)))


def test_first_ready_batches(both):
    def by_row(envs):
        seen = {row: [] for row in range(6)}
        envs.async_reset(0)
        while min(map(len, seen.values())) < 12:
            observations, rewards, _, _, info = envs.recv()
            for i, row in enumerate(info["env_id"]):
                has_steps = "steps" in info and info["_steps"][i]
                seen[row].append((observations[i], rewards[i], has_steps and info["steps"][i]))
            envs.send(info["env_id"] % 3, info["env_id"])
        return [[(o, r, int(s)) for o, r, s in results[:12]] for results in seen.values()]

    assert_same(*map(by_row, both(Walk, 6, "threads", batch_size=2, num_workers=2)))


def test_each_row_has_its_own_streams_in_place_of_the_global_generators(make):
    envs = make(GlobalDraws, 3, compile=True, backend="inline")
    before = random.getstate(), np.random.get_state()[1].copy()
    seeds = [4, 5, 2**70 + 6]
    got = [envs.reset(seed=seeds)[0], np.array(envs.call("roll"))]
    got += [envs.step(np.zeros(3, int))[0] for _ in range(7)]
    assert_same((random.getstate(), np.random.get_state()[1]), before)
    assert "own streams" in envs.explain()
    for row, seed in enumerate(seeds):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        env = gymnasium.wrappers.Autoreset(GlobalDraws())
        expected = [env.reset(seed=seed)[0], np.float64(env.unwrapped.roll())]
        expected += [env.step(0)[0] for _ in range(7)]
        assert_same([batch[row] for batch in got], expected)
