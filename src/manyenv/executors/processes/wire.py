"""What crosses between the pool's process and a worker."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from manyenv.core.buffers import Arrays, Column
from manyenv.core.shared_memory import SharedMemory
from manyenv.executors.encoding import Rows
from manyenv.executors.processes.broadcast import Broadcast
from manyenv.executors.processes.output.messages import Settings

SETUP_MESSAGES = 2  # `Setup`, then the columns.
Objects = dict[str, list[Any]]


class Setup(NamedTuple):
    """A worker's first message. The source is pickled apart, so that failing to load it is told."""

    worker: int
    blocks: list[range]
    doorbells: SharedMemory
    memory: SharedMemory
    slots: SharedMemory
    broadcast: Broadcast
    inherited: list[int]  # Every descriptor that it was given.
    cores: set[int]  # See `placement.py`.
    source: bytes
    authkey: bytes  # Of `multiprocessing`, which the trainer's managers ask for.
    output: Settings
    watches_waiting: bool  # See `advice.py`.
    global_seed: int | None  # See `global_random.py`.


class Task(NamedTuple):
    """In place of `Setup`: the worker sends back each value that `work` yields, and ends."""

    work: Callable[[], Iterator[Any]]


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
