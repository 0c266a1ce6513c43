"""What comes back from Python is the same to compiled code as it would be to NumPy."""

import numpy as np
from support.compiling import assert_same

from manyenv.compiler.library.numpy.strides import laid_out_alike


def products_of_results(m, v):
    q, r = np.linalg.qr(m)
    vectors, small = np.linalg.eig(m + m.T)[1].real, np.linalg.eig(m[:3, :3])[1]
    parts = np.linalg.eig(m)[1].real
    return vectors @ v, v @ vectors, vectors.sum(0), parts @ v, small @ v[:3], q @ v, r.sum(1)


def test_a_result_keeps_its_layout_and_so_its_rounding():
    random = np.random.default_rng(0)
    cases = [(random.normal(size=(9, 9)), random.normal(size=9)) for _ in range(4)]
    assert_same(products_of_results, *cases, native=False)


def products_of_complex_views(m, v):
    z = np.fft.fft2(m)
    views = z[:, 1] @ v, z.T @ v, z[::-1] @ v, z[:, ::-1].copy() @ v
    return views, (z * 2).real @ v, z.copy().real @ v, z[::2].imag.sum(), np.abs(z.T).sum()


def test_a_complex_array_keeps_its_layout():
    random = np.random.default_rng(0)
    cases = [(random.normal(size=(4, 4)), random.normal(size=4)) for _ in range(6)]
    assert_same(products_of_complex_views, *cases, native=False)


def test_a_copy_of_any_view_islaid_out_alike():
    random = np.random.default_rng(0)
    for _ in range(300):
        whole = random.normal(size=(9, 10, 11))
        steps = random.choice([1, 1, 1, 2, -1, -3], 3)
        view = whole[tuple(slice(random.choice([None, 4]), None, step) for step in steps)]
        view = view.transpose(random.permutation(3))
        copy = laid_out_alike(view)
        assert not np.shares_memory(copy, whole)
        assert np.array_equal(copy, view)
        assert np.array_equal(copy.ravel("K"), view.ravel("K"))
        assert (copy.flags.c_contiguous, copy.sum()) == (view.flags.c_contiguous, view.sum())


def test_an_item_of_a_returned_list_outlives_the_call():
    def function(kept, points):
        kept.append(np.histogramdd(points + len(kept), 2)[1][0])

    cases = [([], np.arange(6.0).reshape(3, 2) * i) for i in (1, 2)]
    assert_same(function, *cases, native=False, calls=3)
