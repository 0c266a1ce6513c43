"""Workers are pinned only while they wait. With one core nothing is, and the same must hold."""

import gc
import os
import signal
import subprocess
import sys

import psutil
import pytest
from support.envs import Scripted
from support.faults import await_exit, eventually

from manyenv.executors.processes.placement import HomeCore
from manyenv.executors.processes.plain_steps import PlainSteps
from manyenv.executors.processes.scheduling import Waiter

ALL_CORES = os.sched_getaffinity(0)
HOMES = (sorted(ALL_CORES) * 2)[:2]
CORES = set(HOMES)


class Cores(Scripted):
    """Its reward is the number of cores that it may run on."""

    def step(self, action):
        return 0, len(os.sched_getaffinity(0)), False, False, {}


@pytest.fixture
def make_pair(make, monkeypatch):
    """Two workers on two cores, whose pool always polls. Returns it and their ids."""

    def make_pair(**settings):
        envs = make(Cores, 2, num_workers=2, **settings)
        envs.reset()
        return envs, envs.call("evaluate", os.getpid)

    monkeypatch.setattr(Waiter, "note", lambda *_: None)
    os.sched_setaffinity(0, CORES)
    yield make_pair
    os.sched_setaffinity(0, ALL_CORES)


def act_as_on_a_busy_machine(at_home):
    """In a worker: it sleeps between steps, and always finds itself at home, or never."""
    Waiter.note = lambda waiter, *_: setattr(waiter, "polls", False)
    (core,) = (each for each in gc.get_objects() if type(each) is HomeCore)
    core._current = lambda: core._home if at_home else -1


def step_until_asleep(envs, pids):
    rewards = envs.step([0, 0])[1].tolist()
    assert eventually(lambda: all(sleeps(pid) for pid in pids))
    return rewards


def sleeps(pid):
    return psutil.Process(pid).status() == psutil.STATUS_SLEEPING


def masks(pids):
    return [os.sched_getaffinity(pid) for pid in pids]


def pin_by_a_step(envs, pids):
    envs.call("evaluate", lambda: act_as_on_a_busy_machine(at_home=True))
    assert envs.step([0, 0])[1].tolist() == [len(CORES)] * 2
    assert eventually(lambda: masks(pids) == [{home} for home in HOMES])


def step_with_late_workers(envs, pids):
    """Returns their masks when the pool has given up polling for them, and then the rewards."""
    seen, sleep = [], PlainSteps._sleep_until_answered

    def look_and_sleep(*arguments):
        seen.extend(masks(pids))
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        return sleep(*arguments)

    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PlainSteps, "_sleep_until_answered", look_and_sleep)
        return seen, envs.step([0, 0])[1].tolist()


def test_a_worker_sleeps_at_home_and_is_free_for_every_call_to_its_env(make_pair, tmp_path):
    def on_close():
        (tmp_path / str(os.getpid())).write_text(str(len(os.sched_getaffinity(0))))

    envs, pids = make_pair(env_kwargs={"on_close": on_close})
    pin_by_a_step(envs, pids)
    assert envs.call("evaluate", lambda: os.sched_getaffinity(0)) == (CORES, CORES)
    pin_by_a_step(envs, pids)
    envs.send([0, 0])
    assert envs.recv()[1].tolist() == [len(CORES)] * 2
    pin_by_a_step(envs, pids)
    envs.close()
    assert [int((tmp_path / str(pid)).read_text()) for pid in pids] == [len(CORES)] * 2


def test_the_pool_lends_its_core_to_one_late_worker_and_sends_strays_home(make_pair):
    envs, pids = make_pair()
    seen, rewards = step_with_late_workers(envs, pids)
    assert (len(seen[0]), seen[1], rewards) == (1, CORES, [len(CORES)] * 2)
    envs.call("evaluate", lambda: act_as_on_a_busy_machine(at_home=False))
    step_until_asleep(envs, pids)
    seen, rewards = step_with_late_workers(envs, pids)
    assert (len(seen[0]), seen[1], rewards) == (1, {HOMES[1]}, [len(CORES)] * 2)


def test_cores_that_an_env_chooses_are_left_alone(make_pair):
    envs, pids = make_pair(env_kwargs={"on_build": lambda: os.sched_setaffinity(0, HOMES[1:])})
    assert step_with_late_workers(envs, pids) == ([{HOMES[1]}] * 2, [1, 1])
    envs.call("evaluate", lambda: act_as_on_a_busy_machine(at_home=True))
    assert [step_until_asleep(envs, pids) for _ in range(2)] == [[1, 1]] * 2
    assert masks(pids) == [{HOMES[1]}] * 2
    # Nor is its first choice brought back once it has made another.
    envs.call("evaluate", lambda: os.sched_setaffinity(0, CORES))
    assert step_with_late_workers(envs, pids)[1] == [len(CORES)] * 2


def test_cores_that_the_user_chooses_for_a_pinned_worker_are_left_alone(make_pair):
    envs, pids = make_pair()
    pin_by_a_step(envs, pids)
    chosen = [{core} for core in reversed(HOMES)]
    for pid, cores in zip(pids, chosen, strict=True):
        os.sched_setaffinity(pid, cores)
    assert step_with_late_workers(envs, pids) == (chosen, [1, 1])
    assert list(envs.call("evaluate", lambda: os.sched_getaffinity(0))) == chosen


def test_the_successor_of_a_pinned_worker_keeps_the_cores_that_it_starts_with(make_pair):
    envs, pids = make_pair(on_error="restart")
    pin_by_a_step(envs, pids)
    os.sched_setaffinity(0, HOMES[:1])
    os.kill(pids[0], signal.SIGKILL)
    await_exit(pids[0])
    assert envs.call("evaluate", lambda: os.sched_getaffinity(0)) == ({HOMES[0]}, CORES)


def test_envs_never_run_pinned_while_a_thread_competes_for_the_cores(make):
    cores = len(ALL_CORES)
    envs = make(Cores, cores)
    envs.reset()
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        seen = {reward for _ in range(500) for reward in envs.step([0] * cores)[1]}
    finally:
        spinner.kill()
        spinner.wait()
    assert seen == {cores}
