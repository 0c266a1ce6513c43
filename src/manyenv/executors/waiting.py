"""One shard in the caller's thread, whose rows wait for work that is done elsewhere."""

from manyenv.core.buffers import ShardSpec
from manyenv.core.shard import Source, StepExtras, StepRequest
from manyenv.core.shard_features import WaitingShard
from manyenv.executors.inline import InlineExecutor


class WaitingExecutor(InlineExecutor):
    _waiting: WaitingShard

    def start(self, source: Source) -> list[ShardSpec]:
        specs = super().start(source)
        assert isinstance(self._shard, WaitingShard)
        self._waiting = self._shard
        return specs

    def submit(self, request: StepRequest) -> None:
        self._waiting.begin(request)

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        return [self._waiting.finished(wait > 0)]

    def interrupt(self) -> None:
        self._waiting.interrupt()

    def settle(self) -> None:
        self._waiting.abandon()
