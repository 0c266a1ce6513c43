"""Restore, step and snapshot of leaves from different snapshots, as a tree search does."""

import itertools
import sys
from pathlib import Path

import numpy as np
from timing import Contender

import manyenv

sys.path.append(str(Path(__file__).parents[2] / "examples"))
from mcts import ConnectFour

DEPTH = 6


def measure(results, arguments):
    field = {
        "manyenv": Contender(f"{__name__}.pool", "", 256),
        "manyenv, one row": Contender(f"{__name__}.pool", "", 1),
        "a hand-written clone in Python": Contender(f"{__name__}.clones", "", 256),
    }
    speeds = results.race("Connect Four: restore, step and snapshot", field)
    results.rate("Tree search, 256 leaves", speeds["manyenv"], 1_000_000, "leaves")
    results.limit("Tree search, one row", 1e6 / speeds["manyenv, one row"], 30, " µs")


def _moves(n):
    return itertools.cycle(np.random.default_rng(0).integers(7, size=(61, n)))


def pool(_, n):
    envs, moves = manyenv.make(ConnectFour, n, compile=True, autoreset_mode="Disabled"), _moves(n)
    envs.reset(seed=0)
    nodes = []
    for _ in range(DEPTH - 1):
        envs.step(next(moves))
        nodes += [envs.snapshot([row]) for row in range(n)]
    rng = np.random.default_rng(0)
    batches = itertools.cycle(
        [[nodes[i] for i in rng.integers(len(nodes), size=n)] for _ in range(59)]
    )

    def expand():
        envs.restore(manyenv.Snapshot.concatenate(next(batches)))
        envs.step(next(moves))
        return envs.snapshot()

    expand.steps = 1
    return expand, envs.close


def clones(_, n):
    env, moves, leaves = ConnectFour(), _moves(n), []
    for row in np.transpose([next(moves) for _ in range(DEPTH // 2)]):
        env.reset()
        for move in row:
            env.step(move)
        leaves.append((env.board, env.player))

    def expand():
        children = []
        for (board, player), move in zip(leaves, next(moves).tolist(), strict=True):
            env.board, env.player = board.copy(), player
            env.step(move)
            children.append((env.board, env.player))
        return children

    expand.steps = 1
    return expand, env.close
