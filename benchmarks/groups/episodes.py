"""What episode seeds and kept reset options cost a compiled pool."""

from contenders import factory, started
from timing import Contender

ROWS, ROUNDS = 4096, 7
FEATURES = {
    "episode seeds": {"episode_seeds": True},
    "kept options": {"levels": 1},
    "kept options for each row": {"levels": ROWS},
}


def measure(results, arguments):
    for mode, compile in ("NextStep", False), ("SameStep", False), ("NextStep", True):
        common = {"mode": mode, "compile": compile}
        field = {
            name: Contender("groups.episodes.pool", "CartPole-v1", ROWS, **common, **settings)
            for name, settings in {**FEATURES, "bare pool": {}}.items()
        }
        work = f"CartPole{' under compile=True' * compile}, {ROWS} envs, {mode}"
        speeds = results.race(work, field, ROUNDS)
        for name in FEATURES:
            ratio = speeds[name] / speeds["bare pool"]
            results.at_least(f"{work}, {name}, against the bare pool", ratio, None)


def pool(env_id, n, mode, compile, episode_seeds=None, levels=0):
    import manyenv

    env = factory(env_id) if compile else env_id
    envs = manyenv.make(env, n, compile=compile, autoreset_mode=mode, episode_seeds=episode_seeds)
    if levels:
        envs.set_reset_options({"high": manyenv.PerEnv(0.05 + i % levels / 1e6 for i in range(n))})
    step, close = started(envs)
    # Resets with options are compiled once they have become frequent.
    for _ in range(50):
        step([0] * n)
    return step, close
