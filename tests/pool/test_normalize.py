import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.batches import Climb, Climbs
from support.compare import assert_same, play
from support.envs import Counter, Echo, Scripted
from support.faults import Fragile

import manyenv


def assert_moments(normalizer, name, values):
    """The first guess, mean 0 and variance 1, weighs 1e-4."""
    values, state = np.array(values, float).reshape(len(values), -1), normalizer.state_dict()
    count = len(values) + 1e-4
    mean = values.sum(0) / count
    np.testing.assert_allclose(state[f"{name}/count"], count)
    np.testing.assert_allclose(state[f"{name}/mean"], mean)
    np.testing.assert_allclose(
        state[f"{name}/variance"], ((values**2).sum(0) + 1e-4) / count - mean**2
    )


def test_observations_are_those_of_gymnasiums_wrapper(make):
    envs = make("CartPole-v1", 37)
    manyenv.normalize(envs, rewards=False, clip=1e6)
    theirs = gymnasium.wrappers.vector.NormalizeObservation(make("CartPole-v1", 37))
    for got, expected in zip(play(envs, 60), play(theirs, 60), strict=True):
        np.testing.assert_allclose(got[0], expected[0], atol=1e-3)
        assert got[0] in envs.observation_space


@pytest.mark.parametrize("first_ready", [False, True])
def test_each_observation_and_real_reward_counts_once(make, mode, first_ready):
    settings = {"backend": "inline", "autoreset_mode": mode, "episode_stats": True}
    envs, raw = make(Climb, 4, **settings), make(Climb, 4, **settings)
    normalizer = manyenv.normalize(envs, gamma=0.5)
    shown, seen = envs.reset(seed=0)[0], list(raw.reset(seed=0)[0])
    running, returns = np.zeros(4), []
    for mask in np.random.default_rng(0).random((60, 4)) < 0.7:
        if not mask.any():
            continue
        rows = np.flatnonzero(mask)
        observations, rewards, terminated, _, info = raw.step([1] * 4, mask)
        if first_ready:
            envs.send([1] * len(rows), rows)
            result, places = envs.recv(), np.arange(len(rows))
        else:
            result, places = envs.step([1] * 4, mask), rows
            assert (result[0][~mask] == shown[~mask]).all()
        shown[rows] = result[0][places]
        seen += [
            *observations[mask],
            *info.get("final_obs", observations[:0])[info.get("_final_obs", [])],
        ]
        running[info["valid"]] = (0.5 * running + rewards)[info["valid"]]
        returns += list(running[info["valid"]])
        running[terminated] = 0
        assert_moments(normalizer, "observation", seen)
        np.testing.assert_allclose(shown[rows], normalizer.apply(observations[rows]))
        scale = np.sqrt(normalizer.state_dict()["return/variance"] + 1e-8)
        np.testing.assert_allclose(result[1][places], (rewards[rows] / scale).clip(-10, 10))
        for row, place in zip(rows, places, strict=True):
            if terminated[row]:
                assert result[4]["episode"]["r"][place] == info["episode"]["r"][row]
            if terminated[row] and mode == "SameStep":
                assert_same(result[4]["final_obs"][place], normalizer.apply(info["final_obs"][row]))
        if mode == "Disabled":
            shown = envs.reset(mask=terminated)[0]
            seen += list(raw.reset(mask=terminated)[0][terminated])
    assert_moments(normalizer, "return", returns)


def test_frozen_shared_and_evaluated_statistics_stand_still(make):
    envs, other = make(Climbs, 3), make(Climbs, 2)
    normalizer = manyenv.normalize(envs)
    assert manyenv.normalize(other, like=normalizer) is normalizer
    play(envs, 10)
    before = normalizer.state_dict()
    assert_same(other.reset(seed=0)[0], normalizer.apply(np.float32([[0, 1], [1, 1]])))
    result = manyenv.evaluate(envs, lambda _: [1] * 3, 1)
    assert result.returns.tolist() == [6]
    normalizer.frozen = True
    play(envs, 10)
    assert_same(normalizer.state_dict(), before)
    normalizer.frozen = False
    play(envs, 1)
    assert normalizer.state_dict()["return/count"] > before["return/count"]
    normalizer.load_state_dict(before)
    assert_same(normalizer.state_dict(), before)


def test_a_snapshot_keeps_the_statistics(make, tmp_path):
    envs, fresh = make("CartPole-v1", 3), make("CartPole-v1", 3)
    for pool in envs, fresh:
        manyenv.normalize(pool)
    shown = play(envs, 15)[-1][0]
    envs.snapshot().save(tmp_path / "pool")
    assert_same(fresh.restore(manyenv.Snapshot.load(tmp_path / "pool")), shown)
    for _ in range(30):
        assert_same(fresh.step([1, 0, 1]), envs.step([1, 0, 1]))
    with pytest.raises(ValueError, match="normalization"):
        make("CartPole-v1", 3).restore(envs.snapshot())


