"""Threads that share a step."""

import itertools
import threading

import numpy as np
import pytest
import torch
from support.compare import assert_same
from support.envs import Blank

import manyenv
from manyenv.compiler.threads import words
from manyenv.compiler.threads.pool import ThreadPool


class Heavy(Blank):
    turns: int = 20_000

    def advance(self, action):
        for _ in range(self.turns):
            self.x += self.np_random.random()
        return 1 / (2 - action), False


def helpers():
    return {thread for thread in threading.enumerate() if thread.name == "manyenv-kernel"}


def play(envs, steps):
    envs.reset(seed=0)
    return [envs.step(np.ones(envs.num_envs, int))[:4] for _ in range(steps)]


# Steps that are always shared, and ones so short that sharing is tried and dropped by turns.
@pytest.mark.parametrize(("rows", "turns", "steps"), [(21, 50_000, 12), (333, 100, 1500)])
@pytest.mark.parametrize("threads", [2, 5])
def test_shared_steps_give_the_same_results(make, rows, turns, steps, threads):
    before, kwargs = helpers(), {"turns": turns}
    envs = make(Heavy, rows, num_workers=threads, env_kwargs=kwargs)
    reference = make(Heavy, rows, backend="inline", env_kwargs=kwargs)
    assert_same(play(envs, steps), play(reference, steps))
    assert len(helpers() - before) == threads - 1
    envs.close()
    assert helpers() <= before


def test_a_fault_is_reported_whichever_thread_met_it(make):
    envs = make(Heavy, 64, num_workers=3)
    for failing in [63], [40, 5, 63], [22, 21], [0, 33]:
        play(envs, 10)
        actions = np.zeros(64, int)
        actions[failing] = 2
        with pytest.raises(manyenv.EnvError, match=rf"env {min(failing)} .*ZeroDivisionError"):
            envs.step(actions)


def test_a_fork_steps_alone_and_leaves_the_parent_its_threads(run_script):
    output = run_script("""
        import os, threading, numpy as np, manyenv
        envs = manyenv.make("Acrobot-v1", 20_000, num_workers=2)
        envs.reset(seed=0)
        def play():
            return [envs.step(np.ones(20_000, int))[0].sum() for _ in range(20)][-1]
        play()
        assert any(thread.name == "manyenv-kernel" for thread in threading.enumerate())
        if child := os.fork():
            os.waitpid(child, 0)
        print(play(), flush=True)
        envs.close()
    """)
    in_child, in_parent = output.splitlines()
    assert in_child == in_parent


def test_helpers_round_as_the_caller_does(make):
    class Tiny(Heavy):
        small: float = 1e-300

        def advance(self, action):
            for _ in range(self.turns):
                self.x += self.np_random.random()
            return self.small * 1e-10, False

    envs = make(Tiny, 64, num_workers=3)
    assert play(envs, 20)[-1][1].view(np.int64).all()
    assert torch.set_flush_denormal(True)
    try:
        flushed = [rewards.view(np.int64) for _, rewards, *_ in play(envs, 20)]
    finally:
        torch.set_flush_denormal(False)
    assert not np.any(flushed)


def test_a_pool_can_be_collected_under_the_lock_that_its_threads_need_to_end(run_script):
    output = run_script("""
        import gc, threading, numpy as np, manyenv
        cycle = [manyenv.make("Acrobot-v1", 20_000, num_workers=2)]
        cycle.append(cycle)
        cycle[0].reset()
        for _ in range(20):
            cycle[0].step(np.ones(20_000, int))
        print(threading.active_count())
        with threading._active_limbo_lock:  # As `threading.enumerate()` holds it.
            del cycle
            gc.collect()
    """)
    assert output == "2"


@pytest.mark.parametrize("rows", [1500, 4096, 5000])
def test_uneven_shares_leave_every_row_stepped_once(rows, monkeypatch):
    timings, new_timing = [], ThreadPool.timing

    def timing(pool, *functions):
        timings.append(new_timing(pool, *functions))
        return timings[-1]

    monkeypatch.setattr(ThreadPool, "timing", timing)
    actions = np.random.default_rng(rows).integers(2, size=rows)
    with (
        manyenv.make("CartPole-v1", rows, num_workers=2) as shared,
        manyenv.make("CartPole-v1", rows, num_workers=1) as alone,
    ):
        shared.reset(seed=0)
        alone.reset(seed=0)
        for cost, shift in itertools.product([20_000, 40_000, 70_000], [-9, -1, 1, 9] * 2):
            for each in timings:
                each[[words.TIMING_COST, words.TIMING_SHIFT]] = cost, shift
                each[[words.TIMING_ALONE, words.TIMING_STEPS]] = 0
                each[words.TIMING_ENDED] = 2**62  # As if steps came closely.
            np.testing.assert_array_equal(shared.step(actions)[0], alone.step(actions)[0])
