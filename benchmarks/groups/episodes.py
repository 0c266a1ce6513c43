"""What episode seeds and kept reset options cost a compiled pool."""

from contenders import started
from timing import Contender

ROWS, ROUNDS = 4096, 7
FEATURES = {
    "episode seeds": {"episode_seeds": True},
    "kept options": {"levels": 1},
    "8 levels of kept options": {"levels": 8},
    "kept options for each row": {"levels": ROWS},
}


def measure(results, arguments):
    for mode in ("NextStep", "SameStep"):
        field = {
            name: Contender("groups.episodes.pool", "CartPole-v1", ROWS, mode=mode, **settings)
            for name, settings in {**FEATURES, "bare pool": {}}.items()
        }
        work = f"CartPole, {ROWS} envs, {mode}"
        speeds = results.race(work, field, ROUNDS)
        for name in FEATURES:
            ratio = speeds[name] / speeds["bare pool"]
            results.at_least(f"{work}, {name}, against the bare pool", ratio, None)


def pool(env_id, n, mode, episode_seeds=None, levels=0):
    import manyenv

    envs = manyenv.make(env_id, n, autoreset_mode=mode, episode_seeds=episode_seeds)
    if levels:
        envs.set_reset_options({"high": manyenv.PerEnv(0.05 + i % levels / 1e6 for i in range(n))})
    return started(envs)
