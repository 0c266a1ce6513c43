"""An int may pass 64 bits on its way to a mask, and never gives a wrong value if it does."""

import inspect
import random

import pytest
from support.compiling import assert_same, compile_cases

K, MASK = 6364136223846793005, 2**32 - 1
CASES = [(0, 3), (1, 0), (-7, 1), (2**31 + 5, 4), (2**62 + 9, 6)]


def masked_later(x, n):
    state = x * K + 1442695040888963407
    mixed = state ^ (x << 40)
    state &= MASK
    h = x
    for i in range(n):
        h = h * 1000003 + i
        if i % 2:
            h *= 0x9E3779B97F4A7C15
    maybe: int = x
    if n > 3:
        maybe *= K
    maybe %= 2**40
    wide = (x * K + 1) & (2**64 - 1)
    wide = (wide ^ n) * 1099511628211 % 2**64
    maybe += (wide >> 33) & 0xFFFF
    return state, MASK & mixed, h % 2**61, (h >> 20) & MASK, h // 65536 % 32768, maybe


def used_whole(x, n):
    h = x * K
    low = h & 255
    if n == 0:
        h = 5
    if n == 3:
        return low, h + 0.5
    return low, (h % 1000 if n == 1 else (h >> 40) & MASK if n == 4 else h)


def other_classes(x, n):
    h = [n] * 2
    h *= 2
    y = x * 0.5
    y %= 4
    z = n * 3 if n else None
    if z is not None:
        z *= n
        z %= 8
    return h, y, z, "%d" % (n * 2)  # noqa: UP031


def without_source(function):
    namespace = dict(globals())
    exec(inspect.getsource(function), namespace)
    return namespace[function.__name__]


@pytest.mark.parametrize("form", [lambda function: function, without_source])
def test_a_mask_in_a_later_statement(form):
    assert_same(form(masked_later), *CASES)


def test_any_other_use_is_exact_or_raises():
    assert_same(used_whole, (0, 3), (1, 1), (-1, 4), (1, 2), (2**62, 0))
    rows = compile_cases(used_whole, [(2, 3), (-7, 1), (2**31 + 5, 4), (2**62 + 9, 6)])
    assert [type(fault.error) for fault in rows.run("call").values()] == [OverflowError] * 4
    rows.close()


def test_64_unsigned_bits_are_exact_or_raise():
    def unsigned(x):
        return (x * K) & (2**64 - 1)

    assert_same(unsigned, (1,), (3,))
    rows = compile_cases(unsigned, [(2,), (-1,)])
    assert [type(fault.error) for fault in rows.run("call").values()] == [OverflowError] * 2
    rows.close()


def test_the_same_statements_on_other_classes():
    assert_same(other_classes, *CASES, native=False)


def generated(seed):
    choice = random.Random(seed).choice

    def expression(depth):
        if not depth:
            return choice(["x", "n", "h", "h", "g", "K", "3", "-5"])
        left, right = expression(depth - 1), expression(choice(range(depth)))
        last = choice(["<< 37", ">> 29", "// 4", "& MASK", "% 2**64", "% 1000", "& 2**63 - 1"])
        return f"({left} {choice([*(f'{sign} {right}' for sign in '**+-^|'), last, last])})"

    lines = ["def function(x, n):", " h = x * 3", " g = n * 5"]
    for _ in range(3):
        head = choice(["if n > 2:", "for _ in range(n):", "if True:"])
        lines.append(f" {head} {choice('hg')} {choice(['=', '*=', '^='])} (x + {expression(2)})")
    lines.append(f" return (h + {expression(1)}) & MASK, (g >> 30) % 2**{choice([20, 34, 35])}")
    namespace = dict(globals())
    exec("\n".join(lines), namespace)
    return namespace["function"]


@pytest.mark.parametrize("seed", range(12))
def test_generated_arithmetic_is_exact_or_raises(seed):
    function, cases = generated(seed), [(0, 0), (1, 1), (-7, 1), (5, 3), (2**62 + 9, 2)]
    rows = compile_cases(function, cases)
    faults = rows.run("call")
    for row, case in enumerate(cases):
        if row in faults:
            assert type(faults[row].error) is OverflowError
        else:
            assert rows.load(row).result == function(*case)
    rows.close()
