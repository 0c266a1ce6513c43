"""Code that a compiler easily gets wrong or refuses gives Python's values in a `CompiledEnv`."""

import enum
import math

import numba
import numpy as np
import pytest
from support.compare import assert_compiles_true, assert_same, play
from support.envs import Blank

import manyenv


class Subtle(Blank):
    """`one` is 1, but known only at run time."""

    one: int = 1
    a: np.ndarray = manyenv.array(4)

    def sell(self):
        self.a[:] = 0.0
        return 1.0

    def info(self):
        one = self.one
        self.a[:] = (1, 2, 3, 4)
        np.add(self.a[:-1], 10.0, self.a[1:])
        overlapping = self.a.copy()
        return {
            "overlapping": overlapping,
            "old": self.a * 2.0 - self.sell(),
            "clipped": np.array([-7 * one]).clip(-2.5, 2.5),
            "rounded": round(2.675 * one, 2),
            "fmod": np.fmod(-4 * one, 3),
            "greater": np.float32(0.1 * one) > 0.1,
            "order": np.array(list({5, 8, 17, 3})),
            "same": np.bool_(one) is True,
            "is_int": isinstance(np.int64(one), int),
        }


def test_subtle_values(make):
    _, info = make(Subtle).reset()
    assert {key: value[0].tolist() for key, value in info.items() if key[0] != "_"} == {
        "overlapping": [1, 11, 12, 13],
        "old": [1, 21, 23, 25],
        "clipped": [-2.5],
        "rounded": 2.67,
        "fmod": -1,
        "greater": False,
        "order": [8, 17, 3, 5],
        "same": False,
        "is_int": False,
    }


class Renames(Blank):
    a: np.ndarray = manyenv.array(3)

    def advance(self, action):
        other = self.a
        if action == 0:
            self.a += 1
        elif action == 1:
            self.a = self.a[::-1]
        else:
            self.a = self.a + 1
        self.a[0], other[1] = 5, 7
        return 10 * other[0] + self.a[1], False


@pytest.mark.parametrize("compile", [False, True])
def test_another_name_for_an_array_outlives_only_an_update_in_place(make, compile):
    envs = make(lambda: Renames(), 3, compile=True) if compile else make(Renames, 3)
    envs.reset()
    assert envs.step([0, 1, 2])[1].tolist() == [57, 0, 1]


class Faulty(Blank):
    fault: int = 0
    position: np.ndarray = manyenv.array(3)

    def advance(self, action):
        if self.fault == 0:
            self.position += np.ones(2 + action)
        elif self.fault == 1:
            self.position[np.ones(2 + action, bool)] = 1.0
        elif self.fault == 2:
            self.x = round(math.inf + action)
        elif self.fault == 3:
            self.x = math.floor(math.inf + action)
        elif self.fault == 4:
            self.x = (2 ** np.array([1, action - 1]))[0]
        elif self.fault == 5:
            self.x = 1 << (action - 9)
        return 0.0, False


def test_what_python_refuses_raises_the_same_error(make):
    envs = make(Faulty)
    for fault in range(6):
        python = Faulty(fault=fault)
        python.reset()
        with pytest.raises((ValueError, IndexError, OverflowError)) as expected:
            python.step(0)
        envs.set_attr("fault", fault)
        envs.reset()
        with pytest.raises(manyenv.EnvError) as caught:
            envs.step([0])
        assert f"{expected.type.__name__}: {expected.value}" in str(caught.value)


class Move(enum.Enum):
    STAY, UP, DOWN = range(3)


STEPS = {Move.STAY: 0.0, Move.UP: 1.0, Move.DOWN: -1.5}


class Ordinary(Blank):
    k: int = 2
    hook = None
    grid: np.ndarray = manyenv.array((2, 3))

    def advance(self, action):
        self.grid[action % 2] += np.array([STEPS[move] * i for i, move in enumerate(Move)])
        self.x += STEPS[Move(action)] + np.array(self.k)
        high = [value for value in self.grid.sum(axis=0) if value > 1]
        if self.hook is not None:
            self.hook(self)
        try:
            share = 1 / action
        except ZeroDivisionError:
            share = -1.0
        joined = np.concatenate([self.grid[0], [share, 2]]) * [1, 2, 3, 4, 5]
        nearest = min(range(5), key=lambda i: abs(joined[i] - 1))
        if not high and (total := joined.sum()) < 0:
            return total, any(value < -9 for value in joined)
        return min(high, default=0.5) + nearest, all(self.grid.max(axis=1) > 3)


