import gc

import numpy as np
import pytest
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import DictInfoToList, TransformReward
from mpe2 import simple_speaker_listener_v4
from support.agents import Knockout, Visitors


@pytest.mark.parametrize("factory", [Visitors, Knockout])
def test_a_row_is_an_agent(make_multi, factory, mode):
    settings = {"autoreset_mode": mode, "state": True, "episode_stats": True}
    envs, flat = make_multi(factory, 2, **settings), make_multi(factory, 2, **settings).flatten()
    assert isinstance(flat, VectorEnv)
    assert (flat.num_envs, flat.metadata["autoreset_mode"].value) == (6, mode)
    envs.reset(seed=3), flat.reset(seed=3), flat.action_space.seed(0)
    agents = envs.possible_agents
    for _ in range(25):
        actions = flat.action_space.sample()
        *dicts, info = envs.step({a: actions[k::3] for k, a in enumerate(agents)})
        *arrays, flat_info = flat.step(actions)
        assert arrays[0] in flat.observation_space
        keys = {"present", "active", "valid", "action_mask", "final_obs", "_episode"} & info.keys()
        pairs = [*zip(arrays, dicts, strict=True), *((flat_info[k], info[k]) for k in keys)]
        for row in range(6):
            env, agent = row // 3, agents[row % 3]
            for array, by_agent in pairs:
                np.testing.assert_array_equal(array[row], by_agent[agent][env])
            assert flat_info["state"][row] == info["state"][env]
            own = "t" if factory is Visitors else "id"
            has = agent in info and info[agent][f"_{own}"][env]
            assert flat_info[f"_{own}"][row] == has
            assert not has or flat_info[own][row] == info[agent][own][env]
        if mode == "Disabled":
            envs.reset(mask=info["episode_over"])
            flat.reset(options={"reset_mask": flat_info["episode_over"]})


def test_gymnasiums_wrappers_work(make_multi):
    flat = make_multi(Visitors, 2, autoreset_mode="SameStep").flatten()
    envs = DictInfoToList(TransformReward(flat, np.negative))
    envs.reset(seed=0)
    for _ in range(2):
        _, rewards, _, _, infos = envs.step(np.zeros(6, int))
    assert rewards.tolist() == [-20, -20, 0] * 2
    assert [info["present"] for info in infos] == [True, True, False] * 2
    assert infos[1]["final_info"]["t"] == 2


def test_first_ready_rows(make_multi):
    flat = make_multi(Visitors, 3, batch_size=1).flatten()
    flat.async_reset(seed=0)
    rows = flat.recv()[4]["env_id"]
    assert rows.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="all 3 rows of each env"):
        flat.send([1, 2], rows[:2])
    flat.send([1, 2, -1], rows)
    assert [flat.recv()[1].tolist() for _ in range(3)][-1] == [11, 12, 0]


def test_rows_of_one_env_go_together(make_multi):
    envs = make_multi(Visitors, 2)
    flat = envs.flatten()
    flat.set_attr("fixed_length", [4] * 3 + [5] * 3)
    obs, _ = flat.reset(seed=0)
    assert flat.get_attr("length", env_ids=[5, 0, 1]) == (5, 4, 4)
    snapshot = flat.snapshot([3, 4, 5])
    np.testing.assert_array_equal(flat.restore(snapshot, [0, 1, 2])[:3], obs[3:])
    with pytest.raises(ValueError, match="only some agents of env 1"):
        flat.reset(mask=[False] * 5 + [True])
    with pytest.raises(ValueError, match="different values for the agents of env 0"):
        flat.set_attr("fixed_length", list(range(6)))
    with pytest.raises(ValueError, match="each of 6 rows, got 2"):
        flat.step([0, 0])
    with pytest.raises(ValueError, match=r"env 1: action\['guest'\] 9 is out of range"):
        flat.step([0, 0, 9, 0, 9, 9])
    del flat
    gc.collect()
    assert not envs.closed
    envs.flatten().close()
    assert envs.closed


def test_unlike_agents_are_refused_by_name(make_multi):
    with pytest.raises(ValueError, match=r"flatten.*'speaker_0'.*'listener_0'"):
        make_multi(simple_speaker_listener_v4.parallel_env).flatten()
