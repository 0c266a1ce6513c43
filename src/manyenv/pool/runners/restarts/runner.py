"""Rebuilds lost envs, and ends the episodes that were lost with them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from manyenv.core.batching import split_blocks
from manyenv.core.buffers import Arrays, Buffers
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError, EnvsLost
from manyenv.core.shard import (
    Assign,
    Call,
    Executor,
    Load,
    Query,
    Rebuild,
    Save,
    StepExtras,
    StepRequest,
)
from manyenv.pool.runners.restarts.record import FaultRecord
from manyenv.pool.runners.restarts.row_config import RowConfigLog, by_identity
from manyenv.pool.runners.wrapper import RunnerWrapper
from manyenv.pool.stateful import Stateful


class RestartRunner(RunnerWrapper):
    """Stands between a pool and its executor, so that the pool sees a loss only as a truncation.

    A lost env is rebuilt and reset at once, with no trace in the buffers, so that it can take any
    command. Its row is then *cut* until its next one. If that is a step, the results are replaced
    with the end of the lost episode.

    It must wrap the executor itself, which alone can rebuild.
    """

    restarted: np.ndarray

    def __init__(self, executor: Executor, buffers: Buffers) -> None:
        super().__init__(executor)
        self._executor = executor
        self._buffers = buffers
        finals = {f"final_{name}": array for name, array in buffers.finals.items()}
        self._arrays = buffers.inputs | buffers.outcomes | buffers.current | finals
        count = len(buffers.commands)
        self._record = FaultRecord(count)
        self._config = RowConfigLog(count)
        self.restarted = np.zeros(count, np.bool_)
        self._void = np.zeros(count, np.bool_)  # The order under way for the row does not count.
        self._unreset = np.zeros(count, np.bool_)  # Its step counts, but the reset after it failed.
        self._unbuilt: set[int] = set()
        self._everyone = np.arange(count)
        self._options = np.full(count, None, object)
        self._shown = list(buffers.current.values())
        self._last_good = [buffer.copy() for buffer in self._shown]
        # Results that a restart, cut short, may have left its worker writing over.
        self._owed: tuple[np.ndarray, Arrays] | None = None

    @property
    def broken(self) -> bool:
        return self._executor.broken or self._record.has_given_up

    def run(self, order: StepRequest) -> Sequence[StepExtras]:
        rows = self._prepare(order)
        reports = list(self._executor.run(order))
        for report in reports:
            self._note(report, rows)
        if any(report.losses for report in reports):
            # A lost shard may not have got as far as the rows that rest.
            named = self._everyone if order.rows is None else order.rows
            self._clear_outcomes(named[self._buffers.commands[named] == REST])
        return self._deliver(rows, reports)

    def submit(self, order: StepRequest) -> None:
        self._prepare(order)
        self._executor.submit(order)

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        finished = self._executor.collect(wait)
        for rows, report in finished:
            self._note(report, np.array(rows))
        delivered: list[tuple[list[int], StepExtras | None]] = []
        for rows, report in finished:
            reports = self._deliver(np.array(rows), [report] if report else [])
            delivered += [([], part) for part in reports] + [(rows, None)]
        return delivered

    def access(self, request: Call | Assign | Query) -> list[Any]:
        # So that a worker that is dying, or that a step in flight kills, does not fail the request.
        self._executor.catch_up(request.rows)
        with self._mending():
            if not isinstance(request, Assign):
                return self._executor.access(request)
            self._assign(request)
        return [None] * len(request.rows)

    def _assign(self, request: Assign) -> None:
        """One worker at a time, so that after an error it is known which envs took their value."""
        for block in self.blocks:
            places = [place for place, row in enumerate(request.rows) if row in block]
            try:
                if places:
                    self._executor.access(_part(request, places))
            except EnvError as error:
                failed = [i for i, at in enumerate(places) if request.rows[at] == error.env_id]
                del places[failed[0] if failed else 0 :]
                raise
            except Exception:
                places.clear()
                raise
            finally:
                # After Ctrl-C too, since a worker goes on with what it was sent.
                self._config.note_assignment(_part(request, places))

    def save(self, request: Save) -> list[Arrays]:
        with self._mending():
            return self._executor.save(request)

    def load(self, request: Load) -> None:
        with self._mending():
            self._executor.load(request)

    def settle(self) -> None:
        self._executor.settle()
        self._void[:] = self._unreset[:] = False

    def stateful(self) -> dict[str, Stateful]:
        return {"provisions": self._config, "restarts": self._record}

    def close(self) -> None:
        del self._arrays, self._buffers, self._shown, self._last_good, self._config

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

    def _prepare(self, order: StepRequest) -> np.ndarray:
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
        self._void[rows] = self._record.cut[rows] & (commands != RESET) & (commands != SEEDED_RESET)
        self._record.cut[rows] = False
        self._options[choice] = order.options
        self._config.note_request(choice, order.options)
        seeded = rows[commands == SEEDED_RESET]
        self._record.note_seeds(seeded, buffers.seeds[seeded])
        return rows

    def _note(self, report: StepExtras | None, rows: np.ndarray) -> None:
        """Take in the losses in the report on an order for `rows`."""
        for loss in report.losses if report else ():
            self._count(loss)
            (self._unreset if loss.stepped else self._void)[np.intersect1d(loss.rows, rows)] = True

    def _count(self, loss: EnvsLost) -> None:
        if not self._record.knows(loss):
            # Before it is logged, so that an interrupt there cannot leave it known and unmended.
            self._unbuilt.update(loss.rows)
            self._record.cut[loss.rows] = True
            self._record.add(loss)

    def _mend(self) -> None:
        while self._unbuilt:
            rows = sorted(self._unbuilt)
            try:
                self._executor.rebuild(Rebuild(rows))
                with self._unseen(np.array(rows)):
                    sound = self._provide(np.array(rows))
            except EnvError as error:
                if self.broken:
                    raise
                self._count(error if isinstance(error, EnvsLost) else EnvsLost(error, rows))
            else:
                self._unbuilt.difference_update(sound.tolist())

    def _provide(self, rows: np.ndarray) -> np.ndarray:
        """Give new envs what the old ones had, and a reset. Returns the rows that come through."""
        config = self._config
        for load in config.loads(rows):
            self._executor.load(load)
        for request in config.assignments(rows, after_reset=False):
            self._executor.access(request)
        for group, options in by_identity(rows, config.options):
            for loss in self._reset(group, self._record.fresh_seeds(group), own_copy(options))[1]:
                self._count(loss)
                rows = np.setdiff1d(rows, loss.rows)
        for request in config.assignments(rows, after_reset=True):
            self._executor.access(request)
        return rows

    def _deliver(self, rows: np.ndarray, reports: list[StepExtras]) -> list[StepExtras]:
        """Make the results of `rows` right, and return the reports that go with them."""
        buffers = self._buffers
        void, unreset = rows[self._void[rows]], rows[self._unreset[rows] & ~self._void[rows]]
        self._mend()
        if len(void) or len(unreset):
            commands = buffers.commands[void]
            stepped = void[(commands == STEP) | (commands == STEP_THEN_RESET)]
            self._end_episodes(void, stepped)
            reports = [_without(report, void.tolist()) for report in reports]
            again = np.union1d(void[commands != STEP], unreset)
            # A dead worker hands back the rows of several orders together.
            for group, options in by_identity(again, self._options):
                reports += self._start_again(group, options)
            self._void[rows] = self._unreset[rows] = False
        self._record.forgive(rows, buffers, self.restarted)
        return reports

    def _clear_outcomes(self, rows: np.ndarray) -> None:
        for outcome in self._buffers.outcomes.values():
            outcome[rows] = 0

    def _end_episodes(self, void: np.ndarray, stepped: np.ndarray) -> None:
        buffers = self._buffers
        self._clear_outcomes(void)
        self.restarted[stepped] = True
        self._record.cut[stepped] = False
        finals = buffers.finals.values()
        for kept, shown, final in zip(self._last_good, self._shown, finals, strict=True):
            shown[stepped] = final[stepped] = kept[stepped]
        buffers.truncate(stepped)

    def _start_again(self, rows: np.ndarray, options: dict[str, Any] | None) -> list[StepExtras]:
        """Carry out the resets that these rows' commands asked for."""
        buffers, reports = self._buffers, []
        kept = [name for name in self._arrays if name not in buffers.current]
        while len(rows):
            asked = buffers.commands[rows] == SEEDED_RESET
            seeds = np.where(asked[:, None], buffers.seeds[rows], self._record.fresh_seeds(rows))
            self._record.cut[rows] = False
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
    ) -> tuple[Sequence[StepExtras], list[EnvsLost]]:
        self._buffers.commands[rows], self._buffers.seeds[rows] = SEEDED_RESET, seeds
        reports = self._executor.run(StepRequest(rows, options))
        return reports, [loss for report in reports for loss in report.losses]

    @contextmanager
    def _unseen(self, rows: np.ndarray) -> Iterator[None]:
        """Leave no trace in the buffers of `rows`, for which no work may be under way."""
        if self._owed is not None:
            self._put_back(*self._owed)
        with self._untouched(rows, list(self._arrays)) as before:
            self._owed = rows, {k: v for k, v in before.items() if k not in self._buffers.inputs}
            yield
        self._owed = None

    @contextmanager
    def _untouched(self, rows: np.ndarray, names: list[str]) -> Iterator[Arrays]:
        before = {name: self._arrays[name][rows] for name in names}
        try:
            yield before
        finally:
            self._put_back(rows, before)

    def _put_back(self, rows: np.ndarray, arrays: Arrays) -> None:
        for name, values in arrays.items():
            self._arrays[name][rows] = values


def _part(request: Assign, places: list[int]) -> Assign:
    rows, values = ([each[i] for i in places] for each in (request.rows, request.values))
    return Assign(rows, request.name, values)


def _without(report: StepExtras, rows: list[int]) -> StepExtras:
    parts = (
        split_blocks(p) if isinstance(p, list) else p for p in (report.infos, report.final_infos)
    )
    dropped = set(rows)
    infos, finals = ({k: v for k, v in part.items() if k not in dropped} for part in parts)
    return StepExtras(infos, finals)
