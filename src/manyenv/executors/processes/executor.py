"""The pool's side of the worker processes."""

import multiprocessing
import os
import pickle
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from manyenv.core.buffers import Arrays, Column, ShardSpec, lay_out, memory_size
from manyenv.core.errors import Cause, EnvError, EnvsLost, with_cause
from manyenv.core.machine import unbound_cores, usable_cores
from manyenv.core.shard import (
    EVERY_ROW,
    Assign,
    Call,
    Query,
    Source,
    StepExtras,
    StepRequest,
)
from manyenv.core.shared_memory import SharedMemory
from manyenv.executors import encoding, global_random
from manyenv.executors.messages import Finished, Stream
from manyenv.executors.processes import doorbell, finished, slots, wire
from manyenv.executors.processes.broadcast import Broadcast
from manyenv.executors.processes.channel import poller
from manyenv.executors.processes.doorbell import (
    ANSWERED,
    AWAITED,
    CLOSING,
    CURSOR,
    HAS_REPLY,
    LISTED,
    MESSAGES_SENT,
    POOL_ASLEEP,
    WORKER_ASLEEP,
)
from manyenv.executors.processes.health import HealthCheck, loss_of
from manyenv.executors.processes.launch import WorkerProcess
from manyenv.executors.processes.output import receiver
from manyenv.executors.processes.placement import WorkerMover
from manyenv.executors.processes.plain_steps import PlainSteps
from manyenv.executors.processes.scheduling import Waiter
from manyenv.executors.processes.sharing import RecipePickler
from manyenv.executors.workers import CLOSE_SECONDS, WorkerExecutor

_LAST_WORDS_SECONDS = 0.05


