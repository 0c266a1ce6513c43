"""Tells the user, in one line, when a pool would run much better with another setting."""

import contextlib
import logging
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from manyenv.core.errors import EnvError
from manyenv.core.shard import StepRequest
from manyenv.executors.messages import Stream

logger = logging.getLogger("manyenv")
_WATCHED_CALLS, _FEWEST_CALLS = 32, 3
_WAITING_SHARE, _WAITING_SECONDS = 0.75, 0.25
_TIMED_STEPS, _INLINE_GAIN = 200, 1.2


class WaitingWatch:
    """Times a worker's first steps, to see whether its envs spend them waiting in turn."""

    def __init__(self, num_envs: int, block: range, wanted: bool) -> None:
        # One worker speaks for all.
        self.is_active = wanted and block.start == 0 and len(block) > 1
        self._num_envs, self._block = num_envs, block
        self._shares: list[float] = []
        self._waited = 0.0

    def each(self, replies: Iterator[Any], message: Any) -> Iterator[Any]:
        """The replies to a message, timed if it is one that steps envs."""
        end = object()
        while self.is_active and isinstance(message, StepRequest | Stream):
            if (reply := self.run(next, replies, end)) is end:
                self._shares.pop()
                return
            yield reply
        yield from replies

    def run(self, work: Callable[..., Any], *args: Any) -> Any:
        started, waited = time.perf_counter(), _seconds_blocked()
        result = work(*args)
        waited = _seconds_blocked() - waited
        self._shares.append(waited / max(time.perf_counter() - started, 1e-9))
        self._waited += waited
        self.is_active = len(self._shares) < _WATCHED_CALLS
        if len(self._shares) >= _FEWEST_CALLS and self._waited > _WAITING_SECONDS:
            share = min(statistics.median(self._shares), 1.0)
            if share > _WAITING_SHARE:
                self.is_active = False
                logger.warning(
                    "the envs spend %.0f%% of a step waiting, and each worker runs %d of them in "
                    "turn. Pass num_workers=%d to have them wait at the same time",
                    100 * share,
                    len(self._block),
                    self._num_envs,
                )
        return result


def _seconds_blocked() -> float:
    """A clock that runs while no thread here computes or, on Linux, queues for a core."""
    queued = 0.0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):
            queued += int(file.read_bytes().split()[1]) / 1e9
    return time.perf_counter() - time.process_time() - queued


class OverheadWatch:
    """Compares the time of some steps with the time that the envs took in them, added up."""

    def __init__(self) -> None:
        self._ratios: list[float] = []

    def note(self, step_time: int, env_time: int) -> bool:
        """Takes nanoseconds. Returns whether it wants more."""
        self._ratios.append(step_time / max(env_time, 1))
        if len(self._ratios) < _TIMED_STEPS:
            return True
        if (ratio := statistics.median(self._ratios)) > _INLINE_GAIN:
            logger.warning(
                "a step on worker processes takes %.1f times as long as its envs would take in "
                "one process. Pass backend='inline', or a larger num_envs",
                ratio,
            )
        return False


def note_one_instance(error: EnvError, blocks: list[range], backend: str) -> None:
    """Add a line to the error of an env that failed to be built in a process that has another."""
    apart = backend in ("processes", "ray")
    if error.env_id not in [block.start for block in (blocks if apart else blocks[:1])]:
        setting = "num_workers" if apart else "backend='processes', num_workers"
        error.args = (
            f"{error}\n\nAn earlier env was built in the same process. If a process can hold only "
            f"one, pass {setting}={blocks[-1].stop}.",
        )
