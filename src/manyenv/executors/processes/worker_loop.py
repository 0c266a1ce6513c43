"""A worker whose envs are built: it waits for a step or a message, and answers it."""

from collections.abc import Callable, Iterable
from time import perf_counter_ns, process_time_ns
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.commands import REST
from manyenv.core.errors import env_failure
from manyenv.core.shard import (
    EVERY_ROW,
    OUTSIDE_ENVS,
    Call,
    Query,
    Shard,
    StepExtras,
    StepRequest,
)
from manyenv.executors import encoding, global_random
from manyenv.executors.advice import WaitingWatch
from manyenv.executors.messages import Failed, Finished, Stream, replies
from manyenv.executors.processes import doorbell, finished, slots, wire
from manyenv.executors.processes.channel import Channel
from manyenv.executors.processes.doorbell import (
    ANSWERED,
    ANSWERED_AT,
    ASKED,
    ASKED_AT,
    CLOSING,
    DURATION,
    HAS_REPLY,
    MESSAGES_SENT,
    MOVING,
    PINNED,
    POOL_ASLEEP,
    POOL_POLLS,
    STARTED,
    TICK,
    WORK,
    WORKER_ASLEEP,
)
from manyenv.executors.processes.output.messages import Settings
from manyenv.executors.processes.output.sender import OutputSender
from manyenv.executors.processes.placement import HomeCore
from manyenv.executors.processes.scheduling import WAKE_TIME, Waiter

# How many times over a worker polls while others are still at their step.
_MOST_POLLS = 4


class WorkerLoop(NamedTuple):
    channel: Channel
    shard: Shard
    block: range
    inbound: wire.ObjectColumns
    outbound: wire.ObjectColumns
    commands: np.ndarray
    seeds: np.ndarray
    listed: finished.FinishedRows
    output: OutputSender
    watch: WaitingWatch
    frames: slots.Slots | None

    def run(
        self,
        words: memoryview,
        steps: int,
        answers: memoryview,
        home: HomeCore,
        sleep: Callable[[], bool],
    ) -> None:
        """Until the pool hangs up, which raises `EOFError`. Calls here cost every step its time.

        `steps` is the latest step that we have answered, and `answers` has that of each worker.
        """
        channel, run, has_objects = self.channel, self.shard.run, bool(self.outbound)
        fence, waiter = doorbell.make_fence(), Waiter()
        messages_read, output, watch = wire.SETUP_MESSAGES, self.output, self.watch
        lost, work, was_rung = 0, 0, False

        def has_work() -> bool:
            return words[ASKED] != steps or words[MESSAGES_SENT] > messages_read

        while True:
            polls = 1
            # Until the others have answered too the learner cannot run, and so loses nothing.
            while not (polled := waiter.poll(has_work)) and waiter.polls and polls < _MOST_POLLS:
                if min(answers) >= steps:
                    break
                polls += 1
            if words[ASKED] == steps:
                # Only a pool that polls can lend us its core, if ours is taken when we wake.
                if was_rung and not waiter.polls and words[POOL_POLLS]:
                    home.sleep_at_home()
                words[WORKER_ASLEEP] = 1
                fence()
                while words[ASKED] == steps:
                    if sleep():
                        channel.read()
                        break
                words[WORKER_ASLEEP] = 0
            woken = perf_counter_ns()
            if waiter.polls:
                home.move_back()
            # A step comes before any message: the pool rings only when all are answered.
            if was_rung := words[ASKED] != steps:
                steps = words[STARTED] = words[ASKED]
                fence()
                if words[MOVING] or words[PINNED]:
                    home.unpin()
                last_duration = words[DURATION]
                # Short steps lose little once they run, and are spared this system call.
                used = process_time_ns() if work > WAKE_TIME else 0
                asked_at, started = words[ASKED_AT], perf_counter_ns()
                try:
                    reply: Any = watch.run(run, EVERY_ROW) if watch.is_active else run(EVERY_ROW)
                except BaseException as error:
                    reply = Failed(error)
                has_reply = reply is not None or has_objects or output.has_news
                now = perf_counter_ns()
                work = now - started
                # Before the answer: this call may end our time slice, and so delay our sleep.
                used = process_time_ns() - used if used else work
                words[HAS_REPLY], words[WORK], words[ANSWERED_AT] = has_reply, work, now
                fence()
                words[ANSWERED] = steps
                fence()
                if has_reply:
                    self._reply(reply, self._objects(self.block), self.block, False)
                elif words[POOL_ASLEEP] and min(answers) >= steps:
                    channel.send(b"")
                # Polling is not to blame for a slow wake.
                since = asked_at if polled else woken
                # For the step before, since only the pool knows how long the slowest worker took.
                waiter.note(last_duration, lost)
                lost = now - since - used
            for data in channel.take():
                messages_read += 1
                words[TICK] += 1
                if words[PINNED]:
                    home.unpin()
                self._answer(data, words)

    def _objects(self, rows: Iterable[int]) -> Any:
        """Not those of rows that rest, for which the pool may hold something newer."""
        if not self.outbound:
            return None
        return self.outbound.pack([row for row in rows if self.commands[row] != REST])

    def _answer(self, data: bytes, words: memoryview) -> None:
        streamed = not data.startswith(encoding.ASKED)
        try:
            message, objects = encoding.decode_message(data)
        except Exception as error:
            failure = env_failure(error, self.block.start, "loading a message in its worker")
            return self._reply(Failed(failure, streamed), None, self.block, streamed)
        if isinstance(message, Settings):
            self.output.follow(message)
            return self._reply(None, None, self.block, False)
        self.inbound.unpack(objects)
        self._follow_seeds(message.request if isinstance(message, Stream) else message)
        # A query, such as a look at the envs' code, does not get the deadline of an env's call.
        if is_query := isinstance(message, Query):
            words[doorbell.CURSOR] = OUTSIDE_ENVS
        lists_rows = streamed and self.shard.row_by_row and not self.outbound
        for reply in self.watch.each(replies(self.shard, message), message):
            if words[CLOSING]:
                raise EOFError
            if is_query:
                words[doorbell.CURSOR] = -1
            # A listed row could overtake what its env has said, which travels on the socket.
            is_silent = lists_rows and not self.output.has_news
            if is_silent and type(reply) is Finished and reply.extras is None:
                if self.listed.add(reply.rows[0]):
                    self.channel.send(b"")
                    doorbell.yield_core()
                continue
            rows: encoding.Rows = reply.rows if isinstance(reply, Finished) else self.block
            if isinstance(message, StepRequest) and message.rows is not None:
                rows = message.rows.tolist()
            stepped = isinstance(reply, Finished) or isinstance(message, StepRequest)
            objects = self._objects(rows) if stepped else None
            rows = message.rows if isinstance(message, Call | Query) else rows
            self._reply(reply, objects, rows, streamed)

    def _follow_seeds(self, request: Any) -> None:
        block = self.block
        if isinstance(request, StepRequest) and request.covers(block):
            own = slice(block.start, block.stop)
            global_random.follow_seeds(self.commands[own], self.seeds[own], block)

    def _reply(self, reply: Any, objects: Any, rows: encoding.Rows, streamed: bool) -> None:
        if self.output.has_news:
            self.output.flush()
        # The pool keeps observations that are objects, and callers keep what they asked for.
        frames, has_infos = self.frames, objects is None and type(reply) in (StepExtras, Finished)
        pack = frames.pack if frames and has_infos else None
        data = encoding.encode_reply(reply, objects, rows, streamed, pack)
        if frames:
            frames.finish()
        if streamed:
            self.listed.add(finished.MESSAGE)
        self.channel.send(data)
