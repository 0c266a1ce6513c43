"""Snapshots of envs from other libraries: exact, or refused by name."""

import ale_py
import gymnasium
import numpy as np
import pytest
import torch
from support.compare import assert_same
from support.snapshots import Drift, assert_resumes, future, under_way
from support.tensors import TorchClimbs

from manyenv import Snapshot

gymnasium.register_envs(ale_py)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    """Gymnasium's MuJoCo envs leave a log in the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "Ant-v5", "ALE/Breakout-v5"])
def test_mujoco_and_atari_resume_from_a_file_without_pickle(make, tmp_path, name):
    settings = {"require": ["snapshot"], "max_episode_steps": 30, "episode_stats": True}
    envs = under_way(make(name, 2, backend="inline", **settings), 20)
    envs.snapshot().save(tmp_path / "run")
    other = make(name, 2, backend="processes", num_workers=2, **settings)
    snapshot = Snapshot.load(tmp_path / "run")
    other.restore(snapshot)
    assert_same(future(other, 25), future(envs, 25))
    envs.restore(snapshot[1])
    for obs, *_ in future(envs, 15, alike=True):
        assert_same(obs[0], obs[1])


def test_atari_says_how_to_get_snapshots_and_keeps_its_limit(make):
    with pytest.raises(ValueError, match=r"require=\['snapshot'\]"):
        make("ALE/Pong-v5").snapshot()
    short, long = (
        make("ALE/Pong-v5", backend="inline", require=["snapshot"], max_episode_steps=limit)
        for limit in (10, 99)
    )
    assert_resumes(under_way(short), long)


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "Humanoid-v5", "Pusher-v5"])
def test_gymnasium_s_mujoco_envs_from_a_factory_are_exact(make, name):
    envs, other = (make(lambda: gymnasium.make(name), backend="inline") for _ in "12")
    assert_resumes(under_way(envs, 30), other, steps=40)


def test_a_view_of_a_simulator_s_memory_is_refused(make):
    def factory():
        env = gymnasium.make("HalfCheetah-v5")
        env.unwrapped.position = env.unwrapped.data.qpos
        return env

    with pytest.raises(ValueError, match=r"HalfCheetahEnv cannot be saved.*view of a native"):
        make(factory, backend="inline", require=["snapshot"])


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("LunarLander-v3", r"LunarLander cannot be saved exactly: in LunarLander\.world"),
        ("BipedalWalker-v3", r"in BipedalWalker\.world"),
        (lambda: gymnasium.make("ALE/Pong-v5"), r"in AtariEnv\.ale"),
    ],
)
def test_box2d_and_raw_ale_are_refused_by_name(make, env, message):
    envs = under_way(make(env, backend="inline"))
    assert "snapshot" not in envs.capabilities
    with pytest.raises(ValueError, match=message):
        envs.snapshot()
    with pytest.raises(ValueError, match=message):
        make(env, backend="inline", require=["snapshot"])


@pytest.mark.parametrize(
    "name", ["minigrid:MiniGrid-DoorKey-5x5-v0", "popgym:popgym-RepeatPreviousEasy-v0"]
)
def test_envs_of_other_packages(make, name):
    envs, other = (make(name, 2, backend="inline", max_episode_steps=9) for _ in "12")
    assert_resumes(under_way(envs), other)


def test_old_gym(make):
    import gym

    envs, other = (make(lambda: gym.make("Pendulum-v1"), backend="inline") for _ in "12")
    assert_resumes(under_way(envs, 195), other)


class TorchDrifts(TorchClimbs):
    def __init__(self, num_envs, on="cpu"):
        super().__init__(num_envs, on=on)
        self.luck = torch.zeros(num_envs, dtype=torch.bfloat16, device=on)

    def reset(self, mask, seeds):
        self.luck = torch.where(mask, (seeds % 97).bfloat16(), self.luck)
        return super().reset(mask, seeds)

    def step(self, actions, mask):
        obs, reward, *rest = super().step(actions, mask)
        return obs, reward + self.luck, *rest

    def get_state(self):
        return {"height": self.height, "episode": self.episode, "luck": self.luck}

    def set_state(self, state):
        vars(self).update(state)


def tensor_future(envs):
    results = []
    for _ in range(10):
        *values, info = envs.step(torch.ones(envs.num_envs, dtype=torch.int64))
        results.append([part.numpy() for part in (*values, *map(info["episode"].get, "rl"))])
    return results


def test_a_torch_batch_resumes_and_copies_rows(make, tmp_path):
    envs, other = (make(TorchDrifts, 3, episode_stats=True, max_episode_steps=3) for _ in "12")
    envs.reset(seed=0)
    shown = envs.step(torch.tensor([0, 1, 0]))[0]
    envs.snapshot().save(tmp_path / "run")
    snapshot, expected = Snapshot.load(tmp_path / "run"), tensor_future(envs)
    assert torch.equal(other.restore(snapshot), shown)
    assert_same(tensor_future(other), expected)
    other.restore(snapshot)
    other.restore(snapshot[1], [2])
    assert_same(tensor_future(other), [[part[[0, 1, 1]] for part in step] for step in expected])
    assert "snapshot" not in make(TorchDrifts, 3, env_kwargs={"on": "meta"}).capabilities


def test_torch_generators(make):
    class Own(TorchDrifts):
        def __init__(self, num_envs):
            super().__init__(num_envs)
            self.rng = torch.Generator()

        def step(self, actions, mask):
            self.luck += torch.rand(len(mask), generator=self.rng)
            return super().step(actions, mask)

    class Global(TorchDrifts):
        def step(self, actions, mask):
            return super().step(actions + torch.randint(2, mask.shape), mask)

    envs = make(Own, 3, episode_stats=True)
    envs.reset(seed=0)
    snapshot, expected = envs.snapshot(), tensor_future(envs)
    envs.restore(snapshot)
    assert_same(tensor_future(envs), expected)
    with pytest.raises(ValueError, match=r"draws from self\.rng"):
        envs.restore(snapshot[0])
    with pytest.raises(ValueError, match=r"draws from torch\.randint"):
        make(Global, 3, require=["snapshot"])


def test_tensors_in_a_python_env(make):
    class Learned(Drift):
        def __init__(self, shares=False):
            super().__init__()
            self.net, self.memory = torch.nn.Linear(2, 2), torch.ones(2)
            self.window = self.memory.numpy() if shares else np.zeros(1)

        def step(self, action):
            self.memory = self.net(self.memory).detach()
            return super().step(action + float(self.memory[0]))

    assert_resumes(under_way(make(Learned, backend="inline")), make(Learned, backend="inline"))
    with pytest.raises(ValueError, match=r"\(Tensor and ndarray\) that share memory"):
        make(Learned, backend="inline", env_kwargs={"shares": True}, require=["snapshot"])
