"""The life of a worker process: build a shard, attach it, and answer until the pool hangs up."""

import contextlib
import faulthandler
import multiprocessing
import os
import pickle
import socket
import warnings

from manyenv.core import interrupts
from manyenv.core.buffers import block_of, lay_out, memory_size
from manyenv.core.errors import env_failure
from manyenv.core.shard import (
    Placement,
)
from manyenv.executors import encoding, global_random
from manyenv.executors.advice import WaitingWatch
from manyenv.executors.messages import Failed
from manyenv.executors.processes import doorbell, finished, orphan, signals, slots, wire
from manyenv.executors.processes.channel import Channel
from manyenv.executors.processes.doorbell import (
    ANSWERED,
    ASKED,
)
from manyenv.executors.processes.output.sender import OutputSender
from manyenv.executors.processes.placement import HomeCore
from manyenv.executors.processes.worker_loop import WorkerLoop


def main(connection: socket.socket, parent: int) -> None:
    signals.outlast()
    faulthandler.enable()
    interrupts.enter_worker()
    connection.set_inheritable(False)
    orphan.watch(parent)
    channel = Channel(connection)
    with contextlib.suppress(EOFError):
        _serve(channel)
    orphan.end_if_orphaned(parent)
    channel.finish_sending()
    channel.close()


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
        return
    for descriptor in setup.inherited:
        os.set_inheritable(descriptor, False)
    multiprocessing.current_process().authkey = setup.authkey
    output = OutputSender(channel)
    output.follow(setup.output)
    block, num_envs = setup.blocks[setup.worker], setup.blocks[-1].stop
    doorbells = setup.doorbells.map(finished.memory_size(setup.blocks))
    words = doorbell.words_of(doorbells, setup.worker)
    placement, frames = Placement(block, num_envs, 1, words[doorbell.CURSOR :]), None
    if slots.AVAILABLE:
        frames = slots.Slots(setup.slots.descriptors[0], setup.worker, doorbell.slots_of(words))
    try:
        try:
            # The trainer has made the same imports, and has had their warnings.
            with warnings.catch_warnings(action="ignore"):
                source = pickle.loads(setup.source)
        except Exception as error:
            raise env_failure(error, block.start, "loading its recipe in a worker") from None
        output.follow_again(setup.output)
        # A native shard may keep an info for a later request.
        if frames and not source.native:
            placement = placement._replace(copy_info_array=frames.copy)
        with global_random.building(setup.global_seed, block):
            shard = source.build(placement)
    except Exception as error:
        channel.send(encoding.encode_reply(Failed(error), None, block))
        # Leaving now would look like a crash, and could hide this error.
        next_message()
        return
    home = HomeCore(setup.worker, len(setup.blocks), setup.cores, words)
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
        answers = doorbell.each_workers(doorbells, len(setup.blocks), ANSWERED)
        watch = WaitingWatch(num_envs, block, setup.watches_waiting)
        commands, seeds = arrays["commands"], arrays["seeds"]
        WorkerLoop(
            channel, shard, block, inbound, outbound, commands, seeds, listed, output, watch, frames
        ).run(words, steps, answers, home, setup.broadcast.sleeper(channel))
    except EOFError:
        pass  # Or it would be in the traceback of whatever fails as the envs close.
    finally:
        home.unpin()
        shard.close()
        output.flush()
