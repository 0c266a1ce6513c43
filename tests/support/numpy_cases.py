"""Arrays for the tests of NumPy's models, and a way to check many calls with one compile."""

import inspect
import re

import numpy as np

from support.compiling import assert_same


def floats(shape, seed=0, dtype=np.float64):
    return (np.random.default_rng(seed).normal(size=shape) * 3).astype(dtype)


def ints(shape, seed=0, dtype=np.int64, low=0, high=6):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def laid_out(a):
    """The array, and its elements in the order of its memory."""
    return a, a.ravel("K")


def assert_each(functions, *cases, native=True):
    """Each function is as in Python on each case. One that raises does not hide the others."""
    functions = tuple(functions)

    def call(which, *arguments):
        return functions[which](*arguments)

    rows = [(which, *case) for which in range(len(functions)) for case in cases]
    try:
        assert_same(call, *rows, native=native)
    except AssertionError as error:
        if found := re.match(r"case (\d+)", str(error)):
            which, case = divmod(int(found[1]), len(cases))
            error.add_note(f"on {cases[case]} in\n{inspect.getsource(functions[which])}")
        raise
