"""Finds out what a pool's infos hold, for a trainer that must know before its first reset."""

import contextlib
import copy

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.batching import Info
from manyenv.core.errors import EnvError
from manyenv.core.row_spaces import batched_space
from manyenv.pool.engine import Engine
from manyenv.pool.legal_actions import LegalActions
from manyenv.pool.runners.resets.runner import ResetRunner


def try_infos(engine: Engine, user: str, steps: int = 0) -> list[Info]:
    """Those of a reset and of some random steps. The pool needs a reset afterwards.

    The trial uses up no episode seeds, and leaves running statistics alone.
    """
    runner, rows = engine.find(ResetRunner), np.arange(engine.num_envs)
    seeds = runner.seeds if runner else None
    put_back = seeds and seeds.prepare_load(rows, seeds.save_state(rows), {})
    infos: list[Info] = []

    def play(loan: object) -> None:
        observations, info = engine.reset(automatic=True)
        infos.append(info)
        if not steps:
            return
        layout, legal = engine.description.action, LegalActions.of_engine(engine, 0)
        space = copy.deepcopy(batched_space(layout, layout.space, engine.num_envs))
        space.seed(0)
        # An env may refuse an action without having a mask that forbids it.
        with contextlib.suppress(EnvError):
            for _ in range(steps):
                observations, *_, info = engine.step(legal(space.sample(), observations, info))
                infos.append(info)

    mode = AutoresetMode.NEXT_STEP if steps else engine.autoreset_mode
    try:
        engine.without_learning(lambda: engine.lend(user, mode, play, ends_episodes=True))
    finally:
        if put_back:
            put_back()
    return infos
