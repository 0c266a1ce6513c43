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
    RowOptions,
    Save,
    StepExtras,
    StepRequest,
)
from manyenv.pool.runners.restarts.faults import Fault, RowFaults
from manyenv.pool.runners.restarts.history import RestartHistory
from manyenv.pool.runners.restarts.row_config import RowConfigLog, by_identity
from manyenv.pool.runners.wrapper import RunnerWrapper
from manyenv.pool.stateful import Stateful


class RestartRunner(RunnerWrapper):
    """Stands between a pool and its executor, so that the pool sees a loss only as a truncation.

    A lost env is rebuilt and reset at once, with no trace in the buffers, so that it can take any
    command. If its next command is a step, the results are replaced with the end of the lost
    episode.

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
        self._faults = RowFaults(count)
        self._history = RestartHistory(count, self._faults)
        self._config = RowConfigLog(count)
        self.restarted = np.zeros(count, np.bool_)
        self._everyone = np.arange(count)
        self._options = np.full(count, None, object)
        self._shown = list(buffers.current.values())
        self._last_good = [buffer.copy() for buffer in self._shown]
        # Results that a restart, cut short, may have left its worker writing over.
        self._to_put_back: tuple[np.ndarray, Arrays] | None = None

    @property
    def broken(self) -> bool:
        return self._executor.broken or self._history.has_given_up

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        rows = self._prepare(request)
        extras = list(self._executor.run(request))
        for extra in extras:
            self._note_losses(extra, rows)
        if any(extra.losses for extra in extras):
            # A lost shard may not have got as far as the rows that rest.
            named = self._everyone if request.rows is None else request.rows
            self._clear_outcomes(named[self._buffers.commands[named] == REST])
        return self._finish(rows, extras)

    def submit(self, request: StepRequest) -> None:
        self._prepare(request)
        self._executor.submit(request)

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        finished = self._executor.collect(wait)
        for rows, extra in finished:
            self._note_losses(extra, np.array(rows))
        delivered: list[tuple[list[int], StepExtras | None]] = []
        for rows, extra in finished:
            extras = self._finish(np.array(rows), [extra] if extra else [])
            delivered += [([], part) for part in extras] + [(rows, None)]
        return delivered

    def access(self, request: Call | Assign | Query) -> list[Any]:
        # So that a worker that is dying, or that a step in flight kills, does not fail the request.
        self._executor.catch_up(request.rows)
        with self._rebuilding_lost_envs():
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
        with self._rebuilding_lost_envs():
            return self._executor.save(request)

    def load(self, request: Load) -> None:
        with self._rebuilding_lost_envs():
            self._executor.load(request)

    def settle(self) -> None:
        self._executor.settle()
        self._faults.clear(Fault.COMMAND_LOST | Fault.AUTORESET_LOST)

    def stateful(self) -> dict[str, Stateful]:
        # Saved snapshots have the log under this name.
        return {"provisions": self._config, "restarts": self._history}

    def close(self) -> None:
        del self._arrays, self._buffers, self._shown, self._last_good, self._config

    @contextmanager
    def _rebuilding_lost_envs(self) -> Iterator[None]:
        """For a request whose answer no restart can give: the caller gets the error."""
        for loss in self._executor.losses():
            self._note_loss(loss)
        self._rebuild()
        try:
            yield
        except EnvsLost as loss:
            self._note_loss(loss)
            self._rebuild()
            raise EnvError(f"{loss} It has been restarted.", loss.env_id) from None

    def _prepare(self, request: StepRequest) -> np.ndarray:
        """Returns the rows that the request moves."""
        self._rebuild()
        buffers = self._buffers
        named = self._everyone if request.rows is None else request.rows
        self.restarted[named] = False
        rows = named[buffers.commands[named] != REST]
        commands = buffers.commands[rows]
        choice: Any = ... if len(rows) == len(self._everyone) else rows
        for kept, buffer in zip(self._last_good, self._shown, strict=True):
            kept[choice] = buffer[choice]
        if faults := self._faults:
            stepping = (commands != RESET) & (commands != SEEDED_RESET)
            faults.clear(Fault.COMMAND_LOST, rows)
            faults.add(Fault.COMMAND_LOST, rows[faults.has(Fault.EPISODE_LOST, rows) & stepping])
            faults.clear(Fault.EPISODE_LOST, rows)
        self._options[choice] = None
        self._config.note_request(choice, None)
        if (given := request.options) is not None:
            resets = rows[(commands == RESET) | (commands == SEEDED_RESET)]
            groups = given.groups(resets) if isinstance(given, RowOptions) else [(resets, given)]
            for group, options in groups:
                self._options[group] = options
                self._config.note_request(group, options)
        seeded = rows[commands == SEEDED_RESET]
        self._history.note_seeds(seeded, buffers.seeds[seeded])
        return rows

    def _note_losses(self, extra: StepExtras | None, rows: np.ndarray) -> None:
        """Take in the losses in what came back from a request for `rows`."""
        for loss in extra.losses if extra else ():
            self._note_loss(loss)
            fault = Fault.AUTORESET_LOST if loss.stepped else Fault.COMMAND_LOST
            self._faults.add(fault, np.intersect1d(loss.rows, rows))

    def _note_loss(self, loss: EnvsLost) -> None:
        if not self._history.knows(loss):
            # Before it is logged, so that an interrupt there cannot leave it known but unmarked.
            self._faults.add(Fault.ENV_LOST | Fault.EPISODE_LOST, loss.rows)
            self._history.add(loss)

    def _rebuild(self) -> None:
        while self._faults and (rows := self._faults.has(Fault.ENV_LOST).nonzero()[0].tolist()):
            try:
                self._executor.rebuild(Rebuild(rows))
                with self._leaving_no_trace(np.array(rows)):
                    rebuilt = self._configure(np.array(rows))
            except EnvError as error:
                if self.broken:
                    raise
                self._note_loss(error if isinstance(error, EnvsLost) else EnvsLost(error, rows))
            else:
                self._faults.clear(Fault.ENV_LOST, rebuilt)

    def _configure(self, rows: np.ndarray) -> np.ndarray:
        """Give new envs what the old ones had, and a reset. Returns the rows that come through."""
        config = self._config
        for load in config.loads(rows):
            self._executor.load(load)
        for request in config.assignments(rows, after_reset=False):
            self._executor.access(request)
        for group, options in by_identity(rows, config.options):
            for loss in self._reset(group, self._history.fresh_seeds(group), own_copy(options))[1]:
                self._note_loss(loss)
                rows = np.setdiff1d(rows, loss.rows)
        for request in config.assignments(rows, after_reset=True):
            self._executor.access(request)
        return rows

    def _finish(self, rows: np.ndarray, extras: list[StepExtras]) -> list[StepExtras]:
        """Make the results of `rows` right, and return the extras that go with them."""
        if self._faults:
            extras = self._replace_lost_results(rows, extras)
        self._history.note_success(rows, self._buffers, self.restarted)
        return extras

    def _replace_lost_results(self, rows: np.ndarray, extras: list[StepExtras]) -> list[StepExtras]:
        faults = self._faults
        is_lost = faults.has(Fault.COMMAND_LOST, rows)
        lost, not_reset = rows[is_lost], rows[faults.has(Fault.AUTORESET_LOST, rows) & ~is_lost]
        self._rebuild()
        if len(lost) or len(not_reset):
            commands = self._buffers.commands[lost]
            stepped = lost[(commands == STEP) | (commands == STEP_THEN_RESET)]
            self._end_episodes(lost, stepped)
            extras = [_without(extra, lost.tolist()) for extra in extras]
            again = np.union1d(lost[commands != STEP], not_reset)
            # A dead worker hands back the rows of several requests together.
            for group, options in by_identity(again, self._options):
                extras += self._start_again(group, options)
            faults.clear(Fault.COMMAND_LOST | Fault.AUTORESET_LOST, rows)
        return extras

    def _clear_outcomes(self, rows: np.ndarray) -> None:
        for outcome in self._buffers.outcomes.values():
            outcome[rows] = 0

    def _end_episodes(self, lost: np.ndarray, stepped: np.ndarray) -> None:
        buffers = self._buffers
        self._clear_outcomes(lost)
        self.restarted[stepped] = True
        self._faults.clear(Fault.EPISODE_LOST, stepped)
        finals = buffers.finals.values()
        for kept, shown, final in zip(self._last_good, self._shown, finals, strict=True):
            shown[stepped] = final[stepped] = kept[stepped]
        buffers.truncate(stepped)

    def _start_again(self, rows: np.ndarray, options: dict[str, Any] | None) -> list[StepExtras]:
        """Carry out the resets that these rows' commands asked for."""
        buffers, extras = self._buffers, []
        kept = [name for name in self._arrays if name not in buffers.current]
        while len(rows):
            asked = buffers.commands[rows] == SEEDED_RESET
            seeds = np.where(asked[:, None], buffers.seeds[rows], self._history.fresh_seeds(rows))
            self._faults.clear(Fault.EPISODE_LOST, rows)
            with self._preserving(rows, kept):
                more, losses = self._reset(rows, seeds, options)
            for loss in losses:
                self._note_loss(loss)
            self._rebuild()
            rows = np.intersect1d(rows, [row for loss in losses for row in loss.rows]).astype(int)
            extras += [_without(extra, rows.tolist()) for extra in more]
        return extras

    def _reset(
        self, rows: np.ndarray, seeds: np.ndarray, options: dict[str, Any] | None
    ) -> tuple[Sequence[StepExtras], list[EnvsLost]]:
        self._buffers.commands[rows], self._buffers.seeds[rows] = SEEDED_RESET, seeds
        extras = self._executor.run(StepRequest(rows, options))
        return extras, [loss for extra in extras for loss in extra.losses]

    @contextmanager
    def _leaving_no_trace(self, rows: np.ndarray) -> Iterator[None]:
        """Leave no trace in the buffers of `rows`, for which no work may be under way."""
        if self._to_put_back is not None:
            self._put_back(*self._to_put_back)
        with self._preserving(rows, list(self._arrays)) as before:
            self._to_put_back = (
                rows,
                {k: v for k, v in before.items() if k not in self._buffers.inputs},
            )
            yield
        self._to_put_back = None

    @contextmanager
    def _preserving(self, rows: np.ndarray, names: list[str]) -> Iterator[Arrays]:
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


def _without(extra: StepExtras, rows: list[int]) -> StepExtras:
    parts = (
        split_blocks(p) if isinstance(p, list) else p for p in (extra.infos, extra.final_infos)
    )
    dropped = set(rows)
    infos, finals = ({k: v for k, v in part.items() if k not in dropped} for part in parts)
    return StepExtras(infos, finals)
