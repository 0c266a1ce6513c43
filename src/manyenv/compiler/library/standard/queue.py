"""`queue`. A row has one thread, so the locks are left out, and waiting would be for ever."""

import queue
from typing import Any

from manyenv.compiler.library.primitives import new
from manyenv.compiler.library.registry import methods_of

_LOCKS = ("mutex", "not_empty", "not_full", "all_tasks_done")


@methods_of(queue.Queue)
class Queue:
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return new(cls)

    def __init__(self: Any, maxsize: Any = 0) -> None:
        self.maxsize = maxsize
        self._init(maxsize)
        self.unfinished_tasks = 0

    def qsize(self: Any) -> Any:
        return self._qsize()

    def empty(self: Any) -> Any:
        return not self._qsize()

    def full(self: Any) -> Any:
        return 0 < self.maxsize <= self._qsize()

    def put(self: Any, item: Any, block: Any = True, timeout: Any = None) -> None:
        if Queue.full(self):
            if block and timeout is None:
                raise RuntimeError("the queue is full, so `put` would wait for ever")
            raise queue.Full
        self._put(item)
        self.unfinished_tasks += 1

    def get(self: Any, block: Any = True, timeout: Any = None) -> Any:
        if not self._qsize():
            if block and timeout is None:
                raise RuntimeError("the queue is empty, so `get` would wait for ever")
            raise queue.Empty
        return self._get()

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        return {}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        result = object.__new__(cls) if into is None else into
        vars(result).update(
            (name, value)
            for name, value in vars(queue.Queue()).items()
            if name in (*_LOCKS, "is_shutdown") and name not in vars(result)
        )
        return result
