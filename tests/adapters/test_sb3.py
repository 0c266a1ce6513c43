"""`to_sb3` gives what SB3's own `DummyVecEnv` gives, whatever the pool's source and mode."""

import copy
import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from support.batches import Climb, Climbs, Lottery
from support.compare import assert_same
from support.envs import CompiledCounter, Counter, Scripted, lengths
from support.faults import Fragile
from support.tensors import TorchClimbs

import manyenv


class Unshared(gymnasium.Wrapper):
    """`DummyVecEnv` goes wrong if an env reuses its observation or its info."""

    def reset(self, **kwargs):
        return copy.deepcopy(self.env.reset(**kwargs))

    def step(self, action):
        return copy.deepcopy(self.env.step(action))


def dummy(*factories):
    return DummyVecEnv([lambda f=f: Monitor(Unshared(f())) for f in factories])


def play(envs, steps=30):
    """Everything from a seeded run. Nothing is copied, so a result that changes later shows."""
    envs.seed(3)
    envs.action_space.seed(0)
    results = [envs.reset(), copy.deepcopy(envs.unwrapped.reset_infos)]
    for _ in range(steps):
        actions = np.array([envs.action_space.sample() for _ in range(envs.num_envs)])
        results += [envs.step(actions), copy.deepcopy(envs.unwrapped.reset_infos)]
    return results


