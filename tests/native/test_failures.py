import inspect
import logging
import os
import time

import numpy as np
import pytest
from support.compare import assert_same, play
from support.plain_envs import Diarist, Fragile, Walk

import manyenv
from manyenv.compiler.library.registry import FUNCTIONS


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(i for i, line in enumerate(lines) if text in line)


def test_an_error_has_the_row_the_line_and_the_message(make, backend):
    envs = make(Fragile, 4, compile=True, backend=backend, env_kwargs={"edge": 99})
    envs.reset(seed=0)
    envs.step([1, 1, 1, 1])
    with pytest.raises(manyenv.EnvError) as caught:
        envs.step([1, 1, 2, 2])
    assert caught.value.env_id == 2
    text = str(caught.value)
    assert text.startswith("env 2 failed in step(): ValueError: cannot take 2 at step 1")
    assert f'plain_envs.py", line {line_of(Fragile.step, "raise")}, in step' in text
    envs.reset(seed=0)
    assert envs.step([1, 1, 1, 1])[4]["steps"].tolist() == [1] * 4


def test_values_that_do_not_fit_fail_as_in_python(both):
    class Sloppy(Walk):
        observation_space = Walk.action_space

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            if action == 0:
                return 0.5, 0.0, False, False, {}
            return (1, np.zeros(2), False, False, {}) if action == 1 else (1, 0, False, False, 7)

    def message(envs, action):
        envs.reset()
        with pytest.raises(manyenv.EnvError) as caught:
            envs.step([action] * 5)
        return str(caught.value)

    compiled, python = both(Sloppy)
    for action in range(3):
        assert message(compiled, action) == message(python, action)


def test_restarts_lose_only_the_row_that_failed(both, mode):
    def script(envs):
        results = [envs.reset(seed=0)]
        for action in (1, 2, 1, 0, 1):
            results.append(envs.step([1, action, 1, 1, 1]))
            if mode == "Disabled" and (ended := results[-1][2] | results[-1][3]).any():
                results.append(envs.reset(mask=ended))
        assert any(result[-1].get("restarted", [0, 0])[1] for result in results)
        return results

    assert_same(*map(script, both(Fragile, on_error="restart", autoreset_mode=mode)))


def test_one_error_lists_every_obstacle(backend):
    with pytest.raises(manyenv.CompileError) as caught:
        manyenv.make(Diarist, 2, compile=True, backend=backend)
    text = str(caught.value)
    assert "2 obstacles" in text
    assert text.count("Remedy:") == 2
    for code in ("visits.append", "open("):
        assert f"line {line_of(Diarist.step, code)}, in step" in text


def test_the_comparison_at_make_catches_a_wrong_model(monkeypatch):
    def bonus(position):
        return 1.0

    class Paid(Walk):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, bonus(self.position), *rest

    monkeypatch.setitem(FUNCTIONS, id(bonus), (bonus, lambda position: 2.0))
    with pytest.raises(manyenv.CompileError, match=r"step 1 from seed 0: reward is \[2\. 2\.\]"):
        manyenv.make(Paid, 2, compile=True)


def test_clocks_and_unseeded_draws_pass_the_comparison(make):
    class Timed(Walk):
        def step(self, action):
            return *super().step(action)[:4], {"now": time.perf_counter()}

    class Unseeded(Walk):
        def reset(self, *, seed=None, options=None):
            self.np_random = np.random.default_rng()
            return super().reset()

    assert "equal to Python" in make(Timed, 2, compile=True).explain()
    assert "not compared" in make(Unseeded, 2, compile=True).explain()


def test_what_the_spare_envs_print_is_not_shown(make, capsys):
    class Loud(Walk):
        def step(self, action):
            print("step", self.steps)
            return super().step(action)

    envs = make(Loud, 2, compile=True, num_workers=2)
    play(envs, 1)
    assert capsys.readouterr().out == "step 0\n" * 2
    assert "it steps on one thread" in envs.explain()
    assert f"Python for print() at {__file__}:{line_of(Loud.step, 'print')}" in envs.explain()


def test_auto_compiles_what_it_can(make):
    assert "compiled Python" in repr(make(Walk, 2, compile="auto"))


def test_auto_falls_back_and_says_why_in_one_line(make, caplog):
    with caplog.at_level(logging.INFO, "manyenv"):
        envs = make(Diarist, 2, compile="auto")
    (line,) = [r.getMessage() for r in caplog.records if "compiling" not in r.getMessage()]
    assert line.startswith("Diarist runs in Python")
    assert "\n" not in line
    assert f"{os.sep}plain_envs.py:{line_of(Diarist.step, 'visits.append')}" in line
    assert envs.backend == "processes"
    assert "2 obstacles" in envs.explain()
    assert len(play(envs, 3)) == 4


def test_auto_falls_back_when_the_time_is_all_in_a_library(make):
    class Heavy(Walk):
        def step(self, action):
            spectrum = np.linalg.svdvals(np.eye(60) + self.position)
            return self._observe(), abs(spectrum[0]), False, False, {}

    assert "times the speed" in make(Heavy, 2, compile="auto", backend="inline").explain()
