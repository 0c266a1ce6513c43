"""The machine code: vector instructions, and sine and cosine."""

import math
import re

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from support.compare import assert_compiles_true, assert_same, play
from support.envs import Blank

import manyenv
from manyenv.compiler import compiled_function, program_cache
from manyenv.compiler.targets.cpu.linker import optimised
from manyenv.compiler.targets.cpu.llvm_text import to_llvm
from manyenv.compiler.targets.cpu.machine import target_machine
from manyenv.envs import Acrobot, CartPole
from manyenv.sources.compiled.compiling import kernel_for
from manyenv.sources.compiled.schema import EnvSchema


class Circle(Blank):
    observation_space = spaces.Box(-1, 1, (2,), np.float64)
    action_space = spaces.Box(-np.inf, np.inf, (), np.float64)

    def advance(self, action):
        self.x = action
        return 0.0, False

    def observe(self):
        return math.sin(self.x), np.cos(self.x)


@pytest.mark.parametrize("cls", [CartPole, Acrobot])  # Acrobot has a table and a random draw.
def test_several_rows_step_with_each_instruction(cls, monkeypatch):
    # A program from the cache has no module.
    monkeypatch.setattr(program_cache, "read_cached", lambda key: None)
    monkeypatch.setattr(compiled_function, "_loaded", {})
    module = kernel_for(EnvSchema(cls())).program.module
    assert re.search(r"fdiv <\d+ x double>", str(optimised(to_llvm(module), target_machine())))


