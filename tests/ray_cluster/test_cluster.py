import os
import random
import threading
import time

import numpy as np
import pytest
import ray
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from support.agents import Knockout
from support.batches import Climb, Climbs
from support.compare import assert_same, play
from support.envs import NESTED, Counter, Echo, Scripted, Words, only_in, sleep_for
from support.faults import Fragile
from support.global_draws import assert_repeatable
from support.levels import CompiledLevels, Levels, draw_of
from support.plain_envs import Walk

import manyenv

pytestmark = pytest.mark.usefixtures("nodes")
RAY = {"backend": "ray", "num_workers": 2}
WORDY = {"env_kwargs": {"space": spaces.Dict(word=spaces.Text(4), tree=NESTED)}}


class Placed(Fragile):
    def node(self):
        return ray.get_runtime_context().get_node_id()

    def variable(self, name):
        return os.environ.get(name)


def lean(observations):
    return observations[:, 2] > 0


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Echo, {**WORDY, "autoreset_mode": "SameStep"}),
        (Climbs, {"autoreset_mode": "Disabled"}),
        ("Taxi", {"autoreset_mode": "SameStep", "max_episode_steps": 7}),
        ("Hopper-v5", {}),
        ("ALE/Breakout-v5", {}),
    ],
)
def test_results_are_those_of_inline(make, env, settings):
    expected = play(make(env, 3, backend="inline", **settings), 30)
    assert_same(play(make(env, 3, **RAY, **settings), 30), expected)


def test_a_compiled_env_gives_pythons_results(make):
    expected = play(make(Walk, 3, backend="inline"), 30)
    assert_same(play(make(Walk, 3, compile=True, **RAY), 30), expected)


def test_masks_and_snapshots_across_backends(make):
    remote, local = (make(Echo, 5, backend=b, num_workers=2, **WORDY) for b in ("ray", "inline"))
    play(remote, 3)
    local.restore(remote.snapshot())
    for turn, mask in enumerate(np.random.default_rng(0).random((20, 5)) < 0.6):
        actions = local.action_space.sample()
        if turn == 10:
            play(local, 4, seed=9)
            remote.restore(local.snapshot())
        assert_same(remote.step(actions, mask), local.step(actions, mask))


def test_a_slow_worker_holds_up_no_other(make):
    kwargs = only_in(3, 4, on_step=sleep_for(1000))
    envs = make(Scripted, 4, batch_size=1, env_kwargs=kwargs, **RAY)
    envs.reset()
    envs.send([0] * 4)
    seen = set()
    for _ in range(50):
        rows = envs.recv()[4]["env_id"]
        seen.add(int(rows[0]))
        envs.send([0], rows)
    assert seen == {0, 1}


def test_rollouts_on_the_workers_are_those_of_the_driver(make):
    remote, local = (make("CartPole-v1", 5, episode_stats=True, **s) for s in (RAY, {}))
    for envs in remote, local:
        play(envs, 18)
    for steps in 40, 7:
        got = manyenv.collect(remote, lean, steps, on_workers=True)
        assert_same(vars(got), vars(manyenv.collect(local, lean, steps)))
    for _ in range(15):
        got, expected = remote.step([0] * 5), local.step([0] * 5)
        for result in got, expected:
            result[4].get("episode", {}).pop("t", None)
        assert_same(got, expected)

    def alternate(observations, state, starts):
        state = np.where(starts, 0, 1 - state)
        return state, state

    for episodes, policy, state in (1, lean, None), (13, alternate, np.zeros(5, int)):
        expected = vars(manyenv.evaluate(local, policy, episodes, 3, state=state))
        for on_workers in False, True:
            got = manyenv.evaluate(remote, policy, episodes, 3, state=state, on_workers=on_workers)
            assert_same(vars(got), expected)
    with pytest.raises(RuntimeError, match="call reset"):
        manyenv.collect(remote, lean, 1, on_workers=True)
    remote.reset()
    with pytest.raises(manyenv.EnvError, match=r"policy's rollout.*ZeroDivisionError"):
        manyenv.collect(remote, lambda _: 1 / 0, 1, on_workers=True)
    with pytest.raises(ValueError, match="needs backend='ray'"):
        manyenv.collect(local, lean, 1, on_workers=True)
    remote.reset()
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"the policy.*cannot be sent.*leave out on_workers"):
        manyenv.collect(remote, lambda obs: lock and lean(obs), 1, on_workers=True)


