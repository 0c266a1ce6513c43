"""Atari, with the same preprocessing for everyone: that of `gymnasium.make_vec`."""

import gymnasium
from timing import CORES, Contender


def _with_space(envs, space):
    """`timing` would ask `gymnasium.make` for the action space, and it knows no Atari id."""

    def step(actions):
        return envs.step(actions)

    step.action_space = space
    return step, envs.close


def ours(game, n, require=()):
    import manyenv

    envs = manyenv.make(f"ALE/{game}-v5", n, require=require)
    envs.reset(seed=0)
    return _with_space(envs, envs.single_action_space)


def ale_py(game, n, threads):
    envs = gymnasium.make_vec(f"ale_py:ALE/{game}-v5", n, num_threads=threads)
    envs.reset(seed=0)
    return _with_space(envs, envs.single_action_space)


def envpool(game, n, threads):
    import envpool

    # Its other defaults are ours already.
    same = {"repeat_action_probability": 0.25, "reward_clip": True}
    envs = envpool.make(f"{game}-v5", "gymnasium", num_envs=n, num_threads=threads, **same)
    envs.reset()
    return _with_space(envs, envs.action_space)


def measure(results, arguments):
    n = 8
    for game in "Pong", "Breakout":
        work = f"{game}, {n} envs"
        field = {
            "manyenv": Contender("groups.atari.ours", game, n),
            "with rest": Contender("groups.atari.ours", game, n, require=["rest"]),
            "as Python envs": Contender("groups.atari.ours", game, n, require=["snapshot"]),
            "ale-py": Contender("groups.atari.ale_py", game, n, threads=CORES),
        }
        for threads in sorted({min(CORES, n), n}):
            field[f"EnvPool ({threads} threads)"] = Contender(
                "groups.atari.envpool", game, n, threads=threads
            )
        speeds = results.race(work, field)
        results.ratio(work, speeds, "EnvPool", "EnvPool", 1.0)
        results.ratio(work, speeds, "ale-py", "ale-py", 0.95)
