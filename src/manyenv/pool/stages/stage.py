"""What a stage is. Add one to a pool with `Engine.add_stage`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.batching import Info
from manyenv.core.buffers import Buffers
from manyenv.pool.native.stage_routine import InfoWriter, StageRoutine
from manyenv.pool.stateful import Stateful


@dataclass(slots=True)
class StepOutcome:
    """What a step did. Each mask has an entry for each of `rows`, and may be a tensor.

    One object serves for every step, so a stage must not keep it.
    """

    rows: np.ndarray | None  # The rows that came back through `recv`, or None for all.
    valid: Any  # The step was a real transition.
    ended: Any
    restarted: Any  # The episode was lost to a fault. None in a pool without restarts.
    abandoned: Any  # It was cut short by a fault or by its simulator. None if none can be.
    same_step: bool  # The rows that ended have been reset, and have final observations.
    learn: bool  # False during an evaluation, which must leave running statistics alone.


class Stage:
    """It reads the envs' own results from the buffers, and never moves an env.

    Attributes:
        info_keys: The keys that it adds to some steps' infos. An env's own are moved aside.
        has_final_info: Whether to call its `after_finals`.
        shown: If given, the buffers that the caller's results are read from instead.
        observation_space: The space of one row's observation in `shown`.
        is_native: Whether it has `add_to`. If not, its pool's steps are not single native calls.
    """

    info_keys: tuple[str, ...] = ()
    has_final_info = False
    shown: Buffers | None = None
    observation_space: spaces.Space | None = None
    is_native = False

    def before_reset(self, rows: Any) -> None:
        """The rows in this mask are about to reset, now or through `async_reset`."""

    def after_reset(self, learn: bool, info: Info) -> None:
        """After `reset` alone. The rows of `async_reset` come as a step that is not valid."""

    def after_step(self, outcome: StepOutcome, info: Info) -> None:
        """Like `after_reset`, it may add to `info`."""

    def add_current(self, info: Info) -> None:
        """Add what it says of the observations that the rows show now, and change nothing."""

    def after_finals(self, outcome: StepOutcome, final_info: Info) -> None:
        """After a step in which rows ended under SameStep. It may add to `final_info`."""

    def add_to(self, step: StageRoutine) -> InfoWriter | None:
        """Make the work of `after_step` part of a native step."""
        raise NotImplementedError

    def learns(self, allowed: bool) -> bool:
        """Whether it would now update running statistics."""
        return False

    def stateful(self) -> dict[str, Stateful]:
        """Its parts of a snapshot, by name."""
        return {}
