"""The pool's side of the Ray actors."""

import atexit
import contextlib
import logging
import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from manyenv.core.buffers import Arrays, Column, ShardSpec, block_of, lay_out
from manyenv.core.errors import EnvError, EnvsLost, Unsupported
from manyenv.core.shard import EVERY_ROW, OUTSIDE_ENVS, RemoteJob, Source, StepRequest
from manyenv.executors import encoding, global_random
from manyenv.executors.deadline import Deadline
from manyenv.executors.messages import Stream
from manyenv.executors.pickling import dumps_for_worker, is_shared_tensor
from manyenv.executors.ray.actor import WATCH, Attach, Build, Worker
from manyenv.executors.ray.cluster import Cluster
from manyenv.executors.ray.generators import reseeded
from manyenv.executors.ray.row_transfer import RowData, RowTransfer, local_rows, split_large
from manyenv.executors.workers import CLOSE_SECONDS, WorkerExecutor

# How long one wait in Ray lasts, between looks at failures and deadlines.
_WAIT_SECONDS = 0.25
_FOR_POLICIES = "Make what cannot be pickled inside the policy, or leave out on_workers=True."


class _Actor:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.sent = self.answered = 0
        self.pending: deque[Any] = deque()  # References to the answers to come, in order.
        self.probe: Any = None
        self.progress = -1, 0  # The row that it was last seen at, and its count of calls.
        self.starting = True


