import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from inventory import Inventory
from support.batches import Climbs, Lottery
from support.envs import NESTED, Blank, Echo, Scripted, Words
from support.snapshots import Drift

import manyenv


class Lorenz(Blank):
    max_episode_steps = None

    def start(self):
        self.x = self.np_random.random()

    def advance(self, action):
        self.x = np.sin(1000 * self.x + action)
        return self.x, False


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        "Pendulum-v1",
        "Blackjack-v1",
        Inventory,
        Inventory(products=2),
        Lorenz,
        gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1")),
        lambda: Echo(spaces.Dict(a=NESTED, b=spaces.Text(3), c=Words())),
        lambda: Echo(spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(2))),
    ],
)
def test_a_sound_env_passes(env):
    assert manyenv.check(env, steps=60) is None


class Walker(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (1,), np.float64)
    action_space = spaces.Discrete(2)
    position = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0.0
        return np.array([self.position]), {}

    def step(self, action):
        self.position += self.stride()
        return np.array([self.position % 1]), 0.0, False, False, {}

    def stride(self):
        return self.np_random.random()


class GlobalDraws(Walker):
    def stride(self):
        return np.random.random()


class IgnoresSeed(Walker):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class KeepsState(Walker):
    def reset(self, *, seed=None, options=None):
        kept = self.position
        super().reset(seed=seed)
        self.position = kept
        return np.array([kept % 1]), {}


class Escapes(Walker):
    def step(self, action):
        return np.array([1.5]), 0.0, False, False, {}


class CompiledEscapes(Blank):
    observation_space = spaces.Box(0, 3, (1,))

    def advance(self, action):
        self.x += 1
        return 0.0, False


class MagnifiesRounding(Blank):
    def advance(self, action):
        return math.sin(3 * self.np_random.random()) * 2**53 % 16, False


class Overflows(Blank):
    def advance(self, action):
        return (action + 2) ** 70 / 1e30, False


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (GlobalDraws, "not deterministic.*at step 1 from seed 0"),
        (IgnoresSeed, "not deterministic"),
        (KeepsState, r"not deterministic.*the same env differs after reset\(seed=0\)"),
        (Escapes, r"observation is outside Box.*at step 1 from seed 0: \[1.5\]"),
        (CompiledEscapes, "outside Box.*at step 4"),
        (lambda: Scripted(observation=2), "outside Discrete"),
        (lambda: Scripted(observation=[0]), r"must have shape \(\)"),
        (lambda: Scripted(reward=float("nan")), "the reward is nan"),
        (Overflows, "OverflowError: an int in compiled code must fit in 64 bits"),
        (MagnifiesRounding, r"the compiled env and its Python form differ at step \d+ .*: reward"),
    ],
)
def test_a_fault_is_found_and_named(env, message):
    with pytest.raises(manyenv.EnvError, match=message):
        manyenv.check(env)


def test_a_dtype_that_a_pool_would_convert_gets_a_warning():
    with pytest.warns(UserWarning, match="observation is float64, but its space is float32"):
        manyenv.check(type("Wide", (Walker,), {"observation_space": spaces.Box(0, 1, (1,))}))


def test_an_env_whose_step_returns_four_values_can_be_checked():
    class Halfway(Walker):
        def step(self, action):
            observation, reward, terminated, _, info = super().step(action)
            return observation, reward, terminated, info

    assert manyenv.check(Halfway, steps=5) is None


class ClearedClimbs(Climbs):
    def reset(self, mask, seeds):
        self.episode[mask] = 0
        return super().reset(mask, seeds)


def test_a_batched_env_is_checked():
    assert manyenv.check(Lottery, steps=20) is None
    assert manyenv.check(ClearedClimbs, steps=20) is None
    # It counts its episodes, and a seed does not clear the count.
    with pytest.raises(manyenv.EnvError, match="the same env differs"):
        manyenv.check(Climbs)


def test_a_batch_of_tensors_is_checked():
    from support.tensors import TorchClimbs

    class Cleared(TorchClimbs):
        def reset(self, mask, seeds):
            self.episode *= ~mask
            return super().reset(mask, seeds)

    assert manyenv.check(Cleared, steps=20) is None
    with pytest.raises(manyenv.EnvError, match="the same env differs"):
        manyenv.check(TorchClimbs)


TICKS = [0]


class SharedClock(Drift):
    """Each env alone repeats exactly."""

    def reset(self, **arguments):
        TICKS[0] = 0
        return super().reset(**arguments)

    def step(self, action):
        TICKS[0] += 1
        return super().step(TICKS[0])


class ClassLevel(Drift):
    level = 0

    def reset(self, **arguments):
        result = super().reset(**arguments)
        ClassLevel.level = self.np_random.random()
        return result

    def step(self, action):
        return super().step(self.level)


@pytest.mark.parametrize("env", [SharedClock, ClassLevel])
def test_envs_that_disturb_each_other_are_found(env):
    with pytest.raises(manyenv.EnvError, match=r"disturb each other.*num_workers=num_envs"):
        manyenv.check(env)


@pytest.mark.parametrize("where", ["info", "observation", "method"])
def test_it_plays_only_legal_actions(where):
    class Strict(gymnasium.Env):
        observation_space = spaces.Dict(
            {"action_mask" if where == "observation" else "free": spaces.MultiBinary(5)}
        )
        action_space = spaces.Discrete(5)
        played = set()

        def reset(self, *, seed=None, options=None):
            self.free = np.ones(5, np.int8)
            return self.show()

        def step(self, action):
            if not self.free[action]:
                raise ValueError("that place is taken")
            self.free[action] = 0
            self.played.add(int(action))
            observation, info = self.show()
            return observation, 0.0, not self.free.any(), False, info

        def show(self):
            info = {"action_mask": self.free.copy()} if where == "info" else {}
            return dict.fromkeys(self.observation_space, self.free.copy()), info

    if where == "method":
        Strict.action_masks = lambda self: self.free == 1
    manyenv.check(Strict, steps=20)
    assert Strict.played == set(range(5))
