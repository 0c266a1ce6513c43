"""A row's results depend on nothing but its own seed and actions."""

import gymnasium
import numpy as np
import psutil
import pytest
from support.compare import assert_same, play

from manyenv.core.infos import info_of_row


def test_backends_agree(fast, reference, backend):
    env_id = "Humanoid-v5"
    ours = fast(env_id, 5, backend=backend, num_workers=2, autoreset_mode="SameStep")
    assert_same(play(ours, 40), play(reference(env_id, 5, "SameStep"), 40))


@pytest.mark.parametrize("env_id", ["Ant-v5", "Humanoid-v5", "Pusher-v5", "Reacher-v5"])
def test_pool_size_and_threads_change_no_bit(fast, env_id):
    many, one = fast(env_id, 19, num_workers=3), fast(env_id, 1)
    many.action_space.seed(0)
    many.reset(seed=0)
    one.reset(seed=17)
    for _ in range(25):
        actions = many.action_space.sample()
        (*got, info), (*expected, own_info) = many.step(actions), one.step(actions[17:18])
        assert_same([value[17:18] for value in got], expected)
        assert_same(info_of_row(info, 17), info_of_row(own_info, 0))


@pytest.mark.parametrize("env_id", ["Ant-v5", "InvertedDoublePendulum-v5"])
def test_masks_and_seeds(fast, make, env_id, mode):
    settings = {"autoreset_mode": mode, "max_episode_steps": 7}
    ours = fast(env_id, 4, **settings)
    python = make(lambda: gymnasium.make(env_id), 4, backend="inline", **settings)
    rng = np.random.default_rng(0)
    ours.action_space.seed(0)

    def both(method, *args, **kwargs):
        got = getattr(ours, method)(*args, **kwargs)
        assert_same(got, getattr(python, method)(*args, **kwargs))
        return got

    both("reset", seed=np.random.SeedSequence(1))
    for turn in range(60):
        _, _, terminated, truncated, _ = both(
            "step", ours.action_space.sample(), mask=rng.random(4) < 0.6
        )
        if mode == "Disabled":
            both("reset", mask=terminated | truncated)
        if turn % 13 == 0:
            both("reset", seed=[None, 2**100, turn, None], mask=rng.random(4) < 0.6)
    both("get_attr", "np_random_seed")


@pytest.mark.parametrize(
    ("backend", "mode"),
    [("inline", "NextStep"), ("threads", "SameStep"), ("processes", "NextStep")],
)
def test_first_ready_batches(fast, backend, mode):
    settings = {"autoreset_mode": mode, "max_episode_steps": 6}
    ours = fast("Ant-v5", 5, batch_size=2, backend=backend, num_workers=2, **settings)
    alone = [fast("Ant-v5", 1, **settings) for _ in range(5)]
    expected = {}
    for row, env in enumerate(alone):
        observations, info = env.reset(seed=row)
        expected[row] = observations, [0.0], [False], [False], info | {"valid": [False]}
    rng = np.random.default_rng(0)
    ours.async_reset(seed=0)
    for _ in range(50):
        *got, info = ours.recv()
        rows = info.pop("env_id")
        del info["_env_id"]
        for i, row in enumerate(rows):
            *values, own_info = expected[row]
            np.testing.assert_equal([v[i] for v in got], [v[0] for v in values])
            np.testing.assert_equal(info_of_row(info, i), info_of_row(own_info, 0))
        actions = rng.uniform(-1, 1, (2, 8)).astype(np.float32)
        ours.send(actions, rows[::-1])
        expected |= {row: alone[row].step(actions[i : i + 1]) for i, row in enumerate(rows[::-1])}


def test_unseeded_rows_differ(fast):
    observations, _ = fast("Hopper-v5", 4).reset()
    assert len(np.unique(observations, axis=0)) == 4


def test_closing_ends_the_threads_and_leaves_results_whole(fast):
    envs = fast("Humanoid-v5", 4, num_workers=4)
    results = play(envs, 2)
    tendons = results[-1][-1]["tendon_length"].copy()
    running = psutil.Process().num_threads()
    envs.close()
    assert psutil.Process().num_threads() <= running - 3
    assert_same(results[-1][-1]["tendon_length"], tendons)
