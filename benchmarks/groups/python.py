"""Unchanged Python envs."""

from timing import CORES, Contender

CARTPOLE = "CartPole-v1"
GYMNASIUM = ("SyncVectorEnv", "AsyncVectorEnv")


def _python_field(env_id, n, **settings):
    return {
        "manyenv": Contender("manyenv_by_factory", env_id, n, **settings),
        "SyncVectorEnv": Contender("gymnasium_sync", env_id, n, **settings),
        "AsyncVectorEnv": Contender("gymnasium_async", env_id, n, **settings),
    }


def measure(results, arguments):
    for env_id, n in (CARTPOLE, 64), ("Acrobot-v1", 64), ("LunarLander-v3", 32):
        work = f"Python {env_id.partition('-')[0]}, {n} envs"
        field = _python_field(env_id, n)
        field["ceiling"] = Contender("plain_loop", env_id, n // CORES, copies=CORES)
        field["slowest core's pace"] = Contender(
            "plain_loop", env_id, n // CORES, copies=CORES, pace=min
        )
        with_puffer = arguments.puffer_python and n == 64
        for workers in sorted({0, 1, CORES, 2 * CORES}) if with_puffer else ():
            settings = {"python": arguments.puffer_python, "workers": workers}
            field[f"PufferLib ({workers} workers)"] = Contender("pufferlib", env_id, n, **settings)
        speeds = results.race(work, field)
        results.ratio(work, speeds, "Gymnasium", GYMNASIUM, 1.6)
        if with_puffer:
            results.ratio(work, speeds, "PufferLib", "PufferLib", 1.3)
        results.ratio(work, speeds, "the ceiling", "ceiling", 0.9 * (env_id != CARTPOLE))
        results.ratio(work, speeds, "the slowest core's pace", "slowest", None)
    for work, field in (
        ("Python CartPole, 8 envs", _python_field(CARTPOLE, 8)),
        ("Python CartPole, 64 envs, torch policy", _python_field(CARTPOLE, 64, policy=True)),
    ):
        results.ratio(work, results.race(work, field), "Gymnasium", GYMNASIUM, 0.95)
