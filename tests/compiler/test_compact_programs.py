"""A program that is too large with every call inlined has its functions compiled once."""

import contextlib

import numpy as np
import pytest
from support.compiling import assert_same

from manyenv.compiler.evaluate import calls, functions, outlining, passes


class Board:
    def __init__(self, n):
        self.cells, self.log = np.arange(4.0) + n, []

    def bump(self, place, amount, into):
        self.cells[place[0]] += amount / place[1]
        into.append(self.cells.sum())
        return into, amount * 2

    def ones(self, rank):
        self.cells[0] += 1
        return np.ones((2,) * rank).sum()

    def items(self, first):
        self.cells[1] += 1
        return (first + cell for cell in self.cells)

    def nearest(self, x):
        return sorted([abs(cell - x) for cell in self.cells])[1]


def plays(board, n):
    kept = [0.5]
    results = [board.bump((i, 2), amount, kept) for i, amount in enumerate((1, 2.5, n, True))]
    results += [board.ones(1), board.ones(2), board.ones(3)]
    results += [sum(board.items(1)), sum(board.items(n)), sum(board.items(2))]
    with contextlib.suppress(ZeroDivisionError):
        board.bump((0, n), 1, kept)
    try:
        board.bump((n, 1), 1, board.log)
    finally:
        board.log.append(-1.0)
    board.bump((1, n - 1), 1, kept)
    return results, results[0][0] is kept


@pytest.fixture
def outlined(monkeypatch):
    """The names of the program's own functions that were not inlined."""
    assert_same(abs, (1,), (-2,))  # The runtime is compiled as usual.
    names = set()

    def noting(ev, closure, values):
        names.add(closure.syntax.name)
        return calls.call_outlined(ev, closure, values)

    monkeypatch.setattr(outlining, "call_outlined", noting)
    return names


def test_functions_compiled_once_give_the_same_results_and_errors(monkeypatch, outlined):
    def compact(entries, counterparts, generators, is_compact, build=passes._build):
        return build(entries, counterparts, generators, True)

    monkeypatch.setattr(passes, "_build", compact)
    monkeypatch.setattr(outlining, "_SMALL", 0)
    assert_same(plays, *[(Board(n), n) for n in (0, 1, 2, 9)], calls=2)
    assert outlined == {"bump", "ones", "items"}


def test_a_program_over_the_limit_is_tried_that_way(monkeypatch, outlined):
    def function(board):
        return [board.nearest(x) for x in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14.0)]

    def repeated(board):
        return function(board), function(board), function(board), function(board)

    monkeypatch.setattr(functions, "LARGEST_PROGRAM", 4000)
    assert_same(repeated, (Board(1),), (Board(5),))
    assert "nearest" in outlined
