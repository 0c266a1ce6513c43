import random

import numpy as np
import pytest
from support.compiling import assert_refused, assert_same
from support.operations import assert_each

RNG = random.Random(0)


def numbers(count, spread=200):
    return [RNG.randrange(-spread, spread) for _ in range(count)]


def update_in_place(a, b):
    a |= b
    first = list(a)
    a ^= {1, 2}
    a -= set(first[::2])
    a &= b
    return first


def grow_while_iterating(a, b):
    for _ in a:
        a.update(b)


def test_operations_give_cpythons_order():
    operations = [
        update_in_place,
        grow_while_iterating,
        lambda a, b: (a | b, a & b, a - b, a ^ b, a.copy()),
        lambda a, b: (a.union(list(b)), a.intersection(list(b)), a.difference(list(b), [1])),
        lambda a, b: (a.symmetric_difference(list(b)), set(dict.fromkeys(b)), frozenset(a) | b),
        lambda a, b: (a == b, a <= b, a < b, a >= b, a > b, a.isdisjoint(b), a.issubset([1])),
        lambda a, b: (a.pop(), a.add(5), a.pop(), a.discard(5), a.remove(1)),
        lambda a, b: (a.difference_update(b), b.clear(), b.add(9), len(a), hash(frozenset(a))),
    ]
    sets = [set(), {1}, set(numbers(5, 9)), set(numbers(30, 40)), set(numbers(150))]
    assert_each(operations, *[(set(a), set(b)) for a in sets for b in sets], calls=2)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: n * 2**55,
        lambda n: n / 8 if n % 3 else np.float32(n / 10),
        lambda n: (n % 7, np.int16(n // 7)),
        lambda n: ("red", "green", "blue", None)[n % 4],
        lambda n: f"agent_{n}{chr(abs(n) * 2000) if n % 2 else ''}",
    ],
)
def test_a_long_series_of_insertions_and_removals(make):
    def replay(items, series):
        for i, n in enumerate(series):
            key = make(n)
            if key in items and i % 3:
                items.remove(key)
            else:
                items.add(key)
        return list(items)

    assert_same(replay, *[(set(), numbers(300, n)) for n in (3, 20, 25)], calls=2)


def test_the_table_of_a_real_set_is_kept_with_its_history():
    class Holder:
        def __init__(self, kept):
            self.kept = kept
            self.items = set(range(0, 600, 7))
            self.items.pop()
            for item in range(70, 600 - kept, 7):
                self.items.remove(item)

        def __deepcopy__(self, memo):
            return Holder(self.kept)

    def use(holder):
        holder.items.update((71, 583, 1024))
        return list(holder.items), holder.items.pop()

    assert_same(use, (Holder(30),), (Holder(200),), calls=3)


def test_frozensets_that_differ_among_rows():
    def use(items, i):
        return i in items, list(items), items | {7}, {items: 1}[frozenset([5, i])]

    assert_same(use, (frozenset({0, 5}), 0), (frozenset({13, 5}), 13), (frozenset(), 1))


WALLS = frozenset({(0, 1), (2, 2), (5, 0)})
NAMES = {"a", "b", "c"}


def test_displays_and_constants():
    operations = [
        lambda i: [item + i for item in {5, 8, 17, 3}],
        lambda i: ({5, 8, 17, 3, 24, 40, 16}, {5, 8, 17, i}, {i * k for k in range(9)}),
        lambda i: (i in {1, 2, 3}, (i, i) in WALLS, "abcd"[i] in NAMES, [*WALLS][i]),
        lambda i: {frozenset({i, 1}): 1}.get(frozenset({1, 2})),
        lambda i: {[i]},
    ]
    assert_each(operations, (0,), (2,), (3,))


class Piece:
    def __init__(self, size):
        self.size = size


def test_a_set_of_ids():
    def mark(pieces, least):
        chosen = {id(piece) for piece in pieces if piece.size >= least}
        return [id(piece) in chosen for piece in pieces], len(chosen)

    assert_same(mark, *(([Piece(2), Piece(1), Piece(2)], least) for least in (1, 2, 3)))


def test_ids_from_python_are_refused():
    def is_known(piece, known):
        return id(piece) in known

    assert_refused(is_known, (Piece(1), {1, 2}), (Piece(1), {3}), match="the `id` of an object")
    assert_refused(is_known, (Piece(1), frozenset({1, 2})), match="the `id` of an object")
