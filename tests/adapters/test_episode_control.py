"""Episode seeds, reset options, infos and action masks through the adapters."""

import functools

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize
from support.agents import Visitors
from support.envs import Counter
from support.levels import CompiledLevels, Levels, draw_of
from support.tensors import TorchClimbs
from torchrl.envs import ActionMask, check_env_specs

import manyenv
from manyenv import PerEnv
from manyenv.core.errors import Unsupported

taxi = functools.partial(gymnasium.make, "Taxi-v4")
MASKS = np.stack([*map(taxi().unwrapped.action_mask, range(500))]) == 1
masker = functools.partial(ActionMasker, action_mask_fn=lambda env: MASKS[env.unwrapped.s])
TAXIS = {
    "built in": {"env": "Taxi-v4"},
    "Python": {"env": taxi, "backend": "inline"},
    "with action_masks()": {"env": taxi, "wrappers": [masker], "num_workers": 2},
}


def curriculum(make, env=CompiledLevels, **settings):
    envs = make(env, 2, episode_seeds=range(99), **settings)
    envs.set_reset_options({"level": PerEnv([4, 5])})
    return envs


@pytest.mark.parametrize("way", TAXIS)
def test_maskable_ppo_takes_only_legal_actions(make, way):
    class Check(BaseCallback):
        def _on_step(self):
            assert MASKS[self.model._last_obs, self.locals["actions"]].all()
            assert (self.locals["rewards"] != -10).all()
            return True

    envs = manyenv.to_sb3(make(num_envs=4, max_episode_steps=10, **TAXIS[way]))
    model = MaskablePPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0)
    check = Check()
    model.learn(128, callback=check)
    assert check.n_calls == 32
    fresh = manyenv.to_sb3(make(num_envs=2, max_episode_steps=10, **TAXIS[way]))
    assert evaluate_policy(model, fresh, n_eval_episodes=2) == (-10, 0)


def test_masks_in_the_observation_of_agents_and_of_none(make):
    def with_mask(env):
        space = spaces.Dict(s=spaces.Discrete(500), action_mask=spaces.MultiBinary(6))
        show = lambda s: {"s": s, "action_mask": np.int8(~MASKS[s])}  # noqa: E731
        return gymnasium.wrappers.TransformObservation(env, show, space)

    envs = manyenv.to_sb3(make(taxi, 2, backend="inline", wrappers=[with_mask]))
    states = envs.reset()["s"]
    assert (
        get_action_masks(VecNormalize(envs, norm_obs=False)).tolist() == (~MASKS[states]).tolist()
    )

    with manyenv.make_multi(Visitors, 2, backend="inline").flatten() as flat:
        envs = manyenv.to_sb3(flat)
        assert is_masking_supported(envs)
        envs.reset()
        assert get_action_masks(envs)[:, 2].tolist() == [False, False, True] * 2

    assert not is_masking_supported(manyenv.to_sb3(make("CartPole-v1", 2)))
    envs = manyenv.to_sb3(curriculum(make, Levels, backend="inline"))
    assert not is_masking_supported(envs)
    assert envs.reset()[:, 0].tolist() == [draw_of(0), draw_of(1)]


def test_sb3(make):
    envs = manyenv.to_sb3(curriculum(make, max_episode_steps=1))
    envs.seed([70, None])
    envs.set_options({"level": PerEnv([1, 2])})
    assert envs.reset()[:, :2].tolist() == [[draw_of(70), 1], [draw_of(1), 2]]
    shown, _, _, infos = envs.step(np.zeros(2, int))
    assert shown[:, :2].tolist() == [[draw_of(2), 4], [draw_of(3), 5]]
    assert [info["episode_seed"] for info in (*infos, *envs.reset_infos)] == [70, 1, 2, 3]
    envs.pool.set_reset_options({"level": 6}, env_ids=[0])
    assert envs.step(np.zeros(2, int))[0][:, 1].tolist() == [6, 5]


