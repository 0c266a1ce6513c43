"""The life of a worker process: build a shard, attach it, and answer until the pool hangs up."""

import contextlib
import faulthandler
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import psutil

from manyenv.core.buffers import block_of, lay_out, memory_size
from manyenv.core.errors import EnvError, env_failure
from manyenv.core.shard import EVERY_ROW, Call, Order, Placement, Report, Shard
from manyenv.executors.messages import Failed, Finished, Stream, replies
from manyenv.executors.processes import wire
from manyenv.executors.processes.channel import Channel, Waiter

# Long enough to span the caller's work between two steps of a cheap env, and short enough that
# a learner gets the core back. Sleeping at once costs about half the speed.
_POLL_SECONDS = 0.001
_ORPHAN_GRACE_SECONDS = 1.0


def main(connection: socket.socket, parent: int) -> None:
    faulthandler.enable()
    connection.set_inheritable(False)
    connection.setblocking(True)
    threading.Thread(target=_watch, args=(parent,), name="manyenv-watch", daemon=True).start()
    channel = Channel(connection)
    with contextlib.suppress(EOFError):
        _serve(channel)
    if not _alive(parent):
        _end_family()


def _serve(channel: Channel) -> None:
    inbox = _messages(channel)
    setup: wire.Setup = pickle.loads(next(inbox))
    for descriptor in setup.cursors.descriptors + setup.memory.descriptors:
        os.set_inheritable(descriptor, False)
    block, num_envs = setup.blocks[setup.worker], setup.blocks[-1].stop
    cursors = setup.cursors.map(len(setup.blocks) * wire.CURSOR_BYTES)
    try:
        try:
            source = pickle.loads(setup.source)
        except Exception as error:
            raise env_failure(error, block.start, "loading its recipe in a worker") from None
        shard = source.build(Placement(block, num_envs, 1, wire.cursor_of(cursors, setup.worker)))
    except Exception as error:
        channel.send(_encode(Failed(error), None, block))
        # Leaving now would look like a crash, and could hide this error.
        next(inbox)
        return
    try:
        channel.send(_encode(shard.description, None, block))
        columns = pickle.loads(next(inbox))
        arrays = lay_out(columns, num_envs, setup.memory.map(memory_size(columns, num_envs)))
        shard.attach(block_of(arrays, block))
        channel.send(b"")
        inbound = wire.ObjectColumns(columns, arrays, inbound=True)
        outbound = wire.ObjectColumns(columns, arrays, inbound=False)
        for data in inbox:
            for encoded in _answer(shard, block, data, inbound, outbound):
                channel.send(encoded)
    finally:
        shard.close()


def _messages(channel: Channel) -> Iterator[bytes]:
    waiter = Waiter([channel])
    while True:
        if waiter.wait(_POLL_SECONDS, 3600):
            channel.read()
            yield from channel.take()


def _answer(
    shard: Shard,
    block: range,
    data: bytes,
    inbound: wire.ObjectColumns,
    outbound: wire.ObjectColumns,
) -> Iterator[bytes]:
    message: Any = EVERY_ROW
    if data:
        try:
            message, objects = pickle.loads(data[1:])
        except Exception as error:
            failure = env_failure(error, block.start, "loading a message in its worker")
            yield _encode(Failed(failure, streamed=data.startswith(wire.STREAMED)), None, block)
            return
        inbound.unpack(objects)
    for reply in replies(shard, message):
        rows: wire.Rows = message.rows if isinstance(message, Call) else block
        objects = None
        if isinstance(reply, Finished):
            rows = reply.rows
            objects = outbound.pack(rows)
        elif isinstance(message, Order):
            objects = outbound.pack(rows)
        yield _encode(reply, objects, rows, isinstance(message, Stream))


def _encode(reply: Any, objects: Any, rows: wire.Rows, streamed: bool = False) -> bytes:
    if reply is None and objects is None:
        return b""
    try:
        return wire.dumps_for_pool((reply, objects))
    except Exception as error:
        row, what = _find_unpicklable(reply, objects, rows)
        message = (
            f"env {row}: {what} cannot leave its worker process ({type(error).__name__}: {error})."
            " Use backend='inline' or 'threads' for values that cannot be pickled."
        )
        return wire.dumps_for_pool((Failed(EnvError(message, row), streamed), None))


def _find_unpicklable(reply: Any, objects: Any, rows: wire.Rows) -> tuple[int, str]:
    suspects: list[tuple[int, str, Any]] = []
    report = reply.report if isinstance(reply, Finished) else reply
    if isinstance(report, Report):
        for row, info in (*report.infos.items(), *report.final_infos.items()):
            suspects += [(row, f"info[{key!r}]", value) for key, value in info.items()]
    if isinstance(reply, list):
        suspects += [(row, "the result", value) for row, value in zip(rows, reply, strict=True)]
    for values in objects[1].values() if objects else ():
        suspects += [(row, "the observation", v) for row, v in zip(rows, values, strict=True)]
    for row, what, value in suspects:
        try:
            wire.dumps_for_pool(value)
        except Exception:
            return row, what
    return rows[0], "its spaces or metadata"


def _watch(parent: int) -> None:
    """End this worker if the pool's process dies, even while an env is stuck."""
    while _alive(parent):
        time.sleep(0.25)
    time.sleep(_ORPHAN_GRACE_SECONDS)
    _end_family()


def _alive(parent: int) -> bool:
    return psutil.pid_exists(parent) if sys.platform == "win32" else os.getppid() == parent


def _end_family() -> None:
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    if sys.platform != "win32":
        # A worker leads a process group of its own.
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)
