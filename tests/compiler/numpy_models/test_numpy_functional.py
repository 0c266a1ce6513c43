"""Functions that take a function, index tricks, and functions that have no model."""

import numpy as np
from support.compiling import assert_refused, compile_cases
from support.numpy_cases import assert_each, floats, ints

CASES = (ints((3, 4)), floats(4), 1), (ints((3, 4), 1), floats(4, 1), 2)
halve_if_odd = np.vectorize(lambda x: x / 2 if x % 2 else x)


def test_functions_of_functions():
    assert_each(
        [
            lambda a, v, i: halve_if_odd(a + i),
            lambda a, v, i: np.vectorize(lambda x, y: x * y + i, otypes=[np.float32])(a, v),
            lambda a, v, i: np.apply_along_axis(lambda row: row[::-1] * i, 0, a),
            lambda a, v, i: (np.fromfunction(lambda y, x: y + x * i, (2, 3)), np.median(a, 0)),
        ],
        *CASES,
    )


def test_index_tricks_and_windows():
    def fill_flat(a, v, i):
        a.T.flat = [i, 9, 8]

    assert_each(
        [
            lambda a, v, i: (np.r_[v.astype(np.float32), i, 0.1], np.c_[a.T, v], np.r_[i, [2]]),
            lambda a, v, i: a[np.ix_([0, i], v > 0)],
            lambda a, v, i: np.lib.stride_tricks.sliding_window_view(a, (2, i)).sum((2, 3)),
            lambda a, v, i: [int(x) for x in np.nditer(a[::-1])],
            lambda a, v, i: (np.convolve(a[0], a[1, : 2 * i], "same"), np.convolve([1, i], a[0])),
            lambda a, v, i: np.convolve(a[0], [1, i, 3], "valid"),
            lambda a, v, i: np.place(a, a > i, [10, 20]),
            lambda a, v, i: (np.cumsum(v, out=v), np.sum(a, 0, out=a[0])),
            lambda a, v, i: (np.nansum(np.sqrt(v)), np.nanmean(np.log(v)), np.indices((i, 2))),
            fill_flat,
        ],
        *CASES,
    )


def test_a_function_with_no_model_runs_in_python():
    assert_each(
        [
            lambda a, v, i: np.block([[a, a]]),
            lambda a, v, i: np.select([v > 0], [v], i),
            lambda a, v, i: np.einsum("ij,j->i", a, v),
            lambda a, v, i: np.sum(v, where=v > 0),
        ],
        *CASES,
        native=False,
    )


def test_what_cannot_be_exact_is_refused():
    def raising(v):
        with np.errstate(divide="raise"):
            return 1 / v

    cases = (floats(4),), (floats(4, 1),)
    assert_refused(raising, *cases, match="cannot be made to raise")
    assert_refused(lambda v: v.astype(np.float16), *cases, match="float16")


class Tracker:
    def __init__(self, previous):
        self.previous = previous


def test_a_field_that_is_none_in_some_rows():
    def guarded(function):
        return lambda tracker, v: (
            None if tracker.previous is None else function(tracker.previous, v)
        )

    functions = [
        lambda p, v: (np.array(p), np.copy(p), np.concatenate([p, v]), np.dot(p, v)),
        lambda p, v: (np.sum(p), np.abs(p), np.maximum(p, v), np.clip(p, 0, 1)),
    ]
    cases = (Tracker(None), floats(4)), (Tracker(floats(4, 1)), floats(4, 2))
    assert_each(map(guarded, functions), *cases)

    rows = compile_cases(lambda tracker, v: np.copy(tracker.previous), cases)
    (fault,) = rows.run("call").values()
    assert "cannot give None to NumPy" in str(fault.error)
