"""Pauses Python's garbage collector."""

import contextlib
import gc
from collections.abc import Iterator

_NEVER = 2**31 - 1


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For work that makes many objects and no garbage, which Python would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def without_full_collections() -> Iterator[None]:
    """For building many lasting objects. The young generations are still collected."""
    before = gc.get_threshold()
    if is_first := before[2] != _NEVER:
        gc.set_threshold(*before[:2], _NEVER)
    try:
        yield
    finally:
        if is_first:
            gc.set_threshold(*before)
