"""The pool's side of a step that takes no message, but only the doorbells."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from manyenv.executors.advice import OverheadWatch
from manyenv.executors.processes import doorbell
from manyenv.executors.processes.broadcast import Broadcast
from manyenv.executors.processes.doorbell import (
    ANSWERED,
    ANSWERED_AT,
    ASKED,
    ASKED_AT,
    DURATION,
    HAS_REPLY,
    POOL_ASLEEP,
    POOL_POLLS,
    WORK,
    WORKER_ASLEEP,
)
from manyenv.executors.processes.placement import WorkerMover
from manyenv.executors.processes.scheduling import WAKE_TIME, Waiter

# A short run loses little, and its first steps are not typical.
_STEPS_BEFORE_ADVICE = 5000


class PlainSteps:
    def __init__(
        self,
        memory: Any,
        num_workers: int,
        mover: WorkerMover,
        broadcast: Broadcast,
        waiter: Waiter,
        advises: bool,
    ) -> None:
        self._doorbells = [doorbell.words_of(memory, worker) for worker in range(num_workers)]
        self._answered, self._answer_times, self._replies, self._work, self._asleep = (
            doorbell.each_workers(memory, num_workers, word)
            for word in (ANSWERED, ANSWERED_AT, HAS_REPLY, WORK, WORKER_ASLEEP)
        )
        self._mover, self._broadcast, self._waiter = mover, broadcast, waiter
        self._overhead = OverheadWatch() if advises else None
        self._fence = doorbell.make_fence()
        self._step = self._asked_at = 0

    def ring(self, step: int, post: Callable[[int, bytes], None]) -> None:
        """Ask every worker for a step, and wake those that sleep. `post` sends one a message."""
        fence, polls = self._fence, self._waiter.polls
        duration = max(0, max(self._answer_times) - self._asked_at)
        self._step = step
        self._asked_at = asked_at = perf_counter_ns()
        fence()
        for words in self._doorbells:
            words[ASKED_AT], words[DURATION], words[POOL_POLLS] = asked_at, duration, polls
            words[ASKED] = step
        fence()
        if not any(self._asleep):
            return
        if polls:
            self._mover.send_strays_home(step)
        if self._broadcast.descriptors:
            self._broadcast.send()
        else:
            for worker, asleep in enumerate(self._asleep):
                if asleep:
                    post(worker, b"")

    def answered_silently(self, sleep: Callable[[], bool]) -> bool:
        """False if the step is slow, or a worker has more to say than "done".

        `sleep` waits a while, and returns whether an empty message came and nothing else.
        """
        polled = self._waiter.poll(self._check_answers)
        if not (polled or self._sleep_until_answered(sleep)):
            return False
        self._fence()
        now = perf_counter_ns()
        duration = now - self._asked_at
        self._waiter.note(duration, now - max(self._answer_times) if polled else 0)
        watch = self._overhead if self._step > _STEPS_BEFORE_ADVICE else None
        if watch and not watch.note(duration, sum(self._work)):
            self._overhead = None
        return not any(self._replies)

    def _all_answered(self) -> bool:
        return min(self._answered) == self._step

    def _check_answers(self) -> bool:
        """`_all_answered`, while polling: our core is then free for a worker that is late."""
        if min(self._answered) == self._step:
            return True
        if self._waiter.polls and perf_counter_ns() - self._asked_at > WAKE_TIME:
            self._mover.lend_core(self._step)
        return False

    def _sleep_until_answered(self, sleep: Callable[[], bool]) -> bool:
        """The last worker to answer wakes us."""
        try:
            for words in self._doorbells:
                words[POOL_ASLEEP] = 1
            self._fence()
            while not self._all_answered():
                if not sleep():
                    return False
            return True
        finally:
            for words in self._doorbells:
                words[POOL_ASLEEP] = 0
