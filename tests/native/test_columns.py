"""Rows in columns give what Python gives, wherever they are and however often they leave."""

import importlib.util
import math
import re

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box, Discrete
from support.compare import assert_same, play
from support.generated_envs import generated_env

import manyenv
from manyenv.compiler.compiled_runtime import runtime
from manyenv.compiler.targets.cpu import linker
from manyenv.sources.native import shard

IN_COLUMNS = "Its state is in columns, and vector instructions step several envs at once"
# More than two vectors, and some left over.
ROWS = 21


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0"])
def test_classic_control_is_in_columns_and_exact(both, name):
    def env():
        return gymnasium.make(name, max_episode_steps=25)

    for mode in "NextStep", "SameStep":
        compiled, python = both(env, ROWS, autoreset_mode=mode)
        assert f"{IN_COLUMNS}, apart from its calls" in compiled.explain()
        assert_same(play(compiled, 60), play(python, 60))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_steps_and_resets_stay_in_the_columns(make, monkeypatch, mode):
    built, compile_rows = [], shard.compile_rows

    def recorded(*args, **kwargs):
        built.append(compile_rows(*args, **kwargs))
        return built[-1]

    monkeypatch.setattr(shard, "compile_rows", recorded)
    envs = make(CartPoleEnv, ROWS, compile=True, backend="inline", autoreset_mode=mode)
    before = built[0].count_one_by_one()
    run = play(envs, 60)
    assert sum(result[2].sum() for result in run[1:]) > ROWS
    # Only the seeded reset needs the entry, and the first steps after the rows were stored.
    assert built[0].count_one_by_one() - before <= ROWS + 3


