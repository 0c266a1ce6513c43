"""The pool's side of the worker processes."""

import os
import pickle
import time
from collections.abc import Iterable, Mapping
from typing import Any

from manyenv.core.buffers import Arrays, Column, Description, lay_out, memory_size
from manyenv.core.errors import EnvError, env_failure
from manyenv.core.machine import usable_cores
from manyenv.core.shard import EVERY_ROW, Order, Source
from manyenv.executors.messages import Stream
from manyenv.executors.processes import wire
from manyenv.executors.processes.channel import Waiter
from manyenv.executors.processes.launch import WorkerProcess
from manyenv.executors.processes.memory import SharedMemory
from manyenv.executors.workers import CLOSE_SECONDS, WorkerExecutor

_POLL_SECONDS = 0.001
# An env's own children can hold a dead worker's socket open, so we also look at the process.
_LIVENESS_SECONDS = 0.1


class ProcessExecutor(WorkerExecutor):
    backend = "processes"

    def __init__(self, num_envs: int, num_workers: int, variables: Mapping[str, str]) -> None:
        super().__init__(num_envs, num_workers)
        self._variables = variables
        self._owner = os.getpid()
        self._workers: list[WorkerProcess] = []
        self._memory = SharedMemory()
        self._cursor_memory = SharedMemory()
        self._cursors: list[memoryview] = []
        self._inbound = self._outbound = wire.ObjectColumns({}, {}, inbound=True)
        # With no core to spare, polling here would take time from a worker.
        self._poll_seconds = _POLL_SECONDS if num_workers < usable_cores() else 0.0
        self._unread = False
        self._next_liveness_check = 0.0

    def start(self, source: Source) -> list[Description]:
        cursors = self._cursor_memory.create(self.num_workers * wire.CURSOR_BYTES)
        shared = self._memory.descriptors + self._cursor_memory.descriptors
        for worker in range(self.num_workers):
            self._cursors.append(wire.cursor_of(cursors, worker))
            self._cursors[worker][0] = -1
            self._workers.append(WorkerProcess(shared, self._variables))
        self._waiter = Waiter(process.channel for process in self._workers)
        self._by_descriptor = {p.channel.socket.fileno(): w for w, p in enumerate(self._workers)}
        setups = {}
        for worker, block in enumerate(self.blocks):
            recipe = wire.dumps_for_worker(source.for_block(block), f"the recipe for {source.name}")
            setup = wire.Setup(worker, self.blocks, self._cursor_memory, self._memory, recipe)
            setups[worker] = pickle.dumps(setup)
        return self._ask(setups)

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        num_envs = self.blocks[-1].stop
        arrays = lay_out(columns, num_envs, self._memory.create(memory_size(columns, num_envs)))
        self._ask(dict.fromkeys(range(self.num_workers), pickle.dumps(columns)))
        self._inbound = wire.ObjectColumns(columns, arrays, inbound=True)
        self._outbound = wire.ObjectColumns(columns, arrays, inbound=False)
        return arrays

    def _send(self, worker: int, message: Any) -> None:
        data = message if isinstance(message, bytes) else self._encode(worker, message)
        self.broken = True
        try:
            self._workers[worker].channel.send_while_reading(data, self._check_liveness)
        except EOFError:
            raise self._death_of(worker) from None
        self._unread = self._unread or bool(data)

    def _encode(self, worker: int, message: Any) -> bytes:
        objects, kind = None, wire.ASKED
        if isinstance(message, Order):
            objects = self._inbound.pack(self.blocks[worker])
            if message is EVERY_ROW and objects is None:
                return b""
        elif isinstance(message, Stream):
            assert message.order.rows is not None
            objects, kind = self._inbound.pack(message.order.rows.tolist()), wire.STREAMED
        return kind + wire.dumps_for_worker((message, objects), "an argument")

    def _receive(self, wait: bool) -> Iterable[tuple[int, Any]]:
        # A long send reads while it waits, so replies may be in hand already.
        senders: Iterable[int] = range(self.num_workers) if self._unread else ()
        if wait and not senders:
            ready = self._waiter.wait(self._poll_seconds, _LIVENESS_SECONDS)
        else:
            ready = self._waiter.wait(0.0, 0.0)
        self.broken = True
        self._unread = False
        readable = [self._by_descriptor[descriptor] for descriptor, _ in ready]
        for worker in readable:
            try:
                self._workers[worker].channel.read()
            except EOFError:
                raise self._death_of(worker) from None
        if time.monotonic() > self._next_liveness_check:
            self._check_liveness()
        return [
            (worker, self._decode(worker, data) if data else None)
            for worker in senders or readable
            for data in self._workers[worker].channel.take()
        ]

    def _decode(self, worker: int, data: bytes) -> Any:
        try:
            reply, objects = pickle.loads(data)
        except Exception as error:
            raise env_failure(error, self.blocks[worker].start, "loading its reply") from error
        self._outbound.unpack(objects)
        return reply

    def _check_liveness(self) -> None:
        self._next_liveness_check = time.monotonic() + _LIVENESS_SECONDS
        for worker, process in enumerate(self._workers):
            if process.has_exited():
                raise self._death_of(worker)

    def _death_of(self, worker: int) -> EnvError:
        block, row = self.blocks[worker], self._cursors[worker][0]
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
            self._cursors.clear()
            self._inbound = self._outbound = wire.ObjectColumns({}, {}, inbound=True)
            self._memory.close()
            self._cursor_memory.close()
