"""Reductions and products, whose last bits show the order of their steps."""

import numpy as np
import pytest
from support.numpy_cases import assert_each, floats, ints, laid_out

FORTRAN = np.asfortranarray
MATRICES = {
    "known": [floats((9, 20), 0, np.float32), floats((9, 20), 1, np.float32)],
    "run-time": [floats((3, 200)), FORTRAN(floats((30, 17))), floats((20, 1)), floats((0, 3))],
}


@pytest.mark.parametrize("matrices", MATRICES.values(), ids=MATRICES)
def test_reductions_of_floats(matrices):
    assert_each(
        [
            lambda a: (a.sum(), a.sum(0), np.sum(a, axis=-1, keepdims=True)),
            lambda a: (a[::-1, ::2].sum(), a.T.sum(0), a[:2, :3].sum(), a.sum(initial=0.1)),
            lambda a: (a.mean(), a.std(), np.var(a, 1, ddof=1)),
            lambda a: (a.T.prod(), a.cumsum(), np.cumprod(a, 0)),
            lambda a: (a.max(), a.min(1), np.ptp(a, 0)),
            lambda a: (a.argmax(), np.argmin(a, 0), a.argmax(1, keepdims=True)),
            lambda a: (np.trace(a), np.median(a), np.maximum.accumulate(a)),
        ],
        *[(a,) for a in matrices],
    )


def test_long_sums_are_cut_where_numpy_cuts_them():
    assert_each(
        [
            lambda a: (a.sum(), a.sum(dtype=float)),
            lambda a: a[:, :70].sum(),
            lambda a: a[::2, ::-3].sum(),
        ],
        (floats((300, 90), 0, np.float32),),
        (floats((3, 30000), 1, np.float32),),
    )


def test_extremes_of_nan_and_zeros():
    zeros = np.where(ints(40, 3) > 2, 0.0, -0.0)
    with_nan = np.where(ints(40, 4) > 4, np.nan, floats(40))
    assert_each(
        [
            lambda a: (a.max(), a.min(), a[:2].max(), a[:7].min(), a[:3].sum()),
            lambda a: (a.argmax(), a.argmin(), a.any(), a.all(), np.median(a)),
        ],
        (zeros,),
        (-zeros,),
        (with_nan,),
    )


def test_reductions_of_ints_and_lists():
    assert_each(
        [
            lambda a, items: (a.sum(), a.sum((0, 2)), a.sum(dtype=np.uint8), a.mean(1)),
            lambda a, items: ((a > 2).sum(), a.any(-1), np.all(a < 250), a.max((1, 2))),
            lambda a, items: (np.count_nonzero(a), np.count_nonzero(a, axis=0)),
            lambda a, items: laid_out(a.T.sum(1)),
            lambda a, items: (np.logical_and.reduce(a), np.bitwise_or.reduce(a, None)),
            lambda a, items: a.sum(3),
            lambda a, items: (np.sum(items), np.mean(items), np.any(items), np.prod(items)),
            lambda a, items: (np.max(items), np.argmin(items)),
            lambda a, items: np.average(items, weights=items),
        ],
        (ints((2, 3, 4), 0, np.uint8, high=256), [1, 2, 3]),
        (ints((2, 3, 4), 1, np.uint8), [0.5, 2]),
        (ints((2, 3, 4), 2, np.uint8), []),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_products(dtype):
    assert_each(
        [
            lambda m, v: (v @ v, np.dot(v[::2], v[::-2]), np.inner(v, v), np.vdot(m, m)),
            lambda m, v: (m @ v, v @ m.T, m @ m.T),
            lambda m, v: (m.dot(v), np.dot(m[:, ::2], m.T[::2]), np.dot(m[:, :2], [0.5, 2])),
            lambda m, v: m.reshape(2, 3, -1) @ v,
            lambda m, v: m @ m,
            lambda m, v: np.dot(v, m),
            lambda m, v: (np.linalg.norm(v), np.linalg.norm(v[:2]), np.linalg.norm(m.T)),
            lambda m, v: (np.linalg.norm(m, axis=1), np.linalg.norm(v, 1)),
            lambda m, v: (np.linalg.norm(v, 8), np.linalg.norm(m, 0.5, axis=1)),
            lambda m, v: (np.outer(v[:2], v), np.kron(m[:2, :2], m), np.cross(v[:3], v[3:6])),
        ],
        (floats((6, 40), 0, dtype), floats(40, 1, dtype)),
        (floats((6, 40), 2, dtype), floats(40, 3, dtype)),
    )


def test_einsum_where_numpy_adds_in_order():
    functions = [lambda a, b: np.einsum("b,bj->j", a, b)]
    assert_each(functions, (floats(14), floats((14, 3), 1)))
    # NumPy adds a long run of products in lanes, so these call back into Python.
    functions = [lambda a, b: np.einsum("i,i->", a, a), lambda a, b: np.einsum("i,ji->j", a, b)]
    assert_each(functions, (floats(40), floats((3, 40), 1)), native=False)


def test_flat_iterators_stand_for_arrays():
    functions = [
        lambda a: (a.flat.copy(), a.T.flat.copy(), np.sum(a.flat)),
        lambda a: (np.concatenate([a.flat, a.T.flat]), np.array(a.flat, np.float32)),
    ]
    assert_each(functions, (floats((3, 4)),))