class Mixed(gymnasium.Env):
    """Narrow numbers, a field that is cleared, a table, a draw, and an info that comes and goes."""

    observation_space = Box(-np.inf, np.inf, (5,), np.float64)
    action_space = Discrete(3)
    moves = np.array([-1.5, 0.25, 2.0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.counts = np.zeros(3, np.int8)
        self.position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        self.last, self.time, self.divisor = None, 0, 3
        return self.observe(0.0), {"start": True}

    def step(self, action):
        self.time += 1
        self.counts[action - 2] -= 9
        self.position += np.float32(self.moves[action] * self.np_random.random())
        turned = 0.0 if self.last is None else self.last[0]
        self.last = None if action == 0 else np.array([float(self.position[0]) % -0.7, 1.0])
        reward = np.array([1.0, -2.0, 4.0])[action] + (self.time - 5) // self.divisor
        info = {"far": self.position.copy()} if abs(self.position[0]) > 1 else {}
        return self.observe(turned), reward, self.time > 9 + action, False, info

    def observe(self, turned):
        return np.array([*self.position, self.counts[1], self.counts[2], turned], np.float64)


def test_every_autoreset_mode_and_more_than_one_tile(both, mode):
    compiled, python = both(Mixed, 259, autoreset_mode=mode)
    assert f"{IN_COLUMNS}." in compiled.explain()
    assert_same(play(compiled, 26), play(python, 26))


def test_attributes_snapshots_and_faults_see_the_columns(both):
    runs = []
    for pool in both(Mixed, ROWS):
        run, actions = play(pool, 6), np.arange(ROWS) % 3
        run += pool.get_attr("position"), pool.get_attr("last")
        saved = pool.snapshot()
        run += (pool.step(actions) for _ in range(9))
        pool.restore(saved)
        pool.set_attr("divisor", 0, env_ids=[9])
        with pytest.raises(manyenv.EnvError, match=r"env 9 .*ZeroDivisionError"):
            pool.step(actions)
        runs.append(run)
    assert_same(*runs)


class Keeper(gymnasium.Env):
    """Its arrays have other names at times, by ways that the usual step never takes."""

    observation_space = Box(-np.inf, np.inf, (4,), np.float64)
    action_space = Discrete(80)

    def __init__(self):
        self.hidden, self.kept = np.zeros(1), np.zeros(1)
        self.first, self.second, self.pinned = np.ones(1), np.ones(1), np.ones(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.spare, self.other = np.ones(1), np.ones(1)
        self.state = np.ones(1)
        return self.observe(), {}

    def step(self, action):
        if action < 2:
            self.np_random.normal()  # No trace gets past this.
            self.kept, self.hidden = self.hidden, self.state
        elif action == 2:
            self.first = self.second
        elif action == 3:
            self.first, self.second = self.second, self.spare
        elif action == 4:
            self.second = self.pinned
        elif action == 5:
            self.first, self.second = self.spare, self.other
        else:
            self.state = self.state + action
        self.first[0] += self.pinned[0] + 1
        self.second[0] *= 0.5
        return self.observe(), 0.0, action > 70, False, {}

    def observe(self):
        return np.concatenate([self.state, self.kept, self.first, self.second])


def test_objects_with_two_names_stay_one_object(both, monkeypatch):
    monkeypatch.setattr(shard, "_MOST_ONE_BY_ONE", 1.0)
    compiled, python = both(Keeper, ROWS)
    assert IN_COLUMNS in compiled.explain()
    assert_same(play(compiled, 120), play(python, 120))


def test_an_array_that_only_python_holds_keeps_its_values(both):
    runs = []
    for pool in both(CartPoleEnv, 1):
        pool.reset(seed=0)
        (env,) = pool.get_attr("unwrapped")
        pool.set_attr("begun", [env.state])
        for action in 0, 1, 0, 1, 0, 1:
            pool.step([action])
        runs.append((pool.get_attr("begun"), pool.get_attr("state")))
    assert_same(*runs)


class Remainders(gymnasium.Env):
    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-5, 5, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        return np.zeros(2), {}

    def step(self, action):
        return np.array([action[0] % action[1], action[0] // action[1]]), 0.0, False, False, {}


def test_the_remainder_of_floats_is_exact(make):
    generator = np.random.default_rng(0)
    special = [0.0, -0.0, 5e-324, 1e-310, 0.1, -1.0, 2.0**53, 1e308, math.inf, -math.inf, math.nan]
    bottoms = generator.normal(size=4000) * 10.0 ** generator.integers(-9, 9, 4000)
    # Next to a multiple, the rounded quotient is often too large.
    multiples = bottoms * generator.integers(-(2**40), 2**40, 4000) // 2 ** (np.arange(4000) % 40)
    tops = np.nextafter(
        np.rint(multiples / bottoms) * bottoms, generator.choice([-1e300, 1e300], 4000)
    )
    pairs = np.array(
        [*zip(tops, bottoms, strict=True), *((a, b) for a in special for b in special)]
    )
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    envs = make(Remainders, len(pairs), compile=True, backend="inline")
    assert f"{IN_COLUMNS}." in envs.explain()
    envs.reset(seed=0)
    with np.errstate(all="ignore"):
        expected = np.stack([pairs[:, 0] % pairs[:, 1], pairs[:, 0] // pairs[:, 1]], axis=1)
    for _ in range(3):
        got = envs.step(pairs)[0]
        np.testing.assert_array_equal(got, expected)
        assert (np.signbit(got) == np.signbit(expected))[~np.isnan(got)].all()


class Fine(CartPoleEnv):
    """It shows every bit of its state."""

    def __init__(self):
        super().__init__()
        self.observation_space = Box(-np.inf, np.inf, (4,), np.float64)

    def step(self, action):
        return self.state, *super().step(action)[1:]


def test_fast_math_gives_a_row_the_same_bits_wherever_and_however_it_runs(make):
    def run(count, rows, visit=False, **settings):
        envs = make(Fine, count, compile=settings.pop("compile", True), **settings)
        seeds = np.full(count, 99)
        seeds[rows] = range(3)
        envs.reset(seed=seeds.tolist())
        seen = []
        for step in range(40):
            if visit:
                envs.get_attr("state")
            seen.append(envs.step(np.full(count, step % 3 % 2))[0][rows])
        return np.array(seen), envs.explain()

    expected, explanation = run(3, [0, 1, 2], fast_math=True)
    assert f"{IN_COLUMNS}." in explanation
    assert "fast_math=True, its results may differ" in explanation
    for count, rows, settings in (
        (3, [2, 0, 1], {"visit": True}),
        (ROWS, [7, 8, 20], {}),
        (2001, [255, 1024, 2000], {"num_workers": 2}),
    ):
        assert run(count, rows, fast_math=True, **settings)[0].tobytes() == expected.tobytes()
    python, _ = run(3, [0, 1, 2], compile=False, backend="inline")
    np.testing.assert_allclose(expected, python, rtol=1e-10, atol=1e-13)


def test_llvm_does_vectorise_the_loop(make, monkeypatch, tmp_path):
    texts, optimised = [], linker.optimised

    def recorded(*args):
        module = optimised(*args)
        texts.append(str(module))
        return module

    runtime()
    monkeypatch.setenv("MANYENV_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(linker, "optimised", recorded)
    make(CartPoleEnv, 2, compile=True, backend="inline")
    assert any("fdiv <8 x double>" in text for text in texts)


def test_fast_math_needs_compile():
    with pytest.raises(ValueError, match="pass compile=True with it"):
        manyenv.make(CartPoleEnv, fast_math=True)
    with pytest.raises(ValueError, match="fast_math must be True or False"):
        manyenv.make(CartPoleEnv, compile=True, fast_math="yes")


class Grower(Remainders):
    def reset(self, *, seed=None, options=None):
        self.seen = []
        return np.zeros(2), {}

    def step(self, action):
        self.seen.append(action[0])
        return np.array([sum(self.seen), 0.0]), 0.0, False, False, {}


class Talker(Remainders):
    def step(self, action):
        return action, 0.0, False, False, {"text": f"{action[0]:.2f}"} if action[0] > 0 else {}


@pytest.mark.parametrize(("env", "why"), [(Grower, "a step .* varies"), (Talker, "% of the trial")])
def test_explain_says_why_rows_are_not_in_columns(both, env, why):
    compiled, python = both(env)
    (line,) = (line for line in compiled.explain().splitlines() if "one by one, not in col" in line)
    assert re.search(why, line)
    assert_same(play(compiled, 8), play(python, 8))


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_generated_envs(both, tmp_path, seed):
    (file := tmp_path / "generated.py").write_text(generated_env(seed))
    spec = importlib.util.spec_from_file_location("generated", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    mode = ("NextStep", "SameStep")[seed % 2]
    compiled, python = both(module.Generated, ROWS, autoreset_mode=mode)
    assert IN_COLUMNS in compiled.explain()
    assert_same(play(compiled, 80), play(python, 80))
