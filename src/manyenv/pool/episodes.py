"""The reset policy: the one place that decides each row's command."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.device import NUMPY_OPS, NumpyOps
from manyenv.core.errors import ResetNeeded
from manyenv.core.shard import EVERY_ROW, StepRequest

_STEP_COMMANDS = {
    AutoresetMode.NEXT_STEP: frozenset({STEP, RESET}),
    AutoresetMode.SAME_STEP: frozenset({STEP_THEN_RESET}),
    AutoresetMode.DISABLED: frozenset({STEP}),
}


class Episodes:
    """Knows which rows have an episode under way, and writes the commands that follow.

    It keeps to the array API, so `commands` and the masks may be tensors on a device.

    Attributes:
        started: The rows that have been reset, and have lost no step since.
        all_started: Whether that is every row.
        ended: The rows whose episode is over, and which wait for a reset.
        is_new: Whether no row has ever been reset.
        step_request, masked_step_request: What carries out `plan_step`, without and with a mask.
    """

    def __init__(self, mode: AutoresetMode, commands: Any, ops: NumpyOps = NUMPY_OPS) -> None:
        self._ops = ops
        self._xp = ops.xp
        self._commands = commands
        # NextStep's commands are its `ended` mask, which is quicker to copy than to convert.
        self._as_mask = commands.view(ops.dtype(np.bool_))
        self._nobody = commands != commands
        self.set_mode(mode)
        self.forget("has not been reset yet")
        self.is_new = True

    def set_mode(self, mode: AutoresetMode) -> None:
        """Before a change to SameStep, the caller must reset any row that has ended."""
        self._next_step = mode is AutoresetMode.NEXT_STEP
        self._same_step = mode is AutoresetMode.SAME_STEP
        self.step_request = self._request(_STEP_COMMANDS[mode])
        self.masked_step_request = self._request(_STEP_COMMANDS[mode] | {REST})

    @property
    def waiting(self) -> Any:
        """The mask of the rows with no episode under way."""
        return self.ended | ~self.started

    def forget(self, reason: str) -> None:
        """Every row needs a reset before it can step; `reason` goes in the error."""
        self.started = self.ended = self._nobody
        self.all_started = self.is_new = False
        self._reason = reason

    def require_started(self, rows: Any = None) -> None:
        if not self.all_started:
            # Read at once even on a device: there is nothing to step before a reset.
            unfit = self._ops.fetch(~self.started if rows is None else rows & ~self.started)
            if unfit.any():
                raise ResetNeeded(
                    f"env {unfit.argmax()} {self._reason}: call reset() before step()"
                )

    def plan_reset(self, rows: Any, seeded: np.ndarray | None, others_rest: bool) -> StepRequest:
        """Command the rows in the mask `rows`, or all, to reset: with a seed if in `seeded`."""
        self.all_started = self.all_started or rows is None
        rows = ~self._nobody if rows is None else rows
        command, commands = RESET, frozenset({RESET, REST})
        if seeded is not None:
            command = self._xp.where(self._ops.send(seeded), SEEDED_RESET, RESET)
            commands |= {SEEDED_RESET}
        self._write(command, rows, others_rest)
        self.started = self.started | rows
        self.all_started = self.all_started or bool(self._xp.all(self.started))
        self.ended = self.ended & ~rows
        self.is_new = False
        return self._request(commands)

    def plan_step(self, rows: Any = None) -> Any:
        """Command the rows in the mask `rows`, or all, to step. Returns which will truly step."""
        if not self.all_started:
            self.require_started(rows)
        if rows is None:
            if self._next_step:
                self._as_mask[...] = self.ended
            else:
                self._commands[...] = self._fixed_command(None)
            return ~self.ended
        command = self.ended if self._next_step else self._fixed_command(rows)
        self._write(command, rows, others_rest=True)
        return rows & ~self.ended

    def plan_send(self, ids: Any) -> Any:
        """`plan_step` for the rows with these ids, leaving the others' commands as they are."""
        ended = self.ended[ids]
        if self.all_started and self._next_step:
            self._commands[ids] = ended
        else:
            rows = self._ops.copy(self._nobody)
            rows[ids] = True
            self.require_started(rows)
            self._commands[ids] = ended if self._next_step else self._fixed_command(rows)
        return ~ended

    def _fixed_command(self, rows: Any) -> int:
        if self._same_step:
            return STEP_THEN_RESET
        self._ops.refuse(self.ended if rows is None else self.ended & rows, finished_error, "ended")
        return STEP

    def record(self, ended: Any, rows: Any = None) -> None:
        """Note which of the rows in the mask `rows`, or of all, have just ended an episode."""
        if not self._same_step:
            self.ended = ended if rows is None else self._xp.where(rows, ended, self.ended)

    def record_received(self, ids: Any, ended: Any) -> None:
        """`record`, with one entry in `ended` for each of `ids`."""
        if not self._same_step:
            self.ended = self._ops.copy(self.ended)
            self.ended[ids] = ended

    def restore(self, index: Any, started: Any, ended: Any) -> None:
        """Put saved flags into the rows that `index` selects."""
        self.started, self.ended = map(self._ops.copy, (self.started, self.ended))
        self.started[index], self.ended[index] = started, ended
        self.all_started = bool(self._xp.all(self.started))
        if not self._xp.all(started):
            self._reason = "was restored without an episode"
        self.is_new = self.is_new and not self._xp.any(started)

    def resume(self, index: Any, ended: np.ndarray) -> None:
        """A quicker `restore`, of rows that had been started. An `index` of None is all rows."""
        if not self.all_started:
            return self.restore(slice(None) if index is None else index, np.True_, ended)
        flags = ended.copy() if index is None else self.ended.copy()
        if index is not None:
            flags[index] = ended
        self.ended = flags

    def release(self) -> None:
        """Let go of the buffer."""
        del self._commands, self._as_mask

    def _request(self, commands: frozenset[int]) -> StepRequest:
        # A shard on the host reads its commands for itself, and has a quick path for `EVERY_ROW`.
        return EVERY_ROW if self._xp is np else StepRequest(only=commands)

    def _write(self, command: Any, rows: Any, others_rest: bool) -> None:
        # Rows in flight get back the command they have, so a worker reads the same either way.
        self._commands[...] = self._xp.where(rows, command, REST if others_rest else self._commands)


def finished_error(row: int) -> ResetNeeded:
    return ResetNeeded(
        f"env {row} has finished its episode and autoreset is Disabled: reset it before step()"
    )
