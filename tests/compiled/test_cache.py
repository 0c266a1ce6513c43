"""Compilation is kept on disk, and is never stale."""

import pytest
from support.envs import Blank

SCRIPT = """
    import sys
    from gymnasium import spaces
    import manyenv
    import helpers

    class Env(manyenv.CompiledEnv):
        observation_space = action_space = spaces.Discrete(2)
        def start(self): pass
        def advance(self, action): return helpers.reward(), False
        def observe(self): return 0

    {before}
    envs = manyenv.make(Env)
    envs.reset()
    compiled = "manyenv.compiler.evaluate" in sys.modules
    print(envs.step([0])[1][0], "compiled" if compiled else "loaded")
"""
HELPERS = """
import numpy as np
import settings
TABLE = np.array([{table}])
def reward(extra={default}):
    return settings.SCALE * TABLE[0] + extra + {literal}
"""
SCALE = 1.0


@pytest.fixture
def run(run_script, tmp_path):
    def run(before="", scale=1, table=1, default=0, literal=0, cache=tmp_path / "cache"):
        helpers = HELPERS.format(table=table, default=default, literal=literal)
        (tmp_path / "helpers.py").write_text(helpers)
        (tmp_path / "settings.py").write_text(f"SCALE = {scale}")
        return run_script(SCRIPT.format(before=before), MANYENV_CACHE_DIR=str(cache))

    return run


def test_any_change_in_another_file_compiles_again(run):
    assert run() == "1.0 compiled"
    assert run() == "1.0 loaded"
    assert run(literal=1) == "2.0 compiled"
    assert run(scale=3) == "3.0 compiled"
    assert run(table=4) == "4.0 compiled"
    assert run(default=4) == "5.0 compiled"
    assert run() == "1.0 loaded"


def test_cartpole_starts_without_the_evaluator_the_second_time(run_script, tmp_path):
    script = """
        import sys, manyenv
        manyenv.make('CartPole-v1')
        print('manyenv.compiler.evaluate' in sys.modules)
    """
    runs = [run_script(script, MANYENV_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert runs == ["True", "False"]


def test_the_code_that_is_loaded_counts_and_not_the_file(run):
    assert run(before="open('helpers.py', 'w').write('def reward(): return 9')") == "1.0 compiled"


def test_a_numba_overload_changes_nothing_as_in_python(run):
    taught = (
        "import math, numba.extending; "
        "numba.extending.overload(math.dist)(lambda a, b: lambda a, b: 9); "
        "helpers.reward = lambda: math.dist((0, 0), (3, 4))"
    )
    assert run(before=taught) == "5.0 compiled"


def test_a_damaged_or_unwritable_cache_only_costs_time(run, tmp_path):
    run()
    for file in (tmp_path / "cache").iterdir():
        file.write_bytes(file.read_bytes()[:-100])
    assert run() == "1.0 compiled"
    assert run(cache=file / "under a file") == "1.0 compiled"


def test_a_change_within_one_process_is_seen(make, monkeypatch):
    def first_reward(offset):
        class Env(Blank):
            def advance(self, action):
                return SCALE + offset, False

        envs = make(Env)
        envs.reset()
        return envs.step([0])[1].item()

    assert first_reward(0.0) == 1.0
    assert first_reward(0.5) == 1.5
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert first_reward(0.5) == 2.5
