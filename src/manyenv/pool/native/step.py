"""Adds a step to a routine: the checks, the commands and the kernel."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gymnasium.vector import AutoresetMode

from manyenv.compiler.routines.routine import Address, ColumnRef, ErrorFactory, Routine
from manyenv.compiler.routines.words import Phase
from manyenv.core.commands import STEP, STEP_THEN_RESET
from manyenv.core.layout import Layout
from manyenv.pool.episodes import finished_error
from manyenv.pool.native import operations
from manyenv.pool.native.checks import check_actions, require_within


class KernelCall(NamedTuple):
    kernel: Address
    table: ColumnRef
    make_error: ErrorFactory | None

    def add_to(self, routine: Routine) -> int:
        operands = self.kernel, self.table
        return routine.add(
            Phase.SHARED, operations.run_kernel, *operands, make_error=self.make_error
        )


class StepColumns(NamedTuple):
    """Where a step finds what it is given, and puts what it makes."""

    buffers: Mapping[str, ColumnRef]  # By their names in `ShardSpec.columns`.
    actions: Sequence[ColumnRef]  # The caller's, one for each leaf.
    mask: ColumnRef | None
    waiting: ColumnRef  # The rows whose episode was over before the step.
    valid: ColumnRef
    ended: ColumnRef  # The rows whose episode it ends.


def add_step(
    routine: Routine,
    columns: StepColumns,
    action: Layout,
    mode: AutoresetMode,
    call: KernelCall,
    narrow: bool = False,
) -> int:
    """Returns the number of the kernel's operation. Until that one, no env has moved.

    `narrow` is that of `check_actions`, for a routine whose calls never overlap.
    """
    buffers, mask, next_step = columns.buffers, columns.mask, mode is AutoresetMode.NEXT_STEP
    if not next_step:
        require_within(routine, columns.waiting, mask, [(0, 0)], lambda row, _: finished_error(row))
    for i, (leaf, batch) in enumerate(zip(action.leaves, columns.actions, strict=True)):
        checked = check_actions(routine, action, leaf, batch, mask, narrow)
        # A copy even of the same dtype, as an env may write to its action.
        routine.add(Phase.SHARED, operations.copy, buffers[f"actions_{i}"], checked)
    routine.add(
        Phase.SHARED,
        operations.plan_commands,
        *(buffers["commands"], columns.valid, columns.waiting if next_step else None, mask),
        STEP_THEN_RESET if mode is AutoresetMode.SAME_STEP else STEP,
    )
    number = call.add_to(routine)
    flags = buffers["terminated"], buffers["truncated"]
    routine.add(Phase.SHARED, operations.either, columns.ended, *flags)
    return number
