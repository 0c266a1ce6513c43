"""Four MuJoCo tasks."""

from timing import CORES, Contender

TASKS = ("HalfCheetah-v5", "Hopper-v5", "Ant-v5", "Humanoid-v5")


def measure(results, arguments):
    for env_id in TASKS:
        for n in 16, 64:
            work = f"{env_id}, {n} envs"
            field = {"manyenv": Contender("manyenv_by_id", env_id, n)}
            for threads in sorted({1, CORES, 2 * CORES}):
                field[f"EnvPool ({threads} threads)"] = Contender(
                    "envpool", env_id, n, threads=threads
                )
            results.ratio(work, results.race(work, field), "EnvPool", "EnvPool", 1.1)
