"""Each error is short, and points at the line that the tests mark."""

import inspect
import json
import os

import numpy as np
import pytest
from gymnasium import spaces
from support.envs import Blank

import manyenv


def marked_line(code):
    lines, first = inspect.getsourcelines(code)
    return first + next(i for i, line in enumerate(lines) if "# here" in line)


class Library(Blank):
    def advance(self, action):
        self.x = 1.0
        return os.getpid(), False  # here


class InHelper(Blank):
    def helper(self, action):
        self.x = 1.0
        return action + "text"  # here

    def advance(self, action):
        return self.helper(action), False


class Misspelt(Blank):
    speed: float

    def advance(self, action):
        self.x = 1.0
        return self.sped, False  # here


class Undeclared(Blank):
    def start(self):
        self.x = 1.0
        self.steps = 0  # here


class Undefined(Blank):
    def start(self):
        self.x = 1.0
        self.x = nowhere  # noqa: F821  # here


class HoldsItself(Blank):
    def __init__(self):
        self.position = lambda: self.x

    def advance(self, action):
        return self.position(), False  # here


class SeldomMisspelt(Blank):
    def advance(self, action):
        return self.y if action == 2 else 0.0, False  # here


class HoldsAView(Blank):
    def __init__(self):
        super().__init__()
        self.padded = manyenv.array(4)
        self.inner = self.padded[1:-1]

    def advance(self, action):
        return self.inner[0], False  # here


class HoldsAMaskedArray(Blank):
    def __init__(self):
        super().__init__()
        self.prices = np.ma.array([1.0, 2.0], mask=[False, True])

    def advance(self, action):
        return self.prices.sum(), False  # here


class WrongArguments(Blank):
    def helper(self):
        return 1.0

    def start(self):
        self.x = 1.0
        self.x = self.helper(2)  # here


class RewardOnly(Blank):
    def advance(self, action):  # here
        return 1.0


class ScalarObservation(Blank):
    observation_space = spaces.Box(0, 1, (3,))

    def observe(self):  # here
        return self.x


class MissingKey(Blank):
    observation_space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(2))

    def observe(self):  # here
        return {"a": 1}


class WrongActionKey(Blank):
    action_space = spaces.Dict(move=spaces.Discrete(2))

    def advance(self, action):
        self.x = 1.0
        return action["mvoe"], False  # here


@pytest.mark.parametrize(
    ("cls", "cause"),
    [
        (Library, "getpid"),
        (InHelper, "unsupported operand type(s) for +"),
        (Misspelt, "Did you mean 'speed'"),
        (Undeclared, "not declared as state"),
        (Undefined, "`nowhere` is not defined"),
        (HoldsItself, "`self.position` cannot be used: it holds the env"),
        (HoldsAView, "`self.inner` cannot be used: it is a view of the env's state"),
        (HoldsAMaskedArray, "`self.prices` cannot be used: it is a MaskedArray"),
        (SeldomMisspelt, "`self.y` is not declared"),
        (WrongArguments, "argument"),
        (RewardOnly, "must return (reward, terminated)"),
        (ScalarObservation, "observation must have shape (3,)"),
        (MissingKey, "keys ['a', 'b']"),
        (WrongActionKey, "Did you mean 'move'"),
    ],
)
def test_code_that_cannot_compile(cls, cause):
    with pytest.raises(manyenv.CompileError) as caught:
        manyenv.make(cls, 2)
    message = str(caught.value)
    assert cause in message
    assert f'File "{__file__}", line {marked_line(cls)}' in message
    assert len(message.splitlines()) <= 3


def test_a_default_does_not_hide_an_attribute_that_cannot_be_used():
    class Asks(HoldsAView):
        def advance(self, action):
            return float(hasattr(self, "inner")), False

    with pytest.raises(manyenv.CompileError, match="view of the env's state"):
        manyenv.make(Asks, 2)


def test_python_methods_may_use_a_view_of_the_state(make):
    class Draws(HoldsAView):
        def advance(self, action):
            self.padded[1] += 1
            return 0.0, False

    envs = make(Draws, 1)
    envs.reset()
    envs.step([0])
    assert envs.get_attr("inner")[0].tolist() == [1.0, 0.0]


