import collections
import dataclasses
import itertools

import numpy as np
import pytest
from support.compiling import assert_refused, assert_same, compile_cases
from support.operations import assert_each

LISTS = [[], [3], [3, 1, 2, 1], [5, 4, 3, 2, 1, 0, 9, 8, 7]]
INDEXED = [(items, i) for items in LISTS for i in (-10, -4, -1, 0, 1, 3, 4)]
Point = collections.namedtuple("Point", "x y")


def set_item(items, i):
    items[i] = 7.5


def delete_item(items, i):
    del items[i]


def add_in_place(items, i):
    items += (i, i)
    items += items
    items *= i % 3
    return items


def test_reading_a_list():
    operations = [
        lambda items, i: items[i],
        lambda items, i: items[np.int8(i)],
        lambda items, i: items[1.0 * i],
        lambda items, i: (len(items), bool(items), i in items, items.count(i)),
        lambda items, i: items.index(i),
        lambda items, i: items.index(1, i, -1),
        lambda items, i: (items + [i], [i] + items, items * i, i * items),  # noqa: RUF005
        lambda items, i: items + (i,),  # noqa: RUF005
        lambda items, i: (items.copy(), list(items), tuple(items), list(reversed(items))),
        lambda items, i: (items == [i], items != [3], items < [3, i], [3, 1, i] >= items),
        lambda items, i: items == (3,),
        lambda items, i: [0] * i,
    ]
    assert_each(operations, *INDEXED)


def test_changing_a_list():
    operations = [
        set_item,
        delete_item,
        add_in_place,
        lambda items, i: items.append(i),
        lambda items, i: items.extend(range(i)),
        lambda items, i: items.extend(items),
        lambda items, i: items.insert(i, 6),
        lambda items, i: items.pop(),
        lambda items, i: items.pop(i),
        lambda items, i: items.remove(i),
        lambda items, i: items.clear(),
        lambda items, i: items.reverse(),
    ]
    assert_each(operations, *INDEXED, calls=2)


def set_slice(items, start, stop, step):
    items[start:stop:step] = [10, 20]


def delete_slice(items, start, stop, step):
    del items[start:stop:step]


def set_slice_to_itself(items, start, stop, step):
    items[start:stop] = items


def test_slices():
    operations = [
        lambda items, start, stop, step: items[start:stop:step],
        lambda items, start, stop, step: tuple(items)[start:stop:step],
        lambda items, start, stop, step: list(range(2, 20, 3)[start:stop:step]),
        lambda items, start, stop, step: "abcdef"[start:stop:step],
        set_slice,
        delete_slice,
        set_slice_to_itself,
    ]
    bounds = [None, -9, -2, 1, 4]
    spans = itertools.product(bounds, bounds, [None, -2, 0, 2])
    assert_each(operations, ([], 0, 0, 1), *[([0, 1, 2, 3, 4], *span) for span in spans])


def test_tuples_and_lists_that_never_change():
    operations = [
        lambda i, x: (1, 2.5, "a", None)[i],
        lambda i, x: [i, x, 3][i],
        lambda i, x: ((i, x) == (1, 2), (i, x) < (1, 2), (i, x) >= (1,), (i,) != (i, x)),
        lambda i, x: ((i, x) in [(0, 0.5), (1, 2)], i in (1, 4), x not in [i, 2]),
        lambda i, x: ((i, x, 1).count(1), (i, x).index(2)),
        lambda i, x: (Point(i, x) == (1, 2), Point(i, x)._replace(y=i), (i, x) * i),
        lambda i, x: tuple(np.array([i, 2])),
        lambda i, x: tuple(range(i)) == (0,),
        lambda i, x: hash((i, x, (i, "a"), None, tuple(range(i)))),
    ]
    assert_each(operations, (0, 0.5), (1, 2.0), (-2, -1.0), (4, 1e300))


def test_a_tuple_may_grow_without_limit():
    def extend(paths, count):
        for i in range(count):
            paths[0] += (i,)
        return paths[0][-1:] == (2,)

    assert_same(extend, ([()], 3), ([()], 70), calls=2)


def test_a_list_may_change_while_it_is_iterated():
    def visit(items):
        seen = []
        for item in items:
            seen.append(item)
            if item % 2:
                items.remove(item)
            elif 0 < item < 20:
                items.append(item * 3)
        for item in reversed(items):
            seen.append(item)
            del items[-2:]
        return seen

    assert_same(visit, *[(items,) for items in LISTS])


def test_items_are_compared_by_identity_first():
    def find(first, second):
        items = [first, second]
        return first in items, items.index(first), items == [first, second], second in items

    assert_same(find, (np.zeros(2), np.ones(2)), (np.ones(2), np.zeros(2)))


