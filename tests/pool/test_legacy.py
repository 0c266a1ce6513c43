"""Envs from before Gymnasium's conventions run unchanged."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import manyenv


class OldGym:
    observation_space = spaces.Box(0, 1, (1,), np.float64)
    action_space = spaces.Discrete(2)
    flavour = "old"

    def seed(self, seed):
        self.random = np.random.RandomState(seed)

    def reset(self):
        return self.random.rand(1)

    def step(self, action):
        return np.zeros(1), 1.0, True, {"TimeLimit.truncated": bool(action)}


class OldWrapper:
    def __init__(self):
        self.env = OldGym()

    def __getattr__(self, name):
        return getattr(self.env, name)

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)

    def inner_flavour(self):
        return self.env.flavour


class NoSeed(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(2)

    def reset(self):
        return 1, {"fresh": True}

    def step(self, action):
        return 0, 0.0, False, False, {}


@pytest.mark.parametrize("env", [OldGym, OldWrapper])
def test_old_gym(make, backend, env):
    envs = make(env, 2, backend=backend, require=["seed"], max_episode_steps=5)
    with warnings.catch_warnings(action="error"):
        observations, _ = envs.reset(seed=3)
    assert observations.ravel().tolist() == [np.random.RandomState(s).rand() for s in (3, 4)]
    _, _, terminated, truncated, _ = envs.step([0, 1])
    assert (terminated.tolist(), truncated.tolist()) == ([True, False], [False, True])
    assert envs.get_attr("flavour") == ("old", "old")


def test_set_attr_reaches_the_env_under_an_old_wrapper(make):
    envs = make(OldWrapper, backend="inline")
    envs.set_attr("flavour", "new")
    assert envs.call("inner_flavour") == ("new",)


def test_an_old_env_registered_under_an_id(make, monkeypatch):
    for name, env in ("OldGym-v0", OldGym), ("NoSeed-v0", NoSeed):
        spec = gymnasium.envs.registration.EnvSpec(name, env, max_episode_steps=1)
        monkeypatch.setitem(gymnasium.registry, name, spec)
        envs = make(name, backend="inline")
        with warnings.catch_warnings(action="ignore"):
            envs.reset(seed=0)
        assert envs.step([1])[3].tolist() == [True]


def test_a_seed_that_cannot_reach_the_env_gets_a_warning(make, backend):
    envs = make(NoSeed, 2, backend=backend)
    assert "seed" not in envs.capabilities
    with warnings.catch_warnings(action="error"):
        assert envs.reset()[1]["fresh"].all()
    with pytest.warns(UserWarning, match="seed may not reach NoSeed") as caught:
        assert envs.reset(seed=0)[0].tolist() == [1, 1]
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"lacks \['seed'\]"):
        make(NoSeed, backend=backend, require=["seed"])


def test_options_that_cannot_reach_the_env_are_an_error(make):
    with pytest.raises(manyenv.EnvError, match="takes no options"):
        make(NoSeed, backend="inline").reset(options={"level": 1})


def test_a_bare_observation_that_looks_like_a_pair_with_an_info(make):
    class Pair(OldGym):
        observation_space = spaces.Tuple((spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))))

        def reset(self):
            return 1, {"a": 1}

    (first, second), info = make(Pair, backend="inline").reset()
    assert (first.tolist(), second["a"].tolist(), info) == ([1], [1], {})


def test_a_leftover_seed_method_does_not_swallow_the_seed(make):
    class Leftover(NoSeed):
        def seed(self, seed):
            pass

        def reset(self, **kwargs):
            gymnasium.Env.reset(self, **kwargs)
            return 0, {"draw": self.np_random.random()}

    draw = make(Leftover, backend="inline").reset(seed=5)[1]["draw"].item()
    assert draw == np.random.default_rng(5).random()


def test_wrappers_reach_the_env_itself(make):
    def flavoured(env):
        env.unwrapped.flavour = "new"
        return env

    assert make(OldGym, backend="inline", wrappers=[flavoured]).get_attr("flavour") == ("new",)


def test_four_values_under_a_time_limit(make):
    class Halfway(NoSeed):
        def reset(self, *, seed=None, options=None):
            return 0, None

        def step(self, action):
            return 0, 0.0, False, {}

    envs = make(Halfway, backend="inline", max_episode_steps=1)
    envs.reset()
    assert envs.step([0])[3].tolist() == [True]


class Echo(OldGym):
    def seed(self, seed):
        self.random = np.random.default_rng(seed)

    def reset(self):
        return np.array([self.random.random()])


class Noise(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(0, 1, (2,), np.float64)

    def observation(self, observation):
        return np.array([observation[0], self.np_random.random()])


def test_a_seed_reaches_the_wrappers_of_an_old_env_as_a_stream_of_their_own(make):
    first, second = (make(Echo, 2, backend="inline", wrappers=[Noise]) for _ in range(2))
    draws = first.reset(seed=5)[0]
    assert draws.tolist() == second.reset(seed=5)[0].tolist()
    assert len(set(draws.flat)) == 4


def test_an_info_with_the_keys_of_the_observation_s_dict_is_still_an_info(make):
    class Lives(gymnasium.Env):
        lives = spaces.Dict(lives=spaces.Discrete(4))
        observation_space = spaces.Tuple([spaces.Discrete(2), lives])
        action_space = spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return (1, {"lives": 3}), {"lives": 2}

    (first, rest), info = make(Lives, backend="inline").reset()
    assert (first[0], rest["lives"][0], info["lives"][0]) == (1, 3, 2)
