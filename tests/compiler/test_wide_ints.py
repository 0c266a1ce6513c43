"""An int may pass 64 bits on its way to a mask, and never gives a wrong value if it does."""

import inspect
import operator
import random

import numpy as np
import pytest
from support.compiling import assert_same, compile_cases

from manyenv.compiler.ir.nodes import I192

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


def test_any_other_use_is_exact():
    assert_same(used_whole, (0, 3), (1, 1), (2, 3), (-7, 1), (2**31 + 5, 4), (2**62 + 9, 6))


def u32(x):
    return x & MASK


def product(x, factor):
    return x * factor


def rotl(x, k):
    return (x << k) | (x >> (64 - k))


class Mixer:
    def __init__(self):
        self.h, self.parts, self.by_name = 1, [3], {"h": 5}

    def stir(self, x):
        self.h = self.deeper(self.h) + x

    def deeper(self, x):
        return product(x, 31)


def power(x, n):
    return 1 if n == 0 else power(x, n - 1) * x


def elsewhere(x, n, mixer):
    wide = x * K

    def captured():
        return wide % 2**20

    pair, items = (x * 2654435761, x << 40), [x * 0x9E3779B9 for _ in range(n)]
    for i in range(20 * n):
        mixer.stir(x + i)
    mixer.h &= MASK
    mixer.h ^= mixer.h >> 13
    mixer.parts.append(mixer.parts[-1] * 1099511628211)
    mixer.parts[-1] %= 2**48
    mixer.by_name["h"] *= 16777619 * 2**20
    mixer.by_name["h"] &= MASK
    return (
        (u32(x * K), product(x, x + n) & 255, rotl(x & 2**64 - 1, n + 1) & 2**64 - 1, captured()),
        (u32(pair[0] + pair[1]), u32(sum(items)), u32(power(x, n)), u32(31 ** (9 * n))),
    )


def test_a_mask_in_another_function_or_behind_an_object():
    assert_same(elsewhere, *[(*case, Mixer()) for case in CASES], calls=3)


def test_a_generator_whose_numbers_are_all_parameters():
    def draw(state, a, m):
        state[0] = (a * state[0] + 11) % m

    assert_same(draw, ([5], K, 2**48), ([7], 25214903917, 2**61 - 1), ([-3], 5, -7), calls=4)


def sized(generator, most=189):
    """Ints of each size, and those at the edges of a word."""
    edge = generator.choice([-1, 1]) * 2 ** generator.choice([63, 64]) + generator.randint(-1, 1)
    drawn = generator.choice([-1, 1, 1]) * generator.getrandbits(generator.randint(1, most))
    return generator.choice([edge, drawn, drawn, drawn])


def pairs(most_first, most_second):
    generator = random.Random(most_first)
    return [(sized(generator, most_first), sized(generator, most_second)) for _ in range(300)]


def test_operators_on_wide_ints():
    def operators(a, b):
        n = b % 97
        order = (
            a < b,
            a <= b,
            a == b,
            a != n,
            a > 2**100,
            bool(a),
            min(a, b),
            a < 1e30,
            a >= b * 0.5,
        )
        bits = a & b, a | n, a ^ b, ~a, a >> n, a >> 200, (a << n) & 2**150 - 1, a & 2**130 - 1
        quotients = a // b, a % b, a % -1000, a // 2**70, a / b, a / 2**64, a / (2**64 - 1), n / b
        return a + b, a - b, -a, abs(a), a * b % 2**191, float(a), order, bits, quotients

    assert_same(operators, *pairs(189, 130), (2**70, 0), (0, -(2**70)), (2**80 + 2**27, 1))
    assert_same(lambda a, b: (a * b, a**2, b << a % 30, divmod(a, 7)), *pairs(94, 94))


def test_builtins_and_numpy_take_wide_ints():
    def uses(a, b):
        seen, words = {a: 1, 3: 2}, np.zeros(2, np.uint64)
        seen[b] = seen.get(b, 0) + 1
        words[0] = a % 2**64
        words[1] = np.uint64(b & 2**64 - 1) ^ a % 2**64
        back = int(words[0]), words[1].item(), words.tolist(), np.array([a, b], float)
        small = b & a % 3
        picked = (7, 8, 9)[small], [*range(small)], words[small % 2], "ab" * small
        bits = a.bit_length(), a.bit_count(), hash(a), round(a), np.float32(a), np.float64(2) * a
        return seen, list({a, b}), sorted([a, b, 0]), a in [b, 1], back, picked, bits

    assert_same(uses, *pairs(100, 100)[:40])
    assert_same(lambda a: (str(a), f"{a:x}", bin(a), repr([a])), (-5,), (2**70,), native=False)


def test_generators_take_and_give_wide_ints():
    def draws(seed):
        own = random.Random(seed)
        return own.getrandbits(64), own.getrandbits(100), np.random.default_rng(seed).random()

    assert_same(draws, (0,), (2**32,), (2**64 - 1,), (2**127 + 5,))


def test_what_needs_the_lost_bits_raises():
    def grown(x, n):
        h = x
        for _ in range(8):
            h *= K
        if n == 0:
            return h & MASK
        return (
            h > 0 if n == 1 else h % 1000 if n == 2 else h >> 190 & MASK if n == 3 else h & -n == 0
        )

    assert_same(grown, (3, 0), (0, 1), (0, 2), (0, 3), (0, 4))
    rows = compile_cases(grown, [(3, n) for n in range(1, 5)])
    assert [type(fault.error) for fault in rows.run("call").values()] == [OverflowError] * 4
    rows.close()


def test_a_field_that_is_never_masked_keeps_its_low_bits():
    def stir(mixer, x):
        mixer.h = mixer.h * K + x
        return mixer.h & MASK

    rows, mixer = compile_cases(stir, [(Mixer(), 3), (Mixer(), 4)]), Mixer()
    for _ in range(8):
        assert not rows.run("call")
        root = rows.load(0)
        assert root.result == stir(mixer, 3)
        rows.store({0: root})
    h = root.arguments[0].h
    assert (5 - h * h >> 3) % 2**40 == (5 - mixer.h**2 >> 3) % 2**40
    for use in (int, float, bool, str, lambda x: x == 1, lambda x: x % 7, operator.index):
        with pytest.raises(OverflowError, match="lowest 192 bits"):
            use(h)
    rows.close()


def test_the_arithmetic_of_grids_stays_narrow():
    def move(state, width, size):
        row, column = state[0] // 8, state[0] % 8
        state[0] = row * 8 + column + 1
        state[1] *= -1
        cell, keys = row * width + column, 1 << row
        return cell % 2, cell % size, (row + state[1]) % size, keys & column, (cell * 3 + 1) % 16

    rows = compile_cases(move, [([3, 1], 5, 7), ([4, -1], 6, 8)])
    blocks = (block for function in rows.program.module for block in function.blocks())
    results = (each.result for block in blocks for each in block.instructions)
    assert I192 not in {result.type for result in results if result}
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