def plain(value):
    """Numbers as arrays, since an info's may be Python's or NumPy's. Less each log's clock."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items() if key != "t"}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value if isinstance(value, np.ndarray) else np.array(value, float)


def assert_plays_like(envs, reference, steps=30, atol=0.0):
    assert envs.observation_space == reference.observation_space
    assert envs.action_space == reference.action_space
    got = play(envs, steps)
    assert any(step[2].any() for step in got[2::2])
    assert_same(plain(got), plain(play(reference, steps)), atol=atol)


@pytest.mark.parametrize("settings", [{}, {"copy": False, "episode_stats": True}])
@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_terminations_truncations_and_both_at_once(make, mode, env, settings):
    settings = {"backend": "inline", "autoreset_mode": mode, "max_episode_steps": 4, **settings}
    envs = manyenv.to_sb3(make(env, 3, env_kwargs=lengths(2, 4, 9), **settings))
    assert_plays_like(envs, dummy(*(lambda n=n: TimeLimit(Counter(n), 4) for n in (2, 4, 9))))


@pytest.mark.parametrize(
    ("env_id", "kind", "atol"),
    [("CartPole-v1", "compiled", 1e-6), ("Hopper-v5", "MuJoCo", 1e-6), ("Taxi-v4", "Python", 0)],
)
def test_real_envs(make, env_id, kind, atol):
    factory = functools.partial(gymnasium.make, env_id, max_episode_steps=20)
    pool = make(factory, 3) if kind == "Python" else make(env_id, 3, max_episode_steps=20)
    assert kind in repr(pool)
    envs = manyenv.to_sb3(pool)
    assert_plays_like(envs, dummy(*[factory] * 3), 50, atol)
    assert envs.get_attr("np_random_seed", [2, 0]) == [5, 3]
    assert envs.get_attr("action_space", 1) == [pool.single_action_space]
    assert not envs.has_attr("nonsense")


@pytest.mark.parametrize("env", [Climbs, TorchClimbs, *AutoresetMode])
def test_batched_envs_and_vector_envs(make, mode, env):
    source = SyncVectorEnv([Climb] * 3, autoreset_mode=env) if env in list(AutoresetMode) else env
    pool = make(source, 3, autoreset_mode=mode, max_episode_steps=4, copy=False)
    assert_plays_like(manyenv.to_sb3(pool), dummy(*[lambda: TimeLimit(Climb(), 4)] * 3))


def test_atari(make):
    settings = {"num_envs": 2, "env_kwargs": {"max_num_frames_per_episode": 60}}
    envs = manyenv.to_sb3(make("ALE/Pong-v5", **settings))
    twin = make("ALE/Pong-v5", autoreset_mode="SameStep", **settings)
    envs.seed(0)
    assert_same(envs.reset(), twin.reset(seed=0)[0])
    ends = 0
    for _ in range(20):
        observations, _, dones, infos = envs.step(np.array([2, 3]))
        expected, _, _, truncated, info = twin.step([2, 3])
        assert_same((observations, dones), (expected, truncated))
        for row in np.flatnonzero(dones):
            assert_same(infos[row]["terminal_observation"], info["final_obs"][row])
            assert infos[row]["TimeLimit.truncated"]
            assert (
                infos[row]["episode_frame_number"] > envs.reset_infos[row]["episode_frame_number"]
            )
            ends += 1
    assert ends


def test_the_pools_normalisation_reaches_sb3_but_not_the_logs(make):
    pool, twin = (make(Climb, 2, backend="inline", autoreset_mode="SameStep") for _ in range(2))
    for each in pool, twin:
        manyenv.normalize(each)
    envs = manyenv.to_sb3(pool)
    assert envs.observation_space == twin.single_observation_space != Climb.observation_space
    envs.seed(0)
    assert_same(envs.reset(), twin.reset(seed=0)[0])
    for _ in range(3):
        observations, rewards, _, infos = envs.step(np.ones(2, int))
        expected, scaled, _, _, info = twin.step([1, 1])
        assert_same((observations, rewards), (expected, scaled.astype(np.float32)))
    assert_same(infos[0]["terminal_observation"], info["final_obs"][0])
    assert [info["episode"]["r"] for info in infos] == [6, 7.5]
    with pytest.raises(RuntimeError, match=r"before to_sb3\(\)"):
        manyenv.normalize(pool)


def test_sb3s_wrappers(make):
    def wrapped(envs):
        return VecFrameStack(VecNormalize(envs), 2)

    envs = manyenv.to_sb3(make(Climb, 3, backend="inline", copy=False))
    assert_plays_like(wrapped(envs), wrapped(dummy(*[Climb] * 3)))


@pytest.mark.parametrize("env", [Climbs, TorchClimbs])
def test_results_may_be_overwritten(make, env):
    def spoiled(envs):
        envs.seed(0)
        envs.reset()[:] = -1
        for _ in range(9):
            *arrays, infos = envs.step(np.ones(2, int))
            yield plain(copy.deepcopy((arrays, infos)))
            for array in arrays:
                array[:] = 1
            for info in infos:
                info["spoiled"] = True

    envs = manyenv.to_sb3(make(env, 2, copy=False))
    assert_same(list(spoiled(envs)), list(spoiled(dummy(Climb, Climb))))


def test_infos_keep_their_form(make):
    infos = [{"a": {"b": 1, "c": np.arange(2)}, "name": "x"}, {}, {"a": {"b": 2}, "none": None}]
    settings = {"backend": "inline", "env_kwargs": {"info": manyenv.PerEnv(infos)}}
    envs = manyenv.to_sb3(make(Scripted, 3, **settings))
    envs.reset()
    expected = [{**info, "TimeLimit.truncated": False} for info in infos]
    assert_same(envs.step(np.zeros(3, int))[3], expected)


def test_an_envs_own_episode_entry_is_not_taken_for_a_log(make):
    settings = {"backend": "inline", "env_kwargs": {"info": {"episode": 7}}, "max_episode_steps": 2}
    envs = manyenv.to_sb3(make(Scripted, **settings))
    envs.reset()
    with pytest.warns(UserWarning, match="env_episode"):
        (first,), (last,) = (envs.step(np.zeros(1, int))[3] for _ in range(2))
    assert first == {"env_episode": 7, "TimeLimit.truncated": False}
    assert (last["env_episode"], last["episode"]["l"]) == (7, 2)


class Lives(gymnasium.Wrapper):
    """Ends an episode at every step, while the game inside goes on."""

    game = None

    def reset(self, **kwargs):
        self.game = self.game or self.env.reset(**kwargs)
        return self.game

    def step(self, action):
        observation, reward, over, _, info = self.env.step(action)
        self.game = None if over else (observation, {})
        return observation, reward, True, False, info


@pytest.mark.parametrize("monitor", [Monitor, RecordEpisodeStatistics])
def test_a_monitor_inside_the_env_has_the_last_word(make, monitor):
    def game():
        return TransformReward(Lives(monitor(Unshared(Counter()))), np.sign)

    envs = manyenv.to_sb3(make([game, Counter], backend="inline"))
    envs.reset()
    logs = [[info.get("episode") for info in envs.step(np.zeros(2, int))[3]] for _ in range(3)]
    assert logs[:2] == [[None, None]] * 2
    assert [(log["r"], log["l"]) for log in logs[2]] == [(60, 3)] * 2


class Told(Counter):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"seed": seed, "options": str(options)}


@pytest.mark.parametrize("options", [{"a": 1}, [{"a": 1}, {}, {"a": np.arange(2)}]])
def test_seeds_and_options_hold_for_one_reset(make, options):
    def resets(envs):
        envs.seed(5)
        envs.set_options(options)
        return [(envs.reset().tolist(), copy.deepcopy(envs.reset_infos)) for _ in range(2)]

    assert resets(manyenv.to_sb3(make(Told, 3, backend="inline"))) == resets(dummy(*[Told] * 3))


def test_a_batch_is_seeded_when_its_rows_have_different_options(make):
    class Choosy(Lottery):
        def reset(self, mask, seeds, options):
            return super().reset(mask, seeds)

    def first_draws():
        envs = manyenv.to_sb3(make(Choosy, 2))
        envs.seed(0)
        envs.set_options([{"a": 1}, {"a": 2}])
        return envs.reset()

    assert_same(first_draws(), first_draws())


def test_a_used_pool_starts_afresh(make):
    pool = make(Counter, 2, backend="inline")
    pool.reset()
    pool.step([0, 0])
    pool.send([0, 0])
    envs = manyenv.to_sb3(pool)
    with pytest.raises(RuntimeError, match=r"has not been reset since to_sb3\(\)"):
        envs.step(np.zeros(2, int))
    for steps in 1, 3:
        envs.reset()
        infos = [envs.step(np.zeros(2, int))[3] for _ in range(steps)][-1]
    assert (infos[0]["episode"]["r"], infos[0]["episode"]["l"]) == (60, 3)
    envs.close()
    assert pool.closed


@pytest.mark.parametrize(
    ("env", "backend"), [(Counter, "processes"), (CompiledCounter, "inline"), (None, "inline")]
)
def test_attributes_and_methods(make, env, backend):
    envs = manyenv.to_sb3(make(env or SyncVectorEnv([Counter] * 3), 3, backend=backend))
    envs.reset()
    envs.set_attr("length", 5, indices=[0, -1] if env else None)
    assert envs.get_attr("length", [-1, 1, 1]) == ([5, 3, 3] if env else [5, 5, 5])
    assert envs.env_method("scaled_length", 2, plus=1)[0] == 11
    assert envs.has_attr("render")
    assert callable(envs.get_attr("render", 0)[0])
    assert envs.get_attr("renders") == [0, 0, 0]
    assert not envs.has_attr("width")
    with pytest.raises(AttributeError, match="env 0 has no attribute 'width'"):
        envs.get_attr("width")
    with pytest.raises(IndexError, match="no env 3"):
        envs.get_attr("length", 3)


def test_a_list_is_one_value(make):
    envs = manyenv.to_sb3(make(Counter, 2, backend="inline"))
    envs.set_attr("length", [1, 2])
    assert envs.get_attr("length") == [[1, 2], [1, 2]]


def test_wrappers_are_seen(make):
    envs = manyenv.to_sb3(make([Counter, lambda: TimeLimit(Lives(Counter()), 3)], backend="inline"))
    assert envs.env_is_wrapped(Monitor) == [True, True]
    assert envs.env_is_wrapped(Lives) == envs.env_is_wrapped(gymnasium.Wrapper) == [False, True]
    assert envs.env_is_wrapped(TransformReward, 1) == [False]


def test_a_batch_has_images_but_no_attributes(make):
    envs = manyenv.to_sb3(make(Climbs, 4, render_mode="rgb_array"))
    envs.seed(0)
    envs.reset()
    assert [image[0, 0, 0] for image in envs.get_images()] == [0, 1, 2, 0]
    assert envs.render().shape == (4, 4, 3)
    assert not envs.has_attr("top")
    with pytest.raises(AttributeError, match="no object for each env"):
        envs.get_attr("top")
    with pytest.warns(UserWarning, match="render_mode='rgb_array'"):
        assert manyenv.to_sb3(make(Climbs, 2)).get_images() == [None, None]


def test_restarts_need_consent(make):
    pool = make(Fragile, 2, on_error="restart", backend="inline", env_kwargs={"length": 2})
    with pytest.raises(ValueError, match="allow_restarts=True"):
        manyenv.to_sb3(pool)
    envs = manyenv.to_sb3(pool, allow_restarts=True)
    envs.reset()
    before = envs.step(np.zeros(2, int))[0]
    envs.env_method("arm", "step", indices=0)
    _, rewards, dones, (lost, sound) = envs.step(np.zeros(2, int))
    assert (rewards.tolist(), dones.tolist()) == ([0, 20], [True, True])
    expected = {"TimeLimit.truncated": True, "terminal_observation": before[0], "restarted": True}
    assert_same(lost, expected)
    assert sound["episode"]["r"] == 30
    log = [envs.step(np.zeros(2, int))[3] for _ in range(2)][-1][0]["episode"]
    assert (log["r"], log["l"]) == (30, 2)


def test_mistakes_are_named(make):
    stubborn = make(gymnasium.make_vec("CartPole-v1", 2, "vector_entry_point"))
    with pytest.raises(ValueError, match=r"to_sb3\(\) needs the capability 'masked_reset'"):
        manyenv.to_sb3(stubborn)
    with pytest.raises(TypeError, match=r"takes a pool from manyenv\.make"):
        manyenv.to_sb3(Counter())
    envs = manyenv.to_sb3(make(Counter, 2, backend="inline"))
    with pytest.raises(RuntimeError, match="step_async"):
        envs.step_wait()
    for options, message in ([{}], "a list of 1 for 2"), ({"reset_mask": [True] * 2}, "leave out"):
        envs.set_options(options)
        with pytest.raises(ValueError, match=message):
            envs.reset()
