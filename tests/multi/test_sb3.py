import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from support.agents import Knockout, Visitors

import manyenv


def test_each_stay_and_each_absence_is_an_episode(make_multi, mode):
    pool = make_multi(Visitors, 2, env_kwargs={"length": 6}, autoreset_mode=mode)
    envs = manyenv.to_sb3(pool.flatten())
    envs.seed(7)
    first = envs.reset()
    assert first[3, 2] == Visitors(6).reset(seed=8)[0]["host"][2]
    steps = [envs.step(np.ones(6, int)) for _ in range(6)]
    obs, rewards, dones, infos = ([part[4] for part in parts] for parts in zip(*steps, strict=True))
    assert [o[0] for o in obs] == [1, 0, 0, 4, 5, 0]
    assert [o[1] for o in obs] == [2, 0, 0, 2, 2, 2]
    assert rewards == [11, 21, 0, 0, 40.5 + 51, 61]
    assert dones == [False, True, False, True, False, True]
    assert [info["valid"] for info in infos] == [True, True, False, False, True, True]
    assert [info["TimeLimit.truncated"] for info in infos] == [False] * 5 + [True]
    ends = infos[1::2]
    assert [end["terminal_observation"][:2].tolist() for end in ends] == [[2, 2], [0, 0], [6, 2]]
    assert [end.get("t") for end in ends] == [2, None, 6]
    logs = [info["episode"] for info in infos if "episode" in info]
    assert [(log["r"], log["l"]) for log in logs] == [(32, 2), (152.5, 2)]
    assert envs.get_attr("length", [0, 5]) == [6, 6]
    assert not envs.has_attr("nothing")


def test_a_lost_step(make_multi):
    flat = make_multi(Visitors, env_kwargs={"fault": "raise"}, on_error="restart").flatten()
    with pytest.raises(ValueError, match="allow_restarts"):
        manyenv.to_sb3(flat)
    envs = manyenv.to_sb3(flat, allow_restarts=True)
    envs.reset()
    _, rewards, dones, infos = [envs.step(np.ones(3, int)) for _ in range(3)][-1]
    assert dones.all()
    assert not rewards.any()
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False, False]
    assert infos[0]["terminal_observation"][0] == 2
    assert not any("episode" in info for info in infos)


def test_ppo_sees_only_real_episodes(make_multi):
    envs = manyenv.to_sb3(make_multi(Visitors, 2, env_kwargs={"length": 6}).flatten())
    model = PPO("MlpPolicy", envs, n_steps=12, batch_size=72, n_epochs=1, seed=0).learn(72)
    assert sorted(log["l"] for log in model.ep_info_buffer) == [2] * 8 + [3] * 4 + [6] * 4
    assert evaluate_policy(model, envs, 6, return_episode_rewards=True)[1] == [2, 2, 6, 3, 6, 3]


def test_what_is_refused(make_multi):
    for envs in make_multi(Knockout), make_multi(Knockout).flatten():
        with pytest.raises(ValueError, match="turn-based"):
            manyenv.to_sb3(envs)
    with pytest.raises(TypeError, match="flatten"):
        manyenv.to_sb3(make_multi(Visitors))


def test_a_list_of_options_goes_by_env(make_multi):
    class Keeper(Visitors):
        def reset(self, seed=None, options=None):
            self.level = options["level"][0]
            return super().reset(seed)

    envs = manyenv.to_sb3(make_multi(Keeper, 2).flatten())
    envs.set_options([{"level": np.full(2, row // 3)} for row in range(6)])
    envs.reset()
    assert envs.get_attr("level") == [0, 0, 0, 1, 1, 1]
    envs.set_options([{"level": [row // 5]} for row in range(6)])
    with pytest.raises(ValueError, match="different options for the agents of env 1"):
        envs.reset()


def test_the_log_of_a_normalised_pool_has_the_envs_own_rewards(make_multi):
    flat = make_multi(Visitors, 1, env_kwargs={"length": 6}).flatten()
    manyenv.normalize(flat)
    envs = manyenv.to_sb3(flat)
    envs.reset()
    steps = [envs.step(np.ones(3, int)) for _ in range(6)]
    assert max(step[1].max() for step in steps) <= 10
    assert [step[3][1]["episode"]["r"] for step in steps if "episode" in step[3][1]] == [32, 152.5]
