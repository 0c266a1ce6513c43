"""A call from a second thread is right, or is refused."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from support.calls import CALLS
from support.envs import CompiledCounter, Counter
from support.simulators import NUMBER

import manyenv


def gated(folder):
    """An env whose step says that it has begun, and then waits for the file "go"."""

    class Gated(Counter):
        def step(self, action):
            (folder / "begun").touch()
            wait_for((folder / "go").exists)
            return super().step(action)

        def pid(self):
            return os.getpid()

    def wait_for(condition):
        while not condition():
            time.sleep(0.002)

    return Gated, lambda: wait_for((folder / "begun").exists), (folder / "go").touch


@pytest.fixture
def other():
    with ThreadPoolExecutor(2) as threads:
        yield threads.submit


def test_every_call_is_refused_while_another_thread_steps(make, backend, tmp_path, other):
    env, await_step, go = gated(tmp_path)
    envs = make(env, 1, backend=backend)
    envs.reset()
    snapshot = envs.snapshot()
    step = other(envs.step, [1])
    await_step()
    try:
        for call in CALLS.values():
            with pytest.raises(RuntimeError, match=r"another thread .* pool of its own"):
                call(envs, snapshot)
    finally:
        go()
    assert [step.result()[1].item(), envs.step([0])[1].item()] == [11, 20]


def stepper(adapter, envs):
    """A function from one action for every row to the rewards."""
    if adapter == "pool":
        envs.reset()
        return lambda actions: envs.step(actions)[1]
    env = getattr(manyenv, adapter)(envs)
    start = env.reset()
    if adapter == "to_torchrl":
        return lambda actions: env.step(start.clone().set("action", actions))["next", "reward"]
    return lambda actions: env.step(actions)[1]


@pytest.mark.parametrize("adapter", ["pool", "to_sb3", "to_dm_env", "to_torchrl"])
def test_racing_threads_each_get_their_own_results(make, adapter, other):
    count, refusals = 2000, []
    envs = make(CompiledCounter, count, backend="inline", env_kwargs={"length": 10**9})
    step = stepper(adapter, envs)

    def play(action):
        rewards = []
        while len(rewards) < 30 or len(refusals) < 10:
            try:
                (reward,) = np.unique(step(np.full(count, action)))
                rewards.append(int(reward))
            except RuntimeError as refusal:
                refusals.append(str(refusal))
                time.sleep(0)
        return rewards

    zeros, ones = (future.result() for future in [other(play, 0), other(play, 1)])
    assert all("another thread" in refusal for refusal in refusals)
    assert ({reward % 10 for reward in zeros}, {reward % 10 for reward in ones}) == ({0}, {1})
    steps = sorted(reward // 10 for reward in zeros + ones)
    assert steps == list(range(1, len(steps) + 1))


def test_threads_may_take_turns(make, other):
    env = manyenv.to_sb3(make(Counter, 1, backend="inline"))
    other(env.reset).result()
    env.step_async(np.array([1]))
    assert other(env.step_wait).result()[1].tolist() == [11]


def test_another_thread_may_read_but_not_move_during_collect(make, other):
    envs = make(Counter, 1, backend="inline")

    def policy(observations):
        assert other(envs.get_attr, "length").result() == (3,)
        with pytest.raises(RuntimeError, match=r"another thread is running collect\(\)"):
            other(envs.step, [0]).result()
        return [0]

    assert manyenv.collect(envs, policy, 2).reward[:, 0].tolist() == [10, 20]


def test_close_waits_for_another_threads_step(make, backend, tmp_path, other):
    env, await_step, go = gated(tmp_path)
    envs = make(env, 1, backend=backend)
    envs.reset()
    step = other(envs.step, [1])
    await_step()
    closing = other(envs.close)
    while not envs.closed:
        time.sleep(0.001)
    go()
    assert (step.result()[1].item(), closing.result()) == (11, None)


def test_close_ends_a_worker_that_another_thread_waits_for_in_vain(make, tmp_path, other):
    env, await_step, _ = gated(tmp_path)
    envs = make(env, 1, on_error="restart")
    envs.reset()
    (worker,) = envs.call("pid")
    step = other(envs.step, [1])
    await_step()
    envs.close()
    with pytest.raises(manyenv.EnvError, match="The pool is closed"):
        step.result()
    assert not psutil.pid_exists(worker)


def test_close_wakes_a_thread_that_waits_for_simulators(make):
    envs, errors = make(manyenv.External(NUMBER, NUMBER), 1, timeout=1000), []

    def wait():
        with pytest.raises(RuntimeError, match="closed") as error:
            envs.reset()
        errors.append(error)

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    time.sleep(0.1)
    envs.close()
    thread.join()
    assert len(errors) == 1


@pytest.mark.parametrize("ending", ["envs.close(); thread.join()", "pass"])
def test_native_memory_outlives_a_running_step(run_script, ending):
    output = run_script(f"""
        import sys, threading, numpy as np, manyenv
        sys.stderr = sys.stdout
        threading.excepthook = lambda a: a.exc_type is SystemExit or print(a.exc_value)
        envs = manyenv.make("Acrobot-v1", 500_000)
        envs.reset()
        actions, stepped = np.zeros(500_000, int), threading.Event()

        def play():
            while True:
                envs.step(actions)
                stepped.set()

        thread = threading.Thread(target=play, daemon=True)
        thread.start()
        stepped.wait()
        {ending}
    """)
    assert output == ("" if ending == "pass" else "the pool is closed")
