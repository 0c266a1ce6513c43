"""Compiled CartPole, and the inventory example as a user's own compiled env."""

import gymnasium
from contenders import example, started
from timing import CORES, Contender

CARTPOLE = "CartPole-v1"


def measure(results, arguments):
    for n, target in (4096, 200), (64, 30):
        work = f"Compiled CartPole, {n} envs"
        field = {
            "manyenv": Contender("manyenv_by_id", CARTPOLE, n),
            "Gymnasium NumPy": Contender("gymnasium_numpy", CARTPOLE, n),
        }
        for threads in sorted({1, CORES}):
            field[f"EnvPool ({threads} threads)"] = Contender(
                "envpool", CARTPOLE, n, threads=threads
            )
        speeds = results.race(work, field)
        results.ratio(work, speeds, "EnvPool", "EnvPool", target)
        results.ratio(work, speeds, "Gymnasium's NumPy CartPole", "Gymnasium", 3 * (n == 4096))
    work = "The inventory example, 1024 envs"
    field = {
        "manyenv": Contender("groups.compiled.inventory", "Inventory", 1024, compiled=True),
        "SyncVectorEnv": Contender("groups.compiled.inventory", "Inventory", 1024, compiled=False),
    }
    results.ratio(work, results.race(work, field), "its Python form", "SyncVectorEnv", 150)


def inventory(name, n, compiled):
    import manyenv

    cls = example("inventory", name)
    if compiled:
        return started(manyenv.make(cls, n))
    limited = [lambda: gymnasium.wrappers.TimeLimit(cls(), cls.max_episode_steps)]
    return started(gymnasium.vector.SyncVectorEnv(limited * n))
