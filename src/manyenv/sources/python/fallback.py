"""Watches envs whose code draws from `np.random` only if it is given no generator.

Reading the code cannot tell whether it is ever given none, but running it can.
"""

import ctypes
import warnings

import numpy as np

_TWISTER_BYTES = 625 * 4  # Its words, and its place in them.


class FallbackWatch:
    """Looks at the global generator before and after each request.

    Attributes:
        reason: Why the envs can no longer be saved, once they have drawn.
        relied_on: Whether a snapshot has been taken or restored.
    """

    def __init__(self, name: str) -> None:
        self.reason: str | None = None
        self.relied_on = False
        self._name = name
        self._before: bytes | None = None

    def begin(self) -> None:
        self._before = None if self.reason else _global_state()

    def end(self) -> None:
        if self._before is not None and _global_state() != self._before:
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
