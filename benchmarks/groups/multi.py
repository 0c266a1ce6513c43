"""PettingZoo envs. Every contender resets an env in the step that ends its episode."""

import importlib

import numpy as np
from gymnasium import spaces
from timing import CORES, Contender

SPREAD = "simple_spread_v4"


def _factory(env_id):
    return importlib.import_module(f"mpe2.{env_id}").parallel_env


def _taking_tables(step, env_id):
    """`step` is given an array with a row for each env and a column for each agent."""
    env = _factory(env_id)()
    step.action_space = spaces.MultiDiscrete([env.action_space(a).n for a in env.possible_agents])
    return step


def ours(env_id, n, **settings):
    import manyenv

    envs = manyenv.make_multi(_factory(env_id), n, autoreset_mode="SameStep", **settings)
    envs.reset(seed=0)

    def step(actions):
        return envs.step(dict(zip(envs.possible_agents, actions.T, strict=True)))

    return _taking_tables(step, env_id), envs.close


def supersuit(env_id, n, cpus):
    import supersuit

    one = supersuit.pettingzoo_env_to_vec_env_v1(_factory(env_id)())
    envs = supersuit.concat_vec_envs_v1(one, n, num_cpus=cpus, base_class="gymnasium")
    envs.reset(seed=0)
    return _taking_tables(lambda actions: envs.step(np.ravel(actions)), env_id), envs.close


def plain_loop(env_id, n):
    """No batching, and no `state()`. One for each core, run at once, is the ceiling."""
    envs = [_factory(env_id)() for _ in range(n)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)

    def step(actions):
        for env, row in zip(envs, actions, strict=True):
            env.step(dict(zip(env.agents, row, strict=True)))
            if not env.agents:
                env.reset()

    return _taking_tables(step, env_id), lambda: None


def measure(results, arguments):
    n = 32
    work = f"MPE simple_spread, {n} envs"
    field = {
        "manyenv": Contender("groups.multi.ours", SPREAD, n),
        "with state=True": Contender("groups.multi.ours", SPREAD, n, state=True),
        "plain loop": Contender("groups.multi.plain_loop", SPREAD, n),
        "ceiling": Contender("groups.multi.plain_loop", SPREAD, n // CORES, copies=CORES),
    }
    for cpus in (0, CORES, 2 * CORES):
        field[f"SuperSuit ({cpus} cpus)"] = Contender(
            "groups.multi.supersuit", SPREAD, n, cpus=cpus
        )
    speeds = results.race(work, field)
    results.ratio(work, speeds, "a plain loop", "plain loop", 1.6)
    results.ratio(work, speeds, "SuperSuit", "SuperSuit", 1.0)
    results.ratio(work, speeds, "the ceiling", "ceiling", None)
