"""A program that exits, or makes pools from several threads, gets no crash and loses no signal."""

import functools
import signal
import sys

import pytest
from support.faults import ENDS_UNDER_A_STEP
from support.snapshots import Drift, Drifts

import manyenv


class Preempted(Exception):
    pass


def exits(number, frame):
    sys.exit(7)


def exits_once(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    sys.exit(7)


def exits_without_arguments(code, number, frame):
    del number, frame
    sys.exit(code)


def raises(number, frame):
    raise Preempted


@pytest.fixture
def handle():
    before = {number: signal.getsignal(number) for number in (signal.SIGUSR1, signal.SIGALRM)}
    yield signal.signal
    for number, handler in before.items():
        signal.signal(number, handler)


def signalled(base, method, number=signal.SIGUSR1):
    def interrupted(self, *arguments, **keywords):
        signal.raise_signal(number)

    return type("Signalled", (base,), {method: interrupted})


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (exits, SystemExit),
        (exits_once, SystemExit),
        (functools.partial(exits_without_arguments, 7), SystemExit),
        (raises, Preempted),
    ],
)
@pytest.mark.parametrize(
    ("base", "method"),
    [(Drift, "__init__"), (Drift, "reset"), (Drift, "step"), (Drift, "render"), (Drifts, "step")],
)
@pytest.mark.parametrize("on_error", ["raise", "restart"])
def test_what_a_handler_raises_is_no_fault_of_the_env(
    make, handle, handler, expected, base, method, on_error
):
    def train():
        envs = make(signalled(base, method), 2, backend="inline", on_error=on_error)
        envs.reset(seed=0)
        envs.step([0, 0])
        envs.render()

    handle(signal.SIGUSR1, handler)
    with pytest.raises(expected):
        train()


def test_a_watchdog_s_error_and_an_env_s_own_exit_are_faults(make, handle):
    class Quits(Drift):
        def step(self, action):
            sys.exit(7)

    handle(signal.SIGALRM, raises)
    handle(signal.SIGUSR1, exits)
    for env in signalled(Drift, "step", signal.SIGALRM), Quits:
        envs = make(env, backend="inline", on_error="restart")
        envs.reset(seed=0)
        assert envs.step([0])[4]["restarted"].all()


def test_a_handler_in_a_worker_is_the_env_s_own(make):
    class Guarded(signalled(Drift, "step")):
        def __init__(self):
            signal.signal(signal.SIGUSR1, exits)

    envs = make(Guarded, backend="processes")
    envs.reset(seed=0)
    with pytest.raises(manyenv.EnvError, match="SystemExit"):
        envs.step([0])


def test_threads_that_each_make_a_pool_at_once(run_script):
    script = """
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        import manyenv

        sys.setswitchinterval(1e-5)
        together = threading.Barrier(4)

        def play(_):
            together.wait()
            with manyenv.make("CartPole-v1", 64) as envs:
                envs.reset(seed=0)
                together.wait(60)
                return [envs.step([1] * 64)[0].tobytes() for _ in range(200)][-1]

        with ThreadPoolExecutor(4) as threads:
            print(len(set(threads.map(play, range(4)))))
    """
    # The first run may compile, and the second only links.
    assert run_script(script) == run_script(script) == "1"


@pytest.mark.parametrize("closes", ["", "yes"])
def test_a_script_ends_while_a_thread_steps_compiled_envs(run_script, closes):
    assert run_script(ENDS_UNDER_A_STEP, POOL="CartPole-v1 500000", CLOSES=closes) == "ended"
