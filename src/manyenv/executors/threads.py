"""One shard a thread. It pays for envs that release the GIL: native code, or waiting on I/O."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from manyenv.core.buffers import Arrays, Column, ShardSpec, block_of, lay_out
from manyenv.core.commands import SEEDED_RESET
from manyenv.core.shard import EVERY_ROW, Placement, Source, StepExtras, StepRequest, own_cursor
from manyenv.core.shard_features import SharesGenerators
from manyenv.executors.advice import WaitingWatch
from manyenv.executors.messages import Failed, replies
from manyenv.executors.workers import CLOSE_SECONDS, WorkerExecutor

logger = logging.getLogger("manyenv")


class _Outbox:
    """The wait is apart from the replies, so that an interrupt in it cannot lose one."""

    def __init__(self) -> None:
        self.replies: deque[tuple[int, Any]] = deque()
        self.arrivals: queue.SimpleQueue = queue.SimpleQueue()

    def put(self, reply: tuple[int, Any]) -> None:
        self.replies.append(reply)
        if self.arrivals.empty():
            self.arrivals.put(None)


class ThreadExecutor(WorkerExecutor):
    backend = "threads"

    def __init__(self, num_envs: int, num_workers: int, watches_waiting: bool = False) -> None:
        super().__init__(num_envs, num_workers)
        self._watches_waiting = watches_waiting
        self._threads: list[threading.Thread] = []
        self._inboxes: list[queue.SimpleQueue] = []
        self._outbox = _Outbox()
        self._closing = threading.Event()
        # Decided at the first seeded reset.
        self._takes_turns: bool | None = None

    def start(self, source: Source) -> list[ShardSpec]:
        descriptions = []
        # One at a time: few envs' constructors, or the imports in them, are safe to overlap.
        for worker, block in enumerate(self.blocks):
            inbox: queue.SimpleQueue = queue.SimpleQueue()
            placement = Placement(block, self.blocks[-1].stop, 1, own_cursor())
            watch = WaitingWatch(placement.num_envs, block, self._watches_waiting)
            thread = threading.Thread(
                target=_work,
                args=(worker, placement, inbox, self._outbox, self._closing, watch),
                name=f"manyenv-worker-{worker}",
                daemon=True,
            )
            thread.start()
            self._threads.append(thread)
            self._inboxes.append(inbox)
            descriptions += self._ask({worker: source})
        return descriptions

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        arrays = lay_out(columns, self.blocks[-1].stop)
        self._ask({worker: block_of(arrays, block) for worker, block in enumerate(self.blocks)})
        self._commands = arrays["commands"]
        return arrays

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        if self._takes_turns is None and request is not EVERY_ROW:
            self._look_for_global_draws()
        if not self._takes_turns:
            return super().run(request)
        extras = []
        for worker, part in self._parts(request).items():
            self._send_requests({worker: part})
            extras += self._await_extras([worker])
        return extras

    def _look_for_global_draws(self) -> None:
        """Threads share the global generators, so a seeded run repeats only if they take turns."""
        if self.num_workers > 1 and SEEDED_RESET in self._commands.tobytes():
            draw = next(filter(None, self._ask_each(_global_draw)), None)
            self._takes_turns = draw is not None
            if draw is not None:
                logger.warning(
                    "%s, so the threads will take turns, to keep seeded runs repeatable. To run "
                    "them at once, draw from self.np_random or use backend='processes'",
                    draw,
                )

    def _send(self, worker: int, message: Any) -> None:
        self.broken = True
        self._inboxes[worker].put(message)

    def _receive(self, wait: int) -> Iterable[tuple[int, Any]]:
        replies = self._outbox.replies
        while wait and not replies:
            self._outbox.arrivals.get()
        self.broken = True
        return [replies.popleft() for _ in range(len(replies))]

    def close(self) -> None:
        self._closing.set()
        for inbox in self._inboxes:
            inbox.put(None)
        deadline = time.monotonic() + CLOSE_SECONDS
        for thread in self._threads:
            # Garbage collection can bring us here on a worker's own thread.
            if thread is not threading.current_thread():
                thread.join(max(0.0, deadline - time.monotonic()))


def _global_draw(shard: Any, rows: list[int]) -> list[str | None]:
    return [shard.global_draw() if isinstance(shard, SharesGenerators) else None]


def _work(
    worker: int,
    placement: Placement,
    inbox: queue.SimpleQueue,
    outbox: _Outbox,
    closing: threading.Event,
    watch: WaitingWatch,
) -> None:
    if (source := inbox.get()) is None:
        return
    try:
        shard = source.build(placement)
    except BaseException as error:
        outbox.put((worker, Failed(error)))
        return
    try:
        outbox.put((worker, shard.description))
        if (arrays := inbox.get()) is None:
            return
        shard.attach(arrays)
        outbox.put((worker, None))
        while (message := inbox.get()) is not None:
            for reply in watch.each(replies(shard, message), message):
                outbox.put((worker, reply))
                if closing.is_set():
                    return
    finally:
        shard.close()
