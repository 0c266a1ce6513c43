"""Python's statements and expressions, compiled, against CPython."""

import dataclasses
import enum
import operator
from typing import NamedTuple

import numpy as np
import pytest
from support.compiling import assert_refused, assert_same

from manyenv.compiler.evaluate import functions

SHARED = [0]


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


class Move(enum.IntEnum):
    LEFT, RIGHT = -1, 1


class Point(NamedTuple):
    x: int
    y: float = 0.5


@dataclasses.dataclass(order=True)
class Job:
    size: int
    done: bool = False
    log: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.log.append(self.size)


class Shape:
    sides = 0

    def __init__(self, scale):
        self.__scale = scale

    @property
    def scale(self):
        return self.__scale

    @scale.setter
    def scale(self, value):
        self.__scale = max(value, 1)

    def area(self):
        return self.sides * self.scale


class Square(Shape):
    sides = 4

    def area(self):
        return super().area() + 0.5


class Swallowing:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        self.log.append("in")
        return 7

    def __exit__(self, cls, error, traceback):
        self.log.append("out")
        return cls is KeyError


def types_that_change(n, x):
    total = 0
    for i in range(n):
        total = total + (x if i % 3 == 2 else i)
    return total, None if n > 3 else np.float32(x), n and x, n or "none"


def loops(n, x):
    found = []
    for i in range(n):
        if i == 1:
            continue
        if i > x:
            break
        found.append(i)
    else:
        found.append(-1)
    while n > 0:
        n -= 2
    else:
        found.append(n)
    return found


def closures(n, x):
    count = 0

    def bump(by=1):
        nonlocal count
        count += by
        return count

    def adder(k):
        return lambda value: value + k + count

    for _ in range(n):
        bump()
    return bump(by=x), adder(n)(x)


def closures_picked_at_run_time(n, x):
    table = {0: lambda: x, 1: lambda: n}
    shift = (lambda t: t + x) if n > 2 else (lambda t: t - n)
    return table[n % 2](), shift(1)


def generators(n, x):
    seen = []

    def walk(limit):
        for i in range(limit):
            seen.append(i)
            yield i
        yield from (x, -x)

    first = next((item for item in walk(n) if item > 1), None)
    return first, any(item > x for item in walk(n)), seen, [y for y in walk(n) if y != 1]


def recursion(n, x):
    visits = 0

    def paths(left):
        nonlocal visits
        visits += 1
        return x if left <= 1 else paths(left - 1) + paths(left - 2)

    return paths(n), visits


def handlers(n, x):
    log = []
    for i in range(n):
        try:
            log.append([1, 2][i] // (i - 1))
        except IndexError:
            log.append("index")
            if i > x:
                break
        except (ZeroDivisionError, KeyError):
            continue
        else:
            log.append("fine")
        finally:
            log.append(i)
    with Swallowing(log) as seven:
        log.append({0: seven, 2: 1}[n])
    return log


def raising(n, x):
    if n == 2:
        raise AssertionError(f"n is {n}, and x is {x:.2f}")
    if n > 4:
        raise ValueError(f"{n!r} is too large", x)
    return 1 / n


def objects(n, x):
    shape = Square(x) if n % 2 else Shape(x)
    shape.scale -= n
    if n > 2:
        shape.extra = n
    had = hasattr(shape, "extra")
    if n > 4:
        del shape.extra
    return shape.area(), had, getattr(shape, "extra", None), isinstance(shape, Square), shape


def records(n, x):
    point, job = Point(n)._replace(y=x), Job(n, done=n > 2)
    a, *middle, b = (*point, n, "end")
    return point, point.y, job, job < Job(3), job == Job(2), a, middle, b


def enums(n, x):
    colour, move = Colour(n % 3), Move.LEFT if x < 2 else Move.RIGHT
    weights = {Colour.RED: 1, Colour.GREEN: 2.5, Colour.BLUE: None}
    return colour.name.lower(), colour is Colour.BLUE, weights[colour], move * n, Move(n - 1)


def matching(n, x):
    match (n, Colour(n % 3)):
        case (0 | 1, _):
            return "small"
        case (size, Colour.BLUE) if size > x:
            return size
        case _:
            return None


def aliasing(n, x):
    row = [n, x]
    grid, table = [row, row, [n, x]], {"row": row}
    grid[n % 3][0] += 1
    table["row"].append(n)
    return grid, grid[0] is grid[1], grid[0] is grid[2]


def unrolls_when_it_must(n, x):
    point = Point(n, x)
    return sum(getattr(point, "xy"[i] + "") for i in range(2)), (y := n + 1) * y


@pytest.mark.parametrize(
    "function",
    [
        *(types_that_change, loops, closures, generators, recursion, handlers, raising),
        closures_picked_at_run_time,
        *(objects, records, enums, matching, aliasing, unrolls_when_it_must),
    ],
)
def test_it_does_what_python_does(function):
    assert_same(function, (0, 1.5), (1, 0.25), (2, 3.0), (3, 1.0), (5, 2.5), (8, 4.0))


ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv]
ARITHMETIC += [operator.mod, operator.lt, operator.eq, operator.ge]
PAIRS = [(7, 2), (-7, 2), (7, -2), (0, 3), (100, 100), (5, 0)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((int, int), (int, float), (float, float), (bool, int), (np.int8, int)),
        *((np.int8, np.int8), (np.float32, float), (np.int64, np.float32), (float, np.int32)),
    ],
)
def test_numbers_keep_their_classes_and_their_rounding(first, second):
    def results(a, b):
        return [combine(a, b) for combine in ARITHMETIC], -a, a**2

    assert_same(results, *((first(a), second(b)) for a, b in PAIRS))


def test_large_ints_divide_and_compare_without_rounding():
    def results(a, b, real):
        return a / b, a == real, a < real, real <= a

    big = 2**53
    assert_same(results, (big + 1, 3, float(big)), (2**63 - 1, -7, 2.0**63), (-5, big * 9 + 1, 1.0))


def test_an_obstacle_at_the_head_of_a_block_does_not_hide_later_ones():
    def careless(n):
        with open("nowhere") as file:
            file.read()
        if open("nowhere").read():  # noqa: SIM115
            n += 1
        for _ in open("nowhere"):  # noqa: SIM115
            n += 1
        SHARED[0] = 1

    obstacles = assert_refused(careless, (1,), (2,)).obstacles
    first = careless.__code__.co_firstlineno
    assert [obstacle.location.line - first for obstacle in obstacles] == [1, 3, 5, 7]


def test_every_obstacle_is_listed_with_its_line():
    def careless(n):
        SHARED[0] = n
        text = open("nowhere")  # noqa: SIM115
        Shape.sides = n
        return text.read()

    obstacles = assert_refused(careless, (1,), (2,)).obstacles
    first = careless.__code__.co_firstlineno
    assert [obstacle.location.line - first for obstacle in obstacles] == [1, 2, 3]
    assert SHARED == [0]


def test_a_generator_that_is_used_twice_is_refused():
    def twice(n):
        products = (i * j for i in range(n) for j in range(n))
        return sum(products), sum(products)

    assert_refused(twice, (1,), (2,), match="used before")


def test_a_program_that_is_too_large_is_refused(monkeypatch):
    def large(n):
        return [sorted([n, i, -n]) for i in range(16)]

    assert_same(abs, (1,), (-2,))  # The runtime is compiled under the usual limit.
    monkeypatch.setattr(functions, "LARGEST_PROGRAM", 1000)
    assert_refused(large, (1,), (2,), match="too large")
