"""One shard in the caller's thread, whose rows wait for work that is done elsewhere."""

from typing import Protocol, cast

from manyenv.core.shard import StepExtras, StepRequest
from manyenv.executors.inline import InlineExecutor


class WaitingShard(Protocol):
    """What such a shard has beyond `Shard`. It keeps its own deadlines."""

    def begin(self, order: StepRequest) -> None: ...

    def finished(self, wait: bool) -> tuple[list[int], StepExtras | None]:
        """The begun rows that have finished since the last call; with `wait`, at least one."""

    def abandon(self) -> None:
        """Stop waiting for the rows that were begun."""


class WaitingExecutor(InlineExecutor):
    def submit(self, order: StepRequest) -> None:
        cast(WaitingShard, self._shard).begin(order)

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        return [cast(WaitingShard, self._shard).finished(wait > 0)]

    def settle(self) -> None:
        cast(WaitingShard, self._shard).abandon()
