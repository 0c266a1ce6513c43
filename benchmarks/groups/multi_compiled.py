"""Unchanged PettingZoo envs under compile=True, against PettingZoo's own loop.

Every contender resets an env in the step that ends its episode. In a board game a step is one
random legal move, and the time to choose it counts.
"""

import functools
import itertools

import numpy as np
from timing import Contender

ROWS, LOOP_ROWS = 1024, 16
MPE = ("simple_spread_v4", "simple_adversary_v3")
GAMES = ("tictactoe_v3", "connect_four_v3")


def _game(env_id):
    import pettingzoo

    return functools.partial(pettingzoo.make, "aec", f"classic/{env_id}")


def _preferences(env_id, n):
    """The legal move with the highest is played."""
    env = _game(env_id)()
    moves = env.action_space(env.possible_agents[0]).n
    return itertools.cycle(np.random.default_rng(0).integers(1, 128, (61, n, moves), np.int8))


def our_games(env_id, n):
    import manyenv

    envs = manyenv.make_multi(_game(env_id), n, compile=True, autoreset_mode="SameStep")
    _, info = envs.reset(seed=0)
    preferences = _preferences(env_id, n)

    def step():
        nonlocal info
        liking, masks = next(preferences), info["action_mask"]
        info = envs.step({agent: (mask * liking).argmax(1) for agent, mask in masks.items()})[-1]

    step.steps = 1
    return step, envs.close


def plain_games(env_id, n):
    envs = [_game(env_id)() for _ in range(n)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    preferences = _preferences(env_id, n)

    def step():
        for env, liking in zip(envs, next(preferences), strict=True):
            observation, _, terminated, truncated, _ = env.last()
            while terminated or truncated:
                env.step(None)
                if not env.agents:
                    env.reset()
                observation, _, terminated, truncated, _ = env.last()
            env.step((observation["action_mask"] * liking).argmax())

    step.steps = 1
    return step, lambda: None


def measure(results, arguments):
    for env_id in MPE:
        ours = Contender("groups.multi.ours", env_id, ROWS, compile=True)
        _race(results, env_id, ours, Contender("groups.multi.plain_loop", env_id, LOOP_ROWS), 300)
    for env_id in GAMES:
        ours = Contender(f"{__name__}.our_games", env_id, ROWS)
        _race(results, env_id, ours, Contender(f"{__name__}.plain_games", env_id, LOOP_ROWS), 50)


def _race(results, env_id, ours, loop, target):
    work = f"{env_id} with compile=True, {ROWS} envs"
    speeds = results.race(work, {"manyenv": ours, "plain loop": loop})
    results.ratio(work, speeds, "a plain loop", "plain loop", target)
