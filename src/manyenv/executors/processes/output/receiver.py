"""The pool's side: it notes the trainer's settings, and passes on what the envs say."""

import contextlib
import functools
import logging
import math
import pickle
import re
import sys
import time
import warnings
from typing import Any

from manyenv.executors.encoding import OUTPUT
from manyenv.executors.processes.channel import Channel, poller
from manyenv.executors.processes.output.messages import (
    STREAMS,
    ClassName,
    Logged,
    Printed,
    Settings,
    Warned,
    handlers_of,
    name_of,
)

# Logging empties this whenever any level changes, so an entry in it shows that none has.
_LEVEL_CACHE: dict[Any, Any] = logging.root._cache  # type: ignore[attr-defined]  # noqa: SLF001
_MARK = object()
_WHOLE_SOCKET = 1 << 23  # More bytes than a socket holds.
# Python's records of the warnings shown so far, by module. All workers share them.
_shown: dict[str, dict[Any, Any]] = {}


class SettingsWatch:
    """Quick enough to ask before every step."""

    def __init__(self) -> None:
        self._seen: Any = None

    def has_changed(self) -> bool:
        return self._seen != (_LEVEL_CACHE.get(_MARK), warnings.filters, sys.stdout, sys.stderr)

    def note(self) -> None:
        mark = _LEVEL_CACHE.setdefault(_MARK, object())
        self._seen = mark, list(warnings.filters), sys.stdout, sys.stderr


def current_settings() -> Settings:
    root = logging.root
    loggers: list[Any] = [root, *root.manager.loggerDict.values()]
    levels = {each.name: each.level for each in loggers if getattr(each, "level", 0)}
    filters = [
        (str(action), text, name_of(category), module, line)
        for action, text, categories, module, line in warnings.filters
        if all(isinstance(pattern, re.Pattern | str | None) for pattern in (text, module))
        for category in (categories if isinstance(categories, tuple) else [categories])
    ]
    forwarded = [name for name in STREAMS if not _writes_through(name)]
    return Settings(
        {root.name: root.level} | levels,
        root.manager.disable,
        bool(root.handlers),
        filters,
        forwarded,
    )


def _writes_through(name: str) -> bool:
    """If so, a worker that writes to the same descriptor keeps its place among our own lines."""
    stream = getattr(sys, name)
    if stream is None:
        return True
    return stream is getattr(sys, f"__{name}__") and (stream.line_buffering or stream.write_through)


def deliver(data: bytes) -> None:
    output = pickle.loads(data[1:])
    if isinstance(output, Logged):
        _log(output)
    elif isinstance(output, Warned):
        _warn(output)
    else:
        _print(output)


def deliver_rest(channels: list[Channel], deadline: float) -> None:
    """What envs say as they close or crash, until every worker has hung up.

    What has arrived by the deadline is delivered, however long our handlers take.
    """
    by_descriptor = {channel.socket.fileno(): channel for channel in channels}
    by_descriptor.pop(-1, None)  # One that is closed already.
    left = math.inf
    while by_descriptor and left:
        left = max(0.0, deadline - time.monotonic())
        for descriptor, _ in poller(by_descriptor.values())(math.ceil(1000 * left)):
            channel = by_descriptor[descriptor]
            try:
                channel.read(_WHOLE_SOCKET)
            except (EOFError, OSError):
                del by_descriptor[descriptor]
            for data in channel.take():
                if data.startswith(OUTPUT):
                    deliver(data)


def _log(output: Logged) -> None:
    record = logging.makeLogRecord(output.record)
    logger = logging.getLogger(record.name)
    if logger.disabled or not logger.filter(record):
        return
    found = list(handlers_of(logger))
    handlers = [handler for name, handler in found if name not in output.handled_by]
    if not (found or output.handled_by) and logging.lastResort:
        handlers = [logging.lastResort]
    for handler in handlers:
        if record.levelno >= handler.level:
            handler.handle(record)


def _warn(output: Warned) -> None:
    warning = output.text, _category(*output.categories), output.filename, output.line
    try:
        warnings.warn_explicit(*warning, output.module, _shown.setdefault(output.module, {}))
    except Warning:
        # Our filters make it an error, but the env's own let it pass.
        warnings.showwarning(*warning)


def _category(name: ClassName, *bases: ClassName) -> type[Warning]:
    """The class of that name if it is loaded here, and otherwise a stand-in."""
    classes: list[type[Warning]] = [Warning]
    for cls in classes:
        if name_of(cls) == name:
            return cls
        classes += cls.__subclasses__()
    return _stand_in(name, _category(*bases)) if bases else Warning  # type: ignore[arg-type]


@functools.cache
def _stand_in(name: ClassName, base: type[Warning]) -> type[Warning]:
    return type(name[1], (base,), {"__module__": name[0]})


def _print(output: Printed) -> None:
    # A stream that is closed or full is no reason to lose a step.
    with contextlib.suppress(OSError, ValueError):
        if (stream := getattr(sys, output.stream)) is not None:
            stream.write(output.text)
            if output.flush:
                stream.flush()
