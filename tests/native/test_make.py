import logging
import re
import threading
import time

import gymnasium
import numpy as np
import pytest
from support.compare import assert_same, play
from support.plain_envs import Diarist, GlobalDraws, Walk

import manyenv
from manyenv.compiler.library.registry import FUNCTIONS
from manyenv.core import heartbeat
from manyenv.core.shard import Placement, own_cursor
from manyenv.sources.native.python_rows import PythonRows


def test_an_id_keeps_its_fast_path_unless_wrappers_rule_it_out(make):
    assert "CartPole-v1, compiled," in repr(make("CartPole-v1", 2, compile=True))
    wrapped = make("CartPole-v1", 2, compile=True, wrappers=[gymnasium.wrappers.FlattenObservation])
    assert "compiled Python" in repr(wrapped)


def test_what_is_no_python_env_is_refused_or_left_alone(make):
    def vector_env():
        return gymnasium.make_vec("CartPole-v1", 2)

    with pytest.raises(manyenv.CompileError, match="only single Python envs"):
        manyenv.make(vector_env(), compile=True)
    assert make(vector_env(), compile="auto").num_envs == 2


def test_actions_of_variable_size_are_refused():
    class Talker(Walk):
        action_space = gymnasium.spaces.Text(4)

    with pytest.raises(manyenv.CompileError, match=r"the space of its action is Text"):
        manyenv.make(Talker, 2, compile=True)


@pytest.mark.parametrize("value", ["yes", 1, None])
def test_compile_takes_three_values(value):
    with pytest.raises(ValueError, match="compile must be True, False or 'auto'"):
        manyenv.make(Walk, 2, compile=value)


def test_every_pool_explains_itself(make):
    assert "compile=True" in make(Walk, 2, backend="inline").explain()
    assert "machine code" in make("CartPole-v1", 2).explain()
    text = make(Walk, 2, compile=True).explain()
    assert "equal to Python over" in text
    assert "Nothing in the env calls back" in text


def test_a_long_compile_says_so(monkeypatch, caplog):
    monkeypatch.setattr(heartbeat, "_QUIET_SECONDS", 0.0)
    placement, said = Placement(range(2), 2, 1, own_cursor()), threading.Event()
    monkeypatch.setattr(heartbeat.logger, "filters", [lambda record: said.set() or True])
    with caplog.at_level(logging.WARNING), heartbeat.announced("compiling Walk...", placement):
        assert said.wait(60)
    assert caplog.messages == ["compiling Walk..."]
    assert placement.cursor[1] > 0


def test_check_compares_for_longer_than_make(monkeypatch):
    def bonus(total):
        return 0.0

    class Late(Walk):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.total = 0
            return self._observe(), {}

        def step(self, action):
            self.total += 1
            return self._observe(), bonus(self.total), False, False, {}

    class LateDiarist(Late, Diarist):
        step = Diarist.step

    monkeypatch.setitem(FUNCTIONS, id(bonus), (bonus, lambda total: float(total > 70)))
    manyenv.make(Late, 2, compile=True).close()
    with pytest.raises(manyenv.CompileError, match="differs from the same env in Python"):
        manyenv.check(Late, compile=True)
    with pytest.raises(manyenv.CompileError, match="2 obstacles"):
        manyenv.check(LateDiarist, steps=5, compile=True)


def test_check_plays_an_env_of_the_global_generators_compiled():
    with pytest.raises(manyenv.EnvError, match="not deterministic"):
        manyenv.check(GlobalDraws, steps=10)
    manyenv.check(GlobalDraws, steps=10, compile=True)


def test_a_class_from_a_notebook_and_its_next_version(run_script):
    printed = run_script("""
        import manyenv, numpy as np
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        for reward, backend in (1.5, "inline"), (2.5, "inline"), (3.5, "processes"):
            shell.run_cell(f'''
        import gymnasium
        class Cell(gymnasium.Env):
            observation_space = action_space = gymnasium.spaces.Discrete(2)
            def reset(self, seed=None, options=None):
                return 0, dict()
            def step(self, action):
                return action, {reward} * action, False, False, dict()
        ''').raise_error()
            cls = shell.user_ns["Cell"]
            with manyenv.make(cls, 2, compile=True, backend=backend, num_workers=1) as envs:
                envs.reset()
                print(envs.step(np.array([0, 1]))[1][1])
    """)
    assert printed.split() == ["1.5", "2.5", "3.5"]


def test_evaluate_collect_and_normalize(both):
    def policy(observations):
        return (observations[:, 0] > 0).astype(np.int64)

    def script(envs):
        returns = manyenv.evaluate(envs, policy, episodes=12, seed=0).returns
        envs.reset(seed=1)
        rollout = manyenv.collect(envs, policy, steps=9)
        manyenv.normalize(envs)
        return [returns, rollout.reward, play(envs, 9)]

    assert_same(*map(script, both(Walk)))


def test_a_slow_first_step_does_not_end_the_trial(make, monkeypatch):
    delays = [0.0, 0.15]

    def run(rows, request, real=PythonRows.run):
        time.sleep(delays.pop(0) if delays else 0.0)
        return real(rows, request)

    monkeypatch.setattr(PythonRows, "run", run)
    explained = make(Walk, 2, compile=True).explain()
    assert not delays
    assert int(re.search(r"equal to Python over (\d+) steps", explained)[1]) > 1
