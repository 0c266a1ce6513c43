"""Each adapter gives the same over a compiled pool as over a Python one."""

import gymnasium
import numpy as np
from support.compare import assert_same, play
from support.plain_envs import Walk

import manyenv

ACTIONS = np.array([0, 1, 2, 1, 1])


def test_jax(both):
    import jax

    def script(envs):
        sim = manyenv.to_jax(envs, info={"steps": np.int32})

        def step(state, _):
            state, *results = sim.step(state, ACTIONS)
            return state, results

        def run():
            return jax.lax.scan(step, sim.init(0)[0], length=20)[1]

        return [np.asarray(leaf) for leaf in jax.tree.leaves(jax.jit(run)())]

    assert_same(*map(script, both(Walk)))


def test_sb3(both):
    def script(envs):
        vec_env = manyenv.to_sb3(envs)
        vec_env.seed(0)
        results = [vec_env.reset(), *(vec_env.step(ACTIONS) for _ in range(20))]
        episodes = [
            info["episode"] for *_, infos in results[1:] for info in infos if "episode" in info
        ]
        assert all(episode.pop("t") >= 0 for episode in episodes)
        return [results, len(episodes), vec_env.env_method("push", 1.0)]

    assert_same(*map(script, both(Walk)))


def test_torchrl(both):
    import torch

    def script(envs):
        env = manyenv.to_torchrl(envs)
        env.set_seed(0)
        torch.manual_seed(0)
        rollout = env.rollout(20, break_when_any_done=False)
        return {key: value.numpy() for key, value in rollout.items(True, True)}

    assert_same(*map(script, both(Walk)))


def test_dm_env(both):
    def script(envs):
        env = manyenv.to_dm_env(envs, seed=0)
        return [tuple(env.reset()), *(tuple(env.step(ACTIONS)) for _ in range(20))]

    assert_same(*map(script, both(Walk)))


def test_poll(both):
    def script(envs):
        poller, seen = manyenv.to_poll(envs, seed=0), []
        for _ in range(2):
            observations, rewards, *_ = poller.poll()
            seen.append((observations, rewards))
            poller.send_actions({row: dict.fromkeys(each, 1) for row, each in observations.items()})
        return seen

    assert_same(*map(script, both(Walk)))


def test_make_vec(make):
    manyenv.register("CompiledWalk-v0", Walk, compile=True)
    try:
        envs = gymnasium.make_vec("CompiledWalk-v0", 5)
        assert "compiled Python" in repr(envs)
        assert_same(play(envs, 20), play(make(Walk, 5, backend="inline"), 20))
        envs.close()
    finally:
        del gymnasium.registry["CompiledWalk-v0"]


def test_video(make, tmp_path):
    envs = make(Walk, 3, compile=True, render_mode="rgb_array")
    recorder = manyenv.record_video(envs, tmp_path)
    results = play(envs, 9)
    recorder.stop()
    assert recorder.paths
    assert_same(results, play(make(Walk, 3, backend="inline"), 9))
