"""What a stage is given, to add its work to a pool's native step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from manyenv.compiler.routines.builtin import BuiltinRoutine
from manyenv.compiler.routines.routine import Operand
from manyenv.compiler.routines.words import Phase
from manyenv.core.batching import Info
from manyenv.pool.native.step import StepColumns

# Adds a stage's entries to the info, from all of the routine's results.
InfoWriter = Callable[[tuple[Any, ...], Info], None]


@dataclass
class StageRoutine:
    """A step of every row, with no mask.

    Attributes:
        rewards: The result that the caller gets.
        shown_in: The phase after which the buffers that the caller is shown are up to date.
        has_rewards: Whether a stage fills `rewards`. If none does, they are the envs' own.
    """

    routine: BuiltinRoutine
    columns: StepColumns
    rewards: Operand
    same_step: bool
    learn: bool
    shown_in: Phase = Phase.SHARED
    has_rewards: bool = False
