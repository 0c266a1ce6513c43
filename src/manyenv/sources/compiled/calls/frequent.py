"""Counts a shard's calls, and answers the frequent ones with machine code."""

import collections
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.copies import own_copy
from manyenv.core.differences import difference
from manyenv.core.errors import CompileError, EnvError
from manyenv.core.shard import UNWRAPPED, Call

# A call is compiled once it has been made this often, for this many rows in all.
LEAST_CALLS, LEAST_ROWS = 4, 1024
_MOST_COMPILES = 8
_MOST_COUNTED = 256
_TRIAL_ROWS = 32
_PLAIN = (type(None), bool, int, float, str)
_ALWAYS_IN_PYTHON = frozenset(["render", "close", "reset", "step", "np_random_seed"])


class CompiledCall(NamedTuple):
    # If it fails and has changed no row, it gives the error in place of the results.
    run: Callable[[list[int]], list[Any] | EnvError]
    is_current: Callable[[], bool]  # Whether all that it took as constant still is.
    trial: Any  # Its results for the rows of the request, whose state it has left as it was.


class FrequentCalls:
    """Machine code takes over a call only once it has matched Python's results on some rows.

    `compile` gets a request and an earlier result, and may raise `CompileError` or `EnvError`.
    """

    def __init__(self, compile: Callable[[Call, Any], CompiledCall]) -> None:
        self._compile = compile
        self._compiled: dict[str, CompiledCall] = {}
        self._refused: dict[str, str] = {}
        self._calls: collections.Counter[str] = collections.Counter()
        self._rows: collections.Counter[str] = collections.Counter()
        self._examples: dict[str, Any] = {}
        self._compiles = 0

    def answer(self, request: Call, in_python: Callable[[Call], list[Any]]) -> list[Any]:
        if (key := _key_of(request)) is None:
            return in_python(request)
        if (compiled := self._compiled.get(key)) is not None:
            if compiled.is_current():
                results = compiled.run(request.rows)
                # Python may succeed, as its ints have no limit.
                return in_python(request) if isinstance(results, EnvError) else results
            del self._compiled[key]
        if key in self._refused or self._compiles >= _MOST_COMPILES or not request.rows:
            return in_python(request)
        compiled = self._try_compiling(key, request) if self._count(key, request) else None
        results = in_python(request)
        if compiled is not None:
            pair = compiled.trial, results[: len(compiled.trial)]
            # Under fast_math, a call rounds as the steps do.
            if found := difference(*pair, ("compiled", "in Python"), False, True, ("result",)):
                self._refused[key] = found
            else:
                self._compiled[key] = compiled._replace(trial=[])
        elif key not in self._refused:
            if all(map(_is_plain_data, results[:_TRIAL_ROWS])):
                self._examples[key] = own_copy(results[0])
            else:
                self._refused[key] = "it gives an object that is not plain data"
        return results

    def _count(self, key: str, request: Call) -> bool:
        """Returns whether it is time to compile the call."""
        if len(self._calls) > _MOST_COUNTED:
            # The arguments keep changing.
            for table in self._calls, self._rows, self._examples:
                table.clear()
        self._calls[key] += 1
        self._rows[key] += len(request.rows)
        is_frequent = self._calls[key] >= LEAST_CALLS and self._rows[key] >= LEAST_ROWS
        return is_frequent and key in self._examples

    def _try_compiling(self, key: str, request: Call) -> CompiledCall | None:
        del self._calls[key], self._rows[key]
        self._compiles += 1
        sample = request._replace(rows=request.rows[:_TRIAL_ROWS])
        try:
            compiled = self._compile(sample, self._examples.pop(key))
            if isinstance(compiled.trial, EnvError):
                raise compiled.trial
            return compiled
        except CompileError as error:
            obstacles = getattr(error, "obstacles", ())
            self._refused[key] = obstacles[0].problem if obstacles else str(error)
        except EnvError as error:
            self._refused[key] = f"compiled, it raised {error.__cause__ or error!r}"
        return None

    def explain(self) -> list[str]:
        lines = [f"call({key}) runs as machine code." for key in self._compiled]
        return lines + [f"call({key}) stays in Python: {why}" for key, why in self._refused.items()]


def _key_of(request: Call) -> str | None:
    """None for a call that is never compiled. The arguments are compiled in."""
    name, args, kwargs = request.name, request.args, request.kwargs
    if name in _ALWAYS_IN_PYTHON or name.startswith(("__", UNWRAPPED)):
        return None
    if not (args or kwargs):
        return repr(name)
    if not all(type(value) in _PLAIN for value in (*args, *kwargs.values())):
        return None
    return ", ".join([repr(name), *map(repr, args), *(f"{k}={v!r}" for k, v in kwargs.items())])


def _is_plain_data(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain_data, value.values() if type(value) is dict else value))
    is_numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    if type(value) is int:
        return -(2**63) <= value < 2**63
    return is_numeric or type(value) in _PLAIN or isinstance(value, enum.Enum)
