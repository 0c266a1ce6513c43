"""What worker processes take from the system, in terms that hold on Windows too."""

import os
import sys

import numpy as np
import pytest
from support.envs import Scripted
from support.faults import FAULTS, Fragile, gone

import manyenv


class Lookup(Scripted):
    def __init__(self, table):
        super().__init__()
        self.table = table

    def add(self, amount):
        self.table[0] += amount
        return float(self.table.sum())


def test_workers_share_the_venv_and_a_table_that_each_may_write_to(make):
    table = np.ones(2**18)
    envs = make(Lookup, 3, num_workers=2, env_kwargs={"table": table})
    assert set(envs.call("evaluate", lambda: sys.prefix)) == {sys.prefix}
    envs.call("add", 5, env_ids=[1])
    assert envs.call("add", 0) == (2**18, 2**18 + 5, 2**18)
    assert table[0] == 1


def test_a_restart_with_no_worker_alive(make):
    envs = make(Fragile, 2, num_workers=1, on_error="restart")
    envs.reset(seed=0)
    (before,) = set(envs.call("pid"))
    envs.call("arm", "step", "kill")
    assert envs.step([0, 0])[4]["restarted"].all()
    assert envs.step([0, 0])[4]["valid"].shape == (2,)
    assert before not in envs.call("pid")


def test_a_crash_is_named(make):
    envs = make(Scripted, backend="processes", env_kwargs={"on_reset": FAULTS["segfault"]})
    with pytest.raises(manyenv.EnvError, match="0xC0000005" if os.name == "nt" else "SIGSEGV"):
        envs.reset()


def test_a_stuck_worker_ends_after_its_trainer(run_script):
    pid = run_script(
        """
        import os, manyenv
        from support.envs import Scripted, sleep_for
        envs = manyenv.make(Scripted, backend="processes", env_kwargs={"on_step": sleep_for(1000)})
        envs.reset()
        print(*envs.call("evaluate", os.getpid), flush=True)
        envs.send([0])
        os._exit(0)
        """,
        PYTHONPATH=os.pathsep.join(sys.path),
    )
    assert gone([int(pid)])
