"""How the pool and its workers wait for each other, on cores that others may want too.

On a free core it is quickest to poll. On a busy one, a poller waits out another thread's whole time
slice, whereas a sleeper is run when it is woken, and wherever there is room. So each process
measures the time that it loses to other threads, and when that grows it sleeps instead, unless its
steps are clearly the slower for it.

Times are in nanoseconds.
"""

from collections.abc import Callable
from time import perf_counter_ns

from manyenv.executors.processes.doorbell import yield_core

# Long enough to span the caller's work between two steps of a cheap env, and short enough that
# a learner soon has its cores back.
_POLL_TIME = 1_000_000
# A longer yield went to a thread with real work, and so was no time spent on polling.
_LONGEST_YIELD = 50_000
# Waking a sleeper can take this long, so a shorter delay is no loss.
WAKE_TIME = 100_000
# Polling goes on while it loses no more than this share of the steps' time, plus an allowance.
_TOLERATED_SHARE = 0.2
_LEAST_ALLOWANCE, _MOST_ALLOWANCE = 4_000_000, 256_000_000
# Of time in steps, so that what was learnt outlasts a pause for learning.
_SHORTEST_REST, _LONGEST_REST = 20_000_000, 2_000_000_000
_GROWTH = 4
# A rest ends early only if its steps are this much slower, since a few steps say little.
_MARGIN = 1.3


class Waiter:
    """One process's way of waiting. After a loss it rests from polling, to see if that helps.

    A rest that helps makes the next one longer. One that does not makes it bear more loss first.
    """

    def __init__(self) -> None:
        self.polls = True
        self._loss, self._allowance, self._rest = 0.0, _LEAST_ALLOWANCE, _SHORTEST_REST
        self._time = self._steps = 0  # Since `polls` last changed.
        self._slow_step = 0.0

    def poll(self, is_over: Callable[[], object]) -> bool:
        """Returns False if it is time to sleep instead."""
        left, before = _POLL_TIME if self.polls else 0, perf_counter_ns()
        while not is_over():
            if left <= 0:
                return False
            yield_core()
            now = perf_counter_ns()
            left -= min(now - before, _LONGEST_YIELD)
            before = now
        return True

    def note(self, duration: int, lost: int) -> None:
        """After a step, of which `lost` passed while this process had work to do but no core."""
        self._time += duration
        self._steps += 1
        if self.polls:
            self._loss = max(0.0, self._loss + lost - WAKE_TIME - _TOLERATED_SHARE * duration)
            if self._loss > self._allowance:
                self._slow_step = _MARGIN * self._time / self._steps
                self._switch()
        elif self._time >= _SHORTEST_REST and self._time / self._steps > self._slow_step:
            self._rest = _SHORTEST_REST
            self._allowance = min(_GROWTH * self._allowance, _MOST_ALLOWANCE)
            self._switch()
        elif self._time >= self._rest:
            self._rest = min(_GROWTH * self._rest, _LONGEST_REST)
            self._allowance = _LEAST_ALLOWANCE
            self._switch()

    def _switch(self) -> None:
        self.polls = not self.polls
        self._loss = self._time = self._steps = 0
