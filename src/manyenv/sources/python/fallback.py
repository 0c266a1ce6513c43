"""Watches envs whose code draws from `np.random` only if it is given no generator.

Reading the code cannot tell whether it is ever given none, but running it can.
"""

import ctypes
import warnings
from collections.abc import Callable

import numpy as np

from manyenv.core.shard import StepExtras, StepRequest

_TWISTER_BYTES = 625 * 4  # Its words, and its place in them.


class FallbackWatch:
    """Looks at the global generator before and after each order.

    Attributes:
        reason: Why the envs can no longer be saved, once they have drawn.
        relied_on: Whether a snapshot has been taken or restored.
    """

    def __init__(self, name: str) -> None:
        self.reason: str | None = None
        self.relied_on = False
        self._name = name

    def around(
        self, run: Callable[[StepRequest], StepExtras | None], order: StepRequest
    ) -> StepExtras | None:
        if self.reason:
            return run(order)
        before = _global_state()
        try:
            return run(order)
        finally:
            if _global_state() != before:
                self._note_draw()

    def _note_draw(self) -> None:
        self.reason = (
            f"{self._name} cannot be saved exactly: np.random, which all envs of a process share, "
            "was drawn from while it ran. Pass self.np_random to the code that falls back on it"
        )
        if self.relied_on:
            warnings.warn(f"{self.reason}. Its snapshots will not repeat this run", stacklevel=1)


def _global_state() -> bytes:
    bits = np.random.get_bit_generator()  # type: ignore[attr-defined]
    if type(bits) is np.random.MT19937:
        # A hundred times quicker than `state`, and this is on every step's path.
        return ctypes.string_at(bits.ctypes.state_address, _TWISTER_BYTES)
    return str(bits.state).encode()
