"""The bookkeeping that every executor with workers shares. A subclass adds the transport."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.shard import Assign, Call, Load, Order, Report, Save
from manyenv.executors.messages import Failed, Finished, Stream, take_finished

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

    @abstractmethod
    def _send(self, worker: int, message: Any) -> None:
        """Send a message. Sets `broken` while an interrupt could leave it half sent."""

    @abstractmethod
    def _receive(self, wait: bool) -> Iterable[tuple[int, Any]]:
        """The replies that have come, by worker. Sets `broken` once it takes any."""

    def run(self, order: Order) -> Sequence[Report]:
        answers = self._ask(dict.fromkeys(range(self.num_workers), order))
        return [report for report in answers if report is not None]

    def submit(self, order: Order) -> None:
        assert order.rows is not None
        for worker, places in self._owners(order.rows):
            self._send(worker, Stream(Order(order.rows[places], order.options)))
            self.broken = False

    def collect(self, wait: bool) -> list[tuple[list[int], Report | None]]:
        self._take_replies(wait=False)
        while wait and not self._streamed:
            self._take_replies(wait=True)
        return take_finished(self._streamed)

    def access(self, request: Call | Assign) -> list[Any]:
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

    def settle(self) -> None:
        # A request for no rows is answered only after everything sent before it.
        self._ask(dict.fromkeys(range(self.num_workers), Call([], "", (), {})))
        self._streamed.clear()

    def _owners(self, rows: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
        """Each worker that owns some of `rows`, with their places in `rows`."""
        owner = self._stops.searchsorted(rows, side="right")
        return [(worker, (owner == worker).nonzero()[0]) for worker in sorted(set(owner.tolist()))]

    def _ask(self, messages: dict[int, Any]) -> list[Any]:
        """Send each worker its message and wait for the answers, or for the first failure."""
        self._answers.clear()
        for worker, message in messages.items():
            self._send(worker, message)
            self._unanswered[worker] += 1
            self.broken = False
        return self._await(list(messages))

    def _await(self, workers: list[int]) -> list[Any]:
        answers, waiting = self._answers, set(workers)
        while waiting:
            self._take_replies(wait=True)
            for worker in waiting & answers.keys():
                waiting.remove(worker)
                if isinstance(answers[worker], Failed):
                    raise answers.pop(worker).error
        return [answers.pop(worker) for worker in workers]

    def _take_replies(self, wait: bool) -> None:
        for worker, reply in self._receive(wait):
            if isinstance(reply, Finished) or (isinstance(reply, Failed) and reply.streamed):
                self._streamed.append(reply)
                continue
            self._unanswered[worker] -= 1
            # Earlier answers are to questions given up on, after a failure or an interrupt.
            if not self._unanswered[worker]:
                self._answers[worker] = reply
        self.broken = False
