"""What a rebuilt env is given again, and restarts that meet masks, options and Ctrl-C."""

import logging
import os
import signal
import time

import gymnasium
import numpy as np
import pytest

import manyenv
from manyenv.executors.deadline import Deadline

INLINE = {"backend": "inline", "on_error": "restart", "autoreset_mode": "SameStep"}
PROCESSES = {"backend": "processes", "num_workers": 1, "on_error": "restart"}
GO, RAISE, DIE, END = range(4)


class Dial(gymnasium.Env):
    """Shows its gain, its task, and the steps of its episode. A task lasts until the next."""

    observation_space = gymnasium.spaces.Box(0, 99, (3,))
    action_space = gymnasium.spaces.Discrete(4)
    gain = task = 0
    on_reset = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.on_reset:
            self.on_reset()
        self.task = (options or {}).get("task", self.task)
        self.steps = 0
        return self.show(), {}

    def step(self, action):
        if action == RAISE:
            raise RuntimeError("snapped")
        if action == DIE:
            self.die()
        self.steps += 1
        return self.show(), 1.0, bool(action == END), False, {}

    def show(self):
        return np.array([self.gain, self.task, self.steps], np.float32)

    def die(self):
        time.sleep(0.05)  # So that the pool has time to send more.
        os.kill(os.getpid(), signal.SIGKILL)

    def pid(self):
        return os.getpid()


def test_a_row_that_rests_on_a_dying_worker_shows_no_stale_results(make):
    envs = make(Dial, 2, **PROCESSES)
    envs.reset()
    envs.step([GO, END])
    assert envs.step([DIE, GO], [True, False])[1].tolist() == [0, 0]
    envs.reset()
    envs.step([GO, END])
    os.kill(envs.call("pid")[0], signal.SIGKILL)
    _, rewards, terminated, *_ = envs.step([GO, GO], [True, False])
    assert (rewards.tolist(), terminated.tolist()) == ([0, 0], [False, False])


def test_resets_that_are_lost_together_keep_their_own_options(make):
    envs = make(Dial, 3, **PROCESSES)
    envs.reset()
    envs.send([DIE], [0])
    for row in 1, 2:
        envs.async_reset(options={"task": row}, mask=np.arange(3) == row)
    observations, *_, info = envs.recv()
    assert observations[info["env_id"].argsort(), 1].tolist() == [0, 1, 2]


def test_a_rebuilt_env_gets_the_last_options_of_its_row(make):
    envs = make(Dial, 2, **INLINE)
    envs.reset(options={"task": 1})
    envs.reset(options={"task": 2}, mask=[False, True])
    assert envs.step([RAISE, RAISE])[0][:, 1].tolist() == [1, 2]


def test_an_attribute_that_reset_creates_is_not_shadowed_by_a_wrapper(make):
    envs = make(Dial, 1, max_episode_steps=50, **INLINE)
    envs.reset()
    envs.set_attr("steps", 20)
    envs.step([RAISE])
    assert envs.get_attr("steps") == (0,)
    envs.set_attr("steps", 30)
    assert envs.step([GO])[0][0, 2] == 31


@pytest.mark.parametrize("backend", ["inline", "threads"])
def test_what_a_failed_set_attr_did_set_is_set_again(make, backend):
    class Picky(Dial):
        def __setattr__(self, name, value):
            if name == "gain" and value < 0:
                raise ValueError("negative")
            super().__setattr__(name, value)

    envs = make(Picky, 4, num_workers=2, **INLINE | {"backend": backend})
    envs.reset()
    with pytest.raises(manyenv.EnvError, match="negative"):
        envs.set_attr("gain", [1, 2, 3, -1])
    assert envs.get_attr("gain") == (1, 2, 3, 0)
    assert envs.step([RAISE] * 4)[0][:, 0].tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("source", ["restart", "raise", "not plain"])
def test_a_restored_row_is_rebuilt_with_the_snapshots_attributes(make, source, tmp_path):
    first = make(Dial, 3, **INLINE | {"on_error": "raise" if source == "raise" else "restart"})
    first.set_attr("gain", 5, env_ids=[0])
    first.reset(seed=0, options={"task": 3})
    first.set_attr("gain", 6, env_ids=[1])
    if source == "not plain":
        first.set_attr("extra", range(3))
    first.snapshot().save(tmp_path / "file")
    snapshot = manyenv.Snapshot.load(tmp_path / "file", allow_pickle=source == "not plain")
    envs = make(Dial, 4, **INLINE)
    envs.set_attr("gain", 9)
    envs.reset(options={"task": 8})
    envs.restore(snapshot, env_ids=[2, 1, 0])
    assert envs.step([RAISE] * 4)[0].tolist() == [[0, 3, 0], [6, 3, 0], [5, 3, 0], [9, 8, 0]]
    envs.set_attr("gain", 7, env_ids=[1])
    envs.restore(envs.snapshot([1]), env_ids=[3])
    assert envs.step([RAISE] * 4)[0].tolist() == [[0, 3, 0], [7, 3, 0], [5, 3, 0], [7, 3, 0]]


def test_ctrl_c_while_a_restart_is_logged_does_not_lose_the_restart(make):
    class Interrupting(logging.Handler):
        def emit(self, record):
            logging.getLogger("manyenv").removeHandler(self)
            raise KeyboardInterrupt

    envs = make(Dial, 2, **PROCESSES)
    envs.reset()
    logging.getLogger("manyenv").addHandler(Interrupting())
    with pytest.raises(KeyboardInterrupt):
        envs.step([DIE, GO])
    envs.reset()
    assert envs.step([GO, GO])[4]["valid"].all()


def test_ctrl_c_in_a_restart_during_a_call_keeps_the_last_good_observation(make, tmp_path):
    trainer, flag = os.getpid(), tmp_path / "armed"

    def interrupt():
        if flag.exists():
            flag.unlink()
            time.sleep(0.1)
            os.kill(trainer, signal.SIGINT)
            time.sleep(0.2)

    envs = make(Dial, 1, **PROCESSES)
    envs.set_attr("on_reset", interrupt)
    envs.reset()
    envs.step([GO])
    flag.touch()
    with pytest.raises(KeyboardInterrupt):
        envs.call("die")
    observations, *_, info = envs.step([GO])
    assert (info["restarted"][0], observations[0, 2]) == (True, 1)


def test_a_call_is_not_blamed_for_a_step_in_flight(make):
    envs = make(Dial, 1, **PROCESSES)
    envs.set_attr("gain", 4)
    envs.reset()
    envs.send([DIE])
    assert envs.get_attr("gain") == (4,)
    assert envs.recv()[4]["restarted"].all()


def test_idle_time_does_not_count_towards_a_deadline():
    deadline = Deadline(0.001)
    assert not deadline.has_passed(0, "same", False)
    time.sleep(0.005)
    deadline.forget(0)
    assert not deadline.has_passed(0, "same", False)
    time.sleep(0.005)
    assert deadline.has_passed(0, "same", False)