def test_ordinary_python():
    assert_compiles_true(Ordinary)


@numba.njit
def stir(cells, seed):
    cells[seed % 3] = seed * 6364136223846793005 % 1000
    return cells.sum()


@numba.njit
def reversed_copy(cells, rng):
    return cells[::-1] + int(rng.random() < 0.5)


class OfNumbasTime(Blank):
    """It uses what only Numba compiled."""

    cells: np.ndarray = manyenv.array(3, np.int64)
    modes: np.ndarray = manyenv.array(3)

    def advance(self, action):
        total = stir(self.cells, action + 7)
        self.cells = reversed_copy(self.cells, self.np_random)
        self.modes = np.linalg.eigvals(np.diag(self.cells + 0.5))
        self.modes[1:] = np.roots([1, -3, action])
        self.x = np.linalg.eigvals(np.diag(self.modes)).max() + abs(complex(action, 1))
        return total + np.percentile(self.cells, 30), False


def test_numba_helpers_and_rare_functions(make):
    assert_compiles_true(OfNumbasTime)
    explanation = make(OfNumbasTime).explain()
    assert all(f"{name}()" in explanation for name in ("percentile", "reversed_copy"))
    assert "stir()" not in explanation


def test_numba_helpers_under_compile_true(make):
    compiled = make(lambda: OfNumbasTime(), 2, compile=True)
    assert_same(play(compiled, 10), play(make(lambda: OfNumbasTime(), 2, backend="inline"), 10))


class Impatient(Blank):
    def advance(self, action):
        self.x = self.elapsed_steps
        return 0.0, False, action == 2


class Counting(Blank):
    elapsed_steps: int

    def advance(self, action):
        self.elapsed_steps += 10
        return self.elapsed_steps, False


def test_advance_may_truncate_and_read_the_step_count(make):
    envs = make(Impatient, 2)
    envs.reset()
    envs.step([0, 0])
    observation, _, terminated, truncated, _ = envs.step([2, 0])
    assert (observation.tolist(), truncated.tolist()) == ([[1], [1]], [True, False])
    assert not terminated.any()
    assert envs.get_attr("elapsed_steps") == (2, 2)
    with pytest.raises(manyenv.EnvError, match="read-only"):
        envs.set_attr("elapsed_steps", 0)
    assert_compiles_true(Impatient)


def test_an_env_may_have_its_own_elapsed_steps(make):
    envs = make(Counting)
    envs.reset()
    assert [envs.step([0])[1][0] for _ in range(2)] == [10, 20]
    assert_compiles_true(Counting)


def test_an_array_gives_each_row_its_value(make):
    envs = make(Subtle, 4)
    envs.set_attr("one", np.arange(4))
    envs.set_attr("a", np.arange(4.0))
    assert envs.get_attr("one") == (0, 1, 2, 3)
    assert envs.get_attr("a")[3].tolist() == [0, 1, 2, 3]
    envs.set_attr("a", np.eye(4)[:2], env_ids=[3, 1])
    assert envs.get_attr("a")[1].tolist() == [0, 1, 0, 0]


def test_a_class_with_no_source(make):
    namespace = {"Blank": Blank, "__name__": "typed_in"}
    exec("class Env(Blank):\n def advance(self, action): return 2 * action, False", namespace)
    envs = make(namespace["Env"], 2, backend="processes")
    envs.reset()
    assert envs.step([1, 2])[1].tolist() == [2, 4]


class ComputedName(Blank):
    cost_a = 1.0

    def __init__(self, kind):
        super().__init__()
        self.kind, self.cost_a, self.cost_b = kind, 2.0, 3.0

    def advance(self, action):
        return getattr(self, "cost_" + self.kind, 0.0), False


@pytest.mark.parametrize("kind", ["a", "b"])
def test_a_computed_name_never_misses_the_instance_s_value(make, kind):
    with pytest.raises(manyenv.CompileError, match=f"self.cost_{kind}` by a computed name"):
        make(ComputedName, env_kwargs={"kind": kind})


class Hashing(Blank):
    key: int = 1

    def advance(self, action):
        key = self.key * 6364136223846793005 + action
        for i in range(3):
            key = key * 1000003 ^ i
        self.key = key & (2**48 - 1)
        return float(self.key), False


def test_a_hash_that_is_masked_at_its_end():
    assert_compiles_true(Hashing, num_envs=20)
