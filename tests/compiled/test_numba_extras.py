"""A `CompiledEnv` may use what Numba adds to Python, as it could when Numba compiled it.

Most of this raises in Python, so the tests state the values.
"""

import numba
import numpy as np
import pytest
from gymnasium import spaces
from numba import extending
from support.compiling import assert_refused, assert_same
from support.envs import Blank

import manyenv

ITEM = np.dtype([("price", "f8"), ("count", "i4")])
FIRST = np.array([(1.5, 2)], ITEM)[0]
START, DAY = np.datetime64("2020-01-01"), np.timedelta64(1, "D")
TABLE = np.ones(2)


@extending.overload(np.einsum_path)
def _scaled(values, by=1.0):
    return lambda values, by=1.0: values * by


@extending.overload_method(numba.types.Array, "add_to_first")
def _add_to_first(values, amount):
    def add(values, amount):
        values[0] += amount

    return add


@extending.overload_attribute(numba.types.Array, "last_element")
def _last_element(values):
    return lambda values: values[-1]


@numba.njit
def total(items):
    return items[0].price + items[1].price


@numba.njit
def evens(n):
    for i in range(n):
        yield 2 * i


@numba.njit
def by_key(x):
    return {1: x, 2: 3.0}


@numba.njit
def count_with(values):
    values.append(1)
    return len(values)


@numba.njit
def turned(x):
    return x * 1j


class Extras(Blank):
    observation_space = spaces.Box(-np.inf, np.inf, (9,), np.float64)
    found: np.ndarray = manyenv.array(9)
    a: np.ndarray = manyenv.array(2)

    def advance(self, one):
        self.a[:] = 2.0
        self.a.add_to_first(one)
        items = np.zeros(2, ITEM)
        items[one] = FIRST
        items.count[0] = 5
        self.found[0] = np.einsum_path(self.a, by=3.0)[0]
        self.found[1] = (self.a * one).last_element + TABLE.last_element
        self.found[2] = items[one].price + items[0].count + FIRST.count + total(items)
        self.found[3] = np.full(1, 2.5 * one, numba.int32)[0]
        self.found[4] = self.a[one:].ctypes.data - self.a.ctypes.data
        self.found[5] = sum(list(evens(3 * one))) + by_key(0.5)[one] + turned(one).imag
        self.found[6] = count_with([k for k in range(one) if k])
        self.found[7] = (START + DAY * one * 3 - START) / DAY
        self.found[8] = isinstance(one / 2, numba.float64) + 2 * isinstance(one > 0, numba.int64)
        return 0.0, False

    def observe(self):
        return self.found


def test_overloads_records_and_results_of_helpers(make):
    envs = make(Extras, 2)
    envs.reset()
    assert envs.step(np.ones(2, int))[0].tolist() == [[9, 3, 10, 2, 8, 7.5, 1, 3, 1]] * 2
    assert "turned" in envs.explain()


class WritesToATable(Blank):
    def advance(self, action):
        TABLE.add_to_first(action)
        return 0.0, False


def test_an_overload_cannot_write_to_a_table(make):
    with pytest.raises(manyenv.CompileError, match="no overload of add_to_first takes"):
        make(WritesToATable)


def test_any_other_env_does_what_python_does():
    cases = (np.ones(2),), (np.zeros(2),)
    assert_same(lambda values: values.last_element, *cases)
    assert_refused(lambda values: np.zeros(2, ITEM)[0].price, *cases, match="structured array")
    assert_refused(lambda values: by_key(values[0]), *cases, match="cannot hold")
