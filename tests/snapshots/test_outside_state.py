"""State that a snapshot would lack is found by a trial on a copy, and only once one is wanted."""

import ctypes
import os
import socket
import threading

import numpy as np
import pytest
from support.compare import assert_same
from support.snapshots import Drift, Drifts, OwnDrift, assert_resumes, future, under_way

import manyenv
from manyenv.frontend import snapshot_check
from manyenv.state import code, pickles

STEPS = 0


class InC(Drift):
    def step(self, action):
        return super().step(ctypes.CDLL(None).rand() % 7)


class InModule(Drift):
    def step(self, action):
        global STEPS
        STEPS += 1
        return super().step(STEPS)


class OnClass(Drift):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            OnClass.level = seed
        return super().reset(seed=seed)

    def step(self, action):
        return super().step(self.level)


class FromEntropy(Drift):
    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng(seed)
        return super().reset()


class Forgetful(OwnDrift):
    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(self.steps)


class ForgetfulBatch(Drifts):
    def get_state(self):
        return {"x": self.x}

    def set_state(self, state):
        self.x = state["x"]


class Dies(OwnDrift):
    def set_state(self, state):
        os._exit(3)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (InC, "the restored env gave other observations"),
        (InModule, r"InModule.step\(\) sets the global variable STEPS"),
        (OnClass, "a new env that was given the snapshot gave other observations"),
        (FromEntropy, "gave other observations"),
        (Forgetful, r"outside what get_state\(\) returns"),
        (ForgetfulBatch, r"outside what get_state\(\) returns"),
        (Dies, "the restored env crashed"),
    ],
)
def test_state_that_a_snapshot_would_lack_is_refused(make, env, message):
    envs = under_way(make(env, 2, backend="inline"))
    with pytest.raises(ValueError, match=f"{env.__name__} cannot be saved exactly.*{message}"):
        envs.snapshot()
    assert "snapshot" not in envs.capabilities
    assert len(future(envs)) == 12


def test_make_and_restore_refuse_it_too(make, backend):
    class Switched(InModule):
        def __init__(self, outside=False):
            self.pace, self.outside = 1.0, outside

        def step(self, action):
            return (InModule if self.outside else Drift).step(self, action)

    settings = {"backend": backend, "num_workers": 2}
    mixed = {"env_kwargs": {"outside": manyenv.PerEnv([False, False, False, True])}, **settings}
    snapshot = under_way(make(Switched, 4, backend="inline")).snapshot()
    with pytest.raises(ValueError, match="Switched cannot be saved exactly"):
        make(Switched, 4, require=["snapshot"], **mixed)
    with pytest.raises(ValueError, match="Switched cannot be saved exactly"):
        make(Switched, 4, **mixed).restore(snapshot)


def test_state_in_a_file_is_refused_and_the_live_file_is_left_alone(make, tmp_path):
    file = tmp_path / "steps"

    class InFile(Drift):
        def reset(self, **arguments):
            file.write_text("")
            return super().reset(**arguments)

        def step(self, action):
            with open(file, "a") as steps:
                steps.write(".")
            return super().step(len(file.read_text()))

    envs = under_way(make(InFile, backend="inline"))
    before = file.read_text(), file.stat().st_mtime_ns
    assert "snapshot" not in envs.capabilities
    assert (file.read_text(), file.stat().st_mtime_ns) == before


def test_an_env_that_only_logs_is_saved_and_the_trial_leaves_no_trace(make, tmp_path, capfd):
    class Logs(Drift):
        def step(self, action):
            print("stepping")
            with open(tmp_path / "log", "a") as log:
                log.write(".")
            return super().step(action)

    envs = make(Logs, backend="inline", require=["snapshot"])
    assert (list(tmp_path.iterdir()), capfd.readouterr().out) == ([], "")
    assert_resumes(under_way(envs))


def test_the_trial_does_not_reach_the_live_env_s_server(make):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()

        class Remote(Drift):
            def step(self, action):
                socket.create_connection(address).close()
                return super().step(action)

        with pytest.raises(ValueError, match="talks to another process through a socket"):
            make(Remote, backend="inline", require=["snapshot"])
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_an_env_that_raises_at_illegal_actions_is_still_tried(make):
    class Strict(InC):
        def step(self, action):
            assert action == 0
            return super().step(action)

    assert "snapshot" not in make(Strict, backend="inline").capabilities


def test_a_recipe_that_cannot_be_pickled_is_judged_by_its_code(make):
    lock = threading.Lock()
    assert_resumes(under_way(make(lambda: lock and Drift(), backend="inline")))
    with pytest.raises(ValueError, match="sets the global variable STEPS, and no trial"):
        make(lambda: lock and InModule(), backend="inline").snapshot()


@pytest.mark.filterwarnings("ignore:.*clashes with another key")
@pytest.mark.parametrize("env", [Drift, Drifts])
def test_a_pool_that_never_asks_does_no_work_for_snapshots(make, monkeypatch, env):
    def forbidden(*arguments, **keywords):
        pytest.fail("the env was looked into")

    monkeypatch.setattr(code, "functions_behind", forbidden)
    monkeypatch.setattr(pickles, "try_out", forbidden)
    monkeypatch.setattr(snapshot_check.SnapshotCheck, "__call__", forbidden)
    envs, twin = (
        make(type("New", (env,), {}), 2, backend="inline", episode_stats=True) for _ in "12"
    )
    assert_same(future(under_way(envs)), future(under_way(twin)))
    manyenv.evaluate(envs, lambda observations: [0, 0], 2)
    manyenv.collect(twin, lambda observations: [0, 0], 2)
    manyenv.to_poll(twin).poll()
    under_way(make(envs))
