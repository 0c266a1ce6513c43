"""Spaces that SB3 refuses reach it in a form that it trains on, with the right data."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from stable_baselines3 import PPO
from support.compare import assert_same
from support.envs import NESTED, Echo

import manyenv

IMAGE = Box(0, 255, (36, 36, 3), np.uint8)
SHIFTED = MultiDiscrete([[2, 3], [4, 5]], start=[[-1, 0], [7, 1]])


class Split(Echo):
    """Observes one space and acts in another. It checks each action, and keeps it."""

    def __init__(self, observed, acted):
        self.observation_space, self.action_space = observed, acted

    def step(self, action):
        assert action in self.action_space
        self.action = action
        return self.reset()[0], 0.0, False, False, {}


# A scalar Box warns of a NumPy scalar, which is what a vector env gives.
pytestmark = pytest.mark.filterwarnings("ignore:.*Casting input x")


@pytest.fixture
def adapt(make):
    def adapt(env, **settings):
        return manyenv.to_sb3(make(env, 2, backend="inline", max_episode_steps=3), **settings)

    return adapt


@pytest.mark.parametrize(
    ("space", "seen"),
    [
        (Discrete(3, start=-1), Discrete(3)),
        (SHIFTED, MultiDiscrete([2, 3, 4, 5])),
        (MultiDiscrete([200, 200], np.uint8), MultiDiscrete([200, 200])),
        (Box(-1, 1, ()), Box(-1, 1, (1,))),
    ],
)
def test_a_leaf_goes_round(adapt, space, seen):
    envs = adapt(lambda: Echo(space))
    assert envs.observation_space == envs.action_space == seen
    assert all(row in seen for row in envs.reset())
    for _ in range(6):
        actions = np.array([seen.sample(), seen.sample()])
        observations, _, dones, infos = envs.step(actions)
        for row, info in enumerate(infos):
            last = info["terminal_observation"] if dones[row] else observations[row]
            assert_same(last, actions[row])


def test_nested_observations_are_keyed_by_path(make, adapt):
    def env():
        return Split(NESTED, Discrete(2))

    envs, twin = adapt(env), make(env, 2, backend="inline", autoreset_mode="Disabled")
    assert dict(envs.observation_space) == manyenv.spaces.leaves(NESTED)
    envs.seed(0)
    assert_same(envs.reset(), manyenv.spaces.to_leaves(NESTED, twin.reset(seed=0)[0]))
    for _ in range(3):
        observations, _, _, infos = envs.step(np.zeros(2, int))
        last = manyenv.spaces.to_leaves(NESTED, twin.step([0, 0])[0])
    assert_same(infos[1]["terminal_observation"], {key: part[1] for key, part in last.items()})
    assert_same(observations, manyenv.spaces.to_leaves(NESTED, twin.reset()[0]))


def test_a_flat_dict_keeps_its_order(adapt):
    space = Dict([("z", Discrete(2)), ("picture", IMAGE), ("a", MultiBinary((2, 2)))])
    seen = adapt(lambda: Split(space, Discrete(2))).observation_space
    assert list(seen.items()) == list(space.items())


@pytest.mark.parametrize(
    ("space", "seen", "action", "expected"),
    [
        (
            Tuple([Discrete(3, start=5), Dict(a=SHIFTED, b=MultiBinary(2))]),
            MultiDiscrete([3, 2, 3, 4, 5, 2, 2]),
            [2, 0, 1, 2, 3, 1, 0],
            (7, {"a": [[-1, 1], [9, 4]], "b": [1, 0]}),
        ),
        (MultiBinary((2, 2)), MultiBinary(4), [1.0, 0.0, 0.0, 0.0], [[1, 0], [0, 0]]),
        (
            Dict(a=Box(-1, 1, (1, 2)), b=Box(0, 9, ())),
            Box(np.float32([-1, -1, 0]), np.float32([1, 1, 9])),
            [0.5, -0.5, 8],
            {"a": [[0.5, -0.5]], "b": 8},
        ),
        (
            Tuple([Discrete(3, start=1), Box(0, 1, (1,))]),
            Box(0, 1, (4,)),
            [0.1, 0.9, 0.2, 0.25],
            (2, [0.25]),
        ),
        (Box(0, 9, (2,), np.int16), Box(0, 9, (2,)), [1.7, 3.2], [2, 3]),
    ],
)
def test_actions(adapt, space, seen, action, expected):
    envs = adapt(lambda: Split(Discrete(2), space))
    assert envs.action_space == seen
    envs.reset()
    envs.step(np.array([seen.sample(), action]))
    np.testing.assert_equal(envs.get_attr("action", 1)[0], expected)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([[0, 0], [0, 3]], r"env 1: action\[1\] 3 is out of range"),
        ([[0, 0], [0, 0.5]], "the batch of actions"),
        ([0, 0, 0, 0], "the batch of actions"),
        ([[0, 0]], "env 1 has none"),
    ],
)
def test_a_bad_action_is_refused(adapt, actions, message):
    envs = adapt(lambda: Split(Discrete(2), Tuple([Discrete(2), Discrete(3)])))
    envs.reset()
    with pytest.raises(ValueError, match=message):
        envs.step(np.array(actions))


AWKWARD = Dict(
    {
        "a.b": Box(0, 1, ()),
        "keys": Discrete(3, start=9),
        "": SHIFTED,
        "small": Box(0, 255, (7, 7, 3), np.uint8),
        "deep": Tuple([IMAGE, MultiBinary((2, 2)), Box(0, 1, (2, 2), np.bool_)]),
    }
)


@pytest.mark.parametrize(
    ("observed", "acted", "policy"),
    [
        (AWKWARD, NESTED, "MultiInputPolicy"),
        (NESTED, Tuple([SHIFTED, Discrete(2)]), "MultiInputPolicy"),
        (IMAGE, MultiBinary((2, 2)), "CnnPolicy"),
        (SHIFTED, Box(-1, 1, ()), "MlpPolicy"),
        (Box(0, 1, ()), Box(-1, 1, (2, 2)), "MlpPolicy"),
    ],
)
def test_ppo_takes_them(adapt, observed, acted, policy):
    envs = adapt(lambda: Split(observed, acted))
    model = PPO(policy, envs, n_steps=6, batch_size=12, n_epochs=1, seed=0).learn(12)
    assert [log["l"] for log in model.ep_info_buffer] == [3] * 4
    if observed is AWKWARD:
        assert {"a_b", "keys_", "_"} < set(envs.observation_space)
        assert model.observation_space["deep/0"].shape == (3, 36, 36)
        assert model.observation_space["small"] == Box(0, 255, (7, 7, 3), np.float32)


def test_what_sb3_cannot_hold_is_refused_by_name(make, adapt):
    def env():
        return Split(Dict(x=Discrete(2), talk=Tuple([Text(5)])), Discrete(2))

    pool = make(env, backend="inline")
    with pytest.raises(ValueError, match=r"observation\['talk'\]\[0\].*leave_out=\['talk/0'\]"):
        manyenv.to_sb3(pool)
    assert pool.autoreset_mode.value == "NextStep"
    assert list(manyenv.to_sb3(pool, leave_out=["talk"]).reset()) == ["x"]
    with pytest.raises(ValueError, match=r"cannot hold action\[1\]"):
        adapt(lambda: Split(Discrete(2), Tuple([Discrete(2), spaces.Sequence(Discrete(2))])))
    with pytest.raises(ValueError, match="would both have the key 'a_b'"):
        adapt(lambda: Split(Dict({"a.b": Discrete(2), "a_b": Discrete(2)}), Discrete(2)))
