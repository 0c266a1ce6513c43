"""examples/torch_ppo.py solves CartPole, and learns from real transitions alone."""

import runpy

import gymnasium
import numpy as np
import pytest
import torch
import torch_ppo
from support.envs import Counter, lengths


def test_it_solves_cartpole(capsys):
    threads = torch.get_num_threads()
    runpy.run_path(torch_ppo.__file__, run_name="__main__")
    torch.set_num_threads(threads)
    assert float(capsys.readouterr().out.split()[-1]) >= 475


def test_it_bootstraps_from_a_truncation_but_not_from_a_termination():
    # Both rows end at step 0. Step 1 only resets, and its large error must reach nothing.
    values = torch.tensor([[1.0, 1.0], [10.0, 10.0], [1000.0, 1000.0]])
    ended = torch.tensor([[True, True], [False, False]])
    terminated = ended & torch.tensor([True, False])
    advantages = torch_ppo.advantages_of(torch.full((2, 2), 3.0), values, terminated, ended)
    assert advantages[0].tolist() == pytest.approx([2, 2 + 10 * torch_ppo.GAMMA])


def test_it_drops_the_steps_that_only_reset(make, monkeypatch):
    seen = []
    monkeypatch.setattr(torch_ppo, "improve", lambda *args: seen.append(args[3]))
    monkeypatch.setattr(torch_ppo, "MAX_UPDATES", 2)
    floats = [lambda env: gymnasium.wrappers.DtypeObservation(env, np.float32)]
    torch_ppo.train(make(Counter, 1, backend="inline", env_kwargs=lengths(2), wrappers=floats))
    # Of every three steps, the one from the last observation, where the count is 2, is no real one.
    assert torch.cat(seen)[:, 1].tolist() == [0, 1] * 21 + [0]
