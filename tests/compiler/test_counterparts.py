import collections
import functools
import random
import threading
from types import SimpleNamespace as Box

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manyenv.compiler.library import load_models
from manyenv.compiler.rows import trees
from manyenv.compiler.rows.counterparts import RowCounterparts, reachable

load_models()


def walk(build, count=3):
    roots = [build(row) for row in range(count)]
    return roots, RowCounterparts(roots)


def closure_over(value):
    return lambda: value


@pytest.mark.parametrize(
    "build",
    [
        lambda n: [n],
        lambda n: [(1, (n,))],
        lambda n: [0] * n,
        lambda n: [[0.0, -0.0][n]],
        lambda n: [[1, True][n]],
        lambda n: [[np.float32(1), np.float64(1)][n]],
        lambda n: {n: 0},
        lambda n: dict.fromkeys(["ab", "ba"][n]),
        lambda n: {n},
        lambda n: collections.deque(maxlen=n),
        lambda n: Box(**{f"x{n}": 0}),
        lambda n: Box(array=np.zeros(n + 1)),
        lambda n: Box(view=np.zeros(4)[n : n + 2]),
        lambda n: Box(function=lambda x=n: x),
        lambda n: Box(function=functools.partial(pow, n)),
        lambda n: np.full(5000, n),
        lambda n: np.array([n, None]),
        lambda n: np.random.PCG64(n),
        lambda n: random.Random(n),
        lambda n: bytearray([n]),
    ],
)
def test_any_difference_is_seen(build):
    roots, rows = walk(lambda row: Box(same=build(1), other=build(int(row == 2))))
    for name, varies in (("same", False), ("other", True)):
        first, last = getattr(roots[0], name), getattr(roots[2], name)
        assert rows.canonical(last) is first
        assert rows.in_row(first, 2) is last
        assert rows.varies(first) == varies
    assert not rows.varies(roots[0])


def test_what_cannot_be_compared_varies():
    roots, rows = walk(lambda row: Box(lock=threading.Lock(), nan=float("nan")))
    assert rows.varies(roots[0].lock)
    assert not rows.varies(roots[0])


def test_functions_correspond_and_their_cells_may_differ():
    roots, rows = walk(lambda row: Box(function=closure_over(row)))
    assert rows.canonical(roots[1].function) is roots[0].function
    assert rows.varies(roots[0].function.__closure__[0])


def test_what_two_rows_reach_is_shared_with_all_that_it_holds():
    everyone, pair, table = [[]], [[]], np.zeros(4)
    roots, rows = walk(
        lambda row: Box(all=everyone, two=pair if row else [[]], view=table[1:], own=[])
    )
    assert not any(map(rows.is_owned, (everyone, pair, pair[0], table, roots[0].view)))
    assert rows.is_owned(roots[0].two[0])
    assert rows.canonical(roots[0].two) is None
    assert rows.canonical(roots[2].own) is roots[0].own


def test_peers_show_every_class_and_string_but_not_every_number():
    roots, rows = walk(lambda row: Box(x=0.5 if row == 70 else row, name="ab"[row == 90]), 100)
    peers = rows.peers(roots[0])
    assert len(peers) < 8
    assert {type(peer.x) for peer in peers} == {int, float}
    assert {peer.name for peer in peers} == {"a", "b"}


@given(st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6))), min_size=2, max_size=4))
def test_any_aliasing_gives_a_true_correspondence(graphs):
    common = [[], []]
    roots = []
    for edges in graphs:
        nodes = [[] for _ in range(5)] + common
        for source, target in edges:
            nodes[source].append(nodes[target])
        roots.append(nodes[0])
    rows = RowCounterparts(roots)
    reached = [{id(obj): obj for obj in reachable([root])} for root in roots]
    for row, objects in enumerate(reached):
        for key, obj in objects.items():
            assert rows.is_owned(obj) == (sum(key in others for others in reached) == 1)
            if (first := rows.canonical(obj)) is not None:
                assert rows.in_row(first, row) is obj
                if not rows.varies(first):
                    own = [rows.in_row(x, row) if rows.is_owned(x) else x for x in first]
                    assert list(map(id, own)) == list(map(id, obj))


def test_trees_are_alike_only_if_nothing_else_holds_their_lists():
    def tops():
        return [[[i, (0.5, "a")] for i in range(20)] for _ in range(3)]

    assert len(trees.paths_if_alike(tops())) == 20
    assert len(trees.paths_if_alike([{i: [] for i in range(999)} for _ in range(3)])) == 999
    for row in range(3):
        held, changed, doubled = tops(), tops(), tops()
        outside = held[row][7]
        changed[row][7][0] = 7.0
        doubled[row][7] = doubled[row][8]
        assert [trees.paths_if_alike(each) for each in (held, changed, doubled)] == [None] * 3
        assert outside
