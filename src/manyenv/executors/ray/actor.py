"""A worker on Ray: one shard, over buffers of its own."""

import pickle
import sys
from typing import Any, NamedTuple

from manyenv.core import interrupts
from manyenv.core.buffers import Column, lay_out
from manyenv.core.commands import SEEDED_RESET
from manyenv.core.errors import EnvError, env_failure
from manyenv.core.shard import (
    EVERY_ROW,
    OUTSIDE_ENVS,
    Call,
    Placement,
    Query,
    RemoteJob,
    Shard,
    StepRequest,
    own_cursor,
)
from manyenv.executors import encoding, global_random
from manyenv.executors.messages import Failed, Stream, answer, finish
from manyenv.executors.ray.row_transfer import RowData, RowTransfer, local_rows, split_large

# The group of threads that answers `progress` while the worker is busy.
WATCH = "watch"


class Build(NamedTuple):
    block: range
    num_envs: int
    path: list[str]  # The driver's, where a node that shares its disk finds the user's modules.
    source: bytes
    global_seed: int | None = None  # See `global_random.py`.


class Attach(NamedTuple):
    columns: dict[str, Column]


class Worker:
    _shard: Shard
    _transfer: RowTransfer

    def __init__(self) -> None:
        interrupts.enter_worker()
        self._block = range(1)
        self._cursor = own_cursor()
        self._cursor[0] = -1
        self._served = 0
        self._built = False

    def progress(self) -> tuple[int, int]:
        return self._cursor[0], self._cursor[1]

    def serve(self, data: bytes, numbers: Any = None) -> Any:
        """Returns the pickled reply; with any large arrays and a job's result, if there are any.

        `data` starts with its kind, as in `encoding`, and then the low byte of its place in line.
        """
        streamed = data.startswith(encoding.STREAMED)
        self._cursor[1] += 1
        row_data, result, rows = RowData({}, {}), None, self._block
        try:
            if data[1] != self._served % 256:
                raise EnvError("Ray delivered a worker's messages out of order", rows.start)
            self._served += 1
            message, parts = self._load(data[2:], "a message")
            if numbers or any(parts):
                self._transfer.unpack(numbers, *parts)
            reply, row_data = self._carry_out(message)
            # Ray's own pickling would bring objects back read-only, and as copies of their class.
            if isinstance(message, RemoteJob) and not self._transfer.has_objects:
                reply, result = None, reply
            elif isinstance(message, Call | Query):
                rows = message.rows  # type: ignore[assignment]
        except Exception as error:
            reply = Failed(error, streamed)
        row_data, numbers = split_large(row_data)
        data = encoding.encode_reply(reply, list(row_data), rows, streamed)
        return data if numbers is None and result is None else (data, numbers, result)

    def _load(self, data: bytes, what: str) -> Any:
        self._cursor[0] = OUTSIDE_ENVS
        try:
            return pickle.loads(data)
        except Exception as error:
            during = f"loading {what} on Ray, where every node needs the modules that it uses"
            raise env_failure(error, self._block.start, during) from None
        finally:
            self._cursor[0] = -1

    def _carry_out(self, message: Any) -> tuple[Any, RowData]:
        nothing = RowData({}, {})
        if isinstance(message, Build):
            self._block = message.block
            sys.path += [folder for folder in message.path if folder not in sys.path]
            self._source = self._load(message.source, "its recipe")
            self._placement = Placement(self._block, message.num_envs, 1, self._cursor)
            with global_random.building(message.global_seed, self._block):
                self._shard = self._source.build(self._placement)
            self._built = True
            return self._shard.description, nothing
        if isinstance(message, Attach):
            self._transfer = RowTransfer(
                message.columns, lay_out(message.columns, len(self._block))
            )
            self._shard.attach(self._transfer.arrays)
            return None, nothing
        if isinstance(message, RemoteJob):
            result = message.work(self._source, self._shard, self._transfer.arrays, self._placement)
            return result, self._transfer.observations()
        request = message.request if isinstance(message, Stream) else message
        if isinstance(request, StepRequest) and request.covers(self._block):
            arrays = self._transfer.arrays
            global_random.follow_seeds(arrays["commands"], arrays["seeds"], self._block)
        reply: Any
        if isinstance(message, Stream):
            reply, rows = finish(self._shard, message.request), message.request.rows
        elif isinstance(message, StepRequest):
            whole = message.rows is None and message.options is None and not self._is_seeding()
            reply, rows = self._shard.run(EVERY_ROW if whole else message), message.rows
        else:
            try:
                self._cursor[0] = OUTSIDE_ENVS if isinstance(message, Query) else -1
                return answer(self._shard, message), nothing
            finally:
                self._cursor[0] = -1
        return reply, self._transfer.results(local_rows(rows, self._block))

    def _is_seeding(self) -> bool:
        return SEEDED_RESET in self._transfer.arrays["commands"].tobytes()

    def close(self) -> None:
        if self._built:
            self._shard.close()
