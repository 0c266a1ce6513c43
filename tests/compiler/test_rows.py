"""State moves between Python and native memory, whatever either side does to it."""

import collections
import copy
import pickle

import cloudpickle
import numpy as np
import pytest
from support.compiling import assert_identical, assert_same, compile_cases

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import Refused


class Box:
    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


class Twins:
    """Compiled rows beside the same rows in Python."""

    def __init__(self, build, step, count=3):
        self.step = step
        self.python = [build(row) for row in range(count)]
        entries = {"step": lambda root, row, argument: step(root)}
        self.rows = CompiledRows([build(row) for row in range(count)], entries)

    def check(self, steps=3):
        for _ in range(steps):
            assert self.rows.run("step") == {}
            for root in self.python:
                self.step(root)
        loaded = [self.rows.load(row) for row in range(len(self.python))]
        assert_identical(loaded, self.python)
        return loaded

    def change(self, change, row=1):
        """Returns why it was compiled again, if it was."""
        self.check()
        change(root := self.rows.load(row))
        change(self.python[row])
        reason = self.rows.store({row: root})
        self.check()
        return reason


def tripled(x):
    return 3 * x


class Game:
    def __init__(self, row):
        self.count, self.total, self.gain, self.unused = row, 0.0, 2.0, "unused"
        self.weights, self.rules = np.arange(4.0), {"bonus": [1, 2, 3]}
        self.board = np.zeros((2, 3), np.int8)
        self.line, self.last = self.board[1, ::-1], None
        self.players = [Box(score=0), Box(score=10)]
        self.current, self.mode = self.players[row % 2], "day"
        self.history, self.recent = [], collections.deque(maxlen=2)
        self.scaled = tripled

    def step(self):
        self.count += 1
        self.total += self.gain * self.weights[self.count % 4] + self.rules["bonus"][self.count % 3]
        self.line[self.count % 3] += 1
        self.current.score += self.scaled(self.count) + int(self.board[1, 0])
        self.current = self.players[self.count % 2]
        self.mode = "night" if self.mode == "day" else "day"
        self.last = np.full(2, self.total)
        self.history.append(Box(at=self.count, pair=(self.mode, self.last)))
        self.recent.append(self.history[-1])


def play():
    return Twins(Game, Game.step)


def test_loading_updates_the_same_objects_and_keeps_their_aliasing():
    twins = play()
    before = twins.rows.load(1)
    board, players = before.board, list(before.players)
    game = twins.check(50)[1]
    assert game is before
    assert game.board is board
    assert game.line.base is board
    assert any(game.current is player for player in players)
    assert game.recent[-1] is game.history[-1]
    assert game.history[-1].pair[1] is game.last
    first = game.history[0]
    assert twins.check(50)[1].history[0] is first
    assert twins.rows.read(1, "count") == 101


def test_changes_that_fit_need_no_compiling():
    def replace_board(game):
        game.board = np.ones((2, 3), np.int8)
        game.line = game.board[1, ::-1]

    twins = play()
    for change in (
        lambda game: None,
        lambda game: vars(game).update(count=40, unused=[1], new="attribute", mode="day"),
        lambda game: game.board.fill(7),
        lambda game: game.history.clear(),
        lambda game: vars(game).update(weights=np.arange(4.0), rules={"bonus": [1, 2, 3]}),
        replace_board,
        lambda game: vars(game).update(copy.deepcopy(vars(game))) or replace_board(game),
    ):
        assert twins.change(change) is None


@pytest.mark.parametrize(
    "change",
    [
        lambda game: setattr(game, "gain", 3.0),
        lambda game: setattr(game, "count", np.int32(4)),
        lambda game: setattr(game, "mode", "dusk"),
        lambda game: game.weights.fill(5),
        lambda game: game.rules["bonus"].reverse(),
        lambda game: setattr(game, "line", game.line.copy()),
        lambda game: setattr(game, "scaled", abs),
        lambda game: game.players.reverse() or setattr(game.players[0], "score", 0.5),
    ],
)
def test_other_changes_compile_again(change):
    assert play().change(change) is not None


def test_a_new_key_is_seen_by_a_loop_over_a_dict():
    def step(root):
        root.stock["a"] += 1
        root.total = sum(root.stock.values())

    twins = Twins(lambda row: Box(stock={"a": row, "b": 2}), step)
    twins.change(lambda root: root.stock.update(c=100))


def test_storing_without_loading_rewinds_and_a_copy_may_stand_in():
    def step(root):
        root.items.append(root.rng.integers(100) + root.table[0])
        root.grid[1] += 1

    def build(row):
        return Box(items=[], rng=np.random.default_rng(row), table=[1, 2], grid=np.eye(2))

    twins = Twins(build, step)
    saved = twins.check()
    copies = pickle.loads(pickle.dumps(saved, 5))
    twins.rows.run("step")
    assert twins.rows.store({0: saved[0], 1: copies[1], 2: copies[0]}) is None
    twins.python[2] = copy.deepcopy(twins.python[0])
    assert twins.check()[1] is copies[1]


