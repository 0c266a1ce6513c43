import gymnasium
import numpy as np
import pytest
from support.compare import assert_same


@pytest.fixture(
    params=["CartPole-v1", lambda: gymnasium.make("CartPole-v1")], ids=["id", "factory"]
)
def envs(request, make, backend):
    return make(request.param, 3, backend=backend)


def starts(*seeds):
    return np.array([gymnasium.make("CartPole-v1").reset(seed=seed)[0] for seed in seeds])


def test_integers_and_lists(envs):
    for seed in 5, np.int32(5), np.array(5), [5, 6, 7], np.array([5, 6, 7]), range(5, 8):
        assert_same(envs.reset(seed=seed)[0], starts(5, 6, 7))
    assert_same(envs.reset(seed=2**64 - 1)[0], starts(2**64 - 1, 2**64, 2**64 + 1))
    assert_same(envs.reset(seed=[2**100, 0, 0])[0], starts(2**100, 0, 0))


def test_a_row_without_a_seed_goes_on_with_its_stream(envs):
    envs.reset(seed=0)
    second = envs.reset()[0]
    envs.reset(seed=0)
    observations = envs.reset(seed=[9, None, 9])[0]
    assert_same(observations, np.array([starts(9)[0], second[1], starts(9)[0]]))


def test_a_masked_row_gets_the_seed_of_its_place(envs):
    envs.reset(seed=0)
    assert_same(envs.reset(seed=10, mask=[False, False, True])[0], starts(0, 1, 12))
    assert envs.np_random_seed == (0, 1, 12)


def test_a_seed_sequence_gives_independent_repeatable_streams(envs, make):
    sequence = np.random.SeedSequence(1)
    first = envs.reset(seed=sequence)[0]
    assert_same(envs.reset(seed=sequence)[0], first)
    assert_same(make("CartPole-v1", 7).reset(seed=sequence)[0][:3], first)
    others = [np.random.SeedSequence(2), *sequence.spawn(2)]
    assert len({x for seed in (sequence, *others) for x in envs.reset(seed=seed)[0][:, 0]}) == 12


@pytest.mark.parametrize(
    ("seed", "message"),
    [
        (-1, "at least 0"),
        (1.5, "an integer"),
        ("1", "an integer"),
        ([1, 2], "needs 3"),
        (2**128, "below"),
    ],
)
def test_a_bad_seed_resets_nothing(make, seed, message):
    envs = make("CartPole-v1", 3)
    envs.reset(seed=0)
    with pytest.raises((TypeError, ValueError), match=message):
        envs.reset(seed=seed)
    assert_same(envs.step([0, 0, 0], mask=[False] * 3)[0], starts(0, 1, 2))


@pytest.mark.parametrize("mask", [[0, 1, 1], [True, False], np.ones((3, 1), bool), True])
def test_a_bad_mask(make, mask):
    envs = make("CartPole-v1", 3)
    envs.reset()
    for call in lambda: envs.reset(mask=mask), lambda: envs.step([0, 0, 0], mask):
        with pytest.raises(ValueError, match="must hold 3 booleans"):
            call()