class ProcessExecutor(WorkerExecutor):
    backend = "processes"

    def __init__(
        self,
        num_envs: int,
        num_workers: int,
        variables: Sequence[Mapping[str, str]],
        timeout: float | None,
        replaces_workers: bool,
        watches_waiting: bool = False,
    ) -> None:
        super().__init__(num_envs, num_workers)
        self._variables = variables
        self._replaces_workers = replaces_workers
        self._owner = os.getpid()
        self._workers: dict[int, WorkerProcess] = {}
        self._memory = SharedMemory()
        self._doorbell_memory = SharedMemory()
        self._slot_memory = SharedMemory()
        self._broadcast = Broadcast()
        self._slots: dict[int, slots.Slots] = {}
        self._pickler = RecipePickler()
        self._settings = receiver.SettingsWatch()
        self._watches_waiting = watches_waiting
        self._plain: PlainSteps | None = None
        self._doorbells: list[memoryview] = []
        self._finished: dict[int, finished.FinishedRows] = {}
        self._listed: Iterable[int] = ()
        self._cores = unbound_cores()
        # Without a core of its own, a pool that polled would wait out a busy worker's time slice.
        self._has_own_core = num_workers < usable_cores(for_processes=True)
        self._waiter = Waiter()
        self._recipes: dict[int, bytes] = {}
        self._inbound = self._outbound = wire.ObjectColumns({}, {}, inbound=True)
        self._fence = doorbell.make_fence()
        self._steps = 0
        self._ringing: set[int] = set()  # Workers yet to answer the doorbell.
        self._health = HealthCheck(num_workers, timeout)

    def start(self, source: Source) -> list[ShardSpec]:
        doorbells = self._doorbell_memory.create(finished.memory_size(self.blocks))
        self._listed = doorbell.each_workers(doorbells, self.num_workers, LISTED)
        # Inline envs can be neither timed out nor replaced after a crash.
        advises = not (self._health.deadline or self._replaces_workers)
        mover = WorkerMover(doorbells, self.num_workers, self._cores, self._workers)
        self._plain = PlainSteps(
            doorbells, self.num_workers, mover, self._broadcast, self._waiter, advises
        )
        self._settings.note()
        setups, seed = {}, global_random.script_seed()
        for worker, block in enumerate(self.blocks):
            self._doorbells.append(words := doorbell.words_of(doorbells, worker))
            self._finished[worker] = finished.FinishedRows(doorbells, self.blocks, worker)
            if slots.AVAILABLE:
                file = self._slot_memory.descriptors[0]
                self._slots[worker] = slots.Slots(file, worker, doorbell.slots_of(words))
            recipe = self._pickler.dumps(source.for_block(block), f"the recipe for {source.name}")
            setups[worker] = self._launch(worker, recipe, seed)
            if self._replaces_workers:
                self._recipes[worker] = recipe
        self._watches_waiting = False  # A worker that is restarted would repeat the advice.
        self._descriptions = self._build(setups)
        return self._descriptions

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        num_envs = self.blocks[-1].stop
        arrays = lay_out(columns, num_envs, self._memory.create(memory_size(columns, num_envs)))
        self._columns = pickle.dumps(columns)
        self._ask(dict.fromkeys(range(self.num_workers), self._columns))
        self._account_for_draws()
        self._health.starting.clear()
        self._inbound = wire.ObjectColumns(columns, arrays, inbound=True)
        self._outbound = wire.ObjectColumns(columns, arrays, inbound=False)
        return arrays

    def losses(self) -> list[EnvsLost]:
        self._health.due = 0.0
        self._take_replies(wait=False)
        return super().losses()

    def _launch(self, worker: int, recipe: bytes, seed: int | None) -> bytes:
        """Start a worker, and return its first message."""
        doorbell.reset(self._doorbells[worker], self._steps)
        self._health.heard[worker] += 1
        self._health.starting.add(worker)
        if worker in self._slots:
            self._slots[worker].reclaim()
        holders = self._doorbell_memory, self._memory, self._slot_memory, self._broadcast
        shared = [file for holder in (*holders, self._pickler) for file in holder.descriptors]
        self._workers[worker] = WorkerProcess(shared, self._variables[worker])
        self._listen()
        authkey = bytes(multiprocessing.current_process().authkey)
        settings = authkey, receiver.current_settings(), self._watches_waiting, seed
        return pickle.dumps(
            wire.Setup(worker, self.blocks, *holders, shared, self._cores, recipe, *settings)
        )

    def _listen(self) -> None:
        self._poll = poller(process.channel for process in self._workers.values())
        self._by_descriptor = {p.channel.socket.fileno(): w for w, p in self._workers.items()}

    def _replace(self, worker: int) -> None:
        self._take_replies(wait=False)
        loss, block = self._dead.pop(worker), self.blocks[worker]
        try:
            # With the same seed, a new worker would repeat the draws of the one that died.
            (description,) = self._ask({worker: self._launch(worker, self._recipes[worker], None)})
            self._descriptions[worker].require_same_spaces(description, 0, block.start)
            self._ask({worker: self._columns})
            self._health.starting.remove(worker)
        except BaseException:
            if worker not in self._dead:
                self._discard_worker(worker, loss)
            raise

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        self._share_settings()
        if request is not EVERY_ROW or self._inbound or self._dead or any(self._unanswered):
            return super().run(request)
        assert self._plain is not None
        self.broken = True
        self._steps += 1
        self._plain.ring(self._steps, self._post)
        try:
            self.broken = False
            if not self._dead and self._plain.answered_silently(self._sleep):
                return ()
        except BaseException:
            self._expect_answers()
            raise
        self._expect_answers()
        return self._await_extras(list(range(self.num_workers)))

    def _sleep(self) -> bool:
        ready = self._poll(self._health.milliseconds)
        for descriptor, _ in ready:
            if not self._workers[self._by_descriptor[descriptor]].channel.skip_wake_up():
                return False
        return bool(ready)

    def submit(self, request: StepRequest) -> None:
        self._share_settings()
        super().submit(request)

    def access(self, request: Call | Assign | Query) -> list[Any]:
        self._share_settings()
        return super().access(request)

    def _share_settings(self) -> None:
        """Tell the workers of any change in the trainer's log levels, filters or streams."""
        if self._settings.has_changed():
            # No need to wait: a worker carries out its messages in order.
            self._send_requests(dict.fromkeys(self._workers, receiver.current_settings()))
            self._settings.note()

    def _expect_answers(self) -> None:
        """Hand a step that was rung for over to the general bookkeeping."""
        self.broken = True
        self._answers.clear()
        self._unanswered[:] = [1] * self.num_workers
        self._ringing = set(self._workers)
        self.broken = False

    def _silent_answers(self) -> list[tuple[int, None]]:
        """The workers that have finished their step by doorbell alone."""
        done = [w for w in self._ringing if self._doorbells[w][ANSWERED] == self._steps]
        self.broken |= bool(done)
        self._fence()
        self._ringing.difference_update(done)
        return [(worker, None) for worker in done if not self._doorbells[worker][HAS_REPLY]]

    def _send(self, worker: int, message: Any) -> None:
        data = message if isinstance(message, bytes) else self._encode(worker, message)
        if self._health.deadline and not self._is_busy(worker):
            self._health.deadline.forget(worker)
        self.broken = True
        self._doorbells[worker][MESSAGES_SENT] += 1
        self._post(worker, data)

    def _post(self, worker: int, data: bytes) -> None:
        try:
            if worker not in self._dead:
                self._workers[worker].channel.send(data)
        except EOFError:
            self._lose(worker)

    def _encode(self, worker: int, message: Any) -> bytes:
        objects = None
        if self._inbound and isinstance(message, StepRequest):
            objects = self._inbound.pack(self.blocks[worker])
        elif self._inbound and isinstance(message, Stream):
            assert message.request.rows is not None
            objects = self._inbound.pack(message.request.rows.tolist())
        return encoding.encode_message(message, objects)

    def _receive(self, wait: int) -> Iterable[tuple[int, Any]]:
        ready = self._wait(wait) if wait else self._poll(0)
        # Only once there is something to lose, so that Ctrl-C in a long wait leaves the pool open.
        self.broken = bool(ready or self._dead)
        replies: list[tuple[int, Any]] = []
        for worker in [self._by_descriptor[descriptor] for descriptor, _ in ready]:
            channel = self._workers[worker].channel
            try:
                channel.read()
            except EOFError:
                self._lose(worker)
                continue
            # An env that hangs may well go on printing, which is no progress. But if its worker
            # has gone back to sleep, the answer is only queued behind that output.
            is_done = self._doorbells[worker][WORKER_ASLEEP]
            self._health.heard[worker] += is_done or channel.partial() not in (b"", encoding.OUTPUT)
            for data in channel.take():
                if data.startswith(encoding.OUTPUT):
                    receiver.deliver(data)
                    continue
                self._health.heard[worker] += 1
                if data.startswith(encoding.STREAMED):
                    replies += self._listed_rows(worker)
                    self._finished[worker].pass_mark()
                replies.append((worker, self._decode(worker, data)))
        if self._ringing:
            # A worker answers a step before any later message, so these go first.
            replies[:0] = self._silent_answers()
        # After the sockets, so that every row which finished before an answer comes with it.
        for worker in self._workers:
            if self._streaming[worker]:
                replies += self._listed_rows(worker)
        if time.monotonic() > self._health.due:
            self._check_health({worker for worker, _ in replies})
        return replies

    def _listed_rows(self, worker: int) -> list[tuple[int, Finished]]:
        listed = self._finished[worker]
        if listed.count == self._doorbells[worker][LISTED]:
            return []
        self.broken = True
        if rows := listed.take():
            self._health.heard[worker] += 1
            return [(worker, Finished(rows, None))]
        return []

    def _wait(self, rows_wanted: int) -> list[tuple[int, int]]:
        """For a message, an answer by doorbell, or that many more listed rows."""
        awaited = rows_wanted + sum(listed.count for listed in self._finished.values())
        streaming = any(self._streaming)

        def has_news() -> object:
            return self._poll(0) or (streaming and sum(self._listed) >= awaited)

        may_poll = not self._ringing and (self._has_own_core or not streaming)
        if may_poll and self._waiter.poll(has_news):
            return self._poll(0)
        try:
            for words in self._doorbells:
                words[AWAITED], words[POOL_ASLEEP] = awaited, 1
            self._fence()
            answered = any(self._doorbells[w][ANSWERED] == self._steps for w in self._ringing)
            over = answered or sum(self._listed) >= awaited
            return self._poll(0 if over else self._health.milliseconds)
        finally:
            for words in self._doorbells:
                words[POOL_ASLEEP] = 0

    def _decode(self, worker: int, data: bytes) -> Any:
        unpack = None
        if self._slots:
            self._slots[worker].free_unused()
            unpack = self._slots[worker].unpack
        reply, objects = encoding.decode_reply(data, self.blocks[worker], unpack)
        self._outbound.unpack(objects)
        return reply

    def _check_health(self, answering: set[int]) -> None:
        self._health.schedule_next()
        for worker, process in list(self._workers.items()):
            if process.has_exited():
                self._lose(worker)
            elif worker not in answering and self._is_busy(worker):
                words = self._doorbells[worker]
                if how := self._health.how_overdue(worker, words, self._steps):
                    self._lose(worker, how)

    def _lose(self, worker: int, how: str | None = None) -> None:
        """A worker has died, or else `how` says why it is to be killed."""
        self.broken = True
        process, row = self._workers[worker], self._doorbells[worker][CURSOR]
        how = how or process.how_it_ended()
        loss = loss_of(self.blocks[worker], row, how)
        # What it said last may be the only clue to why it died.
        receiver.deliver_rest([process.channel], time.monotonic() + _LAST_WORDS_SECONDS)
        self._discard_worker(worker, loss)
        if not self._replaces_workers:
            error = EnvError(f"{loss} The pool is closed.", loss.env_id)
            raise with_cause(error, Cause(worker_exit=how)) from None

    def _discard_worker(self, worker: int, loss: EnvsLost) -> None:
        self._dead[worker] = loss
        self._ringing.discard(worker)
        if (process := self._workers.get(worker)) is not None:
            process.kill()
            # Only now, so that `close` finishes the job after an interrupt.
            del self._workers[worker]
        # Its rows in flight are all lost, those that it had just finished too.
        self._finished[worker].discard()
        self._listen()

    def interrupt(self) -> None:
        self._replaces_workers = False
        for process in list(self._workers.values()):
            process.stop()

    def close(self) -> None:
        # A fork of the trainer inherits this object, but the workers are not its to end.
        if os.getpid() != self._owner:
            return
        workers = list(self._workers.values())
        self._workers.clear()
        try:
            for words in self._doorbells:
                words[CLOSING] = 1
            WorkerProcess.hang_up_all(workers)
            # After a crash the caller is waiting for its error, so the others get less time.
            deadline = time.monotonic() + (0.4 if self.broken else CLOSE_SECONDS)
            receiver.deliver_rest([process.channel for process in workers], deadline)
            for process in workers:
                process.wait(max(0.0, deadline - time.monotonic()))
        finally:
            WorkerProcess.kill_all(workers)
            while self._slots:
                self._slots.popitem()[1].close()
            self._doorbells.clear()
            self._finished.clear()
            self._listed, self._plain = (), None
            self._inbound = self._outbound = wire.ObjectColumns({}, {}, inbound=True)
            memories = self._memory, self._doorbell_memory, self._slot_memory
            for holder in *memories, self._broadcast, self._pickler:
                holder.close()
