"""A function with no source, as from a prompt or `exec`, is compiled from its bytecode."""

import pytest
from support.compiling import assert_refused, assert_same

SOURCE = """
import math
import numpy as np

class Base:
    def bonus(self, n, *more, by=2, **named):
        return n * by + sum(more) + named.get("extra", 0)

class Counter(Base):
    def __init__(self):
        self.__total, self.items = 0, [0, 0, 0]

    def bonus(self, n):
        self.__total += super().bonus(n, *(1, n), by=3, **{"extra": n})
        self.items[n % 3] += self.__total
        self.items[1:] = self.items[:0:-1]
        return self.items

def pairs(n):
    for i in range(n):
        if i % 3:
            yield i, -i

def loops(n, x):
    total = 0
    for i in range(n):
        j = 0
        while j < i and total < 40:
            j += 1
            if j == 2:
                continue
            if i * j > 20:
                break
            total += j if x > 0 else -j
        else:
            total += 1
        if total > 35:
            return "early", i
    for first in (n, x):
        break
    while True:
        n -= 3
        if n < 0:
            return total, n, first

def expressions(n, x):
    a, (b, *rest) = n, [x, 1, 2, 3]
    a, b = b, a
    found = None if n > 4 else x
    assert n != 7, f"{n!r:>3} is {x:.1f} off"
    chosen = [1 < n <= 5 or not x, n and x, found is None, n not in (2, 9), not not n, ~n, +x]
    return a, b, rest, chosen, (y := n + 1) * y, {"n": n, "x": x}, [*{5, 8, 17, 3}], [1, 2, 3]

def scopes(n, x):
    i, count = "outer", 0
    def bump(by=1, *, times=2):
        nonlocal count
        count += by * times
    bump(), bump(n, times=1)
    squares = [i * k for i in range(n) for k in (1, x) if i != k]
    table = {k: v for k, v in pairs(n)}
    return i, count, squares, table, sum(v * x for v in table), max({k % 2 for k in range(n)})

def objects(n, x):
    counter = Counter()
    counter.bonus(math.floor(*[1.5]))
    return counter.bonus(n), sorted([3, -n, 1], key=lambda v: v * x)

def guarded(n, x):
    try:
        return n / x
    except ZeroDivisionError:
        return 0.0

def inverses(n):
    for i in range(n):
        yield 1 / (5 - i)

def clauses(n, x):
    log, kept = [], n * 2
    for i in range(n):
        try:
            try:
                if (1, 2, 3)[i] / x > 1 or i == 1:
                    continue
                log.append([{0: 1}[k] for k in range(i)][0])
            except (KeyError, ValueError):
                log.append(-1)
                if n == 7:
                    raise
            except ZeroDivisionError as error:
                log.append(len(error.args))
                break
            else:
                log.append(-2)
            finally:
                log.append(-3)
        except IndexError:
            kept += i
        except:
            return log, "bare", kept
    try:
        for value in inverses(n):
            kept += value
    except ArithmeticError:
        log.append(-4)
    while True:
        try:
            n -= 1
            return log, kept, [4, 5][n]
        except Exception:
            pass

def passed_on(n, x):
    try:
        total = math.lgamma(x)
    except KeyError:
        total = 0.0
    try:
        return total + (1, 2)[n]
    finally:
        if n == 7:
            raise KeyError("instead")

def called_back(n, x):
    try:
        try:
            return float(np.linalg.inv(np.eye(2) * x * (n != 7))[0, 0])
        finally:
            x += 1
    except KeyError:
        return 1.0
    except np.linalg.LinAlgError:
        if n == 7:
            raise KeyError(x)
        return x

def managed(n, x):
    with np.errstate(all="ignore"):
        return n
"""
FUNCTIONS = {"__name__": "typed_in"}
exec(SOURCE, FUNCTIONS)
CASES = [(1, 0.0), (4, -1.5), (7, 2.0), (12, 0.5)]


@pytest.mark.parametrize("name", ["loops", "expressions", "scopes", "objects"])
def test_it_gives_what_python_gives(name):
    assert_same(FUNCTIONS[name], *CASES, native=False)


@pytest.mark.parametrize("name", ["guarded", "clauses", "passed_on", "called_back"])
def test_exceptions_go_where_they_do_in_python(name):
    assert_same(FUNCTIONS[name], *CASES, native=False)


def test_with_needs_the_source():
    assert_refused(FUNCTIONS["managed"], *CASES, match="no source code to read, and its bytecode")
