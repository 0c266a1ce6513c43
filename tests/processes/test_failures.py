import asyncio
import collections
import contextlib
import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.envs import Counter, Scripted, explode, only_in, sleep_for
from support.faults import FAULTS, eventually, gone

import manyenv
from manyenv.executors.processes.launch import WorkerProcess


def traces():
    """Only a new one is a leak. What earlier tests left may go at any time."""
    gc.collect()
    me, files = psutil.Process(), []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            files.append(link.readlink())
    maps = [area.addr for area in me.memory_maps(grouped=False) if "memfd:manyenv" in area.path]
    return collections.Counter(
        [*me.children(recursive=True), *files, *threading.enumerate(), *maps]
    )


@pytest.mark.parametrize(
    ("hook", "during"),
    [("on_build", "its constructor"), ("on_reset", "reset"), ("on_step", "step")],
)
def test_an_exception_names_the_env_and_carries_its_traceback(make, backend, hook, during):
    def run():
        envs = make(Scripted, 4, backend=backend, env_kwargs=only_in(3, 4, **{hook: explode}))
        envs.reset()
        envs.step([0] * 4)

    with pytest.raises(manyenv.EnvError, match=f"env 3 failed in {during}") as caught:
        run()
    assert caught.value.env_id == 3
    assert 'in explode\n    raise KeyError("the widget is missing")' in str(caught.value)


def test_after_an_exception_the_pool_asks_for_a_reset_and_then_goes_on(make, backend):
    kwargs = manyenv.PerEnv([{"on_step": explode}, {"on_step": sleep_for(0.2), "reward": 5.0}])
    envs = make(Scripted, 2, backend=backend, env_kwargs=kwargs)
    envs.reset()
    with pytest.raises(manyenv.EnvError):
        envs.step([0, 0])
    with pytest.raises(RuntimeError, match="lost a step to EnvError: call reset"):
        envs.step([0, 0])
    envs.reset()
    assert envs.step([0, 0], mask=[False, True])[1].tolist() == [0.0, 5.0]


def exit_leaving_a_child():
    if not os.fork():
        time.sleep(60)
    os._exit(3)


@pytest.mark.parametrize(
    ("crash", "how"),
    [
        (lambda: os._exit(3), "exited with code 3"),
        (lambda: ctypes.string_at(0), "SIGSEGV"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (exit_leaving_a_child, "exited with code 3"),
    ],
)
@pytest.mark.parametrize("hook", ["on_build", "on_step"])
def test_a_dead_worker_is_an_error_even_while_another_is_stuck(crash, how, hook):
    def run():
        kwargs = manyenv.PerEnv([{hook: sleep_for(1000)}, {}, {}, {hook: crash}])
        envs = manyenv.make(Scripted, 4, num_workers=2, env_kwargs=kwargs)
        envs.reset()
        envs.step([0] * 4)

    before = traces()
    with pytest.raises(manyenv.EnvError, match=f"env 3 is lost.*{how}") as caught:
        run()
    assert caught.value.env_id == 3
    del caught
    assert not traces() - before


@pytest.mark.parametrize("use", ["step", "send", "call"])
def test_a_worker_killed_while_idle(make, use):
    envs = make(Scripted, 4, num_workers=2)
    envs.reset()
    (pid,) = envs.call("evaluate", os.getpid, env_ids=[2])
    os.kill(pid, signal.SIGKILL)
    calls = {
        "step": lambda: envs.step([0] * 4),
        "send": lambda: (envs.send([0] * 4), envs.recv()),
        "call": lambda: envs.get_attr("result"),
    }
    with pytest.raises(manyenv.EnvError, match=r"envs 2 to 3 was killed by signal 9"):
        calls[use]()
    with pytest.raises(RuntimeError, match="closed"):
        envs.reset()


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError])
def test_what_is_not_an_exception_is_an_error_too(make, backend, error):
    def fail():
        raise error

    with pytest.raises(manyenv.EnvError, match=error.__name__):
        make(Scripted, backend=backend, env_kwargs={"on_reset": fail}).reset()


class Unloadable(Exception):
    def __init__(self, first, second):
        super().__init__(first)


def test_a_result_that_cannot_be_unpickled_leaves_the_pool_open(make):
    envs = make(Scripted, 2, num_workers=2)
    with pytest.raises(manyenv.EnvError, match="envs 1 to 1 gave a value that cannot be unpickled"):
        envs.call("evaluate", lambda: Unloadable(1, 2), env_ids=[1])
    assert envs.reset()[0].shape == (2,)


def test_interrupts_at_any_moment_never_put_the_pool_out_of_step(make, backend):
    def interrupt(armed, delay):
        # Not inside `Thread.start`, which an interrupt can leave with another error.
        with armed:
            time.sleep(delay)
            os.kill(os.getpid(), signal.SIGINT)

    envs = make(Counter, 4, backend=backend)
    for delay in np.random.default_rng(0).uniform(0.001, 0.01, 40):
        if envs.closed:
            envs = make(Counter, 4, backend=backend)
        envs.reset()
        assert [envs.step([0] * 4)[1].tolist() for _ in range(2)] == [[10] * 4, [20] * 4]
        (armed := threading.Lock()).acquire()
        (timer := threading.Thread(target=interrupt, args=(armed, delay))).start()
        with contextlib.suppress(KeyboardInterrupt):
            armed.release()
            while timer.is_alive():
                envs.step([1] * 4)
            time.sleep(1)
        timer.join()