def test_multi_agent_rollouts_on_the_workers_are_those_of_the_driver():
    def policy(obs):
        return (obs[:, -1] * 3).astype(int)

    def by_agent(obs):
        return {agent: policy(batch) for agent, batch in obs.items()}

    with (
        manyenv.make_multi(Knockout, 3, episode_stats=True, **RAY) as remote,
        manyenv.make_multi(Knockout, 3, episode_stats=True, backend="inline") as local,
    ):
        obs = local.step(by_agent(local.reset(seed=0)[0]))[0]
        remote.restore(local.snapshot())
        for steps in 1, 20:
            got = manyenv.collect(remote, by_agent, steps, on_workers=True)
            assert_same(vars(got), vars(manyenv.collect(local, by_agent, steps)))
        for _ in range(10):
            got, expected = remote.step(by_agent(obs)), local.step(by_agent(obs))
            for result in got, expected:
                for totals in result[4].get("episode", {}).values():
                    del totals["t"]
            assert_same(got, expected)
        got = manyenv.evaluate(remote.flatten(), policy, 5, on_workers=True)
        for agent, result in manyenv.evaluate(local, by_agent, 5).items():
            assert_same(vars(got[agent]), vars(result))


def test_a_random_policy_draws_afresh_on_each_worker_and_call(make):
    envs = make(Counter, 2, **RAY)
    envs.reset()

    def noise(draw):
        rollout = manyenv.collect(envs, lambda _: [int(draw() < 0.5)], 40, on_workers=True)
        return [tuple(column) for column in rollout.action.T]

    for kind in np.random.default_rng, np.random.RandomState, random.Random:
        draw = kind(0).random
        first, second = noise(draw), noise(draw)
        assert len({*first, *second}) == 4
        assert noise(kind(0).random) == first
    with pytest.raises(TypeError, match="state cannot hold a list"):
        manyenv.evaluate(envs, lean, 2, state=[np.zeros(2), np.zeros(2)], on_workers=True)


def test_a_slow_policy_is_no_timeout_and_objects_come_back_as_they_are(make):
    class Token:
        def __init__(self):
            self.values = np.zeros(3)

    settings = {"space": Words(), "observation": Token()}
    envs = make(Scripted, 1, backend="ray", timeout=1, env_kwargs=settings)
    rollout = manyenv.collect(envs, lambda _: time.sleep(1.6) or [0], 1, on_workers=True)
    assert isinstance(rollout.next_obs[0, 0], Token)
    assert rollout.next_obs[0, 0].values.flags.writeable
    envs.set_attr("hooks", {"on_step": sleep_for(1000)})
    with pytest.raises(manyenv.EnvError, match="passed the timeout"):
        manyenv.collect(envs, lambda _: [0], 1, on_workers=True)


def test_resources_and_a_runtime_env(make):
    options = {"resources": {"second": 1}, "num_cpus": 0, "runtime_env": {"env_vars": {"A": "b"}}}
    envs = make(Placed, 5, backend="ray", backend_options=options)
    (second,) = (n["NodeID"] for n in ray.nodes() if n["Alive"] and "second" in n["Resources"])
    assert envs.num_workers == 2
    assert set(envs.call("node")) == {second}
    assert envs.call("variable", "A", env_ids=[4]) == ("b",)
    with pytest.raises(ValueError, match=r"only 0 of 1 workers within the start_timeout.*free"):
        make(Climb, backend="ray", backend_options={**options, "start_timeout": 1})
    envs.close()
    assert ray.is_initialized()
    # At once, before Ray has counted what that pool held as free.
    assert make(Climb, 5, backend="ray", backend_options=options).num_workers == 2


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Climb, {"num_envs": 9, "num_workers": 9}, "can hold 4 workers"),
        (Climb, {"backend_options": {"num_gpus": 1}}, "can hold 0 workers"),
        (Climb, {"backend_options": {"num_cpu": 1}}, "Did you mean 'num_cpus'"),
        (Climb, {"backend_options": {"num_cpus": "1"}}, "'num_cpus' must be a finite number"),
        (Climb, {"backend_options": {"start_timeout": None}}, "'start_timeout' must be a finite"),
        (Climb, {"backend_options": {"resources": ["second"]}}, "'resources' must be a dict"),
        (SyncVectorEnv([Climb]), {}, "cannot run on backend 'ray'"),
    ],
)
def test_what_cannot_be_met_is_refused_at_once(make, env, settings, message):
    with pytest.raises(ValueError, match=message):
        make(env, backend="ray", **settings)


