import bisect
import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import operator
import queue
import random
import time
import typing

import numpy as np
from support.compiling import assert_refused, assert_same, compile_cases
from support.operations import assert_each

EDGES = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 800.0, 1e-320, 1e308, math.inf, -math.inf, math.nan]


def calling(function):
    return lambda *arguments: function(*arguments)


def test_math_of_one_number():
    names = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 "
    names += "log10 log1p sqrt cbrt erf erfc fabs degrees radians isfinite isinf isnan modf frexp"
    operations = [calling(getattr(math, name)) for name in names.split()]
    assert_each(operations, *[(x,) for x in [*EDGES, 0, 3, np.float32(0.1)]])


def test_math_of_two_numbers():
    names = "pow atan2 fmod remainder nextafter copysign log hypot isclose"
    operations = [calling(getattr(math, name)) for name in names.split()]
    operations += [lambda x, y: math.fsum([x, y, x]), lambda x, y: math.ldexp(x, 20)]
    assert_each(operations, *itertools.product(EDGES, EDGES))


def test_math_of_integers():
    operations = [
        *map(calling, (math.gcd, math.lcm, math.comb, math.perm)),
        lambda n, k: (math.isqrt(n), math.isqrt(n * n * 10**14 - 1 if n else 0)),
        lambda n, k: (math.factorial(k), math.prod([n, k, 0.5])),
        lambda n, k: (math.floor(n / 4), math.ceil(n / 4), math.trunc(n / 4), math.floor(n)),
        lambda n, k: (math.floor(np.float32(n / 4)), math.ceil(np.int64(k))),
        lambda n, k: math.floor(math.inf * n),
    ]
    assert_each(operations, *itertools.product((-6, 0, 9, 50), (-1, 0, 3, 10)))


def test_sums_in_extended_precision():
    def measure(points):
        lengths = [(math.hypot(*p), math.hypot(p[0], p[1]), math.dist(p, p[::-1])) for p in points]
        return lengths, [math.fsum(p) for p in points], math.fsum(p[0] for p in points)

    rng = random.Random(0)

    def points(scale):
        return [tuple(rng.uniform(-1, 1) * scale for _ in range(3)) for _ in range(300)]

    ties = [(1.0, 2.0**-53, 2.0**-110), (1.0, 2.0**-53, -(2.0**-110)), (1e16, 1.0, 1e-16)]
    assert_same(measure, (ties,), *[(points(scale),) for scale in (1, 1e300, 1e-308, 1e-312)])


def test_itertools():
    operations = [
        lambda a, n: list(itertools.chain(a, (n, 0.5), range(n))),
        lambda a, n: list(itertools.chain.from_iterable([x] * n for x in a)),
        lambda a, n: list(itertools.product(a, range(n), "ab")),
        lambda a, n: [x + y + n for x, y in itertools.product((-1, 0, 1), repeat=2)],
        lambda a, n: (list(itertools.combinations(a, 2)), list(itertools.permutations(a, 3))),
        lambda a, n: list(itertools.combinations_with_replacement(a, 2)),
        lambda a, n: (list(itertools.accumulate(a)), list(itertools.accumulate(a, max, initial=n))),
        lambda a, n: (list(itertools.islice(a, n)), list(itertools.islice(a, n, None, 2))),
        lambda a, n: list(itertools.islice((a.pop() for _ in range(len(a))), 1, n + 1)),
        lambda a, n: list(itertools.takewhile(lambda x: x > n, a)),
        lambda a, n: list(itertools.dropwhile(lambda x: x > n, a)),
        lambda a, n: (list(itertools.filterfalse(None, a)), list(itertools.compress("abc", a))),
        lambda a, n: list(itertools.starmap(operator.sub, itertools.pairwise(a))),
        lambda a, n: list(itertools.zip_longest(a, range(n), fillvalue=0.5)),
        lambda a, n: list(zip(itertools.count(n), a, itertools.repeat(n), strict=False)),
        lambda a, n: list(zip(range(7), itertools.cycle(a), strict=False)),
        lambda a, n: [(key, list(group)) for key, group in itertools.groupby(a)],
        lambda a, n: [key for key, _ in itertools.groupby(a, key=lambda x: x > n)],
    ]
    assert_each(operations, *itertools.product([[], [3], [4, 4, 0, 2, 2]], (0, 1, 3)))