def test_nan_in_a_container_is_an_error_only_where_its_identity_matters():
    rows = compile_cases(lambda x, y: x in [y], [(np.nan, 1.0), (np.nan, np.nan), (1.0, np.nan)])
    faults = rows.run("call")
    assert list(faults) == [1]
    assert "two NaNs" in str(faults[1].error)
    assert rows.load(0).result is False


def test_sorting_is_stable():
    def sort_in_place(items, descending):
        items.sort(key=lambda pair: -pair[0], reverse=descending)

    operations = [
        sort_in_place,
        lambda items, descending: sorted(items, reverse=descending),
        lambda items, descending: sorted(items, key=lambda pair: pair[0], reverse=descending),
        lambda items, descending: sorted(x if n else int(x) for n, x in items),
        lambda items, descending: sorted([1, 1.0, True, descending, 0.0]),
    ]
    rng = np.random.default_rng(0)
    lists = [[(int(rng.integers(4)), rng.normal()) for _ in range(n)] for n in (0, 1, 2, 7, 100)]
    assert_each(operations, *itertools.product(lists, (False, True)))


def test_sorting_without_a_total_order_is_never_guessed():
    faults = compile_cases(lambda items: items.sort(), [([1.0, np.nan],), ([2.0],)]).run("call")
    assert list(faults) == [0]
    assert "cannot sort NaN" in str(faults[0].error)
    assert_refused(lambda items: items.sort(), ([{1}, {2}],), ([{3}],), match="total order")


@dataclasses.dataclass(order=True)
class Task:
    rank: int
    cost: float


@pytest.mark.parametrize(
    ("key", "problem"),
    [
        (lambda rank, x: (rank, [x]), "NaN"),
        (lambda rank, x: (rank, np.array([x])), "NaN"),
        (Task, "NaN"),
        (lambda rank, x: (rank, {x > 0}), "by sets"),
    ],
)
def test_a_part_of_a_key_needs_an_order_only_if_it_decides(key, problem):
    def order(pairs):
        return sorted(range(len(pairs)), key=lambda i: key(*pairs[i]))

    rows = compile_cases(order, [([(1, 1.0), (0, np.nan)],), ([(0, 1.0), (0, np.nan), (0, 2.0)],)])
    faults = rows.run("call")
    assert list(faults) == [1]
    assert f"cannot sort {problem}" in str(faults[1].error)
    assert rows.load(0).result == [1, 0]


class Stack(list):
    def __init__(self, items, limit):
        super().__init__(items)
        self._size = limit

    def append(self, item):
        super().append(item)
        del self[: -self._size]

    def __getitem__(self, index):
        return -super().__getitem__(index)


def test_a_subclass_of_list():
    def push(stack, item):
        stack.append(item)
        made = Stack(stack, 1)
        made.append(stack[0])
        return made, item in stack, stack == [item], stack.copy()

    assert_same(push, (Stack([1, 2], 2), 5), (Stack([], 3), 6), calls=3)


def test_ranges():
    operations = [
        lambda a, b, c: (list(range(a, b, c)), len(range(a, b, c)), bool(range(a, b))),
        lambda a, b, c: (list(reversed(range(a, b, c))), list(range(np.int32(b)))),
        lambda a, b, c: (3 in range(a, b, c), 3.0 in range(a, b), np.int64(a) in range(b)),
        lambda a, b, c: (range(a, b, c)[1], range(a, b, c)[-1], range(a, b, c).index(3)),
        lambda a, b, c: (range(a, b, c) == range(a, b), range(a, b, c)),
        lambda a, b, c: range(a / 2),
    ]
    assert_each(operations, *itertools.product((-3, 0, 7), (-3, 1, 9), (-2, 0, 1, 3)))


def rotate_and_edit(ring, i):
    ring.rotate(i)
    ring[i] = 8
    del ring[-1]


def change_while_iterating(ring, i):
    for item in ring:
        if item == i:
            ring.pop()


@pytest.mark.parametrize("maxlens", [(None,), (0, 3, 4, 9)])
def test_deques(maxlens):
    operations = [
        rotate_and_edit,
        change_while_iterating,
        lambda ring, i: (ring.append(i), ring.appendleft(-i), ring.appendleft(2)),
        lambda ring, i: (ring.popleft(), ring.append(i), ring.pop()),
        lambda ring, i: (ring.extend(ring), ring.extendleft(range(i)), ring.reverse()),
        lambda ring, i: ring.insert(i, 7),
        lambda ring, i: ring.remove(i),
        lambda ring, i: (ring[i], ring.index(i), ring.count(i), ring.clear()),
        lambda ring, i: (i in ring, len(ring), ring.maxlen, list(reversed(ring)), sum(ring)),
        lambda ring, i: (ring.copy(), ring + ring, ring * i, ring == collections.deque([3])),
        lambda ring, i: collections.deque(ring, maxlen=i),
    ]
    cases = itertools.product(LISTS, maxlens, (-5, -1, 0, 1, 3))
    assert_each(operations, *[(collections.deque(x, n), i) for x, n, i in cases], calls=3)
