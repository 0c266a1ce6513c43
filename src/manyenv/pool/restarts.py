"""`on_error="restart"`: rebuilds lost envs, and ends the episodes that were lost with them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays, Buffers
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError, EnvsLost
from manyenv.core.shard import Assign, Call, Executor, Load, Order, Rebuild, Report, Save
from manyenv.pool.fault_record import FaultRecord
from manyenv.pool.infos import split_blocks


class Restarts:
    """Stands between a pool and its executor, so that the pool sees a loss only as a truncation.

    A lost env is rebuilt and reset at once, with no trace in the buffers, so that it can take any
    command. Its row is then *cut* until its next one. If that is a step, the results are replaced
    with the end of the lost episode.

    Attributes:
        restarted: The rows whose latest results are such an end.
    """

    def __init__(self, executor: Executor, arrays: Arrays, buffers: Buffers) -> None:
        self._executor = executor
        self.blocks = executor.blocks
        self._arrays = arrays
        self._buffers = buffers
        count = len(buffers.commands)
        self.record = FaultRecord(count)
        self.restarted = np.zeros(count, np.bool_)
        self._void = np.zeros(count, np.bool_)  # The order under way for the row does not count.
        self._unreset = np.zeros(count, np.bool_)  # Its step counts, but the reset after it failed.
        self._unbuilt: set[int] = set()
        self._everyone = np.arange(count)
        self._options = np.full(count, None, object)
        self._shown = [*buffers.observations, *buffers.infos]
        self._last_good = [buffer.copy() for buffer in self._shown]
        self._attributes: dict[str, dict[int, Any]] = {}

    @property
    def broken(self) -> bool:
        return self._executor.broken or self.record.has_given_up

    def run(self, order: Order) -> Sequence[Report]:
        rows = self._prepare(order)
        reports = list(self._executor.run(order))
        for report in reports:
            self._note(report, rows)
        return self._deliver(rows, reports)

    def submit(self, order: Order) -> None:
        self._prepare(order)
        self._executor.submit(order)

    def collect(self, wait: bool) -> list[tuple[list[int], Report | None]]:
        finished = self._executor.collect(wait)
        for rows, report in finished:
            self._note(report, np.array(rows))
        delivered: list[tuple[list[int], Report | None]] = []
        for rows, report in finished:
            reports = self._deliver(np.array(rows), [report] if report else [])
            delivered += [([], part) for part in reports] + [(rows, None)]
        return delivered

    def access(self, request: Call | Assign) -> list[Any]:
        with self._mending():
            results = self._executor.access(request)
        if isinstance(request, Assign):
            # Moved to the end, so that they are set again in the order of their last setting.
            self._attributes[request.name] = values = self._attributes.pop(request.name, {})
            values.update(zip(request.rows, map(own_copy, request.values), strict=True))
        return results

    def save(self, request: Save) -> list[Arrays]:
        with self._mending():
            return self._executor.save(request)

    def load(self, request: Load) -> None:
        with self._mending():
            self._executor.load(request)
        self.record.cut[request.rows] = False

    def settle(self) -> None:
        self._executor.settle()
        self._void[:] = self._unreset[:] = False

    def release(self) -> None:
        """Let go of the buffers."""
        del self._arrays, self._buffers, self._shown, self._last_good

    @contextmanager
    def _mending(self) -> Iterator[None]:
        """For a request whose answer no restart can give: the caller gets the error."""
        for loss in self._executor.losses():
            self._count(loss)
        self._mend()
        try:
            yield
        except EnvsLost as loss:
            self._count(loss)
            self._mend()
            raise EnvError(f"{loss} It has been restarted.", loss.env_id) from None

    def _prepare(self, order: Order) -> np.ndarray:
        """Returns the rows that the order moves."""
        self._mend()
        buffers = self._buffers
        named = self._everyone if order.rows is None else order.rows
        self.restarted[named] = False
        rows = named[buffers.commands[named] != REST]
        commands = buffers.commands[rows]
        choice: Any = ... if len(rows) == len(self._everyone) else rows
        for kept, buffer in zip(self._last_good, self._shown, strict=True):
            kept[choice] = buffer[choice]
        self._void[rows] = self.record.cut[rows] & (commands != RESET) & (commands != SEEDED_RESET)
        self.record.cut[rows] = False
        self._options[choice] = order.options
        seeded = rows[commands == SEEDED_RESET]
        self.record.note_seeds(seeded, buffers.seeds[seeded])
        return rows

    def _note(self, report: Report | None, rows: np.ndarray) -> None:
        """Take in the losses in the report on an order for `rows`."""
        for loss in report.losses if report else ():
            self._count(loss)
            (self._unreset if loss.stepped else self._void)[np.intersect1d(loss.rows, rows)] = True

    def _count(self, loss: EnvsLost) -> None:
        if self.record.add(loss):
            self._unbuilt.update(loss.rows)
            self.record.cut[loss.rows] = True

    def _mend(self) -> None:
        while self._unbuilt:
            rows = sorted(self._unbuilt)
            try:
                self._executor.rebuild(Rebuild(rows))
                for name, values in self._attributes.items():
                    if chosen := [row for row in rows if row in values]:
                        self._executor.access(Assign(chosen, name, [values[r] for r in chosen]))
            except EnvError as error:
                if self._executor.broken:
                    raise
                self._count(error if isinstance(error, EnvsLost) else EnvsLost(error, rows))
                continue
            with self._untouched(rows, list(self._arrays)):
                _, losses = self._reset(np.array(rows), self.record.fresh_seeds(rows), None)
            self._unbuilt.clear()
            for loss in losses:
                self._count(loss)

    def _deliver(self, rows: np.ndarray, reports: list[Report]) -> list[Report]:
        """Make the results of `rows` right, and return the reports that go with them."""
        buffers = self._buffers
        void, unreset = rows[self._void[rows]], rows[self._unreset[rows] & ~self._void[rows]]
        self._mend()
        if len(void) or len(unreset):
            commands = buffers.commands[void]
            stepped = void[(commands == STEP) | (commands == STEP_THEN_RESET)]
            self._end_episodes(void, stepped)
            reports = [_without(report, void.tolist()) for report in reports]
            reports += self._start_again(np.union1d(void[commands != STEP], unreset))
            self._void[rows] = self._unreset[rows] = False
        self.record.forgive(rows, buffers, self.restarted)
        return reports

    def _end_episodes(self, void: np.ndarray, stepped: np.ndarray) -> None:
        buffers = self._buffers
        buffers.rewards[void] = buffers.terminated[void] = buffers.truncated[void] = 0
        buffers.truncated[stepped] = self.restarted[stepped] = True
        self.record.cut[stepped] = False
        finals = [*buffers.final_observations, *buffers.final_infos]
        for kept, shown, final in zip(self._last_good, self._shown, finals, strict=True):
            shown[stepped] = final[stepped] = kept[stepped]

    def _start_again(self, rows: np.ndarray) -> list[Report]:
        """Carry out the resets that these rows' commands asked for."""
        buffers, reports = self._buffers, []
        kept = [name for name in self._arrays if not name.startswith(("observations", "infos"))]
        while len(rows):
            # The rows of one order share their options.
            options = self._options[rows[0]]
            asked = buffers.commands[rows] == SEEDED_RESET
            seeds = np.where(asked[:, None], buffers.seeds[rows], self.record.fresh_seeds(rows))
            self.record.cut[rows] = False
            with self._untouched(rows, kept):
                more, losses = self._reset(rows, seeds, options)
            for loss in losses:
                self._count(loss)
            self._mend()
            rows = np.intersect1d(rows, [row for loss in losses for row in loss.rows]).astype(int)
            reports += [_without(report, rows.tolist()) for report in more]
        return reports

    def _reset(
        self, rows: np.ndarray, seeds: np.ndarray, options: dict[str, Any] | None
    ) -> tuple[Sequence[Report], list[EnvsLost]]:
        self._buffers.commands[rows], self._buffers.seeds[rows] = SEEDED_RESET, seeds
        reports = self._executor.run(Order(rows, options))
        return reports, [loss for report in reports for loss in report.losses]

    @contextmanager
    def _untouched(self, rows: Any, names: list[str]) -> Iterator[None]:
        before = {name: self._arrays[name][rows] for name in names}
        try:
            yield
        finally:
            for name, values in before.items():
                self._arrays[name][rows] = values


def _without(report: Report, rows: list[int]) -> Report:
    parts = (
        split_blocks(p) if isinstance(p, list) else p for p in (report.infos, report.final_infos)
    )
    dropped = set(rows)
    return Report(*({k: v for k, v in part.items() if k not in dropped} for part in parts))
