"""Keeps a shard's own long work, such as compiling, from being taken for a hung env."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from manyenv.core.shard import Placement

logger = logging.getLogger("manyenv")

_QUIET_SECONDS = 1.0
_HEARTBEAT_SECONDS = 0.05


@contextlib.contextmanager
def announced(message: str | None, placement: Placement) -> Iterator[None]:
    """Keep renewing the shard's deadline, and log `message` if the work takes over a second."""
    done, began = threading.Event(), time.monotonic()

    def watch() -> None:
        is_told = message is None or placement.block.start > 0  # The first shard speaks for all.
        while not done.wait(_HEARTBEAT_SECONDS):
            placement.cursor[1] += 1
            if not is_told and time.monotonic() - began > _QUIET_SECONDS:
                logger.warning("%s", message)
                is_told = True

    watcher = threading.Thread(target=watch, name="manyenv-compiling", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
