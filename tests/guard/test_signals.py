"""A call from a signal handler is right, or is refused."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from support.calls import CALLS
from support.envs import CompiledCounter, Counter
from support.manual import code_of

import manyenv


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, lambda *_: handler())
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(number, previous)


class Signalled(Counter):
    def step(self, action):
        signal.raise_signal(signal.SIGUSR1)
        return super().step(action)


@pytest.mark.parametrize("name", CALLS)
def test_a_handler_is_refused_in_mid_step_and_the_step_goes_on(make, name):
    envs, refusals = make(Signalled, 1, backend="inline", episode_stats=True), []
    envs.reset()
    snapshot = envs.snapshot()

    def handler():
        with pytest.raises(RuntimeError, match="set a flag in the handler") as refusal:
            CALLS[name](envs, snapshot)
        refusals.append(refusal)

    with handling(signal.SIGUSR1, handler):
        steps = [envs.step([1]) for _ in range(3)]
    assert len(refusals) == 3
    assert [step[1].item() for step in steps] == [11, 21, 31]
    assert steps[-1][4]["episode"]["r"].item() == 63


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_snapshots_at_any_moment_are_exact_or_refused(make, backend, env):
    envs, snapshots, refusals = make(env, 2, backend=backend, episode_stats=True), [], []
    envs.reset()
    envs.snapshot()

    def handler():
        try:
            snapshots.append(envs.snapshot())
        except RuntimeError as refusal:
            refusals.append(str(refusal))
        signal.setitimer(signal.ITIMER_PROF, 0.0005)

    with handling(signal.SIGPROF, handler):
        signal.setitimer(signal.ITIMER_PROF, 0.0005)
        while min(len(snapshots), len(refusals)) < 10:
            info = envs.step([1, 1])[4]
            assert "episode" not in info or info["episode"]["r"].tolist() == [63, 63]
            sum(range(1000))  # The trainer's own work, in which a snapshot can be had.
    assert all("To checkpoint on a signal" in refusal for refusal in refusals)
    for snapshot in snapshots:
        envs.restore(snapshot)
        (episode,) = [i["episode"] for *_, i in map(envs.step, [[1, 1]] * 4) if "episode" in i]
        assert (episode["l"].tolist(), episode["r"].tolist()) == ([3, 3], [63, 63])


def test_the_manuals_way_to_checkpoint_survives_preemptions(make, tmp_path):
    (code,) = code_of("recipes#Checkpoint on preemption", "python")
    # It runs until it is signalled, and shows each step.
    code = code.replace("range(1000)", "iter(int, 1)").replace(
        "        if stopping:",
        "        print(obs.tobytes().hex(), flush=True)\n        if stopping:",
    )
    shown = []
    for steps in (30, 70, 5):
        command = [sys.executable, "-c", code]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as run:
            shown += [run.stdout.readline() for _ in range(steps)]
            run.send_signal(signal.SIGTERM)
            shown += run.stdout.readlines()
        assert run.returncode == 0
    envs = make("CartPole-v1", 8)
    observations, _ = envs.reset(seed=0)
    for line in shown:
        observations, *_ = envs.step((observations[:, 2] > 0).astype(np.int64))
        assert line.strip() == observations.tobytes().hex()


def test_a_handlers_close_lets_the_step_finish(make):
    closed = []

    class Closing(Signalled):
        def close(self):
            closed.append(self.counts[1])

    envs = make(Closing, 2, backend="inline")
    envs.reset()
    with handling(signal.SIGUSR1, envs.close):
        assert envs.step([0, 1])[1].tolist() == [10, 11]
    assert (envs.closed, closed) == (True, [1, 1])
    with pytest.raises(RuntimeError, match="the pool is closed"):
        envs.step([0, 1])


def test_a_handler_may_close_and_exit_in_mid_step(run_script, backend, tmp_path):
    run_script(f"""
        import os, pathlib, signal, sys, time, gymnasium, manyenv
        trainer = os.getpid()

        class Slow(gymnasium.Wrapper):
            def step(self, action):
                os.kill(trainer, signal.SIGTERM)
                time.sleep(0.2)
                return super().step(action)

            def close(self):
                pathlib.Path("closed").touch()

        envs = manyenv.make("CartPole-v1", 1, wrappers=[Slow], backend={backend!r})
        signal.signal(signal.SIGTERM, lambda *_: (envs.close(), sys.exit(0)))
        envs.reset()
        envs.step([0])
        sys.exit(1)
    """)
    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize("name", ["step", "reset", "collect"])
def test_collect_fails_if_a_handler_moves_the_rows_between_its_steps(make, name):
    envs = make(Counter, 1, backend="inline")

    def policy(observations):
        signal.raise_signal(signal.SIGUSR1)
        return [0]

    with (
        handling(signal.SIGUSR1, lambda: CALLS[name](envs, None)),
        pytest.raises(RuntimeError, match="A handler should only set a flag"),
    ):
        manyenv.collect(envs, policy, 4)


def test_a_policy_may_look_ahead_if_it_puts_the_rows_back(make):
    envs = make(Counter, 1, backend="inline")

    def policy(observations, restores=True):
        here = envs.snapshot()
        ahead = envs.step([1])[1]
        if restores:
            envs.restore(here)
        return np.int64(ahead > 20) * envs.get_attr("length")[0] // 3

    assert manyenv.collect(envs, policy, 3).reward[:, 0].tolist() == [10, 21, 31]
    assert manyenv.evaluate(envs, policy, 1, progress=False).returns.tolist() == [62]
    envs.reset()
    with pytest.raises(RuntimeError, match="must restore the pool"):
        manyenv.collect(envs, lambda observations: policy(observations, restores=False), 1)


def test_a_snapshot_during_an_evaluation_holds_the_running_statistics(make):
    envs, snapshots = make("CartPole-v1", 2), []
    manyenv.normalize(envs)

    def policy(observations):
        snapshots.append(envs.snapshot())
        return [0, 0]

    manyenv.evaluate(envs, policy, 2, progress=False)
    assert envs.restore(snapshots[0]).shape == (2, 4)


@pytest.mark.parametrize("name", ["step", "reset", "restore", "snapshot"])
def test_an_interrupt_at_any_moment_leaves_the_pool_right_or_in_need_of_a_reset(run_script, name):
    """In a script, as it needs the real-time timer, which pytest-timeout has taken."""
    output = run_script(
        f"""
        import random, signal, gymnasium, manyenv
        from support.calls import CALLS
        from support.envs import CompiledCounter

        envs = manyenv.make(CompiledCounter, 1, backend="inline", episode_stats=True)
        envs.reset(), envs.step([0])
        snapshot, rng, outcomes = envs.snapshot(), random.Random(0), set()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(2e-5, 5e-4))
                while True:
                    CALLS[{name!r}](envs, snapshot)
            except KeyboardInterrupt as interrupt:
                kept = interrupt  # As a notebook keeps it.
            try:
                while "episode" not in (info := envs.step([0])[4]):
                    pass
                episode = info["episode"]
                outcomes.add((episode["r"].item(), episode["l"].item()))
            except gymnasium.error.ResetNeeded:
                envs.reset()
            envs.step([0])
        print(outcomes)
        """,
        PYTHONPATH=os.pathsep.join(sys.path),
    )
    assert output == "{(60.0, 3)}"
