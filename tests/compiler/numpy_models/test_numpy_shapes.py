"""Views, joining, rearranging, searching and sorting."""

import numpy as np
import pytest
from support.numpy_cases import assert_each, floats, ints, laid_out

GEOMETRIES = {
    "known": [(ints((3, 4)), 1), (ints((3, 4), 1), -2), (ints((3, 4), 2), 7)],
    "run-time": [(ints((3, 4)), 1), (np.asfortranarray(ints((4, 2), 1)), -2), (ints((1, 5)), 3)],
}
with_geometries = pytest.mark.parametrize("cases", GEOMETRIES.values(), ids=GEOMETRIES)


def marked(function):
    """Writing to the result shows, in the argument, whether it is a view."""

    def call(a, k):
        result = function(a, k)
        before = result.copy()
        result[...] = -1
        return before

    return call


@with_geometries
def test_views(cases):
    functions = [
        lambda a, k: a.reshape(2, -1),
        lambda a, k: a[:, ::2].reshape(-1),
        lambda a, k: np.reshape(a.T, (k, -1, 1)),
        lambda a, k: a.ravel(),
        lambda a, k: a.T.ravel("K"),
        lambda a, k: a.flatten("F"),
        lambda a, k: np.rot90(a, k),
        lambda a, k: np.flip(a, axis=k),
        lambda a, k: np.fliplr(np.flip(a)),
        lambda a, k: np.moveaxis(np.expand_dims(a, 1), 0, -1).transpose(1, 0, 2),
        lambda a, k: np.atleast_3d(a).squeeze(),
        lambda a, k: np.array_split(a, 3, axis=1)[1],
        lambda a, k: np.split(a, [k])[0],
    ]
    assert_each(map(marked, functions), *cases)


@with_geometries
def test_joining(cases):
    assert_each(
        [
            lambda a, k: np.concatenate([a[0], [k, 0.5], a[:, 0] > 2]),
            lambda a, k: laid_out(np.concatenate((a.T, a.T), axis=1, dtype=np.float32)),
            lambda a, k: np.concatenate([a, a[:, :3]]),
            lambda a, k: np.concatenate([a, a[0]]),
            lambda a, k: np.concatenate([a[0, :i] for i in range(k)]),
            lambda a, k: laid_out(np.stack([a + i for i in range(k)], axis=-1)),
            lambda a, k: (np.hstack((k, a[0], 1.5)), np.vstack([a, a[0]]), np.hstack(a)),
            lambda a, k: (np.dstack([a, a]), np.column_stack([a[0], a[0]]), np.append(a, k)),
        ],
        *cases,
    )


@with_geometries
def test_rearranging(cases):
    assert_each(
        [
            lambda a, k: (np.roll(a, k), laid_out(np.roll(a, (k, 1), axis=(1, 0)))),
            lambda a, k: np.roll(a, 1, axis=k),
            lambda a, k: np.tile(a, (2, 1, k)),
            lambda a, k: (np.repeat(a, k, 1), a[0].repeat(a[0])),
            lambda a, k: laid_out(np.pad(a, ((1, 0), (k, 2)), constant_values=9)),
            lambda a, k: (np.pad(a, 5, "reflect"), np.pad(a[0], (1, 7), mode="wrap")),
            lambda a, k: (np.delete(a, k, 1), np.delete(a, [0, k])),
            lambda a, k: (np.insert(a, k, 9, axis=1), np.insert(a[0], 0, [k, k])),
            lambda a, k: (np.diag(a, k), np.diag(a[0]), np.tril(a, k), np.resize(a, 15)),
            lambda a, k: (np.meshgrid(a[0], a[:, 0]), np.broadcast_to(a[0], (2, 4)).copy()),
        ],
        *cases,
    )


@with_geometries
def test_searching(cases):
    assert_each(
        [
            lambda a, k: (np.where(a > k), laid_out(np.argwhere(a == k)), np.flatnonzero(a.T)),
            lambda a, k: (np.isin(a, [k, 2]), np.bincount(a[0], minlength=3)),
            lambda a, k: (np.searchsorted([1, 3, 3], a, "right"), np.digitize(k, [3, 1.0])),
            lambda a, k: (a.take([k, 0], axis=1), np.take(a, 9 * k, mode="wrap")),
            lambda a, k: np.take_along_axis(a, a % 2, 1),
            lambda a, k: (np.unravel_index(k, a.shape), np.unravel_index(a[0], (2, 3))),
            lambda a, k: np.ravel_multi_index((0, k), a.shape),
            lambda a, k: (list(np.ndindex(a.shape)), list(np.ndenumerate(a))),
            lambda a, k: (np.trim_zeros(a[0] % 2), np.setdiff1d(a, [k]), np.intersect1d(a, a + 3)),
        ],
        *cases,
    )


def test_sorting_breaks_ties_as_numpy_does():
    assert_each(
        [
            lambda a, x: (np.argsort(a), a.argsort(kind="stable"), np.argsort(-x)),
            lambda a, x: (np.sort(x), np.sort(a.reshape(2, -1), axis=0)),
            lambda a, x: x[::2].sort(),
            lambda a, x: (np.unique(x), np.unique(a, True, True, True)),
        ],
        (ints(100), floats(50).round()),
        (ints(8, 1), np.array([np.nan, 0.0, -1.0, np.nan])),
        (ints(0), floats(0)),
    )


def test_arguments_of_unusual_classes():
    assert_each(
        [
            lambda a, k: np.split(a, np.array(k), 1),
            lambda a, k: np.array_split(a, k + 0.5),
            lambda a, k: np.split(a, range(1, 3)),
            lambda a, k: np.broadcast_to(a[0], range(3, 5)) + np.roll(a, range(2), (0, 1)),
            lambda a, k: np.rot90(a, k / 2),
            lambda a, k: np.lib.stride_tricks.sliding_window_view(a, (2, 2), (1, 1)).copy(),
            marked(lambda a, k: np.array(a, copy=1)),
            lambda a, k: np.array_equal([[1], [k, 2]], a),
            lambda a, k: np.unique(a, return_inverse=True),
        ],
        (ints((3, 4)), 2),
        (ints((3, 4), 1), 4),
    )
