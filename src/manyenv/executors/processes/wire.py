"""What crosses between the pool's process and a worker, and how it is pickled."""

import io
import operator
import pickle
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import cloudpickle

from manyenv.core.buffers import Arrays, Column
from manyenv.executors.processes.memory import SharedMemory

# The first byte of a message says how a failure to load the rest must be reported.
ASKED, STREAMED = b"a", b"s"
SETUP_MESSAGES = 2  # `Setup`, then the columns.
Rows = list[int] | range
Objects = dict[str, list[Any]]


class Setup(NamedTuple):
    """A worker's first message. The source is pickled apart, so that failing to load it is told."""

    worker: int
    blocks: list[range]
    doorbells: SharedMemory
    memory: SharedMemory
    source: bytes


class ObjectColumns:
    """The buffers that hold Python objects, whose entries must travel with the messages."""

    def __init__(self, columns: Mapping[str, Column], arrays: Arrays, inbound: bool) -> None:
        self._arrays = {
            name: arrays[name]
            for name, column in columns.items()
            if column.dtype == object and column.inbound == inbound
        }

    def __bool__(self) -> bool:
        return bool(self._arrays)

    def pack(self, rows: Rows) -> tuple[Rows, Objects] | None:
        if not self._arrays:
            return None
        return rows, {name: [array[row] for row in rows] for name, array in self._arrays.items()}

    def unpack(self, packed: tuple[Rows, Objects] | None) -> None:
        if packed is not None:
            rows, objects = packed
            for name, values in objects.items():
                for row, value in zip(rows, values, strict=True):
                    self._arrays[name][row] = value


def dumps_for_worker(value: Any, what: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise TypeError(
            f"{what} cannot be sent to a worker process ({type(error).__name__}: {error}). "
            "Make what cannot be pickled inside the env, or use backend='inline' or 'threads'."
        ) from error


def dumps_for_pool(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:
        file = io.BytesIO()
        _HomewardPickler(file).dump(value)
        return file.getvalue()


class _HomewardPickler(cloudpickle.Pickler):
    """Sends a class from the user's script back by name: by value, it would overwrite theirs."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ == "__main__":
            return _class_in_script, (value.__qualname__, cloudpickle.dumps(value))
        return super().reducer_override(value)


def _class_in_script(name: str, by_value: bytes) -> type:
    try:
        return operator.attrgetter(name)(sys.modules["__main__"])
    except AttributeError:
        return pickle.loads(by_value)
