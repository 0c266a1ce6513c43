"""Finds out what a pool's infos hold, for a trainer that must know before its first reset."""

import contextlib
import copy

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from manyenv.core.batching import Info
from manyenv.core.errors import EnvError
from manyenv.pool.engine import Engine
from manyenv.pool.runners.resets.runner import ResetRunner


def try_infos(engine: Engine, user: str, steps: int = 0) -> list[Info]:
    """Those of a reset and of some random steps. The pool needs a reset afterwards.

    The trial uses up no episode seeds, and leaves running statistics alone.
    """
    runner, rows = engine.find(ResetRunner), np.arange(engine.num_envs)
    seeds = runner.seeds if runner else None
    put_back = seeds and seeds.prepare_load(rows, seeds.save_state(rows), {})
    infos: list[Info] = []

    def play(_: object) -> None:
        infos.append(engine.reset(automatic=True)[1])
        if steps:
            space = batch_space(copy.deepcopy(engine.description.action.space), engine.num_envs)
            space.seed(0)
            # An env may refuse an action that its mask forbids.
            with contextlib.suppress(EnvError):
                infos.extend(engine.step(space.sample())[4] for _ in range(steps))

    mode = AutoresetMode.NEXT_STEP if steps else engine.autoreset_mode
    try:
        engine.without_learning(lambda: engine.lend(user, mode, play, ends_episodes=True))
    finally:
        if put_back:
            put_back()
    return infos
