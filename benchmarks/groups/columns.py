"""Gymnasium's own classic control, unchanged, under `compile=True` with and without `fast_math`."""

import gymnasium
from contenders import started
from timing import CORES, Contender

ROWS = 4096
# Each id, whether it is under the wrappers of `gymnasium.make`, and its target against EnvPool.
CASES = (
    ("CartPole-v1", False, 100),
    ("CartPole-v1", True, 0),
    ("Pendulum-v1", True, 0),
    ("MountainCar-v0", True, 0),
)


def measure(results, arguments):
    for name, wrapped, target in CASES:
        work = f"Gymnasium's {name}, {'wrapped' if wrapped else 'its class alone'}, {ROWS} envs"
        field = {
            label: Contender("groups.columns.compiled", name, ROWS, wrapped=wrapped, fast=fast)
            for label, fast in (("manyenv", True), ("without fast_math", False))
        }
        for threads in sorted({1, CORES}):
            field[f"EnvPool ({threads} threads)"] = Contender(
                "envpool", name, ROWS, threads=threads
            )
        speeds = results.race(work, field, rounds=7)
        results.ratio(f"{work}, with fast_math", speeds, "EnvPool", "EnvPool", target)


def compiled(name, n, wrapped, fast):
    import manyenv

    cls = type(gymnasium.make(name).unwrapped)
    env = (lambda: gymnasium.make(name)) if wrapped else cls
    return started(manyenv.make(env, n, compile=True, fast_math=fast))
