"""Logs, warnings and prints arrive as they would in one process."""

import logging
import os
import time
import warnings

import pytest
from support.envs import Scripted
from support.faults import await_exit, eventually

import manyenv
from manyenv.executors.processes.output import sender

SCRIPT = """
    import contextlib, io, logging, sys, warnings
    import gymnasium, manyenv

    class Odd(UserWarning): pass

    class Talker(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)
        def __init__(self):
            logging.basicConfig(format="too late %(message)s")
            logging.info("built")
        def reset(self, *, seed=None, options=None):
            print("reset", end=" ")
            return 0, {}
        def step(self, action):
            log = logging.getLogger("sim.engine")
            log.debug("debug %d", action)
            log.info("info", extra={"lock": sys.stdin})
            warnings.warn("odd", Odd)
            warnings.warn("old", DeprecationWarning)
            print("stepped")
            return 0, 0.0, False, False, {}
        def close(self):
            try:
                1 / 0
            except ZeroDivisionError:
                logging.exception("closing")

    logging.basicConfig(level="INFO", stream=sys.stdout, format="%(name)s %(lineno)d %(message)s")
    warnings.showwarning = lambda text, kind, *_: print(text, kind.__name__, kind is Odd)
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    envs = manyenv.make(Talker, 1, backend=BACKEND)
    print("made")
    envs.reset()
    envs.step([0]), envs.step([0])
    logging.getLogger("sim").setLevel("DEBUG")
    envs.step([1])
    with contextlib.redirect_stdout(io.StringIO()) as caught:
        envs.send([0]), envs.recv()
    print(repr(caught.getvalue()))
    warnings.simplefilter("error", Odd)
    try:
        envs.step([0])
    except manyenv.EnvError as error:
        print(str(error).splitlines()[0])
    envs.close()
    print("end")
"""


def test_a_script_says_the_same_as_with_inline_envs(run_script):
    inline, apart = (
        run_script(SCRIPT.replace("BACKEND", repr(b))) for b in ("inline", "processes")
    )
    assert apart == inline
    for part in "built", "debug 1", "Odd True", "failed in step(): Odd", "ZeroDivisionError":
        assert inline.count(part) == 1


def test_a_first_ready_row_never_overtakes_what_its_env_printed(run_script):
    output = run_script(
        """
        import contextlib, io, gymnasium, manyenv
        class Talker(gymnasium.Env):
            observation_space = action_space = gymnasium.spaces.Discrete(2)
            def reset(self, *, seed=None, options=None):
                return 0, {}
            def step(self, action):
                print("stepped")
                return 0, 0.0, False, False, {}
        with manyenv.make(Talker, 1, backend="processes") as envs:
            envs.reset()
            late = 0
            for _ in range(2000):
                # A new stream means new settings, whose answer wakes the pool early.
                with contextlib.redirect_stdout(io.StringIO()) as caught:
                    envs.send([0]), envs.recv()
                late += caught.getvalue() != "stepped\\n"
        print(late)
        """
    )
    assert output == "0"


def test_python_u_holds_in_workers(run_script):
    output = run_script(
        """
        import os, gymnasium, manyenv
        def build():
            print("last words", end="")
            os._exit(1)
        try:
            manyenv.make(build, 1)
        except manyenv.EnvError:
            pass
        """,
        PYTHONUNBUFFERED="1",
    )
    assert output == "last words"


def test_a_warning_is_shown_once_for_all_workers_and_own_handlers_run_once(make, tmp_path, caplog):
    def build():
        logging.getLogger("own").addHandler(logging.FileHandler(tmp_path / "log"))
        return Scripted(on_step=lambda: warnings.warn("careful", stacklevel=1))

    envs = make(build, 2, num_workers=2)
    envs.reset()
    with warnings.catch_warnings(record=True, action="default") as shown:
        envs.step([0, 0]), envs.step([0, 0])
    assert [str(warning.message) for warning in shown] == ["careful"]
    build()
    envs.call("evaluate", lambda: logging.getLogger("own").error("once"), env_ids=[0])
    logging.getLogger("own").handlers.pop().close()
    assert (tmp_path / "log").read_text() == "once\n"
    assert caplog.messages == ["once"]


def test_an_env_that_prints_for_ever_still_times_out(make):
    def chatter():
        while True:
            print("waiting")
            time.sleep(0.002)

    with pytest.raises(manyenv.EnvError, match="passed the timeout"):
        make(Scripted, timeout=1, env_kwargs={"on_reset": chatter}).reset()


def slow_down(caplog, monkeypatch, seconds):
    emit = caplog.handler.emit
    monkeypatch.setattr(caplog.handler, "emit", lambda record: (time.sleep(seconds), emit(record)))


def test_the_time_that_its_output_takes_to_deliver_is_not_the_envs(make, caplog, monkeypatch):
    def speak():
        for _ in range(20):
            logging.getLogger("sim").error("." * 200_000)

    envs = make(Scripted, timeout=1, env_kwargs={"on_reset": speak})
    slow_down(caplog, monkeypatch, 0.1)
    envs.reset()
    assert len(caplog.messages) == 20
    caplog.clear()


def test_output_that_the_pool_does_not_read_is_bounded(make, caplog, tmp_path):
    def flood():
        sender._MOST_UNREAD_BYTES = 2**20
        for line in range(100):
            logging.getLogger("sim").error("%d %s", line, "." * 100_000)
        (tmp_path / "done").touch()

    envs = make(Scripted, env_kwargs={"on_step": flood})
    envs.reset()
    envs.send([0])
    assert eventually((tmp_path / "done").exists)
    envs.recv()
    *kept, notice = caplog.messages
    assert [int(message.split()[0]) for message in kept] == list(range(len(kept)))
    assert 10 <= len(kept) < 50
    assert "are dropped" in notice
    caplog.clear()
    envs.call("evaluate", lambda: logging.getLogger("sim").error("heard again"))
    assert caplog.messages == ["heard again"]


@pytest.mark.parametrize("use", ["recv", "get_attr"])
def test_what_an_env_logged_before_it_crashed_is_not_lost(make, caplog, monkeypatch, use):
    def complain_and_crash():
        for line in range(30):  # No more than the socket holds.
            logging.getLogger("sim").error("%d %s", line, "." * 1000)
        os._exit(1)

    envs = make(Scripted, env_kwargs={"on_step": complain_and_crash})
    envs.reset()
    (worker,) = envs.call("evaluate", os.getpid)
    slow_down(caplog, monkeypatch, 0.01)
    envs.send([0])
    await_exit(worker)
    time.sleep(0.2)  # A learner's turn, after which the pool looks for dead workers at once.
    with pytest.raises(manyenv.EnvError, match="exited with code 1"):
        envs.recv() if use == "recv" else envs.get_attr("result")
    assert [int(message.split()[0]) for message in caplog.messages] == list(range(30))


def test_odd_uses_of_logging_and_warnings_do_not_fail_the_env(make, caplog):
    def speak():
        loop = []
        loop.append(loop)
        logging.getLogger("sim").error("odd", extra={"loop": loop, "number": 3})
        warnings.showwarning("shown", UserWarning, filename="sim.py", lineno=1, file=None)

    envs = make(Scripted, env_kwargs={"on_reset": speak})
    with pytest.warns(UserWarning, match="shown"):
        envs.reset()
    assert [(record.message, record.number) for record in caplog.records] == [("odd", 3)]
