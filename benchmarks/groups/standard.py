"""Classic control and toy text, against EnvPool's versions of the same envs."""

import statistics

import gymnasium
from timing import CORES, Contender

# Our id and EnvPool's. Without rain, the two versions of Taxi are the same.
IDS = {
    name: name
    for name in (
        "CartPole-v1",
        "Pendulum-v1",
        "Acrobot-v1",
        "MountainCar-v0",
        "MountainCarContinuous-v0",
        "FrozenLake-v1",
        "FrozenLake8x8-v1",
        "CliffWalking-v1",
        "CliffWalkingSlippery-v1",
        "Blackjack-v1",
    )
} | {"Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3": "Taxi-v3"}
# There are 22 races, so each but CartPole's gets this share of the rounds.
SHARE = 0.4


def envpool(env_id, n, threads):
    import contenders

    return contenders.envpool(IDS[env_id], n, threads)


def measure(results, arguments):
    rounds = max(min(arguments.rounds, 5), int(arguments.rounds * SHARE))
    for n, target, cartpole_target in (4096, 10, 200), (64, 4, 30):
        ratios = []
        for env_id in IDS:
            work = f"{env_id}, {n} envs"
            field = {"manyenv": Contender("manyenv_by_id", env_id, n)}
            for threads in sorted({1, CORES}):
                field[f"EnvPool ({threads} threads)"] = Contender(
                    "groups.standard.envpool", env_id, n, threads=threads
                )
            if env_id != "CartPole-v1":
                speeds = results.race(work, field, rounds)
                ratios.append(results.ratio(work, speeds, "EnvPool", "EnvPool", target))
                continue
            field["Gymnasium NumPy"] = Contender("gymnasium_numpy", env_id, n)
            speeds = results.race(work, field)
            ratios.append(results.ratio(work, speeds, "EnvPool", "EnvPool", cartpole_target))
            results.ratio(work, speeds, "Gymnasium's NumPy CartPole", "Gymnasium", 3 * (n == 4096))
        mean = statistics.geometric_mean(ratios)
        work = f"Classic control and toy text, {n} envs, against EnvPool: geometric mean"
        results.at_least(work, mean, 130 * (n == 4096))
