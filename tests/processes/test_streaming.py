"""First-ready rows come back through shared memory, or by message if they have an info."""

import collections
import time

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from support.envs import Scripted, only_in

import manyenv


class Mostly(gymnasium.Env):
    """Observes a sum of its actions and draws, and gives an info on one step in four."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sum = self.np_random.random(1)
        return self.sum, {}

    def step(self, action):
        self.sum += action + (draw := self.np_random.random())
        return self.sum, draw, draw > 0.9, False, {"draw": draw} if draw < 0.25 else {}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(("workers", "batch_size"), [(1, 3), (2, 1), (3, 5)])
def test_each_row_has_the_history_that_it_has_inline(make, mode, workers, batch_size):
    def histories(**settings):
        envs = make(Mostly, 7, autoreset_mode=mode, **settings)
        envs.async_reset(seed=0)
        seen = collections.defaultdict(list)
        while min(len(seen[row]) for row in range(7)) < 60:
            obs, reward, ended, _, info = envs.recv()
            draws = info.get("draw", np.zeros(len(obs)))
            for row, *step in zip(info["env_id"], obs[:, 0], reward, ended, draws, strict=True):
                seen[row].append(step)
            envs.send([(row + len(seen[row])) % 5 for row in info["env_id"]], info["env_id"])
        return [seen[row][:60] for row in range(7)]

    assert histories(num_workers=workers, batch_size=batch_size) == histories(backend="inline")


def test_a_batch_fills_from_two_workers_that_then_both_stall(make, tmp_path):
    def stall():
        while not (tmp_path / "go").exists():
            time.sleep(0.01)

    kwargs = manyenv.PerEnv([{}, {}, {"on_step": stall}] * 2)
    envs = make(Scripted, 6, num_workers=2, batch_size=4, env_kwargs=kwargs)
    envs.reset()
    envs.send([0] * 6)
    assert sorted(envs.recv()[4]["env_id"]) == [0, 1, 3, 4]
    (tmp_path / "go").touch()
    assert sorted(envs.recv()[4]["env_id"]) == [2, 5]


def test_a_worker_that_dies_after_finishing_rows_returns_each_row_once(make):
    kwargs = only_in(2, 4, on_step=lambda: psutil.Process().kill())
    envs = make(Scripted, 4, num_workers=1, env_kwargs=kwargs, on_error="restart")
    envs.reset()
    for _ in range(2):
        envs.send([0] * 4)
        info = envs.recv()[4]
        assert sorted(info["env_id"]) == [0, 1, 2, 3]
        assert {2, 3} <= set(info["env_id"][info["restarted"]])
        envs.reset()
    envs.send([0, 0], [0, 3])
    assert envs.recv()[4]["valid"].tolist() == [True, True]


def test_rows_with_and_without_an_info_keep_their_order(make):
    kwargs = manyenv.PerEnv([{"info": {"n": 1}} if row in (0, 1, 4) else {} for row in range(6)])
    envs = make(Scripted, 6, num_workers=1, batch_size=2, env_kwargs=kwargs)
    envs.reset()
    for _ in range(3):
        envs.send([0] * 6)
        time.sleep(0.05)
        assert [envs.recv()[4]["env_id"].tolist() for _ in range(3)] == [[0, 1], [2, 3], [4, 5]]
