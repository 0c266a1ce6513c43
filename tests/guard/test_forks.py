"""A forked child steps its own copy of a pool, or is refused. The parent never notices."""

SCRIPT = """
import os, signal, sys, threading, time, warnings
import gymnasium, numpy as np, manyenv
warnings.simplefilter("ignore")

def python():
    return gymnasium.make("CartPole-v1")

def fork_and_step(envs, twin):
    actions = np.zeros_like(envs.action_space.sample())
    expected = twin.step(actions)[0]
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            print("own copy" if np.array_equal(envs.step(actions)[0], expected) else "wrong")
        except RuntimeError as refusal:
            print("refused" if "Make a new pool in this process" in str(refusal) else refusal)
        envs.close()
        sys.stdout.flush()
        # At a normal exit, multiprocessing itself would end the parent's children.
        (os._exit if "Async" in repr(envs) else sys.exit)(0)
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(envs.step(actions)[0], expected)

def pair(build):
    pools = build(), build()
    for envs in pools:
        envs.reset(seed=0)
    return pools

def check(*builds):
    for build in builds:
        envs, twin = pair(build)
        fork_and_step(envs, twin)
        envs.close(), twin.close()
"""


def test_each_backend(run_script):
    output = run_script(f"""{SCRIPT}
check(
    lambda: manyenv.make(python, 2, backend="inline"),
    lambda: manyenv.make("CartPole-v1", 2, num_workers=2),
    lambda: manyenv.make(gymnasium.vector.SyncVectorEnv([python] * 2)),
    lambda: manyenv.make(python, 2, backend="threads"),
    lambda: manyenv.make(python, 1, backend="processes"),
    lambda: manyenv.make("CartPole-v1", 2, batch_size=1, num_workers=2),
    lambda: manyenv.make(gymnasium.vector.AsyncVectorEnv([python] * 2)),
)
""")
    assert output.splitlines() == ["own copy"] * 3 + ["refused"] * 4


def test_libraries_with_threads_of_their_own(run_script):
    output = run_script(f"""{SCRIPT}
check(
    lambda: manyenv.make("Hopper-v5", 2, backend="inline"),
    lambda: manyenv.make("Hopper-v5", 2, num_workers=2),
    lambda: manyenv.make("manyenv/Pong-v5", 1),
)
""")
    assert output.splitlines() == ["own copy", "refused", "refused"]


def test_a_fork_while_another_thread_steps(run_script):
    output = run_script(f"""{SCRIPT}
begun, go = threading.Event(), threading.Event()

class Gated(gymnasium.Wrapper):
    def step(self, action):
        begun.set(), go.wait()
        return super().step(action)

envs = manyenv.make(python, 1, wrappers=[Gated], backend="inline")
envs.reset()
threading.Thread(target=envs.step, args=([0],)).start()
begun.wait()
if not os.fork():
    try:
        envs.snapshot()
    except RuntimeError as refusal:
        print(refusal, flush=True)
    os._exit(0)
os.wait()
go.set()
""")
    assert "another thread was in a call on it when the process forked" in output