def test_a_step_lost_to_a_fault_counts_for_nothing(make, mode):
    envs = make(Fragile, backend="inline", autoreset_mode=mode, on_error="restart")
    normalizer = manyenv.normalize(envs, observations=[""])
    envs.reset()
    shown = envs.step([0])[0]
    envs.call("arm", "step")
    observations, _, _, _, info = envs.step([0])
    assert_same(info.get("final_obs", observations)[0], shown[0])
    assert_moments(normalizer, "return", [10])
    assert_moments(normalizer, "observation", [[1, 0], [1, 1], [2, 0]][: 2 + (mode == "SameStep")])


def test_only_boxes_of_floats_are_touched(make):
    image, word = spaces.Box(0, 255, (2,), np.uint8), spaces.Text(3)
    space = spaces.Tuple([image, spaces.Dict(x=spaces.Box(5, 6, ()), word=word)])
    envs = make(Echo, 9, backend="inline", env_kwargs={"space": space})
    manyenv.normalize(envs)
    expected = spaces.Tuple([image, spaces.Dict(x=spaces.Box(-10, 10, ()), word=word)])
    assert envs.single_observation_space == expected
    rollout = manyenv.collect(envs, lambda _: envs.action_space.sample(), 5)
    assert abs(rollout.obs[1]["x"].mean()) < 1 < rollout.obs[0].mean()


@pytest.mark.parametrize("fault", [{"observation": [np.nan]}, {"reward": np.inf}])
def test_a_value_that_is_not_finite_is_refused(make, fault):
    sound = {"space": spaces.Box(0, 1), "observation": [0.5]}
    envs = make(Scripted, 2, backend="inline", env_kwargs=manyenv.PerEnv([sound, sound | fault]))
    normalizer = manyenv.normalize(envs)
    envs.reset()
    with pytest.raises(ValueError, match=r"env 1: .* is not finite"):
        envs.step([0, 0])
    assert all(np.isfinite(array).all() for array in normalizer.state_dict().values())


def test_mistakes_are_named(make):
    envs = make(Counter, backend="inline")
    with pytest.raises(ValueError, match="no Box of floats"):
        manyenv.normalize(envs)
    envs.reset()
    normalizer = manyenv.normalize(envs, observations=False)
    with pytest.raises(RuntimeError, match="call reset"):
        envs.step([0])
    with pytest.raises(RuntimeError, match="normalised already"):
        manyenv.normalize(envs, observations=False)
    with pytest.raises(ValueError, match="another space"):
        manyenv.normalize(make(Climbs), like=normalizer)
    with pytest.raises(ValueError, match="expected statistics of the shapes"):
        normalizer.load_state_dict({})
    for key, value in ("return/mean", np.nan), ("return/variance", -1):
        with pytest.raises(ValueError, match=f"'{key}' cannot be"):
            normalizer.load_state_dict(normalizer.state_dict() | {key: [value]})


@pytest.mark.parametrize("setting", [{"rewards": False}, {"observations": False}, {"clip": 3}])
def test_like_ignores_no_setting_in_silence(make, setting):
    normalizer, envs = manyenv.normalize(make(Climbs), clip=5), make(Climbs)
    with pytest.raises(ValueError, match=f"leave out {next(iter(setting))}="):
        manyenv.normalize(envs, like=normalizer, **setting)
    with pytest.raises(TypeError, match=r"what normalize\(\) returned"):
        manyenv.normalize(envs, like=envs)
    assert manyenv.normalize(envs, like=normalizer, clip=5) is normalizer


def test_like_does_not_swap_the_statistics_of_two_keys(make):
    pairs = [("a", spaces.Box(0, 1)), ("b", spaces.Box(0, 1))]
    one, other = (
        make(Echo, backend="inline", env_kwargs={"space": spaces.Dict(order)})
        for order in (pairs, pairs[::-1])
    )
    with pytest.raises(ValueError, match="another space"):
        manyenv.normalize(other, like=manyenv.normalize(one))


def test_a_snapshot_with_other_settings_is_refused(make):
    envs, other = (make(Climb, 2, backend="inline") for _ in range(2))
    manyenv.normalize(envs)
    normalizer = manyenv.normalize(other, gamma=0.5)
    play(envs, 3)
    before = normalizer.state_dict()
    with pytest.raises(ValueError, match=r"gamma=0\.99, not with 0\.5"):
        other.restore(envs.snapshot())
    assert_same(normalizer.state_dict(), before)


def test_a_normalizer_can_be_pickled_beside_a_policy(make):
    envs = make(Climbs, 3)
    normalizer = manyenv.normalize(envs)
    play(envs, 5)
    loaded = pickle.loads(pickle.dumps(normalizer))
    assert_same(loaded.apply([1, 2]), normalizer.apply([1, 2]))
    assert manyenv.normalize(make(Climbs), like=loaded) is loaded