@pytest.mark.parametrize("use", ["step", "recv", "call"])
def test_ctrl_c_as_the_pool_looks_in_on_a_slow_worker_leaves_it_open(make, use, tmp_path):
    def stall():
        eventually((tmp_path / "go").exists)

    def interrupt(process):
        raise KeyboardInterrupt

    envs = make(Scripted, env_kwargs={"on_step": stall})
    envs.reset()
    calls = {
        "step": lambda: envs.step([0]),
        "recv": lambda: (envs.send([0]), envs.recv()),
        "call": lambda: envs.call("evaluate", stall),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WorkerProcess, "has_exited", interrupt)
        with pytest.raises(KeyboardInterrupt):
            calls[use]()
    (tmp_path / "go").touch()
    assert envs.reset()[0].shape == (1,)


@pytest.mark.parametrize("env", [Counter, "CartPole-v1"])
@pytest.mark.parametrize("ending", ["close", "collect"])
def test_nothing_is_left_behind(backend, env, ending):
    before = traces()
    envs = manyenv.make(env, 4, backend=backend)
    envs.reset()
    envs.send([0] * 4)
    if ending == "close":
        envs.close(), envs.close()
    else:
        del envs
    assert not traces() - before


def test_close_closes_each_env(make, backend, tmp_path):
    hooks = manyenv.PerEnv([explode, (tmp_path / "1").touch, (tmp_path / "2").touch])
    envs = make(Scripted, 3, backend=backend, env_kwargs={"on_close": hooks})
    with warnings.catch_warnings(action="ignore"):
        envs.close()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["1", "2"]


def test_close_ends_a_stuck_env_and_every_child(make):
    def spawn():
        sleeper = [sys.executable, "-c", "import time; time.sleep(1000)"]
        return [subprocess.Popen(sleeper, start_new_session=own).pid for own in (False, True)]

    envs = make(Scripted, 2, env_kwargs=only_in(0, 2, on_step=sleep_for(1000)))
    children = [pid for pids in envs.call("evaluate", spawn) for pid in pids]
    workers = envs.call("evaluate", os.getpid)
    envs.reset()
    envs.send([0, 0])
    envs.close()
    assert gone([*children, *workers])


def test_a_crashed_workers_child_in_another_session_is_ended(make):
    envs = make(Scripted, env_kwargs={"on_reset": lambda: os._exit(1)})
    children = envs.call(
        "evaluate", lambda: subprocess.Popen(["sleep", "1000"], start_new_session=True).pid
    )
    with pytest.raises(manyenv.EnvError):
        envs.reset()
    assert gone(children)


@pytest.mark.parametrize("fault", ["segfault", "freeze"])
def test_close_returns_whatever_an_envs_close_does(fault):
    before = traces()
    envs = manyenv.make(Scripted, on_error="restart", env_kwargs={"on_close": FAULTS[fault]})
    envs.close()
    assert not traces() - before


STUCK_TRAINER = """
import ctypes, os, subprocess, time
import manyenv
from support.envs import Scripted, only_in

def stall():
    print("stalling", flush=True)
    {sleep}({seconds})

envs = manyenv.make(Scripted, 2, num_workers=2, env_kwargs=only_in(0, 2, on_step=stall, reward=1.0))
envs.reset()
children = envs.call("evaluate", lambda: subprocess.Popen(["sleep", "1000"]).pid)
print(*envs.call("evaluate", os.getpid), *children, flush=True)
try:
    envs.step([0, 0])
except KeyboardInterrupt:
    envs.reset()
    print(envs.step([0, 0], [False, True])[1].tolist())
"""


def stuck_trainer(seconds, sleep="time.sleep"):
    trainer = subprocess.Popen(
        [sys.executable, "-c", STUCK_TRAINER.format(seconds=seconds, sleep=sleep)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    workers = list(map(int, trainer.stdout.readline().split()))
    assert trainer.stdout.readline() == "stalling\n"
    return trainer, workers


@pytest.mark.parametrize("sleep", ["time.sleep", "ctypes.PyDLL(None).sleep"])
def test_workers_and_their_children_end_when_the_trainer_is_killed(sleep):
    trainer, workers = stuck_trainer(1000, sleep)
    with trainer:
        trainer.kill()
    assert gone(workers, 8)


def test_ctrl_c_gives_one_interrupt_and_never_a_stale_result():
    trainer, workers = stuck_trainer(1)
    time.sleep(0.2)
    os.killpg(trainer.pid, signal.SIGINT)
    output, errors = trainer.communicate()
    assert (output.strip(), errors) == ("[0.0, 0.0]", "")
    assert gone(workers)