def test_a_lost_actor_is_an_error(make):
    envs = make(Fragile, 4, **RAY)
    envs.reset()
    with pytest.raises(manyenv.EnvError, match=r"(?s)env 3 failed.*widget"):
        envs.call("fail", "raise", env_ids=[3])
    envs.call("arm", "step", "kill", env_ids=[3])
    with pytest.raises(manyenv.EnvError, match="actor for envs 2 to 3 died"):
        envs.step([0] * 4)
    assert envs.closed


def test_the_deadline_is_for_each_call_to_an_env(make):
    envs = make(Scripted, 6, backend="ray", num_workers=1, timeout=1.5)
    envs.reset()
    envs.call("evaluate", sleep_for(0.4))
    for row in range(6):
        envs.send([0], [row])
    assert envs.recv()[4]["env_id"].tolist() == list(range(6))
    with pytest.raises(manyenv.EnvError, match=r"env 4 is lost.*timeout"):
        envs.call("evaluate", sleep_for(1000), env_ids=[4])


def test_workers_spread_and_a_lost_node_is_made_up_for(make, nodes):
    options = {"num_cpus": 0.5}
    envs = make(Placed, 4, on_error="restart", timeout=20, backend_options=options, **RAY)
    envs.set_attr("length", 50)
    places, (doomed,) = envs.call("node"), nodes.worker_nodes
    lost = np.array(places) == doomed.node_id
    assert lost.sum() == 2
    envs.reset(seed=0)
    envs.step([0] * 4)
    nodes.remove_node(doomed, allow_graceful=False)
    steps, began = 1, time.monotonic()
    while not (result := envs.step([0] * 4))[4]["restarted"].any():
        steps += 1
        assert time.monotonic() < began + 30
        time.sleep(0.7)
    observations, _, _, truncated, info = result
    assert info["restarted"].tolist() == truncated.tolist() == lost.tolist()
    assert observations[:, 1].tolist() == (steps + ~lost).tolist()
    assert set(envs.call("node")) == set(places) - {doomed.node_id}
    assert envs.get_attr("length") == (50,) * 4
    envs.step([0] * 4)
    assert envs.step([0] * 4)[4]["valid"].all()


def test_envs_that_draw_from_the_global_generators_repeat():
    assert_repeatable(**RAY)


def by_count(obs, info):
    assert obs[:, 0].tolist() == [draw_of(seed) for seed in info["episode_seed"]]
    assert info["count"].tolist() == obs[:, 2].tolist()
    return info["count"] % 2


@pytest.mark.parametrize("env", [Levels, CompiledLevels])
def test_seeds_options_and_infos_go_with_the_policy(make, env):
    pools = [make(env, 5, episode_seeds=range(999), **way) for way in ({"backend": "inline"}, RAY)]
    settings = {"with_info": True, "info_keys": ["count", "episode_seed"]}
    for envs in pools:
        envs.set_reset_options({"level": manyenv.PerEnv([1, 2, 2, 3, 4])})
        envs.reset(options={"level": manyenv.PerEnv([5, 6, 7, 8, 9])})
    local, remote = pools
    for on_workers in True, False, True, True:
        expected = manyenv.collect(local, by_count, 7, **settings)
        got = manyenv.collect(remote, by_count, 7, on_workers=on_workers, **settings)
        assert_same(vars(got), vars(expected))
    settings |= {"seeds": [9, 4, 4, 70, 2, 1, 8], "progress": False}
    expected = manyenv.evaluate(local, by_count, **settings)
    assert_same(
        vars(manyenv.evaluate(remote, by_count, on_workers=True, **settings)), vars(expected)
    )
