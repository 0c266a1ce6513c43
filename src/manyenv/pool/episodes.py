"""The reset policy: the one place that decides each row's command."""

from types import ModuleType
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.errors import ResetNeeded


class Episodes:
    """Knows which rows have an episode under way, and writes the commands that follow.

    It keeps to the array API, so `xp` may be the namespace of arrays on a device.
    """

    def __init__(self, mode: AutoresetMode, commands: Any, xp: ModuleType = np) -> None:
        self._xp = xp
        self._commands = commands
        self._next_step = mode is AutoresetMode.NEXT_STEP
        self._same_step = mode is AutoresetMode.SAME_STEP
        self._nobody = xp.zeros_like(commands, dtype=xp.bool)
        self.forget("has not been reset yet")

    def forget(self, reason: str) -> None:
        """Every row needs a reset before it can step; `reason` goes in the error."""
        self._started = self._ended = self._nobody
        self._all_started = False
        self._reason = reason

    def plan_reset(self, rows: Any, seeded: Any, others_rest: bool) -> None:
        """Command the rows in the mask `rows` to reset."""
        xp = self._xp
        self._write(xp.where(seeded, SEEDED_RESET, RESET), rows, others_rest)
        self._started = self._started | rows
        self._all_started = bool(xp.all(self._started))
        self._ended = self._ended & ~rows

    def plan_step(self, rows: Any = None, others_rest: bool = True) -> Any:
        """Command the rows in the mask `rows`, or all, to step. Returns which will truly step."""
        if not self._all_started:
            self._refuse(~self._started, rows, f"{self._reason}: call reset() before step()")
        if self._next_step:
            command = self._ended
        elif self._same_step:
            command = STEP_THEN_RESET
        else:
            command = STEP
            problem = "has finished its episode and autoreset is Disabled: reset it before step()"
            self._refuse(self._ended, rows, problem)
        if rows is None:
            self._commands[...] = command
            return ~self._ended
        self._write(command, rows, others_rest)
        return rows & ~self._ended

    def record(self, ended: Any, rows: Any = None) -> None:
        """Note which of the rows in the mask `rows`, or of all, have just ended an episode."""
        if not self._same_step:
            self._ended = ended if rows is None else self._xp.where(rows, ended, self._ended)

    def _write(self, command: Any, rows: Any, others_rest: bool) -> None:
        # Rows in flight get back the command they have, so a worker reads the same either way.
        self._commands[...] = self._xp.where(rows, command, REST if others_rest else self._commands)

    def _refuse(self, unfit: Any, rows: Any, problem: str) -> None:
        if rows is not None:
            unfit = unfit & rows
        if self._xp.any(unfit):
            raise ResetNeeded(f"env {int(self._xp.nonzero(unfit)[0][0])} {problem}")
