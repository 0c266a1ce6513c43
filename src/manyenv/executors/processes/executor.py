"""The pool's side of the worker processes."""

import os
import pickle
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from manyenv.core.buffers import Arrays, Column, Description, lay_out, memory_size
from manyenv.core.errors import EnvError
from manyenv.core.shard import EVERY_ROW, Order, Report, Source
from manyenv.executors.messages import Failed, Stream
from manyenv.executors.processes import doorbell, wire
from manyenv.executors.processes.channel import poller
from manyenv.executors.processes.doorbell import (
    ANSWERED,
    ASKED,
    CURSOR,
    HAS_REPLY,
    MAIL,
    POLL_SECONDS,
    POOL_ASLEEP,
    WORKER_ASLEEP,
    yield_core,
)
from manyenv.executors.processes.launch import WorkerProcess
from manyenv.executors.processes.memory import SharedMemory
from manyenv.executors.processes.pickling import dumps_for_worker
from manyenv.executors.workers import CLOSE_SECONDS, WorkerExecutor

# An env's own children can hold a dead worker's socket open, so we also look at the process.
_LIVENESS_MILLISECONDS = 100


class ProcessExecutor(WorkerExecutor):
    backend = "processes"

    def __init__(self, num_envs: int, num_workers: int, variables: Mapping[str, str]) -> None:
        super().__init__(num_envs, num_workers)
        self._variables = variables
        self._owner = os.getpid()
        self._workers: list[WorkerProcess] = []
        self._memory = SharedMemory()
        self._doorbell_memory = SharedMemory()
        self._doorbells: list[memoryview] = []
        self._inbound = self._outbound = wire.ObjectColumns({}, {}, inbound=True)
        self._fence = doorbell.make_fence()
        self._steps = 0
        self._ringing: set[int] = set()  # Workers yet to answer the doorbell.
        self._next_liveness_check = 0.0

    def start(self, source: Source) -> list[Description]:
        doorbells = self._doorbell_memory.create(self.num_workers * doorbell.BYTES)
        shared = self._memory.descriptors + self._doorbell_memory.descriptors
        for worker in range(self.num_workers):
            self._doorbells.append(doorbell.words_of(doorbells, worker))
            self._doorbells[worker][CURSOR] = -1
            self._workers.append(WorkerProcess(shared, self._variables))
        self._poll = poller(process.channel for process in self._workers)
        self._by_descriptor = {p.channel.socket.fileno(): w for w, p in enumerate(self._workers)}
        setups = {}
        for worker, block in enumerate(self.blocks):
            recipe = dumps_for_worker(source.for_block(block), f"the recipe for {source.name}")
            setup = wire.Setup(worker, self.blocks, self._doorbell_memory, self._memory, recipe)
            setups[worker] = pickle.dumps(setup)
        return self._ask(setups)

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        num_envs = self.blocks[-1].stop
        arrays = lay_out(columns, num_envs, self._memory.create(memory_size(columns, num_envs)))
        self._ask(dict.fromkeys(range(self.num_workers), pickle.dumps(columns)))
        self._inbound = wire.ObjectColumns(columns, arrays, inbound=True)
        self._outbound = wire.ObjectColumns(columns, arrays, inbound=False)
        return arrays

    def run(self, order: Order) -> Sequence[Report]:
        if order is not EVERY_ROW or self._inbound or any(self._unanswered):
            return super().run(order)
        doorbells, fence = self._doorbells, self._fence
        self.broken = True
        self._steps = step = self._steps + 1
        fence()
        for words in doorbells:
            words[ASKED] = step
        fence()
        for worker, words in enumerate(doorbells):
            if words[WORKER_ASLEEP]:
                self._post(worker, b"")
        try:
            self.broken = False
            if self._answered_silently(step):
                return ()
        except BaseException:
            self._expect_answers()
            raise
        self._expect_answers()
        answers = self._await(list(range(self.num_workers)))
        return [report for report in answers if report is not None]

    def _answered_silently(self, step: int) -> bool:
        """Poll briefly. False if the step is slow, or a worker has more to say than "done"."""
        deadline = time.perf_counter() + POLL_SECONDS
        for words in self._doorbells:
            while words[ANSWERED] != step:
                if time.perf_counter() > deadline:
                    return False
                yield_core()
            self._fence()
            if words[HAS_REPLY]:
                return False
        return True

    def _expect_answers(self) -> None:
        """Hand a step that was rung for over to the general bookkeeping."""
        self.broken = True
        self._answers.clear()
        self._unanswered[:] = [1] * self.num_workers
        self._ringing = set(range(self.num_workers))
        self.broken = False

    def _silent_answers(self) -> list[tuple[int, None]]:
        """The workers that have finished their step by doorbell alone."""
        done = [w for w in self._ringing if self._doorbells[w][ANSWERED] == self._steps]
        self._fence()
        self._ringing.difference_update(done)
        return [(worker, None) for worker in done if not self._doorbells[worker][HAS_REPLY]]

    def _send(self, worker: int, message: Any) -> None:
        data = message if isinstance(message, bytes) else self._encode(worker, message)
        self.broken = True
        self._doorbells[worker][MAIL] += 1
        self._post(worker, data)

    def _post(self, worker: int, data: bytes) -> None:
        try:
            self._workers[worker].channel.send(data)
        except EOFError:
            raise self._death_of(worker) from None

    def _encode(self, worker: int, message: Any) -> bytes:
        objects, kind = None, wire.ASKED
        if isinstance(message, Order):
            objects = self._inbound.pack(self.blocks[worker])
        elif isinstance(message, Stream):
            assert message.order.rows is not None
            objects, kind = self._inbound.pack(message.order.rows.tolist()), wire.STREAMED
        return kind + dumps_for_worker((message, objects), "an argument")

    def _receive(self, wait: bool) -> Iterable[tuple[int, Any]]:
        ready = self._wait() if wait else self._poll(0)
        self.broken = True
        replies = []
        for descriptor, _ in ready:
            worker = self._by_descriptor[descriptor]
            channel = self._workers[worker].channel
            try:
                channel.read()
            except EOFError:
                raise self._death_of(worker) from None
            replies += [(worker, self._decode(worker, data)) for data in channel.take()]
        if time.monotonic() > self._next_liveness_check:
            self._check_liveness()
        # A worker answers a step before any later message, so these go first.
        return [*self._silent_answers(), *replies] if self._ringing else replies

    def _wait(self) -> list[tuple[int, int]]:
        if not self._ringing:
            deadline = time.perf_counter() + POLL_SECONDS
            while time.perf_counter() < deadline:
                if ready := self._poll(0):
                    return ready
                yield_core()
            return self._poll(_LIVENESS_MILLISECONDS)
        ringing = [self._doorbells[worker] for worker in self._ringing]
        try:
            for words in ringing:
                words[POOL_ASLEEP] = 1
            self._fence()
            answered = any(words[ANSWERED] == self._steps for words in ringing)
            return self._poll(0 if answered else _LIVENESS_MILLISECONDS)
        finally:
            for words in ringing:
                words[POOL_ASLEEP] = 0

    def _decode(self, worker: int, data: bytes) -> Any:
        try:
            reply, objects = pickle.loads(memoryview(data)[1:])
        except Exception as error:
            block = self.blocks[worker]
            message = (
                f"one of envs {block.start} to {block.stop - 1} gave a value that cannot be "
                f"unpickled ({type(error).__name__}: {error})"
            )
            return Failed(EnvError(message, block.start), data.startswith(wire.STREAMED))
        self._outbound.unpack(objects)
        return reply

    def _check_liveness(self) -> None:
        self._next_liveness_check = time.monotonic() + _LIVENESS_MILLISECONDS / 1000
        for worker, process in enumerate(self._workers):
            if process.has_exited():
                raise self._death_of(worker)

    def _death_of(self, worker: int) -> EnvError:
        block, row = self.blocks[worker], self._doorbells[worker][CURSOR]
        when = "while running it" if row in block else "while no single env was running"
        row = row if row in block else block.start
        return EnvError(
            f"env {row} is lost: the worker process for envs {block.start} to {block.stop - 1} "
            f"{self._workers[worker].how_it_ended()} {when}. The pool is closed.",
            row,
        )

    def close(self) -> None:
        # A fork of the trainer inherits this object, but the workers are not its to end.
        if os.getpid() != self._owner:
            return
        workers, self._workers = self._workers, []
        try:
            for process in workers:
                process.hang_up()
            # After a crash the caller is waiting for its error, so the others get less time.
            deadline = time.monotonic() + (0.4 if self.broken else CLOSE_SECONDS)
            for process in workers:
                process.wait(max(0.0, deadline - time.monotonic()))
        finally:
            for process in workers:
                process.kill()
            self._doorbells.clear()
            self._inbound = self._outbound = wire.ObjectColumns({}, {}, inbound=True)
            self._memory.close()
            self._doorbell_memory.close()
