"""SB3's algorithms run unchanged on `to_sb3`."""

import functools
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage

import manyenv


@pytest.fixture(autouse=True)
def _one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [(PPO, {"n_steps": 16, "batch_size": 48, "n_epochs": 2}), (SAC, {"batch_size": 16})],
)
@pytest.mark.filterwarnings("error:Evaluation environment is not wrapped")
def test_training_ends_in_the_same_weights_as_on_sb3s_own_envs(make, algorithm, settings):
    def train(envs):
        model = algorithm("MlpPolicy", VecNormalize(envs), seed=0, **settings).learn(144)
        scores = evaluate_policy(model, model.get_env(), 5, return_episode_rewards=True)
        logs = [(log["r"], log["l"]) for log in model.ep_info_buffer]
        return model.policy.parameters_to_vector(), logs, *scores

    factory = functools.partial(gymnasium.make, "Pendulum-v1", max_episode_steps=7)
    ours = train(manyenv.to_sb3(make(factory, 3, backend="inline", copy=False)))
    np.testing.assert_equal(ours, train(make_vec_env(factory, 3)))


def learn(envs, steps, **settings):
    """The mean return before training and after it."""
    defaults = {"n_steps": 32, "batch_size": 256, "n_epochs": 4, "learning_rate": 3e-3, "seed": 0}
    model = PPO("MultiInputPolicy", envs, **defaults | settings)
    before, _ = evaluate_policy(model, envs, 16, deterministic=False)
    return before, evaluate_policy(model.learn(steps), envs, 16, deterministic=False)[0]


def test_minigrid_is_learnt(make):
    pool = make("minigrid:MiniGrid-Empty-5x5-v0", 16, backend="inline", max_episode_steps=30)
    envs = manyenv.to_sb3(pool, leave_out=["mission"])
    before, after = learn(envs, 8192, gamma=0.9, learning_rate=1e-3)
    assert before < 0.4 < 0.7 < after


def test_a_popgym_env_with_tuples_is_learnt(make):
    from popgym.wrappers import PreviousAction

    pool = make("popgym:popgym-HigherLowerEasy-v0", 16, backend="inline", wrappers=[PreviousAction])
    assert isinstance(pool.single_observation_space, gymnasium.spaces.Tuple)
    before, after = learn(manyenv.to_sb3(pool), 4096, gamma=0.5)
    assert before < 0.15 < 0.35 < after


def test_popgyms_own_tuple_env_trains(make):
    envs = manyenv.to_sb3(make("popgym:popgym-AutoencodeEasy-v0", 2, backend="inline"))
    assert list(envs.observation_space) == ["0", "1"]
    model = PPO("MultiInputPolicy", envs, n_steps=104, batch_size=208, n_epochs=1).learn(208)
    assert [log["l"] for log in model.ep_info_buffer] == [103, 103]


def test_ataris_stacks_are_not_transposed(make):
    envs = manyenv.to_sb3(make("ALE/Pong-v5", 2))
    model = PPO("CnnPolicy", envs, n_steps=4, batch_size=8, n_epochs=1).learn(8)
    assert not isinstance(model.get_env(), VecTransposeImage)
    assert model.observation_space.shape == (4, 84, 84)


def test_the_example_solves_cartpole(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/sb3_ppo.py", run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) >= 475
