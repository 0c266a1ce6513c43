"""Monte Carlo tree search on Connect Four, which expands a batch of leaves at a time.

The rule for choosing among moves is UCT, from Kocsis and Szepesvári (2006), "Bandit based
Monte-Carlo planning".
"""

import math

import gymnasium
import numpy as np
from gymnasium import spaces

import manyenv

ROWS, COLUMNS, LEAVES = 6, 7, 64


class ConnectFour(gymnasium.Env):
    """Both players move through `step`. A winning move gets the reward 1."""

    observation_space = spaces.Box(-1, 1, (ROWS, COLUMNS), np.int8)
    action_space = spaces.Discrete(COLUMNS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board, self.player = np.zeros((ROWS, COLUMNS), np.int8), 1
        return self.board.copy(), {}

    def step(self, action):
        row = np.count_nonzero(self.board[:, action])
        self.board[row, action] = self.player
        won = any(
            self.run(row, action, up, right) + self.run(row, action, -up, -right) >= 3
            for up, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        )
        self.player = -self.player
        return self.board.copy(), float(won), won or bool(self.board[-1].all()), False, {}

    def run(self, row, column, up, right):
        """How many of the player's pieces follow this place in one direction."""
        count, row, column = 0, row + up, column + right
        while 0 <= row < ROWS and 0 <= column < COLUMNS and self.board[row, column] == self.player:
            count, row, column = count + 1, row + up, column + right
        return count


class Node:
    """A position. Its `total` is from the view of the player who moved into it."""

    def __init__(self):
        self.snapshot, self.children, self.moves = None, {}, []
        self.visits, self.total, self.outcome = 0, 0.0, None

    def best_child(self):
        def bound(child):
            return child.total / child.visits + math.sqrt(2 * math.log(self.visits) / child.visits)

        return max(self.children.values(), key=bound)


def select(root):
    """A path down the tree, and the move that leads to its last node if that one is new."""
    path, move = [root], None
    while not path[-1].moves and path[-1].children:
        path.append(path[-1].best_child())
    if path[-1].moves:
        move = path[-1].moves.pop()
        path.append(path[-1].children.setdefault(move, Node()))
    # A loss until the result is known, so that the batch's other paths spread out.
    for node in path:
        node.visits, node.total = node.visits + 1, node.total - 1
    return path, move


def play_out(envs, boards, playing, rng):
    """Each row's result after random moves, for the player who moved last."""
    results, sign = np.zeros(LEAVES), -1
    while playing.any():
        moves = (rng.random((LEAVES, COLUMNS)) * (boards[:, -1] == 0)).argmax(1)
        boards, rewards, ended, _, _ = envs.step(moves, playing)
        results, playing, sign = results + sign * rewards, playing & ~ended, -sign
    return results


def search(envs, snapshot, batches=30, seed=0):
    """The best move in the position of a snapshot of one row."""
    rng, root = np.random.default_rng(seed), Node()
    root.moves = np.flatnonzero(envs.restore(snapshot)[0, -1] == 0).tolist()
    root.snapshot = envs.snapshot([0])
    for _ in range(batches):
        paths, moves = zip(*(select(root) for _ in range(LEAVES)), strict=True)
        is_new = np.array([move is not None for move in moves])
        parents = [path[-2] if new else root for path, new in zip(paths, is_new, strict=True)]
        envs.restore(manyenv.Snapshot.concatenate(node.snapshot for node in parents))
        boards, rewards, ended, _, _ = envs.step([move or 0 for move in moves], is_new)
        snapshots = envs.snapshot()
        results = rewards + play_out(envs, boards, is_new & ~ended, rng)
        for row in np.flatnonzero(is_new).tolist():
            leaf = paths[row][-1]
            leaf.snapshot, leaf.outcome = snapshots[row], results[row]
            leaf.moves = [] if ended[row] else np.flatnonzero(boards[row, -1] == 0).tolist()
        for path in paths:
            for height, node in enumerate(reversed(path)):
                node.total += 1 + path[-1].outcome * (-1) ** height
    return max(root.children, key=lambda move: root.children[move].visits)


def make_pool(num_envs):
    return manyenv.make(ConnectFour, num_envs, compile=True, autoreset_mode="Disabled")


if __name__ == "__main__":
    with make_pool(1) as game, make_pool(LEAVES) as envs:
        game.reset(seed=0)
        ended = [False]
        while not ended[0]:
            boards, _, ended, _, _ = game.step([search(envs, game.snapshot())])
        print("\n".join(" ".join(".XO"[piece] for piece in row) for row in boards[0, ::-1]))
