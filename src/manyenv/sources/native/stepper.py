"""Runs the kernel over one set of buffers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler import CompiledRows
from manyenv.compiler.c_functions import function_address
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.commands import STEP, STEP_THEN_RESET
from manyenv.core.errors import EnvError, EnvsLost
from manyenv.core.interrupts import is_interrupt
from manyenv.core.shard import EVERY_ROW, InfoBlock, StepExtras, StepRequest
from manyenv.core.values import SpaceMismatch
from manyenv.sources.compiled.kernel import Job, spans_of
from manyenv.sources.compiled.thread_pool import SharedJob
from manyenv.sources.multi_agent.record import FLAGS
from manyenv.sources.native.kernel import words
from manyenv.sources.native.kernel.row import LeftToPython
from manyenv.sources.native.option_resets import NO_OPTIONS, Group, OptionResets
from manyenv.sources.native.outputs import OutputTable

ENTRY = "run"


class _JobMemory(NamedTuple):
    table: np.ndarray
    rows: CompiledRows


class _Job(Job):
    """It only notes that a row has failed, as the compiled rows keep the faults themselves."""

    faulted = False

    def _attend(self, status: int) -> None:
        self.faulted = True


class _SharedJob(SharedJob, _Job):
    pass


class NativeStepper:
    """Carries out the commands in the buffers. A row that fails is reported, and the rest go on.

    The pool's rows in `block` are the compiled rows from `first` on. With threads, `first` is 0.
    """

    def __init__(
        self,
        compiled: CompiledRows,
        description: ShardSpec,
        buffers: Buffers,
        block: range,
        first: int = 0,
        threads: int = 1,
    ) -> None:
        self._compiled, self._buffers, self._block, self._first = compiled, buffers, block, first
        count, layout = len(block), description.observation
        self._every_row = np.arange(block.start, block.stop)
        shown, flags = (buffers.observations, buffers.final_observations), []
        if description.agents:
            shown = list(buffers.current.values()), list(buffers.finals.values())
            flags = [buffers.outcomes[name] for name in FLAGS]
        self._current, self._final = (OutputTable(layout, arrays, count) for arrays in shown)
        self._resetting = np.zeros(count, np.bool_)
        self._table = table = np.zeros(words.ACTIONS + len(buffers.actions) + len(flags), np.int64)
        self._address = table.ctypes.data
        table[words.FIRST_ROW] = first
        table[words.CURRENT], table[words.FINAL] = self._current.address, self._final.address
        for index, array in (
            (words.COMMANDS, buffers.commands),
            (words.SEEDS, buffers.seeds),
            (words.REWARDS, buffers.rewards),
            (words.TERMINATED, buffers.terminated),
            (words.TRUNCATED, buffers.truncated),
            (words.RESETTING, self._resetting),
            *enumerate([*buffers.actions, *flags], words.ACTIONS),
        ):
            table[index] = array.ctypes.data
        memory = _JobMemory(compiled.table(ENTRY, self._address), compiled)
        self._job = (
            _SharedJob(compiled.kernel, memory, count, 0, threads)
            if threads > 1
            else _Job(compiled.kernel, memory, (first, first + count), 0)
        )
        self.follow_program()

    def follow_program(self) -> None:
        """Call after each compile."""
        for outputs in (self._current, self._final):
            outputs.lay_out(self._compiled.program.constants)

    def run(
        self,
        request: StepRequest,
        in_python: Callable[[StepRequest], StepExtras | None],
        resets: tuple[OptionResets, list[Group]] | None = None,
    ) -> StepExtras | None:
        """`in_python` carries out the resets that compiled code leaves alone.

        A request with options needs `resets`, whose groups are the rows that it resets.
        """
        places = None
        if request.rows is not None and len(request.rows) < len(self._block):
            places = np.sort(request.rows) - self._block.start
        losses: list[EnvsLost] = []
        try:
            faults = self._run_kernel(places, resets is not None)
            if resets is not None:
                faults |= self._reset_groups(*resets)
            if faults:
                losses = self._handle_faults(faults, request, in_python)
        finally:
            self._table[words.HAS_OPTIONS] = False
            # After an interrupt too, so that the columns are empty for the next run.
            extras = self.take_extras(places, losses)
        return extras

    def kernel_addresses(self) -> tuple[int, int, Any]:
        """The kernel's address, table and threads, for a routine that runs it without options."""
        threads = self._job.threads if isinstance(self._job, SharedJob) else None
        table = self._compiled.table(ENTRY, self._address)
        return function_address(self._compiled.kernel), table.ctypes.data, threads

    def take_losses(self, in_python: Callable[[StepRequest], StepExtras | None]) -> list[EnvsLost]:
        """The rows that failed while another caller ran the kernel from `kernel_addresses`."""
        return self._handle_faults(self._compiled.take_faults(), EVERY_ROW, in_python)

    def take_extras(
        self, places: np.ndarray | None = None, losses: Sequence[EnvsLost] = ()
    ) -> StepExtras | None:
        infos, final_infos = self._current.take(places), self._final.take(places)
        if not (infos or final_infos or losses):
            return None
        rows = self._every_row if places is None else places + self._block.start
        return StepExtras(
            [InfoBlock(rows, infos)] if infos else {},
            [InfoBlock(rows, final_infos)] if final_infos else {},
            list(losses),
        )

    def _run_kernel(self, places: np.ndarray | None, has_options: bool) -> dict[int, Any]:
        self._table[words.HAS_OPTIONS] = has_options
        if places is not None:
            spans = spans_of(places + self._first)
            return self._compiled.run(ENTRY, self._address, spans)
        self._job.faulted = False
        self._job.run()
        return self._compiled.take_faults() if self._job.faulted else {}

    def _reset_groups(self, resets: OptionResets, groups: list[Group]) -> dict[int, Any]:
        faults: dict[int, Any] = {}
        for group in groups:
            places, form, _ = group
            own = (
                self._run_kernel(places, False)
                if form is NO_OPTIONS
                else resets.run(group, self._address)
            )
            faults |= dict.fromkeys(places.tolist(), (LeftToPython(), None)) if own is None else own
        return faults

    def _handle_faults(
        self,
        faults: dict[int, Any],
        request: StepRequest,
        in_python: Callable[[StepRequest], StepExtras | None],
    ) -> list[EnvsLost]:
        stepped, start = self._resetting.copy(), self._block.start
        self._resetting.fill(False)
        losses, left = [], []
        for number, (error, location) in sorted(faults.items()):
            place = number - self._first
            if is_interrupt(error):
                raise error
            if type(error) is LeftToPython:
                left.append(start + place)
                continue
            steps = self._buffers.commands[place] in (STEP, STEP_THEN_RESET) and not stepped[place]
            failure = _failure(error, location, start + place, "step()" if steps else "reset()")
            losses.append(EnvsLost(failure, [start + place], bool(stepped[place])))
            losses[-1].__cause__ = error
        if left and (extras := in_python(StepRequest(np.array(left), request.options))):
            for row, info in extras.infos.items():
                self._current.put_info(row - start, info)
            losses += extras.losses
        return losses

    def close(self) -> None:
        self._job.close()


def _failure(error: BaseException, location: object, row: int, during: str) -> EnvError:
    if isinstance(error, SpaceMismatch):
        return EnvError(f"env {row} in {during}: {error}", row)
    message = f"{type(error).__name__}: {error}"
    trace = f"\n\nIn compiled code:\n{location}\n{message}" if location else ""
    return EnvError(f"env {row} failed in {during}: {message}{trace}", row)
