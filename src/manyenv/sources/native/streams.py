"""Gives each row its own stream in place of the generators behind `random.*` and `np.random.*`."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.errors import NeedsStreams
from manyenv.core.locks import ProcessLock
from manyenv.sources.native.kernel.row import Row

# Shards on different threads would otherwise swap the one pair of generators at once.
_LOCK = ProcessLock()
State = tuple[Any, Any]


class _NoStandIns(dict[int, Any]):
    def __missing__(self, key: int) -> Any:
        raise NeedsStreams


def stand_ins(row: Row) -> dict[int, Any]:
    """For the compiler: what takes the place of each global generator."""
    if row.random is None:
        return _NoStandIns()
    hidden: Any = random.random, np.random.random
    return {id(hidden[0].__self__): row.random, id(hidden[1].__self__): row.np_random}


def add_streams(row: Row) -> Row:
    row.random, row.np_random = random.Random(), np.random.RandomState()
    return row


def state_of(row: Row) -> State:
    return row.random.getstate(), row.np_random.get_state(legacy=False)


def put_state(row: Row, state: State) -> None:
    row.random.setstate(state[0])
    row.np_random.set_state(state[1])


@contextlib.contextmanager
def globals_kept() -> Iterator[None]:
    """Leave the global generators as they were."""
    with _LOCK.held():
        before = _global_state()
        try:
            yield
        finally:
            _set_global_state(before)


@contextlib.contextmanager
def drawing_from(row: Row) -> Iterator[None]:
    """Python code draws from this row's streams."""
    with globals_kept():
        _set_global_state(state_of(row))
        try:
            yield
        finally:
            put_state(row, _global_state())


def _global_state() -> State:
    return random.getstate(), np.random.get_state(legacy=False)


def _set_global_state(state: State) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
