"""Snapshots as a tree search uses them. Compiled rows are packed, and must still be exact."""

import copy
import gc
import pickle
import random

import gymnasium
import mcts
import numpy as np
import pytest
from gymnasium import spaces
from support.compare import assert_same

import manyenv
from manyenv import PerEnv, Snapshot
from manyenv.pool.snapshots.snapshot import packed_rows_of

closed = []


class Bag:
    def __init__(self, label):
        self.items, self.label = [], label


class Hoard(gymnasium.Env):
    """Its state grows, and only Python reads `name`, `bag.label` and `alias`."""

    observation_space = spaces.Box(0, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(3)

    def __init__(self, name="", gain=1.0):
        self.name, self.gain, self.bag = name, gain, Bag(name.upper())
        self.alias = self.bag

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bag.items.clear()
        return self.observe(), {}

    def step(self, action):
        if action == 2 and len(self.bag.items) > 5:
            self.bag = Bag("new")
        self.bag.items += [self.np_random.random() + random.random()] * (1 + int(action))
        return self.observe(), self.gain * action, len(self.bag.items) > 12, False, {}

    def observe(self):
        return np.array([len(self.bag.items), sum(self.bag.items)])

    def describe(self):
        return self.name, self.gain, self.bag.label, self.alias is self.bag, self.alias.items[:]

    def close(self):
        self.bag = None
        closed.append(self.name)


NAMED = {"env_kwargs": {"name": PerEnv("abcd")}, "compile": True}


def portable(snapshot):
    return pickle.loads(pickle.dumps(snapshot))


@pytest.mark.parametrize(
    ("env", "settings", "attribute", "read"),
    [(Hoard, NAMED, "gain", "describe"), ("CartPole-v1", {}, "gravity", "gravity")],
)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_packed_rows_go_on_as_saved_ones_do(make, env, settings, attribute, read, mode):
    # The restart runner keeps the second pool on the ordinary path.
    pools = [
        make(env, 4, autoreset_mode=mode, on_error=on_error, **settings)
        for on_error in ("raise", "restart")
    ]
    rng, trees = np.random.default_rng(0), []
    for envs in pools:
        envs.reset(seed=0)
    for turn in range(150):
        rows = rng.permutation(4)[: rng.integers(1, 5)].tolist() if turn % 3 else None
        move = rng.choice(
            ["step", "take", "restore", "set", "read"], p=[0.4, 0.25, 0.25, 0.04, 0.06]
        )
        if move == "step":
            actions = rng.integers(pools[0].single_action_space.n, size=4)
            assert_same(*(envs.step(actions)[:4] for envs in pools))
        elif move == "take" or not trees:
            ours, theirs = (envs.snapshot(rows) for envs in pools)
            assert packed_rows_of(ours)
            assert not packed_rows_of(theirs)
            trees += zip(ours, theirs, strict=True)
        elif move == "restore":
            leaves = [trees[i] for i in rng.integers(len(trees), size=len(rows or "abcd"))]
            if type(env) is str or turn < 100:
                batches = map(Snapshot.concatenate, zip(*leaves, strict=True))
            else:
                batches = leaves[0]
            assert_same(
                *(envs.restore(each, rows) for envs, each in zip(pools, batches, strict=True))
            )
        elif move == "set":
            for envs in pools:
                envs.set_attr(attribute, float(turn), rows)
        else:
            assert_same(*(envs.call(read, env_ids=rows) for envs in pools))
    assert_same(*(envs.call(read) for envs in pools))


def test_a_snapshot_outlives_its_pool_and_changes_to_it(make, tmp_path):
    envs = make(Hoard, 4, **NAMED)
    envs.reset(seed=0)
    envs.step([0, 1, 2, 1])
    first = envs.snapshot()
    envs.set_attr("name", "changed", [0])
    envs.set_attr("gain", 3, [1])
    second = envs.snapshot()
    envs.restore(portable(first))
    described, future = envs.call("describe"), [envs.step([1, 2, 0, 1]) for _ in range(9)]
    envs.restore(second)
    third = envs.snapshot()
    closed.clear()
    envs.close()

    other = make(Hoard, 4, compile=True)
    third.save(tmp_path / "third")
    other.restore(Snapshot.load(tmp_path / "third", allow_pickle=True))
    assert [each[:2] for each in other.call("describe")][:2] == [("changed", 1.0), ("b", 3)]
    other.restore(copy.deepcopy(first))
    assert other.call("describe") == described
    assert_same([other.step([1, 2, 0, 1]) for _ in range(9)], future)
    del first, second, third
    gc.collect()
    assert {"changed", "b", "c", "d"} <= set(closed)


def test_a_row_that_was_never_seeded_draws_the_same_at_each_restore(make):
    class Late(Hoard):
        def reset(self, *, seed=None, options=None):
            return self.observe(), {}

    envs = make(Late, 2, compile=True)
    envs.reset()
    snapshot = envs.snapshot()
    futures = [(envs.restore(snapshot), envs.step([0, 0])) for _ in range(2)]
    assert_same(*futures)


@pytest.mark.parametrize("settings", [{}, {"wrappers": [gymnasium.Wrapper], "backend": "inline"}])
def test_concatenate_joins_rows_of_any_pools(make, settings):
    one, two = (make("CartPole-v1", count, **settings) for count in (2, 3))
    shown = np.concatenate([one.reset(seed=0)[0], two.reset(seed=5)[0][2:]])
    joined = Snapshot.concatenate([one.snapshot(), two.snapshot([2])])
    assert len(joined) == 3
    assert_same(two.restore(joined), shown)
    with pytest.raises(ValueError, match="snapshot 1 is of another env"):
        Snapshot.concatenate([joined, make("Acrobot-v1", **settings).snapshot()])
    for unfit in ([], [joined, None]):
        with pytest.raises(TypeError, match="list of snapshots"):
            Snapshot.concatenate(unfit)


@pytest.mark.parametrize(("moves", "best"), [([0, 6, 0, 6, 0, 5], 0), ([3, 0, 3, 0, 3], 3)])
def test_the_example_wins_and_blocks(moves, best):
    with mcts.make_pool(1) as game, mcts.make_pool(mcts.LEAVES) as envs:
        game.reset(seed=0)
        for move in moves:
            game.step([move])
        assert mcts.search(envs, game.snapshot(), batches=15) == best


def test_a_restore_does_not_leave_the_last_step_s_infos_for_a_policy(make):
    def first_info(envs):
        seen = []
        manyenv.collect(envs, lambda _, info: seen.append(info) or [0, 0], 1, with_info=True)
        return seen[0]["action_mask"]

    envs = make("Taxi-v4", 2)
    masks, snapshot = envs.reset(seed=0)[1]["action_mask"], envs.snapshot()
    assert envs.reset(seed=1)[1]["action_mask"].tolist() != masks.tolist()
    envs.restore(snapshot)
    assert_same(first_info(envs), masks)
