"""What a runner is. Add one to a pool with `Engine.add_runner`."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.shard import Assign, Call, Load, Query, Runner, Save, StepExtras, StepRequest
from manyenv.pool.stateful import Stateful


class RunnerWrapper:
    """Passes everything on to the runner under it. A subclass overrides what it changes.

    Attributes:
        restarted: The rows whose latest results end an episode that was lost to a fault. None
            unless this runner, or one under it, restarts envs.
        splits_options: Whether this runner, or one under it, takes `RowOptions` for any source.
        fork_obstacle: Why a forked child would have no working copy of it, if so.
    """

    fork_obstacle: str | None = None

    def __init__(self, inner: Runner) -> None:
        self._inner = inner
        self.blocks = inner.blocks
        self.restarted: np.ndarray | None = None
        self.splits_options = False
        if isinstance(inner, RunnerWrapper):
            self.restarted, self.splits_options = inner.restarted, inner.splits_options

    @property
    def inner(self) -> Runner:
        return self._inner

    @property
    def broken(self) -> bool:
        return self._inner.broken

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        return self._inner.run(request)

    def submit(self, request: StepRequest) -> None:
        self._inner.submit(request)

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        return self._inner.collect(wait)

    def access(self, request: Call | Assign | Query) -> list[Any]:
        return self._inner.access(request)

    def save(self, request: Save) -> list[Arrays]:
        return self._inner.save(request)

    def load(self, request: Load) -> None:
        self._inner.load(request)

    def settle(self) -> None:
        self._inner.settle()

    def stateful(self) -> dict[str, Stateful]:
        """Its own parts of a snapshot, by name."""
        return {}

    def close(self) -> None:
        """Let go of the buffers and of its own resources. The engine closes each runner."""


def close_all(wrappers: list[RunnerWrapper]) -> None:
    with ExitStack() as stack:
        for wrapper in wrappers:
            stack.callback(wrapper.close)