def test_copies_of_a_lambda_stand_in_for_it():
    def build(row):
        gain = row + 2.0
        return Box(x=1.0, scale=lambda x: np.float64(x) * gain)

    def step(root, row, argument):
        root.x = root.scale(root.x)

    rows = CompiledRows([build(row) for row in range(3)], {"step": step})
    copies = {row: pickle.loads(cloudpickle.dumps(build(row + 1))) for row in range(3)}
    assert rows.store(copies) is None
    rows.run("step")
    assert [rows.read(row, "x") for row in range(3)] == [3, 4, 5]


def test_an_object_given_to_two_rows_may_not_be_written():
    def step(root):
        root.array[0] += 1

    twins = Twins(lambda row: Box(array=np.zeros(2)), step)
    first, second = twins.rows.load(0), twins.rows.load(1)
    first.array = second.array = np.ones(2)
    with pytest.raises(Refused):
        twins.rows.store({0: first, 1: second})
    first.array, second.array = np.zeros(2), np.zeros(2)
    twins.rows.store({0: first, 1: second})
    twins.check()


def test_rows_may_differ_in_aliasing():
    def build(row):
        a, array = Box(n=0), np.zeros(4)
        return Box(a=a, b=a if row == 1 else Box(n=5), x=array[:2], y=array[row : row + 2])

    def step(root):
        root.a.n += 1
        root.b.n *= 2
        root.x += 1
        root.y *= 3

    loaded = Twins(build, step).check()
    assert [root.a is root.b for root in loaded] == [False, True, False]


def test_new_aliasing_is_seen():
    def step(root):
        root.counts[0] += root.steps[0]

    twins = Twins(lambda row: Box(counts=[1], steps=[1]), step)
    assert twins.change(lambda root: setattr(root, "counts", root.steps)) is not None


LEVELS = [np.full(2, 10.0), np.full(2, 20.0), np.full(2, 30.0)]


def test_a_global_that_one_row_holds_is_still_one_object():
    def step(root):
        root.total += root.level[0] + LEVELS[0][1]

    Twins(lambda row: Box(level=LEVELS[row], total=0.0), step).check()


def test_a_changed_global_is_seen_at_a_store(monkeypatch):
    def step(root):
        root.total += LEVELS[1][0]

    twins = Twins(lambda row: Box(total=0.0), step)
    assert twins.change(lambda root: monkeypatch.setitem(globals(), "LEVELS", LEVELS[:1] * 3))


def test_an_alias_that_only_python_reads_gets_the_last_writes():
    def build(row):
        array = np.zeros(2)
        return Box(first=array, state=array)

    def step(root):
        root.state += 1
        root.state = root.state * 2

    Twins(build, step).check(100)


def test_any_order_of_memory_is_kept_and_borrowed_memory_is_refused():
    def step(root):
        root.array[1, 0, 2] += root.array[0, 1, 1]

    Twins(
        lambda row: Box(array=np.arange(24).reshape(4, 2, 3).transpose(1, 0, 2) + row), step
    ).check()
    strided = np.lib.stride_tricks.as_strided
    with pytest.raises(Refused, match="uses the memory of"):
        Twins(lambda row: Box(array=strided(np.zeros(9), (3, 3, 3), (8, 8, 8))), step)


def test_a_long_chain_needs_no_recursion():
    def step(root):
        for i in range(3000):
            root.head = Box(value=i, rest=root.head)

    rows = Twins(lambda row: Box(head=None), step, 2).rows
    rows.run("step")
    assert rows.store({0: rows.load(0)}) is None
    rows.run("step")
    link, length = rows.load(0).head, 0
    while link is not None:
        link, length = link.rest, length + 1
    assert length == 6000


def test_rows_with_equal_trees_each_keep_their_own():
    def visit(table, counts, x):
        counts[x][0] += table[x][1][0][0]
        return table[x]

    def case(x):
        table = {i: {j: [(i + j, 0.5, None)] for j in range(2)} for i in range(20)}
        return table, [[0] for _ in range(20)], x

    assert_same(visit, case(1), case(2), case(3), calls=2)
    rows = compile_cases(visit, [case(1), case(2)])
    assert rows.run("call") == {}
    root = rows.load(1)
    assert root.result is root.arguments[0][2]
    root.arguments[0][2][1][0] = (50, 0.5, None)
    assert rows.store({1: root})
    assert rows.run("call") == {}
    assert [rows.load(row).arguments[1][row + 1] for row in (0, 1)] == [[4], [53]]
