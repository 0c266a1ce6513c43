"""Renders chosen rows after each of their moves."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from manyenv.core.buffers import Buffers
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.device import NumpyOps
from manyenv.core.shard import Call, Load, Runner, StepExtras, StepRequest
from manyenv.pool.runners.late_reset import LateReset
from manyenv.pool.runners.wrapper import RunnerWrapper


class FrameSink(Protocol):
    """Takes one row's frames."""

    recording: bool  # Whether the episode under way is wanted.

    def begin(self) -> None: ...

    def add(self, frame: Any) -> None: ...

    def end(self) -> None: ...


class VideoRunner(RunnerWrapper):
    """Stands between a pool and its executor, so that it can render before a same-step reset.

    It tells a recorded row only to step, and then does that reset itself.
    """

    fork_obstacle = "it records video"

    def __init__(self, inner: Runner, buffers: Buffers, ops: NumpyOps) -> None:
        super().__init__(inner)
        self._buffers, self._late = buffers, LateReset(buffers, ops, self.restarted)
        self._sinks: dict[int, FrameSink] = {}
        self._asked: dict[int, int] = {}  # The commands of recorded rows, as the pool gave them.

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        extras = list(self._inner.run(self._prepare(request)))
        return self._follow(list(self._asked), extras)

    def submit(self, request: StepRequest) -> None:
        self._inner.submit(self._prepare(request))

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        finished = self._inner.collect(wait)
        rows = [row for part, _ in finished for row in part]
        recorded = [row for row in rows if row in self._asked]
        extras = self._follow(recorded, [extra for _, extra in finished if extra])
        return [*(([], extra) for extra in extras), (rows, None)]

    def settle(self) -> None:
        self._asked.clear()
        self._inner.settle()

    def load(self, request: Load) -> None:
        """A restored row has left its episode, and a video must not splice two."""
        self._inner.load(request)
        for row in self._sinks.keys() & request.rows:
            self._sinks[row].end()

    def start(self, sinks: dict[int, FrameSink]) -> None:
        if self._sinks:
            raise RuntimeError("the pool is being recorded already: stop() that recorder first")
        self._sinks = sinks

    def stop(self, only: dict[int, FrameSink] | None = None) -> None:
        """Finish the sinks. With `only`, do nothing if others have taken their place."""
        if only is None or only is self._sinks:
            sinks, self._sinks = self._sinks, {}
            for sink in sinks.values():
                sink.end()

    def close(self) -> None:
        del self._buffers, self._late
        self.stop()

    def _prepare(self, request: StepRequest) -> StepRequest:
        commands = self._buffers.commands
        for row, sink in self._sinks.items():
            if (request.rows is None or row in request.rows) and commands[row] != REST:
                self._asked[row] = int(commands[row])
                if self._asked[row] == STEP_THEN_RESET and sink.recording:
                    commands[row] = STEP
        if request.only is not None and STEP_THEN_RESET in request.only:
            return request._replace(only=request.only | {STEP})
        return request

    def _follow(self, rows: list[int], extras: list[StepExtras]) -> list[StepExtras]:
        buffers, asked = self._buffers, {row: self._asked.pop(row) for row in rows}
        stepped = [row for row in rows if asked[row] not in (RESET, SEEDED_RESET)]
        ended = [row for row in stepped if buffers.terminated[row] or buffers.truncated[row]]
        # A rebuilt env could only show another episode.
        self._render([row for row in stepped if self.restarted is None or not self.restarted[row]])
        again = [row for row in ended if asked[row] == STEP_THEN_RESET]
        if held_back := [row for row in again if buffers.commands[row] == STEP]:
            extras = self._reset(np.array(sorted(held_back)), extras)
        begun = [*(row for row in rows if row not in stepped), *again]
        for row in {*ended, *begun} & self._sinks.keys():
            self._sinks[row].end()
            if row in begun:
                self._sinks[row].begin()
        self._render(begun)
        return extras

    def _render(self, rows: list[int]) -> None:
        if rows := [row for row in rows if row in self._sinks and self._sinks[row].recording]:
            for row, frame in zip(rows, self.access(Call(rows, "render", (), {})), strict=True):
                self._sinks[row].add(frame)

    def _reset(self, rows: np.ndarray, extras: list[StepExtras]) -> list[StepExtras]:
        """Do what STEP_THEN_RESET would have done."""
        self._late.hold(rows, extras)
        self._buffers.commands[rows] = RESET
        more = self._inner.run(StepRequest(rows, None, frozenset({RESET, REST})))
        self._late.put_back(rows)
        return [*extras, *more]
