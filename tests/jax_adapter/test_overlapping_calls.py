"""Signal handlers, second threads and forks, while a program runs."""

import time

import jax
import jax.numpy as jnp
import pytest
from support.envs import Counter
from support.intrusions import from_thread

import manyenv

LOOP = """
    import gc, os, signal, sys, threading
    import gymnasium, jax, numpy as np
    import manyenv

    def loop_of(sim, length):
        def turn(carry, _):
            state, ts = sim.step(carry[0], carry[1][:, 2] > 0)
            return (state, ts.obs), None

        return jax.jit(lambda seed: jax.lax.scan(turn, sim.init(seed), length=length)[0][1])
"""


def test_a_handler_inside_a_program_is_refused_and_harms_nothing(run_script):
    printed = run_script(
        LOOP
        + """
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    envs = manyenv.make(lambda: gymnasium.make("CartPole-v1"), 2, backend="inline")
    sim = manyenv.to_jax(envs)
    loop, answers = loop_of(sim, 3), set()
    expected = np.array(loop(0))

    def handler(*_):
        for call in envs.snapshot, envs.reset, lambda: envs.set_attr("gravity", 0.0):
            try:
                answers.add(type(call()))
            except RuntimeError as error:
                answers.add("set a flag" in str(error))

    def profile(frame, event, _):
        if frame.f_code.co_filename.startswith(manyenv.__path__[0]):
            signal.raise_signal(signal.SIGUSR1)

    signal.signal(signal.SIGUSR1, handler)
    sys.setprofile(profile)
    got = loop(0).block_until_ready()
    sys.setprofile(None)
    print(answers, (got == expected).all())
    """
    )
    assert printed == "{True} True"


class Slow(Counter):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


def test_a_move_on_the_pool_itself_never_lands_inside_a_program(make):
    envs = make(Slow, 1, backend="inline", env_kwargs={"length": 1000})
    sim = manyenv.to_jax(envs)

    @jax.jit
    def loop(seed):
        turn = lambda state, _: sim.step(state, jnp.zeros(1, int))  # noqa: E731
        return jax.lax.scan(turn, sim.init(seed)[0], length=50)[1].reward[:, 0]

    expected = loop(0).tolist()
    # JAX runs a program in the background if its arguments are not ready.
    big = jnp.ones((700, 700))
    pending = loop((big @ big)[0, 0].astype(int) * 0)
    assert "another thread may be running" in str(from_thread(lambda: envs.step([0])))
    assert envs.step([0])[1].item() == expected[-1] + 10
    assert pending.tolist() == expected


KINDS = pytest.mark.parametrize("batch_size", [None, 4096], ids=["pure", "outside"])


@KINDS
def test_closing_while_another_thread_is_in_a_program(run_script, batch_size):
    printed = run_script(
        LOOP
        + f"""
    sim = manyenv.to_jax(manyenv.make("CartPole-v1", 8192, batch_size={batch_size}, num_workers=2))
    loop, running, outcomes = loop_of(sim, 300), threading.Event(), set()
    expected = np.array(loop(0))

    def work():
        for _ in range(3):
            try:
                pending = loop(0)
                running.set()
                outcomes.add(bool((np.array(pending) == expected).all()))
            except (RuntimeError, ValueError) as error:
                outcomes.add("the pool is closed" in str(error))

    thread = threading.Thread(target=work)
    thread.start()
    running.wait()
    sim.close()
    gc.collect()
    thread.join()
    print(outcomes)
    """
    )
    assert printed == "{True}"


@KINDS
def test_the_script_ends_while_another_threads_program_runs(run_script, batch_size):
    printed = run_script(
        LOOP
        + f"""
    sim = manyenv.to_jax(manyenv.make("CartPole-v1", 8192, batch_size={batch_size}, num_workers=2))
    loop, pending = loop_of(sim, 8000), []
    thread = threading.Thread(target=lambda: pending.append(loop(0)))
    thread.start()
    thread.join()
    print(len(pending))
    """
    )
    assert printed == "1"


def test_a_forked_child_is_refused(run_script):
    printed = run_script(
        LOOP
        + """
    sims = [manyenv.to_jax(manyenv.make("CartPole-v1", 2, batch_size=size)) for size in (1, 2)]
    states = [sim.init(0)[0].block_until_ready() for sim in sims]
    if not os.fork():
        for sim, state in zip(sims, states):
            try:
                sim.step(state, np.zeros(2, int))
            except RuntimeError as error:
                print("'spawn'" in str(error), flush=True)
            sim.close()
        os._exit(0)
    os.wait()
    print(*(sim.step(s, np.zeros(2, int))[1].valid.all() for sim, s in zip(sims, states)))
    """
    )
    assert printed.split() == ["True"] * 4
