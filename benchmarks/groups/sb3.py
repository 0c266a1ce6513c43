"""`to_sb3` beside the `VecEnv` that Stable-Baselines3 builds by default."""

from contenders import factory
from timing import Contender

CARTPOLE = "CartPole-v1"


def measure(results, arguments):
    peer = "make_vec_env"
    for work, builder, target in (
        ("SB3 VecEnv, CartPole, 64 envs", "by_id", 10),
        ("SB3 VecEnv, Python CartPole, 64 envs", "by_factory", 1.4),
    ):
        field = {
            "manyenv": Contender(f"groups.sb3.{builder}", CARTPOLE, 64),
            peer: Contender("groups.sb3.default", CARTPOLE, 64),
        }
        results.ratio(work, results.race(work, field), peer, peer, target)


def _started(envs):
    envs.seed(0)
    envs.reset()
    return envs.step, envs.close


def by_id(env, n):
    import manyenv

    return _started(manyenv.to_sb3(manyenv.make(env, n)))


def by_factory(env_id, n):
    return by_id(factory(env_id), n)


def default(env_id, n):
    from stable_baselines3.common.env_util import make_vec_env

    return _started(make_vec_env(env_id, n))
