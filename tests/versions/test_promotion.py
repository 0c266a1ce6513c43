"""Compiled code promotes as the installed NumPy does, whether that is NumPy 1 or 2."""

import numpy as np
import pytest
from support.compiling import compile_cases
from support.numpy_cases import assert_each

from manyenv.core.numpy_versions import IS_NUMPY_1


def test_scalars():
    assert_each(
        [
            lambda x, n, r: x * r,
            lambda x, n, r: (x**2, x + 1, x / 3, 0.1 - x),
            lambda x, n, r: (x == r, x < r, max(x, r), sum([x, r])),
            lambda x, n, r: (n + 100, n * 0.5, n >> 1, sum([n, n])),
            lambda x, n, r: (np.add(x, r), np.clip(x, -r, r), np.where(r > 0, x, r)),
        ],
        (np.float32(0.1), np.uint8(200), 0.1),
        (np.float32(-7.3), np.uint8(3), 1 / 3),
    )


def test_a_scalar_beside_an_array():
    assert_each(
        [
            lambda v, u, r, n: (v * r, v * np.float64(r), v + n, v * 100_000),
            lambda v, u, r, n: (u + n, u * r, u * np.int64(2), u < n - 300),
            lambda v, u, r, n: (np.clip(v, np.float64(-r), r), np.where(u > 9, v, np.float64(r))),
            lambda v, u, r, n: (v.mean() * r, v.sum() + n, v @ v, np.sort(v)),
        ],
        (np.float32([0.1, -2.7]), np.uint8([250, 1]), 0.1, 7),
        (np.float32([5.5, 1e-3]), np.uint8([9, 80]), 1 / 3, 100),
    )


@pytest.mark.parametrize("far", [-1, 256])
def test_a_value_that_would_change_the_dtype_is_refused(far):
    rows = compile_cases(lambda u, n: u + n, [(np.uint8([1, 2]), n) for n in (255, far)])
    faults = rows.run("call")
    rows.close()
    assert list(faults) == [1]
    assert ("NumPy 1 would widen" if IS_NUMPY_1 else "out of bounds") in str(faults[1].error)
