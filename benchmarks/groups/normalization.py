"""What statistics and running normalisation cost."""

from contenders import started
from timing import Contender


def measure(results, arguments):
    work = "CartPole with statistics and normalisation, 4096 envs"
    field = {
        "manyenv": Contender("groups.normalization.normalized", "CartPole-v1", 4096),
        "bare pool": Contender("manyenv_by_id", "CartPole-v1", 4096),
    }
    results.ratio(work, results.race(work, field), "the bare pool", "bare", 0.7)


def normalized(env_id, n):
    import manyenv

    envs = manyenv.make(env_id, n, episode_stats=True)
    manyenv.normalize(envs)
    return started(envs)
