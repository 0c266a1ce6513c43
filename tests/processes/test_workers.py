"""Workers start clean, from any kind of program."""

import multiprocessing
import os
import pickle
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
import pytest
import threadpoolctl
from support.envs import Scripted
from support.faults import eventually

from manyenv.core.shard import Query
from manyenv.executors.processes.channel import Channel
from manyenv.pool.pool import engine_of


def test_a_script_without_a_main_guard(run_script):
    output = run_script("""
        import dataclasses
        import gymnasium, manyenv
        print("ran")
        marks = []

        @dataclasses.dataclass
        class Note:
            text: str
            def mark(self): marks.append(self.text)

        class Mine(gymnasium.Env):
            observation_space = action_space = gymnasium.spaces.Discrete(9)
            def __init__(self, first=1): self.first = first
            def reset(self, *, seed=None, options=None): return self.first, {"note": Note("hi")}

        gymnasium.register("ByClass-v0", Mine, kwargs={"first": 2})
        gymnasium.register("ByName-v0", "__main__:Mine", kwargs={"first": 3})
        factories = lambda: Mine(4), lambda: gymnasium.make("ByName-v0")
        for env in Mine, "ByClass-v0", "ByName-v0", *factories:
            observations, info = manyenv.make(env, 2, backend="processes").reset()
            assert info["note"][1] == Note("hi")
            info["note"][1].mark()
            print(observations[1])
        print(len(marks))
    """)
    assert output.split() == ["ran", "1", "2", "3", "4", "3", "5"]


def test_a_compiled_env_with_no_source_file(run_script):
    output = run_script('''
        import manyenv
        from gymnasium.spaces import Discrete
        exec("""class Typed(manyenv.CompiledEnv):
            observation_space = action_space = Discrete(9)
            n: int
            def start(self): self.n = 4
            def advance(self, action): return 0.0, False
            def observe(self): return self.n""")
        for backend in "threads", "processes":
            print(manyenv.make(Typed, 2, backend=backend).reset()[0])
    ''')
    assert output.splitlines() == ["[4 4]"] * 2


def test_nothing_heavy_is_imported(run_script, make):
    heavy = {"numba", "llvmlite", "torch", "jax", "ray"}
    assert run_script(f"import sys, manyenv; print({heavy} & set(sys.modules))") == "set()"
    modules = make(Scripted).call("evaluate", lambda: list(sys.modules))[0]
    assert not heavy & set(modules)


def test_many_envs_share_a_worker(make):
    pids = make(Scripted, 7, num_workers=3).call("evaluate", os.getpid)
    assert sorted(map(pids.count, set(pids))) == [2, 2, 3]
    assert os.getpid() not in pids


def test_maths_libraries_get_one_thread_unless_told_otherwise(make, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    assert make(Scripted).call("evaluate", threads) == ({1},)
    envs = make(Scripted, backend_options={"env": {"OMP_NUM_THREADS": 4}})
    assert envs.call("evaluate", lambda: os.environ["OMP_NUM_THREADS"]) == ("4",)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_env_may_have_children(make, method):
    def use_children():
        with multiprocessing.get_context(method).Pool(1) as pool:
            return pool.map(abs, [-1, -2])

    assert make(Scripted).call("evaluate", use_children) == ([1, 2],)


def test_a_fork_of_the_trainer_leaves_the_workers_alone(run_script):
    output = run_script("""
        import os, sys, gymnasium, manyenv
        envs = manyenv.make(lambda: gymnasium.make("Acrobot-v1"), 2)
        if not os.fork():
            sys.exit()
        os.wait()
        print(envs.reset()[0].shape)
    """)
    assert output == "(2, 6)"


def test_an_ordinary_step_pickles_nothing(make, monkeypatch):
    envs = make(lambda: gymnasium.make("CartPole-v1"), 4, autoreset_mode="SameStep")
    envs.reset()
    sent = []
    send = Channel.send
    monkeypatch.setattr(
        Channel,
        "send",
        lambda self, data: (sent.append(data), send(self, data)),
    )
    monkeypatch.setattr(pickle, "loads", sent.append)
    assert sum(envs.step(np.ones(4, int))[2].sum() for _ in range(50)) > 0
    monkeypatch.undo()
    assert not any(sent)


def test_idle_workers_sleep(make):
    envs = make(Scripted, 2)
    workers = [psutil.Process(pid) for pid in envs.call("evaluate", os.getpid)]

    def stay_asleep():
        before = [worker.num_ctx_switches() for worker in workers]
        time.sleep(0.2)
        asleep = {worker.status() for worker in workers} == {psutil.STATUS_SLEEPING}
        return asleep and before == [worker.num_ctx_switches() for worker in workers]

    assert eventually(stay_asleep, 3)


def test_no_wake_up_is_lost_at_the_edge_of_sleep(make):
    def dawdle():
        time.sleep(np.random.default_rng().uniform(0.0007, 0.0012))

    envs = make(Scripted, 2, env_kwargs={"on_step": dawdle, "reward": 1.0})
    envs.reset()
    total = 0
    for _ in range(500):
        dawdle()
        total += envs.step([0, 0])[1].sum()
    assert total == 1000


def test_a_recipe_that_cannot_be_pickled(make):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot be sent to a worker.*backend='inline'"):
        make(lambda: Scripted(info={"lock": lock}))
    envs = make(Scripted)
    with pytest.raises(TypeError, match="an argument cannot be sent"):
        envs.set_attr("lock", lock)
    assert envs.reset()[0].shape == (1,)


def test_a_changed_spec_holds_for_every_env(run_script, tmp_path):
    (tmp_path / "levels.py").write_text(
        "import gymnasium\n"
        "def build(g): return gymnasium.make('Pendulum-v1', g=g)\n"
        "gymnasium.register('Levels-v0', 'levels:build', kwargs={'g': 1.0})\n"
    )
    output = run_script("""
        import gymnasium, levels, manyenv
        gymnasium.spec("Levels-v0").kwargs["g"] = 9.0
        print(manyenv.make(lambda: gymnasium.make("Levels-v0"), 3, num_workers=1).get_attr("g"))
    """)
    assert output == "(9.0, 9.0, 9.0)"


def test_a_query_does_not_count_against_an_env_s_timeout(make):
    engine = engine_of(make(Scripted, timeout=0.5), "a test")
    assert engine.access("a test", Query([0], lambda shard, rows: [time.sleep(1)])) == [None]
