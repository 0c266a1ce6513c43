"""The life of a worker process: build a shard, attach it, and answer until the pool hangs up."""

import contextlib
import faulthandler
import os
import pickle
import socket
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from manyenv.core import interrupts
from manyenv.core.buffers import block_of, lay_out, memory_size
from manyenv.core.commands import REST
from manyenv.core.errors import env_failure
from manyenv.core.shard import EVERY_ROW, OUTSIDE_ENVS, Call, Placement, Query, Shard, StepRequest
from manyenv.executors import encoding, global_random
from manyenv.executors.messages import Failed, Finished, Stream, replies
from manyenv.executors.processes import doorbell, finished, orphan, wire
from manyenv.executors.processes.channel import Channel, poller
from manyenv.executors.processes.doorbell import (
    ANSWERED,
    ASKED,
    HAS_REPLY,
    MOVING,
    POOL_ASLEEP,
    STARTED,
    TICK,
    WORKER_ASLEEP,
)
from manyenv.executors.processes.scheduling import HomeCore, Polling


def main(connection: socket.socket, parent: int) -> None:
    faulthandler.enable()
    interrupts.enter_worker()
    connection.set_inheritable(False)
    orphan.watch(parent)
    channel = Channel(connection)
    with contextlib.suppress(EOFError):
        _serve(channel)
    orphan.end_if_orphaned(parent)


def _serve(channel: Channel) -> None:
    def next_message() -> bytes:
        # While it starts up, a worker is sent one message at a time.
        while not (messages := channel.take()):
            channel.read()
        return messages[0]

    setup: wire.Setup | wire.Task = pickle.loads(next_message())
    if isinstance(setup, wire.Task):
        for result in setup.work():
            channel.send(pickle.dumps(result))
        return channel.close()
    for descriptor in setup.doorbells.descriptors + setup.memory.descriptors:
        os.set_inheritable(descriptor, False)
    block, num_envs = setup.blocks[setup.worker], setup.blocks[-1].stop
    doorbells = setup.doorbells.map(finished.memory_size(setup.blocks))
    words = doorbell.words_of(doorbells, setup.worker)
    try:
        try:
            source = pickle.loads(setup.source)
        except Exception as error:
            raise env_failure(error, block.start, "loading its recipe in a worker") from None
        with global_random.building(setup.global_seed, block):
            shard = source.build(Placement(block, num_envs, 1, words[doorbell.CURSOR :]))
    except Exception as error:
        channel.send(encoding.encode_reply(Failed(error), None, block))
        # Leaving now would look like a crash, and could hide this error.
        next_message()
        return
    try:
        channel.send(encoding.encode_reply(shard.description, None, block))
        columns = pickle.loads(next_message())
        arrays = lay_out(columns, num_envs, setup.memory.map(memory_size(columns, num_envs)))
        shard.attach(block_of(arrays, block))
        steps = words[ASKED]
        channel.send(encoding.encode_reply(None, None, block))
        inbound = wire.ObjectColumns(columns, arrays, inbound=True)
        outbound = wire.ObjectColumns(columns, arrays, inbound=False)
        listed = finished.FinishedRows(doorbells, setup.blocks, setup.worker)
        polling = Polling(words, doorbell.each_workers(doorbells, len(setup.blocks), ANSWERED))
        _Server(
            channel, shard, block, inbound, outbound, arrays["commands"], arrays["seeds"], listed
        ).run(words, steps, polling, HomeCore(setup.worker, len(setup.blocks)))
    finally:
        shard.close()


class _Server(NamedTuple):
    channel: Channel
    shard: Shard
    block: range
    inbound: wire.ObjectColumns
    outbound: wire.ObjectColumns
    commands: np.ndarray
    seeds: np.ndarray
    listed: finished.FinishedRows

    def run(self, words: memoryview, steps: int, polling: Polling, home: HomeCore) -> None:
        channel, run, has_objects = self.channel, self.shard.run, bool(self.outbound)
        poll, fence = poller([channel]), doorbell.make_fence()
        messages_read = wire.SETUP_MESSAGES
        while True:
            polling.wait(steps, messages_read)
            if words[ASKED] == steps:
                words[WORKER_ASLEEP] = 1
                fence()
                if words[ASKED] == steps and poll(3_600_000):
                    channel.read()
                words[WORKER_ASLEEP] = 0
            fence()
            home.visit()
            # A step comes before any message: the pool rings only when all are answered.
            if words[ASKED] != steps:
                words[STARTED] = steps = words[ASKED]
                fence()
                while words[MOVING]:
                    doorbell.yield_core()
                try:
                    reply: Any = run(EVERY_ROW)
                except Exception as error:
                    reply = Failed(error)
                words[HAS_REPLY] = has_reply = reply is not None or has_objects
                fence()
                words[ANSWERED] = steps
                fence()
                if has_reply:
                    channel.send(
                        encoding.encode_reply(reply, self._objects(self.block), self.block)
                    )
                elif words[POOL_ASLEEP]:
                    channel.send(b"")
            for data in channel.take():
                messages_read += 1
                words[TICK] += 1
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
        self.inbound.unpack(objects)
        self._follow_seeds(message.request if isinstance(message, Stream) else message)
        # A query, such as a look at the envs' code, does not get the deadline of an env's call.
        if is_query := isinstance(message, Query):
            words[doorbell.CURSOR] = OUTSIDE_ENVS
        lists_rows = streamed and self.shard.row_by_row and not self.outbound
        for reply in replies(self.shard, message):
            if is_query:
                words[doorbell.CURSOR] = -1
            if lists_rows and type(reply) is Finished and reply.extras is None:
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
        data = encoding.encode_reply(reply, objects, rows, streamed)
        if streamed:
            self.listed.add(finished.MESSAGE)
        self.channel.send(data)
