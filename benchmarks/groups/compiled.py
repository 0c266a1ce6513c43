"""The inventory example, as a user's own `CompiledEnv`."""

import gymnasium
from contenders import example, started
from timing import Contender


def measure(results, arguments):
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
