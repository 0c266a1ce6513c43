"""Gives resets the seeds of `episode_seeds` and the options of `set_reset_options`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.core.buffers import Buffers
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.device import NumpyOps
from manyenv.core.shard import EVERY_ROW, RowOptions, Runner, SourceTraits, StepExtras, StepRequest
from manyenv.pool.runners.late_reset import LateReset
from manyenv.pool.runners.resets.options import PART, KeptOptions
from manyenv.pool.runners.resets.seeds import EpisodeSeeds
from manyenv.pool.runners.resets.splitter import OptionSplitter
from manyenv.pool.runners.wrapper import RunnerWrapper
from manyenv.pool.stateful import Stateful

_RESETS = frozenset({RESET, SEEDED_RESET, REST})
# Comparing with an array is twice as quick as with a number.
_RESET, _STEP_THEN_RESET = np.array(RESET, np.uint8), np.array(STEP_THEN_RESET, np.uint8)


class ResetRunner(RunnerWrapper):
    """It works for every source, since it needs only the usual commands.

    A reset becomes a seeded one. A row that is to step and then reset is told only to step, and
    if its episode ends, a second request resets it. Once a row's results are in, its command is
    the pool's again.

    Attributes:
        seeds: None without `episode_seeds`.
    """

    def __init__(
        self,
        inner: Runner,
        buffers: Buffers,
        ops: NumpyOps,
        traits: SourceTraits,
        seeds: EpisodeSeeds | None,
        options: KeptOptions,
        is_local: bool,
    ) -> None:
        """The envs are in this process if `is_local`, so that a request is not copied for them."""
        super().__init__(inner)
        self.splits_options = True
        self.seeds, self.options = seeds, options
        self._buffers, self._ops = buffers, ops
        self._splitter = OptionSplitter(inner, buffers.commands, ops, traits)
        self._needs_no_split = is_local and traits.caches_row_options
        self._late = LateReset(buffers, ops, self.restarted)
        # A shard on the host has a quick path for `EVERY_ROW`.
        self._second = EVERY_ROW if ops.xp is np else StepRequest(only=_RESETS)
        count = len(buffers.commands)
        # The rows in flight that were told only to step, and those that are now resetting.
        self._stepping, self._resetting = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
        # What rows in flight had when they were sent, if they have been given others since.
        self._as_sent: dict[int, dict[str, Any] | None] = {}

    @property
    def is_idle(self) -> bool:
        """Whether it would do nothing but pass requests on."""
        busy = self._stepping.any() or self._resetting.any()
        return self.seeds is None and self.options.is_empty and not busy

    def keep_options(self, rows: np.ndarray, given: RowOptions) -> None:
        for row in rows[self._stepping[rows]].tolist():
            self._as_sent.setdefault(row, self.options.table.of(row))
        self.options.keep(rows, given)

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        ops, buffers = self._ops, self._buffers
        commands = buffers.commands
        asked = ops.copy(commands)
        try:
            request, stepping = self._prepare(request)
            extras = self._runner_for(request).run(request)
            if stepping is None:
                return extras
            ended = (ops.fetch(buffers.terminated | buffers.truncated) & stepping).nonzero()[0]
            if not len(ended):
                return extras
            if everyone := request.rows is None:
                commands[...] = REST
            self._late.hold(ended, extras, everyone)
            second = self._second if everyone else self._second._replace(rows=ended)
            second = self._start_next(second, ended)
            extras = [*extras, *self._runner_for(second).run(second)]
            self._late.put_back(ended, everyone)
            return extras
        finally:
            commands[...] = asked

    def submit(self, request: StepRequest) -> None:
        request, stepping = self._prepare(request)
        if stepping is not None:
            self._stepping |= stepping
        self._runner_for(request).submit(request)

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        delivered: list[tuple[list[int], StepExtras | None]] = []
        while True:
            finished = self._inner.collect(wait)
            extras = [extra for _, extra in finished if extra]
            rows = np.array([row for part, _ in finished for row in part], np.int64)
            done = self._follow(rows, extras)
            delivered += [([], extra) for extra in extras]
            if len(done):
                delivered.append((done.tolist(), None))
                wait = 0
            if len(done) == len(rows):
                return delivered

    def _follow(self, rows: np.ndarray, extras: list[StepExtras]) -> np.ndarray:
        """Send those of the finished `rows` that need a reset on to it. Returns the others."""
        buffers, stepped, reset = self._buffers, self._stepping[rows], self._resetting[rows]
        self._stepping[rows] = self._resetting[rows] = False
        if np.count_nonzero(reset):
            self._late.put_back(rows[reset])
        buffers.commands[rows[stepped | reset]] = STEP_THEN_RESET
        ends = stepped & (buffers.terminated[rows] | buffers.truncated[rows])
        if len(ended := rows[ends]):
            self._late.hold(ended, extras)
            self._resetting[ended] = True
            request = self._start_next(StepRequest(ended), ended)
            self._runner_for(request).submit(request)
        for row in self._as_sent.keys() & rows.tolist() if self._as_sent else ():
            del self._as_sent[row]
        return rows[~ends]

    def _prepare(self, request: StepRequest) -> tuple[StepRequest, np.ndarray | None]:
        """Also returns the mask of the rows that were to step and then reset, if there are any."""
        buffers, named = self._buffers, request.rows
        commands = self._ops.fetch(buffers.commands)
        if named is not None:
            commands, every = np.full(len(commands), REST, np.uint8), commands
            commands[named] = every[named]
        held = commands.tobytes()
        if self.seeds is not None and SEEDED_RESET in held:
            (given,) = (commands == SEEDED_RESET).nonzero()
            self.seeds.give(given, buffers.seeds[given])
        if RESET in held:
            request = self._start(request, (commands == _RESET).nonzero()[0])
        if request.automatic and (RESET in held or SEEDED_RESET in held):
            request = self._with_options(request)
        if STEP_THEN_RESET not in held:
            return request, None
        stepping = commands == _STEP_THEN_RESET
        buffers.commands[self._ops.send(stepping) if named is not None or REST in held else ...] = (
            STEP
        )
        return request._replace(only=request.only | {STEP}) if request.only else request, stepping

    def _start(self, request: StepRequest, rows: np.ndarray) -> StepRequest:
        """Command `rows` to reset, each from its next seed."""
        buffers = self._buffers
        if self.seeds is None:
            buffers.commands[rows] = RESET
            return request
        self.seeds.advance(rows, buffers.seeds)
        buffers.commands[rows] = SEEDED_RESET
        return request._replace(only=request.only | {SEEDED_RESET}) if request.only else request

    def _start_next(self, request: StepRequest, ended: np.ndarray) -> StepRequest:
        """The request that resets the rows whose episodes have just ended."""
        request = self._start(request, ended)
        if not self._as_sent:
            return self._with_options(request)
        then = KeptOptions(self.options.table.only(ended))
        sent = RowOptions(list(self._as_sent.values()), np.arange(len(self._as_sent)))
        then.keep(np.array(list(self._as_sent)), sent)
        return request._replace(options=then.table)

    def _with_options(self, request: StepRequest) -> StepRequest:
        return request if self.options.is_empty else request._replace(options=self.options.table)

    def _runner_for(self, request: StepRequest) -> Runner:
        return self._inner if request.options is None or self._needs_no_split else self._splitter

    def settle(self) -> None:
        self._stepping[:] = self._resetting[:] = False
        self._as_sent.clear()
        self._inner.settle()

    def stateful(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {} if self.options.is_empty else {PART: self.options}
        return parts if self.seeds is None else parts | {"episode_seeds": self.seeds}

    def close(self) -> None:
        del self._buffers, self._late, self._splitter
