"""Renders chosen rows after each of their moves."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from manyenv.core.buffers import Buffers
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.device import NumpyOps
from manyenv.core.infos import restrict
from manyenv.core.shard import Call, InfoBlock, Load, Runner, StepExtras, StepRequest


class Reel(Protocol):
    """Takes one row's frames."""

    rolling: bool  # Whether the episode under way is wanted.

    def begin(self) -> None: ...

    def add(self, frame: Any) -> None: ...

    def end(self) -> None: ...


class Filming:
    """Stands between a pool and its executor, so that it can render before a same-step reset.

    It tells a filmed row only to step, and then does that reset itself.
    """

    def __init__(
        self,
        executor: Runner,
        buffers: Buffers,
        ops: NumpyOps,
        reels: dict[int, Reel],
        restarted: np.ndarray | None,
    ) -> None:
        self._executor = executor
        self._buffers, self._ops = buffers, ops
        self._reels = reels
        self._restarted = restarted
        self._asked: dict[int, int] = {}  # The commands of filmed rows, as the pool gave them.
        self.blocks = executor.blocks
        self.access, self.save = executor.access, executor.save

    @property
    def broken(self) -> bool:
        return self._executor.broken

    def run(self, order: StepRequest) -> Sequence[StepExtras]:
        reports = list(self._executor.run(self._prepare(order)))
        return self._follow(list(self._asked), reports)

    def submit(self, order: StepRequest) -> None:
        self._executor.submit(self._prepare(order))

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        finished = self._executor.collect(wait)
        rows = [row for part, _ in finished for row in part]
        filmed = [row for row in rows if row in self._asked]
        reports = self._follow(filmed, [report for _, report in finished if report])
        return [*(([], report) for report in reports), (rows, None)]

    def settle(self) -> None:
        self._asked.clear()
        self._executor.settle()

    def load(self, request: Load) -> None:
        """A restored row has left its episode, and a video must not splice two."""
        self._executor.load(request)
        for row in self._reels.keys() & request.rows:
            self._reels[row].end()

    def start(self, reels: dict[int, Reel]) -> None:
        if self._reels:
            raise RuntimeError("the pool is being recorded already: stop() that recorder first")
        self._reels = reels

    def stop(self, only: dict[int, Reel] | None = None) -> None:
        """Finish the reels. With `only`, do nothing if others have taken their place."""
        if only is None or only is self._reels:
            reels, self._reels = self._reels, {}
            for reel in reels.values():
                reel.end()

    def release(self) -> None:
        """Let go of the buffers, and finish the files."""
        del self._buffers
        self.stop()

    def _prepare(self, order: StepRequest) -> StepRequest:
        commands = self._buffers.commands
        for row, reel in self._reels.items():
            if (order.rows is None or row in order.rows) and commands[row] != REST:
                self._asked[row] = int(commands[row])
                if self._asked[row] == STEP_THEN_RESET and reel.rolling:
                    commands[row] = STEP
        if order.only is not None and STEP_THEN_RESET in order.only:
            return order._replace(only=order.only | {STEP})
        return order

    def _follow(self, rows: list[int], reports: list[StepExtras]) -> list[StepExtras]:
        buffers, asked = self._buffers, {row: self._asked.pop(row) for row in rows}
        stepped = [row for row in rows if asked[row] not in (RESET, SEEDED_RESET)]
        ended = [row for row in stepped if buffers.terminated[row] or buffers.truncated[row]]
        # A rebuilt env could only show another episode.
        self._shoot([row for row in stepped if self._restarted is None or not self._restarted[row]])
        again = [row for row in ended if asked[row] == STEP_THEN_RESET]
        if held_back := [row for row in again if buffers.commands[row] == STEP]:
            reports = self._reset(np.array(sorted(held_back)), reports)
        begun = [*(row for row in rows if row not in stepped), *again]
        for row in {*ended, *begun} & self._reels.keys():
            self._reels[row].end()
            if row in begun:
                self._reels[row].begin()
        self._shoot(begun)
        return reports

    def _shoot(self, rows: list[int]) -> None:
        if rows := [row for row in rows if row in self._reels and self._reels[row].rolling]:
            for row, frame in zip(rows, self.access(Call(rows, "render", (), {})), strict=True):
                self._reels[row].add(frame)

    def _reset(self, rows: np.ndarray, reports: list[StepExtras]) -> list[StepExtras]:
        """Do what STEP_THEN_RESET would have done."""
        buffers = self._buffers
        finals = [*buffers.final_observations, *buffers.final_infos]
        for final, last in zip(finals, [*buffers.observations, *buffers.infos], strict=True):
            final[rows] = last[rows]
        for report in reports:
            self._make_final(report, rows)
        # The finals too: they mean nothing after a plain reset, so a shard may write over them.
        kept = [buffers.rewards, buffers.terminated, buffers.truncated, *finals]
        kept += [] if self._restarted is None else [self._restarted]
        outcomes = [buffer[rows] for buffer in kept]
        buffers.commands[rows] = RESET
        more = self._executor.run(StepRequest(rows, None, frozenset({RESET, REST})))
        for buffer, outcome in zip(kept, outcomes, strict=True):
            buffer[rows] = outcome
        return [*reports, *more]

    def _make_final(self, report: StepExtras, rows: np.ndarray) -> None:
        if isinstance(report.infos, dict):
            for row in report.infos.keys() & rows.tolist():
                report.final_infos[row] = report.infos.pop(row)
            return
        blocks, report.infos, report.final_infos = report.infos, [], list(report.final_infos)
        for block in blocks:
            moved = self._ops.send(np.isin(block.rows, rows))
            for into, mask in (report.final_infos, moved), (report.infos, ~moved):
                into.append(InfoBlock(block.rows, restrict(block.values, mask, self._ops)))
