"""`with_info`, `info_keys` and `seeds`."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agents import Knockout, Visitors
from support.compare import assert_same
from support.envs import Counter
from support.faults import Fragile
from support.levels import WAYS, draw_of, pool_of

import manyenv
from manyenv.core.batching import batch_infos
from manyenv.core.errors import Unsupported
from manyenv.rollouts.infos import InfoTable

TAXIS = {
    "built in": lambda make, **more: make("Taxi-v4", 3, max_episode_steps=7, **more),
    "Python": lambda make, **more: make(
        lambda: gymnasium.make("Taxi-v4", max_episode_steps=7), 3, backend="inline", **more
    ),
}
MASKS = np.stack([*map(gymnasium.make("Taxi-v4").unwrapped.action_mask, range(500))])


def legal(obs, info):
    assert_same(info["action_mask"], MASKS[obs])
    assert "final_obs" not in info
    return (info["action_mask"] * (1 + (obs[:, None] + np.arange(6)) % 5)).argmax(1)


def length_of(seed):
    return int(4 * draw_of(seed)) + 1


@pytest.mark.parametrize("way", TAXIS)
def test_the_policy_gets_the_info_of_its_observations(make, way, mode):
    envs = TAXIS[way](make, autoreset_mode=mode)
    result = manyenv.evaluate(envs, legal, 7, with_info=True, progress=False)
    assert result.returns.tolist() == [-7] * 7
    envs.reset(seed=0)
    for t in range(6):
        envs.step([0, 1, 2], np.array([True, t % 2 == 0, False]))
    envs.reset(mask=np.array([False, True, False]))
    envs.send([1], [0])
    envs.recv()
    for _ in range(2):
        rollout = manyenv.collect(envs, legal, 9, with_info=True, info_keys=["action_mask", "prob"])
        assert_same(
            rollout.infos, {"action_mask": MASKS[rollout.next_obs], "prob": np.ones((9, 3))}
        )
        assert rollout.truncated.any()


@pytest.mark.parametrize("way", TAXIS)
def test_after_a_restore(make, way, tmp_path):
    envs, other = TAXIS[way](make), TAXIS[way](make)
    envs.reset(seed=0)
    early = envs.snapshot()
    first = manyenv.collect(envs, legal, 3, with_info=True)
    envs.snapshot().save(tmp_path / "snapshot")
    other.restore(manyenv.Snapshot.load(tmp_path / "snapshot"))
    got, expected = (manyenv.collect(each, legal, 9, with_info=True) for each in (other, envs))
    assert_same(got.obs, expected.obs)
    envs.restore(early)
    if way == "Python":
        with pytest.raises(Unsupported, match="its snapshot does not hold"):
            manyenv.collect(envs, legal, 3, with_info=True)
    else:
        assert_same(manyenv.collect(envs, legal, 3, with_info=True).obs, first.obs)


@pytest.mark.parametrize("way", WAYS)
def test_seeds_and_last_values(make, way):
    def policy(obs, info, state, starts):
        assert obs[:, 0].tolist() == [draw_of(seed) for seed in info["episode_seed"]]
        if way != "batched":  # Its resets give no info.
            assert info["count"].tolist() == obs[:, 2].tolist()
        return obs[:, 1].astype(int), state

    envs, seeds = pool_of(make, way, episode_seeds=True), [40, 3, 3, 2**40, 8, 0, 77, 5]
    envs.set_reset_options({"level": 1})
    settings = {"with_info": True, "info_keys": ["count", "episode_seed"]}
    result = manyenv.evaluate(envs, policy, seeds=seeds, state=0, progress=False, **settings)
    lengths = list(map(length_of, seeds))
    assert_same(result.infos, {"count": np.array(lengths), "episode_seed": np.array(seeds)})
    assert (result.seeds.tolist(), result.lengths.tolist()) == (seeds, lengths)
    np.testing.assert_allclose(result.returns, [length_of(s) * (draw_of(s) + 1) for s in seeds])

    envs.reset(seed=0)
    rollout = manyenv.collect(envs, lambda *shown: policy(*shown, 0, 0)[0], 9, **settings)
    assert_same(rollout.infos["count"], rollout.next_obs[..., 2].astype(int))
    assert_same(np.vectorize(draw_of)(rollout.infos["episode_seed"]), rollout.obs[..., 0])


def test_mujoco(make):
    def policy(obs, info):
        assert info["_x_position"].all()
        return np.zeros((2, 3), np.float32)

    envs = make("Hopper-v5", 2, max_episode_steps=3)
    settings = {"with_info": True, "info_keys": ["x_position"]}
    result = manyenv.evaluate(envs, policy, 3, progress=False, **settings)
    env = gymnasium.make("Hopper-v5")
    env.reset(seed=2)
    positions = [env.step(np.zeros(3, np.float32))[4]["x_position"] for _ in range(3)]
    assert result.infos["x_position"][2] == positions[-1]
    envs.reset(seed=2)
    assert (
        manyenv.collect(envs, policy, 4, **settings).infos["x_position"][:3, 0].tolist()
        == positions
    )


def test_a_key_that_comes_now_and_then(make):
    class Success(gymnasium.Wrapper):
        def step(self, action):
            *results, _ = super().step(action)
            return *results, {"is_success": True} if results[2] and self.np_random_seed % 2 else {}

    envs = make(Counter, 2, backend="inline", wrappers=[Success])
    with pytest.warns(UserWarning, match=r"saw no info\['sucess'\]"):
        result = manyenv.evaluate(envs, lambda obs: [0, 0], 4, info_keys=["is_success", "sucess"])
    assert_same(result.infos["is_success"], np.array([False, True] * 2))
    assert_same(result.infos["_is_success"], result.infos["is_success"])
    assert not result.infos["_sucess"].any()


def test_a_lost_episode_is_played_again(make):
    envs = make(Fragile, 2, backend="inline", on_error="restart", max_episode_steps=3)
    envs.call("arm", "step", env_ids=[1])
    result = manyenv.evaluate(envs, lambda obs: [0, 0], 3, info_keys=["draw"], progress=False)
    assert result.infos["draw"].tolist() == [draw_of(seed) for seed in range(3)]


@pytest.mark.parametrize("flat", [False, True])
def test_agents(flat):
    def by_agent(obs, info):
        assert info["action_mask"]["host"][:, 2].tolist() == (obs["host"][:, 0] % 2).tolist()
        assert info["host"]["t"].tolist() == obs["host"][:, 0].tolist()
        return {agent: [0, 0] for agent in obs}

    def by_row(obs, info):
        assert info["t"][info["active"]].tolist() == obs[info["active"], 0].tolist()
        return np.zeros(6, int)

    with manyenv.make_multi(Visitors, 2, backend="inline", env_kwargs={"length": 3}) as multi:
        envs, policy = (multi.flatten(), by_row) if flat else (multi, by_agent)
        settings = {"with_info": True, "info_keys": ["t"]}
        result = manyenv.evaluate(envs, policy, 3, progress=False, **settings)
        lasts = {agent: own.infos["t"].tolist() for agent, own in result.items()}
        assert lasts == {"host": [3] * 3, "guest": [2] * 3, "late": [3] * 3}
        envs.reset(seed=0)
        infos = manyenv.collect(envs, policy, 4, **settings).infos
    expected = {"host": [1, 2, 3, 1], "guest": [1, 2, 0, 1], "late": [0, 0, 3, 0]}
    for number, (agent, times) in enumerate(expected.items()):
        got, has = (infos[k][:, 3 + number] if flat else infos[k][agent][:, 1] for k in ("t", "_t"))
        assert (got.tolist(), has.tolist()) == (times, [t > 0 for t in times])


def test_turn_based_agents_are_told_whose_turn_it_is():
    def policy(obs, info):
        assert np.sum(list(info["active"].values()), axis=0).max() == 1
        return {agent: [0, 0] for agent in obs}

    with manyenv.make_multi(Knockout, 2, backend="inline") as envs:
        result = manyenv.evaluate(envs, policy, 3, with_info=True, progress=False)
        assert all(own.lengths.all() for own in result.values())
        envs.reset(seed=0)
        assert manyenv.collect(envs, policy, 20, with_info=True).infos == {}


def test_tensors(make):
    import torch
    from support.tensors import TorchClimbs

    envs = make(TorchClimbs, 2)
    policy, settings = lambda obs, info: torch.ones(2, dtype=int), {"info_keys": ["height"]}
    result = manyenv.evaluate(envs, policy, 3, with_info=True, progress=False, **settings)
    assert (result.infos["height"] >= 6).all()
    envs.reset()
    envs.set_reset_options({})
    rollout = manyenv.collect(envs, policy, 7, with_info=True, **settings)
    assert torch.equal(rollout.infos["height"], rollout.next_obs[..., 0].long())


def test_bad_arguments(make):
    envs = make(Counter, 1, backend="inline")
    for arguments, error, words in (
        ({}, TypeError, "needs episodes="),
        ({"episodes": 3, "seeds": [1]}, ValueError, "leave out episodes="),
        ({"seeds": []}, ValueError, "at least one seed"),
        ({"seeds": [-1]}, ValueError, "at least 0"),
        ({"episodes": 1, "info_keys": "step"}, TypeError, "a list of keys"),
    ):
        with pytest.raises(error, match=words):
            manyenv.evaluate(envs, lambda obs: [0], **arguments)
    assert manyenv.evaluate(envs, lambda obs: [0], seeds=[2**70]).seeds.tolist() == [2**70]


VALUES = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.text()
ARRAYS = st.lists(st.integers(0, 9), min_size=1, max_size=2).map(np.array)


@given(st.lists(st.none() | VALUES | ARRAYS, min_size=1, max_size=5))
def test_a_table_loses_nothing(values):
    table = InfoTable(len(values))
    for place, value in enumerate(values):
        batch = batch_infos({0: {} if value is None else {"key": value}}, 1)
        table.write(np.array([place]), batch, np.ones(1, bool), ["key"])
    batch = table.batch((len(values),), ["key"])
    assert list(batch.get("_key", [True] * len(values))) == [v is not None for v in values]
    for got, value in zip(batch["key"], values, strict=True):
        assert value is None or np.asarray(got).tolist() == np.asarray(value).tolist()
