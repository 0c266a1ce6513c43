"""Gymnasium's own classic control, unchanged, under `compile=True` with and without `fast_math`."""

import gymnasium
from contenders import started
from timing import CORES, Contender

ROWS = 4096
BUILDER = "groups.columns.compiled"


def measure(results, arguments):
    name = "CartPole-v1"
    field = {
        "manyenv": Contender(BUILDER, name, ROWS, wrapped=False),
        "without fast_math": Contender(BUILDER, name, ROWS, wrapped=False, fast=False),
        "under gymnasium.make's wrappers": Contender(BUILDER, name, ROWS),
    }
    _race(results, "Gymnasium's CartPole class", name, field, {1, CORES}, 100)
    name = "Pendulum-v1"
    _race(
        results,
        f"Gymnasium's {name}",
        name,
        {"manyenv": Contender(BUILDER, name, ROWS)},
        {CORES},
        0,
    )


def _race(results, title, name, field, thread_counts, target):
    work = f"{title} with fast_math, {ROWS} envs"
    for threads in sorted(thread_counts):
        field[f"EnvPool ({threads} threads)"] = Contender("envpool", name, ROWS, threads=threads)
    results.ratio(work, results.race(work, field, rounds=7), "EnvPool", "EnvPool", target)


def compiled(name, n, wrapped=True, fast=True):
    import manyenv

    cls = type(gymnasium.make(name).unwrapped)
    env = (lambda: gymnasium.make(name)) if wrapped else cls
    return started(manyenv.make(env, n, compile=True, fast_math=fast))
