"""Compares a compiled function with what CPython makes of it."""

import collections
import copy
import enum
import random
import types
import warnings

import numpy as np
import pytest

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import Refused
from manyenv.compiler.library.objects import attributes_of
from manyenv.core.numpy_versions import IS_NUMPY_1


class Case:
    def __init__(self, arguments):
        self.arguments = copy.deepcopy(tuple(arguments))


def compile_cases(function, cases, **settings):
    """Rows whose entry "call" leaves `function(*root.arguments)` in `root.result`."""

    def call(root, row, argument):
        root.result = function(*root.arguments)

    cases = cases if len(cases) > 1 else [*(cases or [()])] * 2
    return CompiledRows([Case(case) for case in cases], {"call": call}, **settings)


def assert_same(function, *cases, native=True, calls=1):
    """The result, the arguments afterwards and any exception are as in Python, for each case.

    Each case is a tuple of arguments, and what is equal in all of them is compiled as a constant.
    With `native`, nothing may call back into Python. The function is called `calls` times.
    """
    rows = compile_cases(function, cases)
    if native:
        called = [call.function for call in rows.program.call_outs if not call.only_before_faults]
        assert not called, f"it calls back into Python for {called}"
    in_python = [Case(case) for case in cases or [()]]
    for _ in range(calls):
        faults = rows.run("call")
        for row, case in enumerate(in_python):
            error = _call_in_python(function, case)
            where = f"case {row}"
            got = faults[row].error if row in faults else None
            if got is not None and error is None:
                raise AssertionError(f"{where} raised {got!r} at\n{faults[row].location}") from got
            assert_identical(got, error, f"{where}: the exception")
            root = rows.load(row)
            if error is None:
                assert_identical(root.result, case.result, f"{where}: result")
            assert_identical(root.arguments, case.arguments, f"{where}: arguments")
    rows.close()


def assert_refused(function, *cases, match=None):
    """Returns the error, whose text must match the regular expression."""
    with pytest.raises(Refused, match=match) as caught:
        compile_cases(function, cases)
    return caught.value


def _call_in_python(function, case):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            case.result = function(*case.arguments)
        except Exception as error:
            return error
    return None


def assert_identical(got, expected, where="value", seen=None):
    """The same types, order, dtypes, shapes and bits all the way down. All NaNs count as one."""
    seen = {} if seen is None else seen
    problem = f"{where}: got {got!r:.300}, expected {expected!r:.300}"
    assert type(got) is type(expected), f"{problem} ({type(got)} is not {type(expected)})"
    if got is expected or (id(got), id(expected)) in seen:
        return
    seen[id(got), id(expected)] = got, expected
    if isinstance(got, np.ndarray | np.generic) or type(got) is float:
        a, b = np.asarray(got), np.asarray(expected)
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{problem} ({a.dtype}{a.shape})"
        if a.dtype.kind == "f":
            a, b = (np.where(np.isnan(x), x.dtype.type("nan"), x) for x in (a, b))
        if a.dtype != object:
            assert a.tobytes() == b.tobytes(), problem
            return
    mine, theirs = _parts(got), _parts(expected)
    if theirs is None:
        assert got == expected, problem
        return
    assert list(mine) == list(theirs), f"{problem} (they have {list(mine)} and {list(theirs)})"
    for name in theirs:
        assert_identical(mine[name], theirs[name], f"{where}{name}", seen)


def _parts(value):
    """By a suffix for the message. None for a value that `==` compares well enough."""
    if isinstance(value, BaseException):
        # Compiled code words its errors as NumPy 2 does.
        return {} if IS_NUMPY_1 else {" text": str(value)}
    if isinstance(value, np.random.Generator):
        return {".bit_generator": value.bit_generator}
    if isinstance(value, np.random.BitGenerator):
        return {".state": value.state}
    if isinstance(value, np.random.RandomState):
        return {".state": value.get_state(legacy=False)}
    if isinstance(value, random.Random):
        return {".state": value.getstate()}
    if isinstance(value, types.MethodType):
        return {".__func__": value.__func__, ".__self__": value.__self__}
    if isinstance(value, enum.Enum | type | types.FunctionType | types.ModuleType):
        return None
    # Attributes that compiled code adds come in the order of their slots.
    parts = {f".{name}": item for name, item in sorted(attributes_of(value).items())}
    if isinstance(value, dict):
        return parts | {" keys": list(value)} | {f"[{i}]": v for i, v in enumerate(value.values())}
    if isinstance(value, collections.deque):
        parts[".maxlen"] = value.maxlen
    if isinstance(value, list | tuple | set | frozenset | collections.deque | np.ndarray):
        items = value.flat if isinstance(value, np.ndarray) else value
        return parts | {f"[{i}]": item for i, item in enumerate(items)}
    return parts if parts or type(value).__eq__ is object.__eq__ else None
