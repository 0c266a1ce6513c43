"""Envs that draw from `np.random` or `random` repeat when the script seeds them."""

import threading

import numpy as np
from support.global_draws import Careless, assert_repeatable, run
from support.snapshots import Drift

WORKERS = {"backend": "processes", "num_workers": 2}


def test_two_seeded_runs_agree_and_rows_differ(backend):
    assert_repeatable(backend=backend, num_workers=2)


def test_unseeded_pools_on_processes_differ_and_leave_the_script_s_generators_alone():
    first, second = (run(0, None, draws_level=False, **WORKERS)[..., 2:] for _ in "12")
    assert not np.isin(first, second).any()
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_seeding_one_row_on_processes_does_not_repeat_the_others(make):
    envs = make(Careless, 4, **WORKERS)
    envs.reset(seed=0)
    seen = []
    for _ in "12":
        envs.reset(seed=5, mask=[True, False, False, False])
        seen.append(envs.step([0] * 4)[0][1:, 2:])
    assert not np.isin(*seen).any()


def test_only_threads_that_share_a_generator_take_turns(make, caplog):
    together = threading.Barrier(2)

    class Meets(Drift):
        def step(self, action):
            together.wait(60)
            return super().step(action)

    for env in Meets, Careless:
        envs = make(env, 2, backend="threads", num_workers=2)
        envs.reset(seed=0)
        envs.step([0, 0])
    (record,) = caplog.records
    assert "Careless.step() draws from np.random.rand" in record.getMessage()