class RayExecutor(WorkerExecutor):
    backend = "ray"

    def __init__(
        self,
        num_envs: int,
        num_workers: int | None,
        options: Mapping[str, Any],
        timeout: float | None,
        replaces_workers: bool,
    ) -> None:
        self._cluster = cluster = Cluster(options)
        self._ray = cluster.ray
        try:
            super().__init__(num_envs, min(num_workers or cluster.default_workers(), num_envs))
        except BaseException:
            cluster.leave()
            raise
        self._replaces_workers = replaces_workers
        self._deadline = None if timeout is None else Deadline(timeout)
        self._wait_seconds = min(_WAIT_SECONDS, (timeout or 8.0) / 8)
        self._next_check = 0.0
        self._owner = os.getpid()
        self._actors: dict[int, _Actor] = {}
        self._builds: dict[int, Build] = {}
        self._transfers: list[RowTransfer] = []
        # Registered after Ray's own exit hook, so it runs first, while the envs can still close.
        atexit.register(self.close)

    def start(self, source: Source) -> list[ShardSpec]:
        self._cluster.require_room(self.num_workers)
        shared: list[Any] = []

        def note_shared(value: Any) -> None:
            if not shared and is_shared_tensor(value):
                shared.append(value)
                logging.getLogger("manyenv").warning(
                    "Ray's workers get copies of a tensor in shared memory, and will not see it "
                    "change. Use backend='processes' to share it, or send changes with set_attr"
                )

        for worker, block in enumerate(self.blocks):
            what = f"the recipe for {source.name}"
            recipe = dumps_for_worker(source.for_block(block), what, note_shared)
            self._builds[worker] = Build(block, self.blocks[-1].stop, sys.path, recipe)
        self._launch(list(self._builds))
        # Not kept: with the same seed, a new worker would repeat the draws of the one that died.
        seed = global_random.script_seed()
        builds = {w: build._replace(global_seed=seed) for w, build in self._builds.items()}
        self._descriptions = self._build(builds)
        return self._descriptions

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        arrays = lay_out(columns, self.blocks[-1].stop)
        self._transfers = [RowTransfer(columns, block_of(arrays, block)) for block in self.blocks]
        self._attach = Attach(dict(columns))
        self._ask(dict.fromkeys(self._actors, self._attach))
        self._account_for_draws()
        for actor in self._actors.values():
            actor.starting = False
        return arrays

    def run_jobs(self, jobs: list[RemoteJob]) -> list[Any]:
        """Run one on each worker, whose observations go there and come back."""
        return self._ask(dict(enumerate(jobs)))

    def _launch(self, workers: list[int]) -> None:
        self._require_ray()
        ray, cluster = self._ray, self._cluster
        settings = {"concurrency_groups": {WATCH: 1}} if self._deadline else {}
        for worker in workers:
            self._actors[worker] = _Actor(cluster.launch(Worker, **settings))
        greetings = [self._actors[worker].handle.progress.remote() for worker in workers]
        ready, late = ray.wait(greetings, num_returns=len(workers), timeout=cluster.start_seconds)
        if late:
            raise Unsupported(
                f"Ray started only {len(ready)} of {len(workers)} workers within the start_timeout "
                f"of {cluster.start_seconds:g} s. Each needs {cluster.needs}, and the cluster has "
                f"{cluster.describe(ray.available_resources())} free"
            )

    def _replace(self, worker: int) -> None:
        self._take_replies(wait=False)
        loss, first = self._dead.pop(worker), self.blocks[worker].start
        try:
            self._launch([worker])
            (description,) = self._ask({worker: self._builds[worker]})
            self._descriptions[worker].require_same_spaces(description, 0, first)
            self._ask({worker: self._attach})
            self._actors[worker].starting = False
        except BaseException as error:
            if worker not in self._dead:
                self._discard_worker(worker, loss)
            if isinstance(error, Unsupported):
                self.broken = True
                raise EnvError(f"{loss} It cannot be rebuilt: {error}", loss.env_id) from None
            raise

    def _send(self, worker: int, message: Any) -> None:
        if worker in self._dead:
            return
        request = message.request if isinstance(message, Stream) else message
        row_data = RowData({}, {})
        if isinstance(request, StepRequest):
            row_data = self._transfers[worker].inputs(local_rows(request.rows, self.blocks[worker]))
        elif isinstance(request, RemoteJob):
            row_data = self._transfers[worker].observations()
        row_data, numbers = split_large(row_data)
        actor = self._actors[worker]
        kind = encoding.STREAMED if isinstance(message, Stream) else encoding.ASKED
        if message is EVERY_ROW and not row_data.objects:
            body = pickle.dumps((message, row_data))
        elif isinstance(message, RemoteJob):
            body = dumps_for_worker(
                (message, row_data), "the policy or its state", reseeded, _FOR_POLICIES
            )
        else:
            body = dumps_for_worker((message, row_data), "an argument")
        arguments = [kind + bytes([actor.sent % 256]) + body, *([numbers] if numbers else [])]
        self.broken = True
        self._require_ray()
        actor.pending.append(actor.handle.serve.remote(*arguments))
        actor.sent += 1

    def _receive(self, wait: int) -> Iterable[tuple[int, Any]]:
        heads = {actor.pending[0]: w for w, actor in self._actors.items() if actor.pending}
        if not heads:
            return []
        self._require_ray()
        references, ray = list(heads), self._ray
        # Where every answer is needed, it is cheaper to wait for all of them at once.
        patient = wait and not any(self._streaming)
        seconds = self._wait_seconds if patient else 0
        ready, _ = ray.wait(references, num_returns=len(references), timeout=seconds)
        if wait and not (ready or patient):
            ready, _ = ray.wait(references, timeout=self._wait_seconds)
        self.broken = True
        try:
            answers = ray.get(ready) if ready else []
        except ray.exceptions.RayError:
            answers = [self._fetch(reference, heads[reference]) for reference in ready]
        replies = [
            self._read(heads[reference], answer)
            for reference, answer in zip(ready, answers, strict=True)
            if answer is not None
        ]
        if self._deadline and time.monotonic() > self._next_check:
            self._check_deadlines(self._deadline)
        return replies

    def _fetch(self, reference: Any, worker: int) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            self._actors[worker].progress = -1, 0
            self._lose(worker, f"died, or its node did ({type(error).__name__}: {error})")

    def _read(self, worker: int, answer: Any) -> tuple[int, Any]:
        actor = self._actors[worker]
        actor.pending.popleft()
        actor.answered += 1
        # Or else a later hang could be blamed on the env that was last seen at work.
        actor.progress, actor.probe = (-1, 0), None
        data, numbers, result = (answer, None, None) if isinstance(answer, bytes) else answer
        reply, parts = encoding.decode_reply(data, self.blocks[worker])
        if parts is not None and (numbers or any(parts)):
            self._transfers[worker].unpack(numbers, *parts)
        return worker, reply if result is None else result

    def _check_deadlines(self, deadline: Deadline) -> None:
        """Ask each busy worker where it is. One that cannot even say is making no progress."""
        self._next_check = time.monotonic() + self._wait_seconds
        ray = self._ray
        for worker, actor in list(self._actors.items()):
            if not actor.pending or ray.wait([actor.pending[0]], timeout=0)[0]:
                continue
            if actor.probe is not None and ray.wait([actor.probe], timeout=0)[0]:
                with contextlib.suppress(ray.exceptions.RayError):
                    actor.progress, actor.probe = ray.get(actor.probe), None
            if actor.probe is None:
                actor.probe = actor.handle.progress.options(concurrency_group=WATCH).remote()
                with contextlib.suppress(ray.exceptions.RayError):
                    actor.progress = ray.get(actor.probe, timeout=self._wait_seconds)
            row = actor.progress[0]
            starting = row == OUTSIDE_ENVS or (actor.starting and row < 0)
            if deadline.has_passed(worker, (actor, actor.answered, actor.progress), starting):
                self._lose(worker, f"passed the timeout of {deadline.seconds:g} s")

    def _require_ray(self) -> None:
        if not self._cluster.is_up:
            self.broken = True
            raise EnvError("Ray was shut down under the pool. The pool is closed.", 0)

    def _lose(self, worker: int, how: str) -> None:
        block, row = self.blocks[worker], self._actors[worker].progress[0]
        row = row if row in block else block.start
        message = (
            f"env {row} is lost: the Ray actor for envs {block.start} to {block.stop - 1} {how}."
        )
        self._discard_worker(worker, EnvsLost(EnvError(message, row), block))
        if not self._replaces_workers:
            raise EnvError(f"{message} The pool is closed.", row) from None

    def _discard_worker(self, worker: int, loss: EnvsLost) -> None:
        self._dead[worker] = loss
        if (actor := self._actors.pop(worker, None)) is not None and self._cluster.is_up:
            self._ray.kill(actor.handle)

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        atexit.unregister(self.close)
        actors, self._actors, self._transfers = list(self._actors.values()), {}, []
        try:
            if actors and self._cluster.is_up:
                closings = [actor.handle.close.remote() for actor in actors if actor.answered]
                seconds = 0.4 if self.broken else CLOSE_SECONDS
                if closings:
                    self._ray.wait(closings, num_returns=len(closings), timeout=seconds)
                for actor in actors:
                    self._ray.kill(actor.handle)
                self._cluster.note_release()
        finally:
            self._cluster.leave()
