"""Loops over columns, and the arithmetic that vector instructions need."""

import ctypes
import itertools
import math
import operator

import numpy as np
import pytest

from manyenv.compiler import abi
from manyenv.compiler.library.primitives import array_at, load, over_rows, store
from manyenv.compiler.program import Entry
from manyenv.compiler.program_cache import load_program
from manyenv.compiler.rows.counterparts import RowCounterparts
from manyenv.compiler.runtime import tables

EDGES = [0, 1, -1, 3, -3, 2**31, 3037000500, -(2**32), 2**62, 2**63 // 3, 2**63 - 1, -(2**63)]


def _row(index, entries, function, cls):
    store(entries[2], function(cls(load(entries[0])), cls(load(entries[1]))))


def _entry(function, cls, first, second, out, count):
    columns = (
        (array_at(first, (count,), cls), abi.READ),
        (array_at(second, (count,), cls), abi.READ),
        (array_at(out, (count,), cls), abi.WRITE),
    )
    over_rows(_row, 0, count, columns, function, cls, vectors=True)


def in_columns(function, pairs):
    """The result for each pair, or the class of its exception."""
    cls = type(pairs[0][0])
    entries = {"entry": Entry(_entry, (function, cls), 4, fast_math=True)}
    program, symbols = load_program(entries, RowCounterparts([None]), {})
    context, faults = np.zeros(tables.FULL_CONTEXT_WORDS, np.int64), {}

    @ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
    def report(*_):
        faults[context[tables.ROW_NUMBER]] = program.faults[context[abi.FAULT]].cls
        return 0

    context[abi.CALL_OUT] = ctypes.cast(report, ctypes.c_void_p).value
    columns = np.array([*zip(*pairs, strict=True), [0] * len(pairs)], cls)
    run = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(symbols["entry"])
    run(context.ctypes.data, *(column.ctypes.data for column in columns), len(pairs))
    return [faults.get(row, result) for row, result in enumerate(columns[2].tolist())]


@pytest.mark.parametrize(
    "function",
    [
        operator.add,
        operator.sub,
        operator.mul,
        lambda a, b: a * -3,
        lambda a, b: 3 * a,
        lambda a, b: a - 2,
        lambda a, b: -b,
    ],
)
def test_an_int_that_overflows_faults_only_its_own_row(function):
    pairs = list(itertools.product(EDGES, EDGES))
    results = itertools.starmap(function, pairs)
    expected = [n if -(2**63) <= n < 2**63 else OverflowError for n in results]
    assert in_columns(function, pairs) == expected


def test_fast_math_multiplies_out_whole_powers_and_keeps_the_errors():
    pairs = [(1.1, 3.0), (1.1, -2.0), (0.0, -1.0), (1e200, 2.0), (math.inf, 2.0), (0.0, 0.0)]
    assert in_columns(lambda a, b: a ** int(b), pairs) == [
        1.1 * (1.1 * 1.1),
        1 / (1.1 * 1.1),
        ZeroDivisionError,
        OverflowError,
        math.inf,
        1.0,
    ]


def test_fast_math_gives_one_sine_in_every_lane():
    angles = [0.3, -2.0, 1e9, 700.0, math.inf]
    results = in_columns(lambda a, b: math.sin(a), [(x, 0.0) for x in angles * 9])
    assert results == results[:5] * 9
    assert results[:4] == pytest.approx([math.sin(x) for x in angles[:4]], rel=5e-16)
    assert results[4] is ValueError
