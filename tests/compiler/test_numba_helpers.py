"""Functions under Numba's decorators give what they give in Python, where Numba runs them."""

import numba
import numpy as np
import psutil
from numba.extending import overload, register_jitable
from support.compiling import assert_refused, assert_same, compile_cases

TABLE = np.arange(4.0)


@register_jitable
def doubled(x):
    return 2 * x


@numba.njit
def mixed(n, small, flag=True):
    return n * 6364136223846793005 + doubled(1), small * 0.1, flag and n > 3


@numba.njit("float32(float64[:], int64)")
def scale(values, i):
    values[i] *= 0.1
    return values[i]


@numba.njit
def drawn(values, rng, log):
    values += rng.random()
    log.append(len(log))
    return values[1:], (values + 1 if values[0] > 1.5 else None)


@numba.njit
def row_or_table(grid, i):
    return i > 1, (grid[i] if i < 2 else np.ones((i, 3))[1] * i), 0.5


@numba.njit
def signs(grid, count):
    return grid[:count] > 2


def layout_of(array):
    raise NotImplementedError


@overload(layout_of)
def _layout_of(array):
    number = "CFA".index(array.layout)
    return lambda array: number


@numba.njit
def corner(grid):
    return layout_of(grid), grid[-1, -1]


@numba.njit
def noisy():
    return np.random.random()


@numba.vectorize(["float32(float32, float32)"])
def blend(a, b):
    return (a + b) / 3


def test_numbers_wrap_and_widen_as_under_numba_with_no_call_back():
    def function(n, small):
        return mixed(n, small), doubled(2**40 * n)

    assert_same(function, (3, np.float32(0.3)), (77, np.float32(1.7)))


def test_a_helper_writes_to_its_argument_and_its_signature_casts():
    def function(values, i):
        return scale(values[::2], i), scale(values, np.int8(i))

    assert_same(function, (np.arange(1.0, 7), 1), (np.arange(2.0, 8), -1), calls=2)


def test_a_bad_index_raises_where_numba_would_reach_other_memory():
    rows = compile_cases(lambda values, i: scale(values, i), [(np.ones(2), 1), (np.ones(2), 2)])
    assert {row: type(fault.error) for row, fault in rows.run("call").items()} == {1: IndexError}


def test_views_generators_and_lists_go_through_python():
    def function(values, rng, log):
        tail, more = drawn(values, rng, log)
        tail[0] = -1.0
        return more, blend(np.float32(values[0]), values.astype(np.float32))

    cases = [(np.full(3, float(i)), np.random.default_rng(i), [7] * (i + 1)) for i in (0, 2)]
    assert_same(function, *cases, native=False, calls=2)


@numba.njit
def bits_of(values):
    return values.view(np.int64)


@numba.njit
def every_other_bits_of(values):
    return values.view(np.int64)[::2]


def test_a_returned_view_of_another_dtype_shares_memory():
    def function(values):
        bits_of(values)[1], every_other_bits_of(values)[1] = 0, 1

    assert_same(function, (np.ones(4),), (np.full(4, 2.0),), native=False)


def test_state_outside_the_row_is_refused():
    assert_refused(lambda: noisy(), match="Numba's own generator")
    assert_refused(lambda i: scale(TABLE, i), (0,), (1,), match="all envs share")


def test_a_returned_array_is_new_or_a_view_with_no_call_back():
    def function(grid, i):
        is_new, row, half = row_or_table(grid, i)
        row[1] += half
        return is_new, row, grid, signs(grid, i), signs(grid, 1)

    assert_same(function, *[(np.arange(6.0).reshape(2, 3) + i, i) for i in range(4)], calls=3)


def test_numba_gets_back_the_memory_of_a_returned_array():
    def function(grid):
        return sum(signs(grid, 2).shape[0] for _ in range(1000))

    rows = compile_cases(function, [(np.zeros((2, 50_000)),), (np.ones((2, 50_000)),)])
    before = psutil.Process().memory_info().rss
    assert not rows.run("call")
    assert psutil.Process().memory_info().rss - before < 100e6


def test_an_array_whose_order_varies_reaches_numbas_code_for_that_order():
    def function(grid, n):
        return corner((grid, grid.T, grid[:, 1:], grid[:1, :], grid[:, :1], grid.T[:, :1])[n])

    assert_same(function, *[(np.arange(6.0).reshape(2, 3) + n, n) for n in range(6)])


@numba.njit
def pushed(pair, spectrum):
    log, rng = pair
    log.append(rng.random())
    spectrum[0] = 2
    return log


@numba.njit
def halves(values):
    return [values[:2], values[2:]]


@numba.njit
def rotated(parts, x):
    parts[0][0] += x
    parts.append(parts[-1] * 2)
    parts.reverse()
    return parts[0][0]


def test_what_a_helper_is_given_or_gives_back_stays_the_rows_own():
    def function(values, log, rng):
        spectrum = np.fft.fft(values)
        pushed((log, rng), spectrum).append(0.5)
        parts = halves(values)
        first = rotated(parts, values[3])
        parts[1][0] += 1
        return spectrum, parts, first

    cases = [(np.arange(4.0) + i, [1.0 + i], np.random.default_rng(i)) for i in range(2)]
    assert_same(function, *cases, native=False, calls=2)
    assert_refused(lambda x: rotated([TABLE], x), (0.5,), (1.5,), match="all envs share")


@numba.njit
def scrambled(word):
    return np.uint64(word) * np.uint64(0x9E3779B97F4A7C15)


@numba.njit
def with_next(word):
    return word, [scrambled(word)]


def test_an_unsigned_word_comes_back_as_an_int():
    cases = [(np.uint64(n),) for n in range(4)]
    assert_same(lambda word: (scrambled(word), scrambled(word) >> 40), *cases)
    assert_same(lambda word: with_next(scrambled(word)), *cases, native=False)