def test_sine_and_cosine_are_accurate_and_the_same_in_every_lane(make):
    generator = np.random.default_rng(0)
    angles = np.concatenate(
        [
            *(generator.uniform(-size, size, 2000) for size in (1e-3, 1, 10, 1e6, 1e9)),
            np.arange(-50, 50) * (math.pi / 2),
            [0.0, 2.0**20, 1e22, -1e300, 5e-324],
        ]
    )
    generator.shuffle(angles)
    envs = make(Circle, len(angles))
    envs.reset()
    got = envs.step(angles)[0]
    expected = np.array([(math.sin(x), math.cos(x)) for x in angles])
    assert (abs(got - expected) <= 2 * np.spacing(abs(expected))).all()
    alone = make(Circle, 1, autoreset_mode="SameStep", max_episode_steps=10**6)
    alone.reset()
    assert_same(np.concatenate([alone.step([angle])[0] for angle in angles]), got)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_row_gives_the_same_bits_in_any_pool(make, mode):
    def rows(count, **settings):
        envs = make("CartPole-v1", count, autoreset_mode=mode, **settings)
        envs.reset(seed=0)
        for step in range(150):
            envs.step((np.arange(count) + step) // 3 % 2)
        return np.array(envs.get_attr("state", env_ids=range(min(count, 270))))

    whole = rows(1000, backend="inline")
    assert_same(rows(3), whole[:3])
    assert_same(rows(271, backend="processes", num_workers=3), whole)
    assert_same(rows(301, backend="threads", num_workers=2, batch_size=1), whole)


def test_temporary_arrays_are_freed(make):

    class Allocates(Blank):
        cells: np.ndarray = manyenv.array(100)

        def advance(self, action):
            self.cells = self.cells + 1
            self.cells = np.sort(self.cells * 0.5)
            return len([0.0] * 100), False

    envs = make(Allocates, 200)
    play(envs, 20)
    before = psutil.Process().memory_info().rss
    play(envs, 500)
    assert psutil.Process().memory_info().rss - before < 30 * 2**20


class Dice(Blank):
    odds: np.ndarray = np.array([0.0, 0.5, 0.9])
    broken: bool = False

    def start(self):
        self.x = self.np_random.random() / (1 - self.broken)

    def advance(self, action):
        if action:
            self.x += self.np_random.uniform(-1, 1)
        return self.x, self.np_random.random() < self.odds[action]


def test_rows_that_step_together_keep_their_own_draws():
    assert_compiles_true(Dice, num_envs=300, steps=12)


def test_a_fault_among_scattered_resets_names_its_row(make):
    envs = make(Dice, 300)
    envs.reset(seed=0)
    envs.set_attr("broken", True, env_ids=[279])
    with pytest.raises(manyenv.EnvError, match=r"env 279 .*ZeroDivisionError"):
        envs.reset(mask=np.arange(300) % 3 == 0)


class Spinner(Blank):
    action_space = spaces.Box(-np.inf, np.inf, (), np.float64)
    gain: float = 1.5
    marks = np.array([0.0, 1.0, 2.0])

    def advance(self, action):
        self.x += math.sin(self.gain * action)
        return float(self.marks[int(action) % 7 // 2]) / (action - 2), action < 0


def test_rows_that_leave_the_vector_loop_change_nothing_else(make):
    envs = make(Spinner, 70)
    envs.reset(seed=0)
    # A large angle runs again by itself, and a row that resets ignores an action that would fail.
    first = np.resize([0.5, 7e9, -3.0], 70)
    envs.step(first)
    rewards = envs.step(np.resize([4.0, 7e9, 2.0], 70))[1]
    assert rewards.tolist() == np.resize([1.0, 0.0, 0.0], 70).tolist()
    before = envs.get_attr("x")
    assert before[:2] == pytest.approx([math.sin(0.75) + math.sin(6.0), 2 * math.sin(1.05e10)])
    assert before == tuple(np.resize(before[:3], 70))

    actions = np.ones(70)
    actions[[13, 20]] = 6.0, 2.0
    with pytest.raises(manyenv.EnvError, match=r"env 13 .*IndexError: index 3 is out of bounds"):
        envs.step(actions)
    assert envs.get_attr("x", env_ids=[13, 20]) == (before[13], before[20])


def test_a_row_has_the_same_bits_whether_or_not_parameters_are_shared(make):
    pools = [make(Spinner, 40), make(Spinner, 40)]
    pools[1].set_attr("gain", 2.0, env_ids=[5])
    actions = np.random.default_rng(0).uniform(0, 1.9, 40)
    for envs in pools:
        envs.reset(seed=0)
        envs.step(actions)
    shared, own = (np.array(envs.get_attr("x")) for envs in pools)
    assert np.flatnonzero(shared != own).tolist() == [5]
    assert own[5] == pytest.approx(math.sin(2 * actions[5]))


def test_temporaries_of_any_size_and_a_silent_compiler(make, capfd, tmp_path, monkeypatch):
    class Sums(Blank):
        def advance(self, action):
            return np.arange(1 + 50_000 * action).sum(), False

    class Picks(Blank):
        def advance(self, action):
            cells = np.zeros(3)
            cells[action] = 1.0
            return cells[1], False

    monkeypatch.setenv("MANYENV_CACHE_DIR", str(tmp_path))
    actions = np.arange(20) % 3
    for cls, expected in (Sums, [0, 1250025000, 5000050000]), (Picks, [0, 1, 0]):
        envs = make(cls, 20)
        envs.reset()
        assert envs.step(actions)[1].tolist() == np.resize(expected, 20).tolist()
    assert capfd.readouterr().err == ""


def test_an_int_becomes_the_nearest_float_in_a_vector(make):
    class Converts(Blank):
        action_space = spaces.Box(-(2**63), 2**63 - 1, (), np.int64)

        def advance(self, action):
            return float(action), False

    rng = np.random.default_rng(0)
    edges = [0, -1, 2**32, -(2**31), 2**53 + 1, 2**53 + 3, -(2**53) - 1, 2**63 - 1, -(2**63)]
    actions = np.append(edges, rng.integers(-(2**63), 2**63, 503) >> rng.integers(0, 64, 503))
    envs = make(Converts, len(actions))
    envs.reset()
    assert envs.step(actions)[1].tobytes() == actions.astype(float).tobytes()
