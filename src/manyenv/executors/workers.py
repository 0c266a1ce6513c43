"""The bookkeeping that every executor with workers shares. A subclass adds the transport."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.errors import EnvError, EnvsLost
from manyenv.core.shard import Assign, Call, Load, Query, Rebuild, Save, StepExtras, StepRequest
from manyenv.executors import global_random
from manyenv.executors.messages import Failed, Finished, Ping, Stream, take_finished

CLOSE_SECONDS = 3.0


class WorkerExecutor(ABC):
    """Each worker owns one block of rows, and answers its messages in the order they came."""

    def __init__(self, num_envs: int, num_workers: int) -> None:
        self.num_workers = num_workers
        edges = [-(-num_envs * k // num_workers) for k in range(num_workers + 1)]
        self.blocks = [range(start, stop) for start, stop in pairwise(edges)]
        self._stops = np.array(edges[1:])
        # True while a message is half sent or half read, so an interrupt there leaves it true.
        self.broken = False
        self._unanswered = [0] * num_workers
        self._answers: dict[int, Any] = {}
        self._streamed: deque[Finished | Failed] = deque()
        self._streaming: list[set[int]] = [set() for _ in self.blocks]
        # Workers that have died and may be replaced. Whatever they are sent is answered with this.
        self._dead: dict[int, EnvsLost] = {}

    @abstractmethod
    def _send(self, worker: int, message: Any) -> None:
        """Send a message. Sets `broken` while an interrupt could leave it half sent."""

    @abstractmethod
    def _receive(self, wait: int) -> Iterable[tuple[int, Any]]:
        """The replies that have come, by worker. Sets `broken` once it takes any.

        A wait may end at the first reply. It need not end for fewer than `wait` streamed rows.
        """

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        parts = self._parts(request)
        self._send_requests(parts)
        return self._await_extras(list(parts))

    def _parts(self, request: StepRequest) -> dict[int, StepRequest]:
        """Each worker's share of a request."""
        if request.rows is None:
            return dict.fromkeys(range(self.num_workers), request)
        return {w: request._replace(rows=request.rows[at]) for w, at in self._owners(request.rows)}

    def submit(self, request: StepRequest) -> None:
        assert request.rows is not None
        for worker, places in self._owners(request.rows):
            rows = request.rows[places]
            self._send(worker, Stream(StepRequest(rows, request.options)))
            self._streaming[worker].update(rows.tolist())
            self.broken = False

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        if not wait or self._streamed:
            self._take_replies(wait=False)
        while wait and not self._streamed:
            self._take_replies(wait)
        return take_finished(self._streamed)

    def access(self, request: Call | Assign | Query) -> list[Any]:
        owners = {w: places.tolist() for w, places in self._owners(np.array(request.rows, int))}
        parts = {}
        for worker, places in owners.items():
            part = request._replace(rows=[request.rows[i] for i in places])
            if isinstance(part, Assign):
                part = part._replace(values=[part.values[i] for i in places])
            parts[worker] = part
        results = [None] * len(request.rows)
        for places, answers in zip(owners.values(), self._ask(parts), strict=True):
            for place, result in zip(places, answers, strict=True):
                results[place] = result
        return results

    def save(self, request: Save) -> list[Arrays]:
        rows = np.array(request.rows, int)
        return self._ask({w: Save(rows[places].tolist()) for w, places in self._owners(rows)})

    def load(self, request: Load) -> None:
        rows, parts = np.array(request.rows, int), {}
        for worker, places in self._owners(rows):
            state = {name: array[places] for name, array in request.state.items()}
            parts[worker] = Load(rows[places].tolist(), state)
        self._ask(parts)

    def rebuild(self, request: Rebuild) -> None:
        wanted = set(request.rows)
        for worker in [w for w in self._dead if wanted.issuperset(self.blocks[w])]:
            self._replace(worker)
            wanted.difference_update(self.blocks[worker])
        rows = np.array(sorted(wanted), int)
        self._ask({w: Rebuild(rows[places].tolist()) for w, places in self._owners(rows)})

    def _build(self, messages: dict[int, Any]) -> list[Any]:
        """`_ask`, for the messages that build shards in other processes."""
        try:
            return self._ask(messages)
        except EnvError:
            # A constructor that failed over a random draw must not meet the same one again.
            global_random.advance()
            raise

    def _ask_each(self, ask: Callable[[Any, list[int]], list[Any]]) -> list[Any]:
        return self.access(Query([block.start for block in self.blocks], ask))

    def _account_for_draws(self) -> None:
        if any(self._ask_each(global_random.used_in_building)):
            global_random.advance()

    def _replace(self, worker: int) -> None:
        """Start a dead worker again, with new envs. Only some kinds of worker can die."""
        raise NotImplementedError

    def catch_up(self, rows: list[int]) -> None:
        self._await_idle([w for w, _ in self._owners(np.array(rows, int))])

    def losses(self) -> list[EnvsLost]:
        return list(self._dead.values())

    def settle(self) -> None:
        self._await_idle(list(range(self.num_workers)))
        self._streamed.clear()
        self._streaming = [set() for _ in self.blocks]

    def _await_idle(self, workers: list[int]) -> None:
        self._send_requests(dict.fromkeys(workers, Ping()))
        self._await_extras(workers)

    def _owners(self, rows: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
        """Each worker that owns some of `rows`, with their places in `rows`."""
        owner = self._stops.searchsorted(rows, side="right")
        return [(worker, (owner == worker).nonzero()[0]) for worker in sorted(set(owner.tolist()))]

    def _ask(self, messages: dict[int, Any]) -> list[Any]:
        """Send each worker its message and wait for the answers, or for the first failure."""
        self._send_requests(messages)
        return self._await(list(messages))

    def _send_requests(self, messages: dict[int, Any]) -> None:
        self._answers.clear()
        for worker, message in messages.items():
            self._send(worker, message)
            self._unanswered[worker] += 1
            self.broken = False

    def _await_extras(self, workers: list[int]) -> list[StepExtras]:
        return [extras for extras in self._await(workers, as_extras=True) if extras is not None]

    def _await(self, workers: list[int], as_extras: bool = False) -> list[Any]:
        answers, waiting = self._answers, set(workers)
        while waiting:
            self._take_replies(wait=True)
            for worker in waiting & answers.keys():
                waiting.remove(worker)
                if isinstance(answers[worker], Failed):
                    error = answers.pop(worker).error
                    if not (as_extras and isinstance(error, EnvsLost)):
                        raise error
                    answers[worker] = StepExtras(losses=[error])
        return [answers.pop(worker) for worker in workers]

    def _take_replies(self, wait: int) -> None:
        if self._dead and any(map(self._is_busy, self._dead)):
            wait = False
        for worker, reply in self._receive(wait):
            if isinstance(reply, Finished):
                self._streaming[worker].difference_update(reply.rows)
            if isinstance(reply, Finished) or (isinstance(reply, Failed) and reply.streamed):
                self._streamed.append(reply)
                continue
            self._unanswered[worker] -= 1
            # Earlier answers are to questions given up on, after a failure or an interrupt.
            if not self._unanswered[worker]:
                self._answers[worker] = reply
        for worker, loss in self._dead.items():
            if self._unanswered[worker]:
                self._unanswered[worker], self._answers[worker] = 0, Failed(loss)
            if rows := sorted(self._streaming[worker]):
                self._streaming[worker].clear()
                self._streamed.append(Finished(rows, StepExtras(losses=[loss])))
        self.broken = False

    def _is_busy(self, worker: int) -> bool:
        return bool(self._unanswered[worker] or self._streaming[worker])
