"""What a stage is given, to add its work to a pool's native step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from manyenv.compiler.routines.builtin import BuiltinRoutine
from manyenv.compiler.routines.routine import ColumnRef
from manyenv.core.batching import Info
from manyenv.pool.native.step import StepColumns

# Adds a stage's entries to the info, from all of the routine's results.
InfoWriter = Callable[[tuple[Any, ...], Info], None]


@dataclass
class StageRoutine:
    """A step of every row, with no mask.

    Attributes:
        rewards, observations: The results that the caller gets, which are copies of the buffers
            unless a stage fills them. An observation's leaf has none if the caller gets views.
        filled: Those of them that a stage fills.
    """

    routine: BuiltinRoutine
    columns: StepColumns
    rewards: ColumnRef
    observations: dict[int, ColumnRef]
    same_step: bool
    learn: bool
    filled: set[ColumnRef | None] = field(default_factory=set)
