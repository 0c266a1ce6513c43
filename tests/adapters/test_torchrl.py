"""What TorchRL gathers from a pool is what a plain loop over single envs sees."""

import copy
import functools

import av
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv
from support.batches import Climb, Climbs, Lottery, RestingClimbs
from support.envs import Counter, lengths
from support.faults import Fragile
from support.tensors import TorchClimbs
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.envs import ObservationNorm, RewardSum, SerialEnv, StepCounter, check_env_specs

import manyenv
from manyenv.pool.pool import engine_of

FIELDS = [
    "observation",
    *(("next", k) for k in ("observation", "reward", "terminated", "truncated")),
]


def collected(env, steps, batches=2):
    """Joined at the end, so that a batch that a later step changes is caught."""
    frames = steps * env.batch_size.numel()
    collector = Collector(env, frames_per_batch=frames // batches, total_frames=frames)
    data = torch.cat(list(collector), -1)
    collector.shutdown()
    return data


def plain_loop(env, seed, actions):
    observation = np.array(env.reset(seed=seed)[0])
    for action in actions:
        after, reward, terminated, truncated, _ = env.step(action)
        yield observation, np.array(after), [reward], [terminated], [truncated]
        observation = np.array(env.reset()[0] if terminated or truncated else after)


def assert_plain(data, factory, seed, tolerance=0):
    assert data["next", "done"].any(1).all()
    assert (data["next", "done"] == data["next", "terminated"] | data["next", "truncated"]).all()
    for i, row in enumerate(data):
        expected = zip(*plain_loop(factory(), seed + i, row["action"].numpy()), strict=True)
        for key, values in zip(FIELDS, expected, strict=True):
            got = row[key].numpy()
            np.testing.assert_allclose(got, np.array(values, got.dtype), 0, tolerance, err_msg=key)


def limited_climb():
    return gymnasium.wrappers.TimeLimit(Climb(), 3)


def adapted(pool, seed=5, **settings):
    env = manyenv.to_torchrl(pool, **settings)
    env.set_seed(seed)
    return env


def acting(env, tensordict, **entries):
    return env.step(tensordict.update({"action": torch.zeros(env.batch_size).long(), **entries}))


@pytest.mark.parametrize("source", [Climb, Climbs, RestingClimbs, TorchClimbs])
def test_a_collector_gathers_a_plain_loops_transitions(make, source, mode):
    pool = make(source, 3, backend="inline", autoreset_mode=mode, max_episode_steps=3, copy=False)
    data = collected(adapted(pool), 20)
    assert data["next", "terminated"].any()
    assert (data["next", "truncated"] & ~data["next", "terminated"]).any()
    assert_plain(data, limited_climb, 5)
    assert pool.closed


def test_over_a_vector_env(make, mode):
    pool = make(SyncVectorEnv([limited_climb] * 3, autoreset_mode=mode, copy=False))
    assert_plain(collected(adapted(pool), 20), limited_climb, 5)


@pytest.mark.parametrize(
    ("env_id", "kind", "tolerance"),
    [("CartPole-v1", "compiled", 1e-5), ("Hopper-v5", "mujoco", 1e-5), ("LunarLander-v3", "", 0)],
)
def test_over_real_envs(make, env_id, kind, tolerance):
    pool = make(env_id, 2, max_episode_steps=12, copy=False)
    assert kind in repr(pool).lower()
    check_env_specs(env := manyenv.to_torchrl(pool))
    env.set_seed(1)
    factory = functools.partial(gymnasium.make, env_id, max_episode_steps=12)
    assert_plain(collected(env, 30), factory, 1, tolerance)


def test_over_atari(make):
    ours, plain = (
        make("ALE/Pong-v5", 1, max_episode_steps=4, autoreset_mode=mode, backend="inline")
        for mode in ("NextStep", "SameStep")
    )
    data = collected(adapted(ours), 10)[0]
    assert data["next", "truncated"].sum() == 2
    observations, _ = plain.reset(seed=5)
    for step in data:
        assert np.array_equal(step["observation"], observations[0])
        observations, _, _, truncated, info = plain.step(step["action"][None])
        after = info["final_obs"] if truncated[0] else observations
        assert np.array_equal(step["next", "observation"], after[0])


def test_a_pool_that_was_in_use(make, mode):
    pool = make(Counter, 2, backend="inline", autoreset_mode=mode, env_kwargs=lengths(1, 2))
    pool.reset()
    pool.step([0, 0])
    data = manyenv.to_torchrl(pool).rollout(4, break_when_any_done=False)
    assert data["next", "observation"][..., 1].tolist() == [[1, 1, 1, 1], [1, 2, 1, 2]]


def test_rollouts_stop_where_they_should(make):
    env = adapted(make(Counter, 2, backend="inline", env_kwargs=lengths(2, 4)))
    assert env.rollout(9)["next", "done"][..., 0].tolist() == [[False, True], [False, False]]
    data = env.rollout(9, break_when_all_done=True)
    assert data["next", "observation"][..., 1].tolist() == [[1, 2, 2, 2], [1, 2, 3, 4]]
    assert [counts[1] for counts in env.pool.get_attr("counts")] == [2, 4]


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
@pytest.mark.parametrize("source", [Climb, RestingClimbs, TorchClimbs])
def test_a_partial_step_and_a_partial_reset(make, source, shape):
    env = adapted(make(source, 3, backend="inline", env_kwargs={"top": 3}, episode_stats=True), 0)
    now = env.step_mdp(acting(env, env.reset()))
    assert now["done"][:, 0].tolist() == [False, False, True]
    after = acting(env, now, _step=torch.tensor([True, False, False]).reshape(shape))["next"]
    assert after["observation"][:, 0].tolist() == [2, 2, 3]
    assert after["reward"][:, 0].tolist() == [1, 0, 0]
    assert after["terminated"][:, 0].tolist() == after["done"][:, 0].tolist() == [0, 0, 1]
    assert after["episode", "r"][:, 0].tolist() == [0, 0, 1.5]
    now = env.reset(after.exclude("reward").set("_reset", torch.tensor([[True], [False], [True]])))
    assert now["observation"].tolist() == [[0, 2], [2, 1], [0, 2]]
    assert acting(env, now)["next", "observation"][:, 0].tolist() == [1, 3, 1]


def test_a_partial_step_needs_rows_that_rest(make):
    env = adapted(make(Climbs, 2))
    assert acting(env, env.reset(), _step=torch.tensor([True, True]))["next", "reward"].all()
    with pytest.raises(ValueError, match="needs the capability 'rest'"):
        acting(env, env.reset(), _step=torch.tensor([True, False]))


def test_an_ended_row_never_steps_on(make):
    env = adapted(make(Counter, 2, backend="inline", env_kwargs=lengths(2, 1)))
    now = env.step_mdp(acting(env, env.reset()))
    with pytest.raises(RuntimeError, match="env 1 has finished its episode"):
        env.step(now)


def test_seeds(make):
    env = manyenv.to_torchrl(make(Lottery, 3))

    def seeds(*mask, **arguments):
        given = TensorDict(_reset=torch.tensor(mask)[:, None], batch_size=3) if mask else None
        return env.reset(given, **arguments)["observation", "seed"].tolist()

    assert env.set_seed(7) != 7
    first = env.reset()
    assert first["observation", "seed"].tolist() == [7, 8, 9]
    assert not {7, 8, 9} & set(seeds())
    env.set_seed(7)
    assert (env.reset() == first).all()
    assert env.set_seed(7, static_seed=True) == 7
    assert seeds() == [7, 7, 7]
    env.set_seed(20)
    assert seeds(False, True, False)[1] == 21
    assert [seed in range(20, 23) for seed in seeds()] == [True, False, True]
    env.set_seed(20)
    with pytest.raises(TypeError, match="options must be a dict"):
        env.reset(options=1)
    assert seeds() == [20, 21, 22]
    env.set_seed(20)
    assert seeds(seed=[3, 1, 2]) == [3, 1, 2]
    with pytest.raises(ValueError, match="at least 0"):
        env.set_seed(-1)
    with pytest.raises(TypeError, match="takes an integer"):
        env.set_seed([1, 2, 3])


def test_seeding_a_collector_does_not_cut_its_episodes(make):
    collector = Collector(manyenv.to_torchrl(make(Lottery, 2)), frames_per_batch=8)
    collector.set_seed(30)
    data = next(iter(collector))
    assert (data["observation", "seed"] == data["next", "observation", "seed"]).all()
    assert data["observation", "seed"][:, 2].tolist() == [30, 31]


def test_transforms_on_top(make):
    env = adapted(make(Climbs, 3, copy=False))
    scale = ObservationNorm(in_keys="observation", out_keys="scaled", standard_normal=True)
    env = env.append_transform(StepCounter(3)).append_transform(RewardSum()).append_transform(scale)
    scale.init_stats(12, reduce_dim=(0, 1), cat_dim=1)
    check_env_specs(env)
    # Only the first seed matters to these envs, so the rest runs on new ones.
    env = adapted(make(Climbs, 3, copy=False)).append_transform(env.transform.clone())
    data = collected(env, 20)
    assert_plain(data, limited_climb, 5)
    for part in data, data["next"]:
        torch.testing.assert_close(part["scaled"], (part["observation"] - scale.loc) / scale.scale)
    assert (data["next", "episode_reward"] == data["episode_reward"] + data["next", "reward"]).all()
    starts = data["step_count"] == 0
    assert (starts[:, 1:] == data["next", "done"][:, :-1]).all()
    assert not data["episode_reward"][starts].any()


def test_inside_torchrls_own_batch(make):
    env = SerialEnv(2, lambda: manyenv.to_torchrl(make(Climbs, 3, max_episode_steps=3)))
    data = collected(env, 12)
    assert data.shape == (2, 3, 12)
    rise = data["next", "observation"][..., 0] - data["observation"][..., 0]
    assert (rise == 1 + data["action"]).all()


def test_normalisation_holds_and_statistics_stay_raw(make):
    ours, plain = (
        make(Climbs, 3, autoreset_mode=mode, episode_stats=True)
        for mode in ("SameStep", "Disabled")
    )
    for pool in ours, plain:
        manyenv.normalize(pool)
    data = collected(adapted(ours), 12)
    observations, _ = plain.reset(seed=5)
    for step in data.unbind(1):
        assert np.array_equal(step["observation"], observations)
        observations, rewards, ended, _, info = plain.step(step["action"])
        assert np.array_equal(step["next", "observation"], observations)
        assert np.array_equal(step["next", "reward"][:, 0], rewards.astype(np.float32))
        for key in "rl":
            totals = info["episode"][key].tolist() if ended.any() else [0, 0, 0]
            assert step["next", "episode", key][:, 0].tolist() == totals
        observations, _ = plain.reset(mask=ended)
    assert (data["observation"] < 0).any()


def test_video_holds(make, tmp_path):
    pool = make("CartPole-v1", 2, render_mode="rgb_array", max_episode_steps=3)
    manyenv.record_video(pool, tmp_path, [1])
    collected(adapted(pool), 4)
    with av.open(tmp_path / min(path.name for path in tmp_path.iterdir())) as video:
        assert len(list(video.decode())) == 1 + 3


def test_restarts_need_consent_and_are_marked(make):
    pool = make(Fragile, 2, backend="inline", on_error="restart")
    with pytest.raises(ValueError, match="allow_restarts=True"):
        manyenv.to_torchrl(pool)
    assert (pool.closed, pool.autoreset_mode.value) == (False, "NextStep")
    check_env_specs(env := adapted(pool, allow_restarts=True))
    pool.call("arm", "step", env_ids=[1])
    data = collected(env, 4)["next"]
    lost = [[False] * 4, [True, False, False, False]]
    assert data["restarted"][..., 0].tolist() == data["truncated"][..., 0].tolist() == lost
    assert data["observation"][..., 1].tolist() == [[1, 2, 3, 4], [0, 1, 2, 3]]


def test_tensors_are_never_copied_to_the_host(make, mode):
    # A tensor on the "meta" device has no values, so any such copy would raise.
    pool = make(TorchClimbs, 3, env_kwargs={"on": "meta"}, autoreset_mode=mode, episode_stats=True)
    env = manyenv.to_torchrl(pool)
    data = env.rollout(5, break_when_any_done=False)
    assert env.device.type == env.action_spec.device.type == "meta"
    assert {tensor.device.type for tensor in data.values(True, True)} == {"meta"}


def test_the_path_for_an_accelerator_gives_the_same(make):
    pool = make(TorchClimbs, 3, max_episode_steps=3)
    engine_of(pool, "a test").ops.readable = False
    assert_plain(collected(adapted(pool), 20), limited_climb, 5)


def test_moving_to_another_device(make):
    class Unlimited(Climbs):
        observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    env = adapted(make(Unlimited, 2)).to("meta")
    # Not `reset`, whose checks read values.
    assert {tensor.device.type for tensor in env._reset(None).values(True, True)} == {"meta"}


def test_closing(make):
    env = manyenv.to_torchrl(pool := make(Climbs, 2)).append_transform(StepCounter())
    assert not env.is_closed
    env.close()
    env.close()
    assert (env.is_closed, pool.closed) == (True, True)
    with pytest.raises(RuntimeError, match="closed"):
        env.reset()


def test_mistakes_get_clear_errors(make):
    with pytest.raises(TypeError, match="takes a pool"):
        manyenv.to_torchrl(Climb())
    with pytest.raises(ValueError, match=r"to_torchrl\(\) needs the capability 'masked_reset'"):
        manyenv.to_torchrl(make(gymnasium.make_vec("CartPole-v1", 2, "vector_entry_point")))
    env = adapted(make(Climbs, 2))
    with pytest.raises(KeyError, match=r"needs a tensor at each of \['action'\]"):
        env.step(env.reset())
    with pytest.raises(ValueError, match=r"must have shape \(\), got shape \(2,\)"):
        acting(env, env.reset(), action=torch.eye(2))
    with pytest.raises(ValueError, match="'_step' must hold one boolean"):
        acting(env, env.reset(), _step=torch.tensor([0, 1]))
    with pytest.raises(TypeError, match="a function that builds the env"):
        copy.deepcopy(env)
