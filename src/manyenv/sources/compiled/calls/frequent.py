"""Counts a shard's calls, and answers the frequent ones with machine code."""

import collections
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.errors import CompileError
from manyenv.core.shard import UNWRAPPED, Call

# A call is compiled once it has been made this often, for this many rows in all.
LEAST_CALLS, LEAST_ROWS = 4, 1024
_MOST_COMPILES = 8
_MOST_COUNTED = 256
_PLAIN = (type(None), bool, int, float, str)
_ALWAYS_IN_PYTHON = frozenset(["render", "close", "reset", "step", "np_random_seed"])


class CompiledCall(NamedTuple):
    run: Callable[[list[int]], list[Any]]
    is_current: Callable[[], bool]  # Whether all that it took as constant still is.


class FrequentCalls:
    """`compile` gets the request and one of its results, and may raise `CompileError`."""

    def __init__(self, compile: Callable[[Call, Any], CompiledCall]) -> None:
        self._compile = compile
        self._compiled: dict[str, CompiledCall] = {}
        self._refused: dict[str, str] = {}
        self._calls: collections.Counter[str] = collections.Counter()
        self._rows: collections.Counter[str] = collections.Counter()
        self._compiles = 0

    def answer(self, request: Call, in_python: Callable[[Call], list[Any]]) -> list[Any]:
        if (key := _key_of(request)) is None:
            return in_python(request)
        if (compiled := self._compiled.get(key)) is not None:
            if compiled.is_current():
                return compiled.run(request.rows)
            del self._compiled[key]
        results = in_python(request)
        if key not in self._refused and self._compiles < _MOST_COMPILES:
            self._count(key, request, results)
        return results

    def _count(self, key: str, request: Call, results: list[Any]) -> None:
        if len(self._calls) > _MOST_COUNTED:
            # The arguments keep changing.
            self._calls.clear()
            self._rows.clear()
        self._calls[key] += 1
        self._rows[key] += len(results)
        if self._calls[key] < LEAST_CALLS or self._rows[key] < LEAST_ROWS or not results:
            return
        del self._calls[key], self._rows[key]
        if not all(map(_is_plain_data, results)):
            self._refused[key] = "it gives an object that is not plain data"
            return
        self._compiles += 1
        try:
            self._compiled[key] = self._compile(request, results[0])
        except CompileError as error:
            obstacles = getattr(error, "obstacles", ())
            self._refused[key] = obstacles[0].problem if obstacles else str(error)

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
    return is_numeric or type(value) in _PLAIN or isinstance(value, enum.Enum)
