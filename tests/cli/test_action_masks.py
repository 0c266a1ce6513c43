"""Wherever the commands play at random, they keep to an env's action masks."""

import functools

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from support.shelves import UNEQUAL, Shelf

import manyenv
from manyenv.adapters.trial import try_infos
from manyenv.cli.bench.stepping import FirstReadyStepper, Stepper
from manyenv.cli.targets import find_env
from manyenv.core.action_masks import keep_to_masks
from manyenv.pool.pool import engine_of


@pytest.fixture(params=["observation", "info", "method"])
def where(request):
    return request.param


@pytest.fixture
def target(where):
    return "mine:PickyWithMethod" if where == "method" else "mine:Picky"


@pytest.fixture
def factory(command, target, where):
    return functools.partial(find_env(target).env, where)


@pytest.mark.parametrize("length", ["--steps 20", "--episodes 7"])
def test_run(command, target, where, length):
    result = command(f"run {target} -k where={where} -n 3 {length} --backend inline")
    assert "mean return: 4.00" in result.stdout, result.stderr


def test_check(factory):
    manyenv.check(factory, steps=10)


def test_bench(make, factory):
    steppers = [
        Stepper(SyncVectorEnv([factory] * 3), 0),
        Stepper(make(factory, 3, backend="inline"), 0),
        FirstReadyStepper(make(factory, 3, backend="inline", batch_size=2), 0),
    ]
    for stepper in steppers:
        assert all(stepper.speed(seconds) > 0 for seconds in [0, 0.002] * 6)


def test_an_adapter_s_trial(make, factory):
    for envs in make(factory, 3, backend="inline"), make(Shelf, 4, **UNEQUAL, backend="inline"):
        assert len(try_infos(engine_of(envs, "the test"), "the test", steps=6)) == 7


def test_each_allowed_action_is_drawn_and_a_row_without_a_mask_is_left_alone():
    space, rng = spaces.Discrete(4, start=-1), np.random.default_rng(0)
    masks = np.fromiter([[1, 0, 0, 1]] * 60 + [None, [0, 0, 0, 0]], object)
    actions = keep_to_masks(space, np.ones(62, np.int64), masks, rng)
    assert (set(actions[:60].tolist()), actions[60:].tolist()) == ({-1, 2}, [1, 1])


@pytest.mark.parametrize("mask", ["all", {"a": [1, 0]}, [1, 0], None])
def test_a_mask_of_another_form_is_ignored(mask):
    masks, rng = np.fromiter([mask], object), np.random.default_rng(0)
    assert keep_to_masks(spaces.Discrete(3), np.array([1]), masks, rng).tolist() == [1]
