"""Plays one env in a compiled pool and in a Python one, and compares every bit that they give."""

import copy
import functools
import random

import gymnasium as gym
import numpy as np

import manyenv

SEED = 11


class OwnStreams(gym.Wrapper):
    """Gives a Python env what a compiled one has: `random` and `np.random` to itself."""

    streams = None

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
            self.streams = random.getstate(), np.random.get_state()
        return self._drawing(self.env.reset, seed=seed, options=options)

    def step(self, action):
        return self._drawing(self.env.step, action)

    def _drawing(self, method, *args, **kwargs):
        random.setstate(self.streams[0])
        np.random.set_state(self.streams[1])
        result = method(*args, **kwargs)
        self.streams = random.getstate(), np.random.get_state()
        return result


class Copied:
    """A factory for an env whose `__init__` draws with no seed. Each row is built only once."""

    def __init__(self, factory):
        self.original = functools.cache(lambda row: factory())


def build(factory, row):
    """What `__init__` draws differs from row to row, and is the same in each pool."""
    random.seed(row)
    np.random.seed(row)
    if not isinstance(factory, Copied):
        return factory()
    # SciPy's distributions hold the global generator, and a copy must go on drawing from that.
    hidden = np.random.random.__self__
    return copy.deepcopy(factory.original(row), {id(hidden): hidden})


def at_random(env, observation, info, space):
    """A policy gives the next few actions. This one obeys a mask if there is one."""
    mask = (observation if isinstance(observation, dict) else {}).get("action_mask")
    mask = info.get("action_mask", mask)
    return [space.sample() if mask is None else space.sample(np.asarray(mask, np.int8))]


def looking_ahead(depth, tries):
    """Tries random moves on copies of the env, and takes those that earn most and survive."""

    def policy(env, observation, info, space):
        def outcome(actions):
            trial, total = copy.deepcopy(env, {id(env.streams): env.streams}), 0.0
            for survived, action in enumerate(actions):
                _, reward, terminated, _, _ = trial.step(action)
                total += reward
                if terminated:
                    return survived, total
            return depth, total

        plans = [[space.sample() for _ in range(depth)] for _ in range(tries)]
        return max(plans, key=outcome)[: (depth + 1) // 2]

    return policy


def plan(factory, row, policy, steps):
    """A row's actions, under next-step autoreset, and the best return that they earn."""
    env = OwnStreams(build(factory, row))
    space = copy.deepcopy(env.action_space)
    space.seed(row)
    observation, info = env.reset(seed=SEED + row)
    actions, returns = [], [0.0]
    while len(actions) < steps:
        for action in policy(env, observation, info, space):
            observation, reward, terminated, truncated, info = env.step(action)
            actions.append(action)
            returns[-1] += float(np.sum(reward))
            if terminated or truncated:
                observation, info = env.reset()
                actions.append(action)
                returns.append(0.0)
                break
    # An episode that has not ended counts only for what it has gained.
    return actions[:steps], max(returns if returns[-1] > 0 else returns[:-1], default=returns[-1])


def assert_identical(got, expected, where):
    if isinstance(expected, dict):
        assert got.keys() == expected.keys(), f"{where}: {list(got)} != {list(expected)}"
        # The duration in Gymnasium's episode statistics is never the same twice.
        for key in expected.keys() - ({"t"} if expected.keys() >= {"r", "l", "t"} else set()):
            assert_identical(got[key], expected[key], f"{where}[{key!r}]")
        return
    assert type(got) is type(expected), f"{where}: {got!r} != {expected!r}"
    if isinstance(expected, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), where
    if isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype(object):
        assert len(got) == len(expected), where
        for i, pair in enumerate(zip(got, expected, strict=True)):
            assert_identical(*pair, f"{where}[{i}]")
    elif isinstance(expected, np.ndarray | np.generic):
        assert got.tobytes() == expected.tobytes(), f"{where}: {got!r} != {expected!r}"
    else:
        assert repr(got) == repr(expected), f"{where}: {got!r} != {expected!r}"


def compiled_pool(factory, rows=3):
    factories = [functools.partial(build, factory, row) for row in range(rows)]
    return manyenv.make(factories, backend="inline", compile=True)


def assert_same_episodes(compiled, factory, policy=at_random, steps=300):
    """The first row follows the policy, and the others act at random. Gives its best return."""
    rows = range(compiled.num_envs)
    plans = [plan(factory, row, at_random if row else policy, steps) for row in rows]
    factories = [lambda row=row: OwnStreams(build(factory, row)) for row in rows]
    space = compiled.single_action_space
    with manyenv.make(factories, backend="inline") as python:
        assert_identical(compiled.reset(seed=SEED), python.reset(seed=SEED), "reset")
        for step, actions in enumerate(zip(*(actions for actions, _ in plans), strict=True)):
            batch = gym.vector.utils.create_empty_array(space, len(rows))
            batch = gym.vector.utils.concatenate(space, actions, batch)
            assert_identical(compiled.step(batch), python.step(batch), f"step {step}")
    return plans[0][1]