def test_poll_and_dm_env(make):
    poller = manyenv.to_poll(curriculum(make))
    poller.poll()
    observations, infos = poller.try_reset(1)
    ((shown,), (info,)) = observations[1].values(), infos[1].values()
    assert (shown[:2].tolist(), info["episode_seed"]) == ([draw_of(3), 5], 3)

    env = manyenv.to_dm_env(curriculum(make, max_episode_steps=1))
    env.reset()
    env.step([0, 0])
    assert env.step([0, 0]).observation[:, :2].tolist() == [[draw_of(2), 4], [draw_of(3), 5]]


@pytest.mark.parametrize("env", [CompiledLevels, Levels])
def test_torchrl_gets_seeds_options_and_infos(make, env):
    envs = curriculum(make, env, backend="inline")
    env = manyenv.to_torchrl(envs, info_keys=["count", "episode_seed"])
    steps = env.rollout(12, break_when_any_done=False)
    for side in (steps, steps["next"]):
        assert side["count"].tolist() == side["observation"][..., 2:].tolist()
        draws = np.vectorize(draw_of)(side["episode_seed"][..., 0])
        assert draws.tolist() == side["observation"][..., 0].tolist()
    assert steps["episode_seed"][:, 0, 0].tolist() == [0, 1]
    assert steps["observation"][..., 1].tolist() == [[4] * 12, [5] * 12]
    assert env.observation_spec["count"].dtype == torch.int64
    check_env_specs(env)
    steps = env.rollout(9, break_when_any_done=False, break_when_all_done=True)["next"]
    assert steps["count"].tolist() == steps["observation"][..., 2:].tolist()


@pytest.mark.parametrize("way", ["built in", "Python"])
def test_torchrl_masks_actions(make, way):
    envs = make(num_envs=3, max_episode_steps=5, **TAXIS[way])
    env = manyenv.to_torchrl(envs, info_keys=["action_mask"]).append_transform(ActionMask())
    check_env_specs(env)
    batch = env.rollout(20, break_when_any_done=False)
    assert batch["action_mask"].tolist() == MASKS[batch["observation"]].tolist()
    assert MASKS[batch["observation"], batch["action"]].all()


def test_torchrl_infos_of_every_form(make):
    class Telling(gymnasium.Wrapper):
        def step(self, action):
            *results, info = super().step(action)
            told = {"reward": 0.5, "parts": {"a": np.ones((2, 2))}, "name": "x"}
            return *results, info | told | ({"won": True} if results[2] else {})

    def build(info_keys):
        envs = make(Counter, 2, backend="inline", env_kwargs={"length": 9}, wrappers=[Telling])
        return manyenv.to_torchrl(envs, info_keys=info_keys)

    env = build(["reward", "parts", "won"])
    check_env_specs(env)
    steps = env.rollout(9)["next"]
    assert steps["parts", "a"].shape == (2, 9, 2, 2)
    assert steps["env_reward"].unique().tolist() == [0.5]
    assert steps["won"].tolist() == steps["done"].tolist()
    env = build({"won": bool, "parts": spaces.Dict(a=spaces.Box(0, 1, (2, 2)))})
    steps = env.rollout(9)["next"]
    assert (steps["won"].dtype, steps["parts", "a"].dtype) == (torch.bool, torch.float32)
    assert steps["observation"][0, 0].tolist() == [1, 1]  # No trial was needed.
    with pytest.raises(ValueError, match=r"info\['reward'\] must fit int32"):
        build({"reward": np.int32}).rollout(1)
    with pytest.raises(Unsupported, match=r"cannot hold info\['name'\]"):
        build(["name"])
    with pytest.raises(ValueError, match=r"no info\['cuont'\].*count"):
        manyenv.to_torchrl(make(CompiledLevels, 2), info_keys=["cuont"])

    steps = manyenv.to_torchrl(make(TorchClimbs, 2), info_keys=["height"]).rollout(2)["next"]
    assert steps["height"].tolist() == steps["observation"][..., :1].tolist()
