"""One shard, in the caller's own thread."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from manyenv.core.buffers import Arrays, Column, ShardSpec, lay_out
from manyenv.core.errors import EnvsLost
from manyenv.core.interrupts import is_interrupt
from manyenv.core.shard import (
    Assign,
    Call,
    Load,
    Placement,
    Query,
    Rebuild,
    Save,
    Shard,
    Source,
    StepExtras,
    StepRequest,
    own_cursor,
)
from manyenv.executors.messages import Failed, Finished, answer, stream, take_finished


class InlineExecutor:
    """Also the "threads" backend of a native source, whose one shard runs its own threads."""

    broken = False
    _shard: Shard

    def __init__(self, num_envs: int, backend: str = "inline", threads: int = 1) -> None:
        self.backend = backend
        self.num_workers = threads
        self.blocks = [range(num_envs)]
        self._finished: deque[Finished | Failed] = deque()

    def start(self, source: Source) -> list[ShardSpec]:
        block = self.blocks[0]
        self._shard = source.build(Placement(block, len(block), self.num_workers, own_cursor()))
        return [self._shard.description]

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        arrays = lay_out(columns, len(self.blocks[0]))
        self._shard.attach(arrays)
        return arrays

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        extras = self._shard.run(request)
        return () if extras is None else (extras,)

    def submit(self, request: StepRequest) -> None:
        try:
            self._finished.extend(stream(self._shard, request))
        except Exception as error:
            if is_interrupt(error):
                raise
            # Raised by `collect`, as on every other backend.
            self._finished.append(Failed(error))

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        return take_finished(self._finished)

    def access(self, request: Call | Assign | Query) -> list[Any]:
        return answer(self._shard, request)

    def save(self, request: Save) -> list[Arrays]:
        return [self._shard.save(request)]

    def load(self, request: Load) -> None:
        self._shard.load(request)

    def rebuild(self, request: Rebuild) -> None:
        answer(self._shard, request)

    def catch_up(self, rows: list[int]) -> None:
        pass

    def losses(self) -> list[EnvsLost]:
        return []

    def settle(self) -> None:
        self._finished.clear()

    def close(self) -> None:
        shard = self.__dict__.pop("_shard", None)
        if shard is not None:
            shard.close()