def test_state_that_is_set_past_setattr_is_refused():
    class Sneaks(Blank):
        def start(self):
            object.__setattr__(self, "steps", 0)

    with pytest.raises(
        manyenv.CompileError, match=r"`self\.steps` is assigned but is not declared"
    ):
        manyenv.make(Sneaks)


def test_dicts_imports_and_calls_back_into_python(make, capsys):
    class Ordinary(Blank):
        log = {"a": object()}

        def advance(self, action):
            import math

            print("action", action)
            return len(json.dumps(action)) + len(self.log) + math.pi, False

    envs = make(Ordinary, 1)
    envs.reset()
    assert envs.step([2])[1].tolist() == [2 + np.pi]
    assert capsys.readouterr().out == "action 2\n"
    assert "It calls back into Python for dumps()" in envs.explain()


class Faulty(Blank):
    cells: np.ndarray = manyenv.array(2)


class Reads(Faulty):
    def advance(self, action):
        return self.cells[action], False  # here


class Writes(Faulty):
    def advance(self, action):
        self.cells[-action - 1] = 1.0  # here
        return 0.0, False


class ReadsList(Faulty):
    def advance(self, action):
        return [1.0, self.x][action], False  # here


class ReadsFlat(Faulty):
    def advance(self, action):
        return self.cells.flat[action], False  # here


class ReadsTuple(Faulty):
    def advance(self, action):
        return (1.0, 2.0)[action], False  # here


class Gathers(Faulty):
    def advance(self, action):
        return self.cells[np.array([0, action])].sum(), False  # here


class Divides(Faulty):
    def advance(self, action):
        return 1.0 / (action - 2), False  # here


class OutOfFuel(Exception):
    pass


class Raises(Faulty):
    def advance(self, action):
        if action == 2:
            raise OutOfFuel("the tank is dry")  # here
        return 0.0, False


class RaisesWithValue(Faulty):
    def advance(self, action):
        if action == 2:
            raise ValueError("bad action", action)  # here
        return 0.0, False


class Resizes(Faulty):
    def advance(self, action):
        self.cells = np.zeros(2 + action)  # here
        return 0.0, False


@pytest.mark.parametrize(
    ("cls", "cause"),
    [
        *[
            (cls, "IndexError")
            for cls in (Reads, Writes, ReadsList, ReadsFlat, ReadsTuple, Gathers)
        ],
        (Divides, "ZeroDivisionError"),
        (Raises, "OutOfFuel: the tank is dry"),
        (RaisesWithValue, "ValueError: bad action"),
        (Resizes, "self.cells must have shape (2,)"),
    ],
)
def test_a_fault_at_run_time_names_the_row_and_line(make, cls, cause):
    envs = make(cls, 600)
    envs.reset()
    actions = np.zeros(600, np.int64)
    envs.step(actions)
    actions[[413, 590]] = 2
    with pytest.raises(manyenv.EnvError) as caught:
        envs.step(actions)
    assert caught.value.env_id == 413
    assert cause in str(caught.value)
    assert f'File "{__file__}", line {marked_line(cls)}' in str(caught.value)
    envs.reset()
    assert envs.step(0 * actions)[4]["valid"].all()


def test_a_fault_in_a_worker_names_the_row_of_the_pool(make):
    envs = make(Reads, 4, backend="processes", num_workers=2)
    envs.reset()
    with pytest.raises(manyenv.EnvError, match=r"env 3 .*IndexError"):
        envs.step([0, 0, 0, 2])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"observation_space": spaces.Text(3)}, "needs Box"),
        ({"step": lambda self, action: None}, "overrides step"),
        ({"observe": manyenv.CompiledEnv.observe}, r"must define observe\(\)"),
        ({"__annotations__": {"cells": np.ndarray}}, "cells has no shape"),
        ({"info": lambda self: {"name": "text"}}, "only numbers"),
        ({"start": lambda self, level: None}, "reset option"),
    ],
)
def test_a_class_that_is_not_a_whole_env(body, message):
    with pytest.raises(manyenv.CompileError, match=message):
        manyenv.make(type("Partial", (Blank,), body))
