import itertools
import logging
import math
import random
import warnings

import numpy as np
import pytest
from support.compiling import assert_refused, assert_same, compile_cases
from support.operations import assert_each

FLOATS = [0.0, -0.0, 0.5, 1.5, -2.5, 2.675, 0.285, 1e15 + 0.3, -1e-9, math.inf, math.nan]
NUMBERS = [*FLOATS, 0, -7, 25, 35, True, np.float32(2.5), np.float64(-0.5), np.int8(-128)]
NUMBERS += [np.uint64(9), np.True_]


def test_one_number():
    operations = [
        lambda x: int(x),
        lambda x: (float(x), abs(x), bool(x)),
        lambda x: round(x),
        lambda x: round(x, 2),
        lambda x: hash(x) if x == x else 0,
        lambda x: (float(x).is_integer(), float(x).real),
        lambda x: (int(x).bit_length(), int(x).bit_count(), round(int(x), -1), pow(int(x), 5, 7)),
    ]
    assert_each(operations, *[(x,) for x in NUMBERS], native=False)


def test_rounding_to_digits_and_hashing_floats():
    def round_all(values):
        return [(round(x, 0), round(x, 1), round(x, 3), round(x, 15), hash(x)) for x in values]

    rng = random.Random(0)
    ties = [rng.randrange(-(10**5), 10**5) * 5 / 10 ** rng.randrange(5) for _ in range(2000)]
    spread = [rng.uniform(-1, 1) * 10.0 ** rng.randrange(-20, 20) for _ in range(2000)]
    assert_same(round_all, (ties,), ([*spread, 5e-324, 1.7e308],))


def test_two_numbers():
    operations = [
        lambda a, b: (min(a, b), max(a, b), min(b, a, 1), max([a, b])),
        lambda a, b: divmod(a, b),
        lambda a, b: (sum([a, b]), sum((a, b), 0.5)),
    ]
    values = [0, 1, -7, 0.0, -0.0, 1.0, math.nan, np.float32(1)]
    assert_each(operations, *itertools.product(values, values))


def test_reductions():
    operations = [
        lambda items: (min(items), max(items)),
        lambda items: (min(items, default=None), max(items, key=lambda x: -abs(x), default=0)),
        lambda items: max(range(len(items)), key=items.__getitem__),
        lambda items: (sum(items), sum(x * 2 for x in items), sum([[x] for x in items], [])),  # noqa: RUF017
        lambda items: (any(items), all(items), any(x > 1 for x in items)),
        lambda items: all(items.pop() for _ in range(len(items))),
    ]
    lists = [[], [0], [2, -2.0, 2.0], [0.1] * 10, [1e100, 1.0, -1e100, 1, 0.1], [math.inf, 1.0]]
    assert_each(operations, *[(items,) for items in [*lists, [0.1, 0.2, np.float64(0.3), 0.7]]])


def step_by_step(a, b):
    iterator = iter(a)
    first = next(iterator, None)
    pairs = list(zip(iterator, iterator, strict=False))
    a.append(1)
    return first, pairs, next(iterator)


def test_iterators():
    operations = [
        step_by_step,
        lambda a, b: (list(enumerate(a)), list(enumerate(b, len(a))), list(reversed(b))),
        lambda a, b: list(zip(a, b, (1, "x", 2.5), range(9), strict=False)),
        lambda a, b: list(zip(a, (b.pop() for _ in range(len(b))), strict=False)),
        lambda a, b: list(zip(a, b, a, strict=True)),
        lambda a, b: list(zip(*[(x, -x) for x in (len(a), len(b))], strict=True)),
        lambda a, b: (list(map(abs, a)), list(map(max, a, b)), list(filter(None, a))),
        lambda a, b: next(x for x in a if x in b),
        lambda a, b: next(filter(lambda x: x > 1, a), "none"),
        lambda a, b: list(zip(np.arange(3), reversed(a), reversed(b), strict=False)),
    ]
    lists = [[], [0, 1], [4, 0, -1, 2]]
    assert_each(operations, *[(list(a), list(b)) for a in lists for b in lists])


def add_three(x, y, z=0.5):
    return x + y + z


def test_a_star_before_a_list_of_any_length():
    operations = [
        lambda a: (max(*a, 0), min(1, *a, key=abs)),
        lambda a: list(zip(*[(x, x / 2) for x in a], strict=True)),
        lambda a: list(zip(*[a[x:] for x in a], strict=False)),
        lambda a: list(itertools.chain(*[[x, x] for x in a])),
        lambda a: list(itertools.product(*[range(x + 1) for x in a])),
        lambda a: set().union(*[{8 * x} for x in a]),
        lambda a: add_three(*a) if len(a) > 1 else None,
    ]
    assert_each(operations, ([],), ([0, 1],), ([2, 0, 1],))


def test_two_generator_functions_in_step_are_refused():
    def pair(items):
        def popped():
            yield items.pop()

        return list(zip(popped(), popped(), strict=False))

    assert_refused(pair, ([1, 2, 3, 4],), ([5, 6, 7, 8, 9],), match="two generators")


def test_printing_and_warnings(capsys):
    def report(x):
        print("x is", x, [x], sep="|")
        if x > 1:
            warnings.warn(f"{x} is large", stacklevel=1)

    rows = compile_cases(report, [(1,), (2.5,)])
    assert capsys.readouterr().out == ""
    with pytest.warns(UserWarning, match="2.5 is large"):
        assert not rows.run("call")
    assert capsys.readouterr().out == "x is|1|[1]\nx is|2.5|[2.5]\n"


LOGGER = logging.getLogger(__name__)


def test_a_logger_is_called_only_while_its_level_lets_the_message_through(caplog, monkeypatch):
    rows = compile_cases(lambda x: LOGGER.debug("x is %d", x), [(1,), (2,)])
    assert "Python for logging (only while" in rows.program.describe_call_outs()[0]
    checks = []
    is_enabled = LOGGER.isEnabledFor
    monkeypatch.setattr(LOGGER, "isEnabledFor", lambda n: checks.append(n) or is_enabled(n))
    for _ in range(3):
        rows.run("call")
    assert checks == [logging.DEBUG]
    with caplog.at_level(logging.DEBUG, logger=__name__):
        rows.run("call")
    rows.run("call")
    assert caplog.messages == ["x is 1", "x is 2"]
