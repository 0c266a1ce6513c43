"""Compiled CartPole."""

from timing import CORES, Contender

CARTPOLE = "CartPole-v1"


def measure(results, arguments):
    for n, target in (4096, 50), (64, 12):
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