def test_a_counter_kept_in_the_row():
    assert_same(lambda ids: next(ids[0]), ([itertools.count(3)],), ([itertools.count(5, 2)],))


@dataclasses.dataclass
class Body:
    position: list
    mass: float = 1.0

    @functools.cached_property
    def start(self):
        return list(self.position)


def scale(x, factor, offset=0):
    return x * factor + offset


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


DOUBLE = functools.partial(scale, factor=2)


def descending(a, b):
    return b - a


def sort_by_two_keys(pairs):
    key = functools.cmp_to_key(descending)
    return sorted(pairs, key=lambda pair: (key(pair[0]), pair[1]))


def suppressing(body, i):
    with contextlib.suppress(KeyError, IndexError):
        return body.position[i] / i
    return "suppressed"


def test_functools_operator_and_dataclasses():
    operations = [
        suppressing,
        lambda body, i: functools.reduce(operator.mul, body.position),
        lambda body, i: functools.reduce(lambda a, b: a - b, body.position, i),
        lambda body, i: (functools.partial(scale, i, offset=1)(3), DOUBLE(i, offset=i)),
        lambda body, i: sorted(body.position, key=functools.cmp_to_key(descending)),
        lambda body, i: sort_by_two_keys([(i, 2), (i, 1)]),
        lambda body, i: (body.start, body.position.append(i)),
        lambda body, i: (operator.itemgetter(i)(body.position), operator.itemgetter(1, 0)((i, 2))),
        lambda body, i: operator.attrgetter("mass", "mass.real")(body),
        lambda body, i: (dataclasses.replace(body, mass=i), typing.cast(int, i)),
        lambda body, i: (dataclasses.asdict(body), dataclasses.astuple(Body([body], i))),
        lambda body, i: [getattr(body, field.name) for field in dataclasses.fields(body)],
    ]
    cases = [(Body([]), 0), (Body([2, 3], 0.5), 0), (Body([2, 3.5]), 1), (Body([1]), 2)]
    assert_each(operations, *cases, calls=2)


def test_cached_functions():
    assert_same(lambda n: n + fibonacci(30), (1,), (2,))
    assert_same(lambda n: fibonacci(n), (10,), (80,), native=False)


def test_heaps_and_bisection():
    def push_and_pop(items, x):
        heapq.heapify(items)
        heapq.heappush(items, x)
        return heapq.heappushpop(items, 4), heapq.heappop(items), heapq.heapreplace(items, x)

    def insert(items, x):
        items.sort()
        bisect.insort(items, x)
        bisect.insort_left(items, float(x), 1)
        return bisect.bisect(items, x), bisect.bisect_left(items, -x, key=lambda y: y - 9)

    operations = [
        push_and_pop,
        insert,
        lambda items, x: (heapq.nsmallest(x, items), heapq.nlargest(x, items, key=abs)),
    ]
    lists = [[], [1], [5, 3.0, 8, 3, -8, 1, 9, 2, 3, 7]]
    assert_each(operations, *itertools.product(lists, (0, 3)), calls=2)


class Ranked:
    """Two of one rank tie under `<`, and are not equal."""

    def __init__(self, number):
        self.number = number

    def __lt__(self, other):
        return self.number % 2 < other.number % 2


def test_the_best_few_break_ties_as_the_heap_does():
    def best(numbers, count):
        items = [Ranked(number) for number in numbers]
        found = heapq.nsmallest(count, items) + heapq.nlargest(count, (item for item in items))
        return [item.number for item in found]

    rng = random.Random(0)
    assert_same(best, *[(rng.sample(range(99), size), n) for size in (0, 9) for n in range(-1, 11)])


def test_a_list_that_has_ended_stays_so_in_zip_longest():
    def pad(items, count):
        for item, _ in itertools.zip_longest(items, range(count)):
            if item is None:
                items += [9, 9]

    assert_same(pad, ([1], 3), ([1, 2], 1), ([], 0))


