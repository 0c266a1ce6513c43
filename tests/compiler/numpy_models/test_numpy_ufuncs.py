"""Operators, ufuncs, and the other functions that work element by element."""

import numpy as np
import pytest
import scipy.special
from support.compiling import assert_same
from support.numpy_cases import assert_each, floats, ints, laid_out

SPECIAL = np.array([0.0, -0.0, 1.0, -2.5, 0.5, 7.0, np.inf, -np.inf, np.nan])
UNARY = "negative absolute square sign floor ceil trunc isnan isinf isfinite logical_not"
BINARY = "add subtract multiply divide floor_divide remainder fmod maximum minimum less equal"


def each_of(names):
    def calling(ufunc):
        return lambda *operands: ufunc(*operands[: ufunc.nin])

    return [calling(getattr(np, name)) for name in names.split()]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ufuncs_of_floats(dtype):
    names = f"{UNARY} {BINARY} sqrt rint copysign reciprocal logical_xor fmax divmod modf"
    column = SPECIAL.astype(dtype)[:, None]
    assert_each(each_of(names), (column, column.T), (floats((9, 1), 0, dtype), -column.T))


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_ufuncs_of_ints(dtype):
    names = f"{UNARY} {BINARY} power left_shift right_shift bitwise_xor invert gcd"
    column = np.array([0, 1, -1, -4, 3, 127, -128, 70]).astype(dtype)[:, None]
    assert_each(each_of(names), (column, column.T), (column[::-1], column.T % 9))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transcendental_functions_have_numpys_last_bits(dtype):
    assert_each(
        [
            lambda a: (np.sin(a), np.tanh(a[::-2]), np.exp(a.reshape(20, -1).T)),
            lambda a: (np.arctan2(a, 0.3), scipy.special.expit(a)),
            lambda a: [(np.cos(x), np.log(x), np.power(x, 2), x**2) for x in a],
            lambda a: (a**2, a**0.5, a**3, 1.1**a, a ** (2.0 + 0 * float(a[0]))),
        ],
        (floats(2000, 0, dtype),),
        (floats(2000, 1, dtype),),
    )


def test_promotion():
    assert_each(
        [
            lambda a, x, n: (a * x, a * np.float32(x), a.astype(np.float32) * x, a / n),
            lambda a, x, n: a + n,
            lambda a, x, n: (a == n, n < a, a.astype(np.uint64) > np.int64(n)),
            lambda a, x, n: (a + [n, 1, 2], (x, 1, 2) - a, a - np.array(n)),  # noqa: RUF005
            lambda a, x, n: ((a > 1) + (a > 2), ~(a > 1) & True, (a > 1) * x),
            lambda a, x, n: -(a > 1),
            lambda a, x, n: 2 ** (a - np.int64(n)),
            lambda a, x, n: (np.add(n, 1), np.sqrt(n), np.maximum(n, x), np.fmod(n, 3)),
            lambda a, x, n: np.multiply(a, a, dtype=np.float32),
            lambda a, x, n: (a == None, a != None),  # noqa: E711
            lambda a, x, n: a + None,
            lambda a, x, n: np.subtract.outer(a, [x, n]),
        ],
        (ints(3, 0, np.uint8), 0.1, 2),
        (ints(3, 1, np.uint8), -1.5, -4),
        (ints(3, 2, np.uint8), 3.0, 300),
    )


def test_broadcasting_and_order_with_run_time_geometry():
    assert_each(
        [
            lambda a, b: laid_out(a + b),
            lambda a, b: laid_out(-a),
            lambda a, b: laid_out(np.hypot(a, b)),
            lambda a, b: laid_out(a[..., None] * np.ones(2)),
            lambda a, b: a.__iadd__(b),
            lambda a, b: b.__imul__(a[0]),
        ],
        (floats((2, 3)), floats((1, 3))),
        (np.asfortranarray(floats((4, 2))), floats((4, 1))),
        (floats((1, 3)), floats((2, 3))),
        (floats((2, 3)), floats((3, 2))),
        (floats((0, 3)), floats((1, 1))),
    )


def test_writing_in_place():
    def shifted(a, x):
        a[1:] += a[:-1]
        a -= a[::-1]

    def float_into_ints(a, x):
        a += x

    assert_each(
        [
            shifted,
            float_into_ints,
            lambda a, x: np.add(a[:-1], 10, a[1:]),
            lambda a, x: np.multiply(a, x, out=a, casting="unsafe"),
            lambda a, x: np.exp(a, out=np.zeros((2, 4), np.float32)),
            lambda a, x: np.divide(x, a, out=np.zeros(4), where=a != 0),
            lambda a, x: np.clip(a, 2, 3, out=a),
        ],
        (np.arange(1, 5), 1.5),
        (np.array([0, 3, 0, 1]), -2.0),
    )


def test_an_operand_is_read_when_python_reads_it():
    def sell(a):
        a[0] = 100
        return 1.0

    assert_same(lambda a: a * 2.0 - sell(a), (floats(3),), (floats(3, 1),))


def test_functions_that_are_not_ufuncs():
    assert_each(
        [
            lambda a, x: (np.clip(a, 0, 1), a.clip(np.zeros(9), x), np.clip(a, None, x)),
            lambda a, x: (np.clip(x, 0, 1), np.clip(np.float32(x), -1, 0.1), np.clip(3, 0, x)),
            lambda a, x: (np.arange(-5, 5).clip(-x, 2.5), np.uint8(a > 0).clip(-7, 900)),
            lambda a, x: (np.round(a), a.round(2), np.round(x, 2), np.round(a * 99, -1)),
            lambda a, x: (np.where(a > 0, a, 0), np.where(x > 0, 1, 2), np.where(a, x, [[1], [2]])),
            lambda a, x: (np.isclose(a, x), np.allclose(a, a + 1e-9), np.isclose(x, 2.675)),
            lambda a, x: (np.array_equal(a, a), np.array_equal(a, a, True), np.array_equal(a, [x])),
            lambda a, x: (np.nan_to_num(a), np.isposinf(a), np.diff(a), np.diff(a, 2, prepend=x)),
            lambda a, x: (np.interp(a, [-1, 0, 2], [5, x, 1]), np.interp(x, np.arange(9), a)),
        ],
        (SPECIAL, 2.675),
        (floats(9), -0.0),
        (floats(9, 1), np.nan),
    )


def test_errstate_that_silences_warnings():
    def ratio(a):
        with np.errstate(divide="ignore", invalid="ignore"):
            return 1 / a

    assert_same(ratio, (SPECIAL,), (-SPECIAL,))
