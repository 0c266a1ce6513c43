"""Arrays of strings or objects that are picked from others."""

import copy
import dataclasses
import enum

import numpy as np
from support.compiling import assert_refused, assert_same, compile_cases

SUITS, RANKS = np.array(["clubs", "hearts", "spades"]), np.array(["9", "10", "J"])


def test_reading_comparing_and_joining():
    def show(hand):
        suits, ranks = SUITS[hand], RANKS[np.array(hand)]
        table = np.stack([suits, ranks])
        return (
            (suits, suits[-1], suits[0] == suits[1], len(ranks), isinstance(ranks, np.ndarray)),
            (suits == "clubs", ranks != "J", "10" in ranks, list(ranks)),
            (table, table[1], table.shape, table.tolist(), np.concatenate(table)),
            np.concatenate([ranks, RANKS[np.array(hand[:1] * 3) > 0]]),
        )

    assert_same(show, ([0, 0],), ([2, 1, -3],), ([1],), ([0, 3],))


class Side(enum.Enum):
    LEFT = "l"
    RIGHT = "r"


@dataclasses.dataclass
class Piece:
    place: int


def test_choosing_several_strings_or_objects():
    def deal(seed, names):
        rng, pieces = np.random.default_rng(seed), [Piece(i) for i in range(len(names))]
        pair = rng.choice(pieces, 2, replace=False)
        pair[0].place += 10
        return (
            (rng.choice(["up", "down", "left"], (2, 2)), rng.choice(names, 1).item()),
            (rng.permutation(names)[1:], rng.permutation(SUITS), rng.choice(SUITS, 2)),
            (pair, pair.tolist(), pieces, Side.LEFT in rng.choice(list(Side), 2)),
            [piece.place for piece in rng.permutation(pieces)],
        )

    assert_same(deal, (0, ["a", "bcd"]), (1, ["ef", "g", "h"]), (2, ["i"]))


def test_changing_one_is_refused():
    def mark(hand):
        SUITS[hand][0] = "none"

    assert_refused(mark, ([0],), ([1, 2],), match="array of strings")


MOVES = {"L": -1, "R": 1}
LAKE = np.asarray(["SFH", "FHG"], dtype="c")


def test_a_grid_of_characters_changes():
    def play(grid, x):
        fresh, before = np.full((2, 3), "."), grid.copy()
        fresh[x % 2, 1:] = "é" if x > 1 else "Right"
        grid[0, x], grid[1] = fresh[0, 1], ["L", "R", "#"]
        grid[grid == "b"] = "L"
        moves = [MOVES.get(cell, 0) for row in grid for cell in row]
        seen = grid[0, x] == before[0, x], "#" in grid, np.argwhere(grid != before), grid.tolist()
        return fresh, moves, seen, np.rot90(before), "".join(grid[1]), grid[0, 0] in "ab"

    grids = [np.array([list(top), list("def")]) for top in ("abc", "bü.", "cba")]
    assert_same(play, *zip(grids, range(3), strict=True), calls=2)


def test_a_grid_of_bytes_changes():
    def melt(x):
        lake = LAKE.copy()
        lake[0, x] = b"H"
        return lake, lake[1, x] in b"GH", lake[0, 1] == b"F", (lake == b"H").sum(), LAKE[0, x]

    assert_same(melt, (0,), (1,), (2,))


def test_a_grid_of_objects_changes():
    def play(world, x):
        grid, fresh = world["grid"], np.empty((x + 1, 2), dtype=object)
        grid[x % 2, x], fresh[x][1] = Piece(x), grid
        world["row"][0] = [x, 0.5]
        fresh[:, 0] = grid[0, 1]
        saved, deep = grid.copy(), copy.deepcopy(grid)
        for row in grid:
            for cell in row[1:]:
                if isinstance(cell, Piece):
                    cell.place += 1
        world["column"], other = grid[:, x], np.full(2, None)
        other[x % 2] = "text"
        return fresh, saved, deep, grid.T.flatten(), grid.tolist(), other == "text", grid[2 - x, 0]

    def case(x):
        grid = np.full((2, 3), None)
        grid[0, 1] = Piece(7 * x)
        return {"grid": grid, "row": grid[1]}, x

    cases = [case(x) for x in range(3)]
    assert_same(play, *cases, calls=2)


def test_python_gets_back_views_of_a_grid_of_objects():
    def make(x):
        grid = np.zeros((2, 2), object)
        grid[1, x] = Piece(x)
        return grid[1], grid, grid

    rows = compile_cases(make, [(0,), (1,)])
    assert rows.run("call") == {}
    row, grid, again = (root := rows.load(1)).result
    row[0] = Piece(5)
    assert grid is again
    assert grid.tolist() == [[0, 0], [Piece(5), Piece(1)]]
    assert rows.store({1: root}) is None
    assert rows.load(1).result[1].tolist() == [[0, 0], [Piece(5), Piece(1)]]