def test_queues():
    def drain(items):
        found = []
        for waiting in (queue.Queue(3), queue.LifoQueue(), queue.PriorityQueue()):
            for item in items:
                waiting.put_nowait(item)
            while not waiting.empty():
                found.append(waiting.get())
        return found

    assert_same(drain, ([2, 3, 1],), ([],), ([1, 2, 3, 4],))


def test_clocks():
    rows = compile_cases(lambda: (time.time(), time.perf_counter(), time.monotonic_ns()), [()])
    before = time.time(), time.perf_counter(), time.monotonic_ns()
    rows.run("call")
    after = time.time(), time.perf_counter(), time.monotonic_ns()
    assert all(a <= b <= c for a, b, c in zip(before, rows.load(0).result, after, strict=True))


class Node:
    def __init__(self, value):
        self.values = [value]
        self.next = self


class Sharing:
    def __init__(self, value):
        self.shared, self.own = [value], [value]

    def __copy__(self):
        return Sharing(-self.own[0])

    def __deepcopy__(self, memo):
        memo[id(self)] = result = Sharing(0)
        result.shared, result.own = self.shared, copy.deepcopy(self.own, memo)
        return result


def copy_aliases(x):
    row, array = [x], np.full(2, x)
    twin = copy.deepcopy({"rows": [row, row, [x]], "arrays": (array, array, array.copy())})
    twin["rows"][0].append(1)
    twin["arrays"][0][0] = 9
    return twin, row, array


def copy_cycle(x):
    first, second = Node(x), Node(-x)
    first.next, second.next = second, first
    deep, shallow = copy.deepcopy(first), copy.copy(first)
    first.values.append(0)
    return deep, deep.next.next is deep, shallow.next is second, shallow.values


def copy_into_itself(x):
    node = Node(x)
    for _ in range(x):
        node.next = copy.deepcopy(node)
    return node


def copy_own_way(x):
    item = Sharing(x)
    twins = copy.deepcopy([item, item])
    item.shared.append(1)
    item.own.append(2)
    return twins, twins[0] is twins[1], copy.copy(item)


def copy_generator(x):
    rng = np.random.default_rng(x)
    twin = copy.deepcopy(rng)
    return rng.random(), twin.random(), twin.random()


GRID = [[i * j for i in range(20)] for j in range(20)]


def copy_constant(x):
    grid = copy.deepcopy(GRID)
    grid[x][x] = -1
    return grid


class Lookalike:
    _fields = ("x",)  # As a named tuple has.


def copy_lookalike(x):
    original = Lookalike()
    original.x = x
    copy.copy(original).x += 1
    return original.x


class Token:
    stands_for = int  # A plain attribute, whatever the compiler calls its own.

    def __init__(self, value):
        self.values = [value]


def copy_token(x):
    token = Token(x)
    twin = copy.deepcopy(token)
    twin.values.append(1)
    return token.values, twin.values


def test_copies():
    operations = [
        copy_token,
        copy_aliases,
        copy_cycle,
        copy_into_itself,
        copy_own_way,
        copy_generator,
        copy_constant,
        copy_lookalike,
        lambda x: copy.deepcopy((collections.deque([[x]], 2), {x, 9, 17}, {x: Body([x])})),
        lambda x: copy.deepcopy(collections.defaultdict(list, a=[x])),
        lambda x: (copy.copy([x]), copy.copy({"a": x}), copy.copy(np.full((2, 3), x).T).strides),
    ]
    assert_each(operations, (1,), (2,))


class Pickled:
    def __reduce__(self):
        return Pickled, ()


def test_copying_through_reduce_is_refused():
    assert_refused(lambda: copy.deepcopy(Pickled()), match="pickled")


def test_operator_is_follows_the_rule_of_is_for_arrays():
    def pick(n):
        arrays = [np.full(2, n), np.full(2, n + 1)]
        return operator.is_(arrays[n % 2], arrays[n // 2 % 2])

    assert_refused(pick, (0,), (1,), match="one object")
    assert_same(lambda n: operator.is_(np.full(2, n), np.full(2, n)), (0,), (1,))
