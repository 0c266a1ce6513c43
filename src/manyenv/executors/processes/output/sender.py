"""The worker's side: it takes on the trainer's settings, and sends it what the envs say."""

import functools
import logging
import os
import pickle
import sys
import traceback
import warnings
from typing import Any

from manyenv.executors.encoding import OUTPUT
from manyenv.executors.processes.channel import Channel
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

_PLAIN = str, int, float, bool, type(None)
# The pool reads only during its calls. To wait for it would stall an env, and look like a hang.
_MOST_UNREAD_BYTES = 32 * 2**20
_OVERFLOW = (
    "a worker's envs have said more than the pool has read. Whenever it is 32 MiB behind, their "
    "logs and warnings are dropped, and their prints go straight to the worker's own streams"
)


class OutputSender:
    """Where the pool cannot be reached, as in an env's fork, output takes its ordinary way.

    Attributes:
        has_news: Something has been said since `flush` was last called.
    """

    def __init__(self, channel: Channel) -> None:
        self.has_news = False
        self._channel, self._pid = channel, os.getpid()
        self._unread_bytes, self._has_overflowed = 0, False
        self._levels: dict[str, int] = {}
        self._filters: list[Any] | None = None
        # It stands for the trainer's, so that an env's `basicConfig` does nothing here either.
        self._root_handler = logging.NullHandler()
        self._streams = [_Stream(name, self) for name in STREAMS if getattr(sys, name)]
        for stream in self._streams:
            setattr(sys, stream.stream_name, stream)
        call_handlers, show = logging.Logger.callHandlers, warnings.showwarning

        # Not a handler, which `basicConfig(force=True)` would remove, and `propagate` avoid.
        def log(logger: logging.Logger, record: logging.LogRecord) -> None:
            own = [name for name, h in handlers_of(logger) if h is not self._root_handler]
            if not self.send(Logged(_portable(record), own)) or own:
                call_handlers(logger, record)

        def warn(
            message: Any, category: type, filename: str, lineno: int, *rest: Any, **named: Any
        ) -> None:
            names = [name_of(cls) for cls in category.__mro__]
            if not self.send(Warned(str(message), names, filename, lineno, _module_of(filename))):
                show(message, category, filename, lineno, *rest, **named)

        logging.Logger.callHandlers = log  # type: ignore[method-assign,assignment]
        warnings.showwarning = warn

    def send(self, output: Logged | Warned | Printed) -> bool:
        """Returns False if it is to take its ordinary way."""
        if os.getpid() != self._pid:
            return False
        if not isinstance(output, Printed):
            self._pass_on_prints()
        # Replies wait in the backlog too, and do not count.
        self._unread_bytes = min(self._unread_bytes, self._channel.backlog_bytes)
        if self._unread_bytes <= _MOST_UNREAD_BYTES:
            return self._post(output)
        if not self._has_overflowed:
            self._has_overflowed = True
            notice = logging.LogRecord("manyenv", logging.WARNING, __file__, 0, _OVERFLOW, (), None)
            self._post(Logged(_portable(notice), []))
        return not isinstance(output, Printed)

    def _post(self, output: Logged | Warned | Printed) -> bool:
        data = OUTPUT + pickle.dumps(output)
        try:
            self._channel.send(data)
        except (EOFError, OSError):
            return False
        self._unread_bytes += len(data)
        self.has_news = True
        return True

    def _pass_on_prints(self) -> None:
        for stream in self._streams:
            stream.pass_on(flush=False)

    def flush(self) -> None:
        self._pass_on_prints()
        self.has_news = False

    def follow(self, settings: Settings) -> None:
        """Only what has changed is applied, so that an env's own settings stand."""
        self._pass_on_prints()
        for stream in self._streams:
            stream.is_forwarded = stream.stream_name in settings.forwarded_streams
        for name in self._levels.keys() | settings.levels.keys():
            if self._levels.get(name) != settings.levels.get(name):
                logging.getLogger(name).setLevel(settings.levels.get(name, logging.NOTSET))
        self._levels = settings.levels
        logging.disable(settings.disabled_level)
        root = logging.getLogger()
        (root.addHandler if settings.has_root_handler else root.removeHandler)(self._root_handler)
        filters = [(a, text, _category(name), m, n) for a, text, name, m, n in settings.filters]
        # Filters that the env has added rank below the trainer's newest, and above its older ones.
        known = list(warnings.filters) if self._filters is None else self._filters
        own = [entry for entry in warnings.filters if entry not in known]
        newest = next((i for i, entry in enumerate(filters) if entry in known), len(filters))
        warnings.resetwarnings()
        warnings.filters[:] = [*filters[:newest], *own, *filters[newest:]]  # type: ignore[index]
        self._filters = filters

    def follow_again(self, settings: Settings) -> None:
        """After imports that the trainer has made too, and whose settings it may have changed."""
        self._levels, self._filters = {}, None
        self.follow(settings)


class _Stream:
    """Stands in for `sys.stdout` or `sys.stderr`. Whole lines are sent, so that they do not mix."""

    def __init__(self, name: str, sender: OutputSender) -> None:
        self.stream_name, self.is_forwarded = name, False
        self._file, self._sender = getattr(sys, name), sender
        self._file.reconfigure(line_buffering=True)
        self._unsent: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_file"), name)

    def write(self, text: str) -> int:
        # Written at once, it would overtake what is on its way to the pool.
        if not ((self.is_forwarded or self._sender.has_news) and isinstance(text, str)):
            return self._file.write(text)
        self._unsent.append(text)
        self._sender.has_news = True
        if "\n" in text:
            self.pass_on(flush=False)
        return len(text)

    def writelines(self, lines: Any) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self.pass_on(flush=self.is_forwarded)
        self._file.flush()

    def pass_on(self, flush: bool) -> None:
        parts, self._unsent = self._unsent, []
        text = "".join(parts)
        if (text or flush) and not self._sender.send(Printed(self.stream_name, text, flush)):
            self._file.write(text)


def _portable(record: logging.LogRecord) -> dict[str, Any]:
    """With its message and traceback as text, since their objects may not pickle."""
    try:
        message = record.getMessage()
    except Exception:
        message = f"{record.msg} (which does not fit its arguments)"
    trace = record.exc_info and logging.Formatter().formatException(record.exc_info)
    fields = vars(record) | {"msg": message, "args": None, "exc_info": None}
    fields["exc_text"] = trace or record.exc_text
    for name, value in fields.items():
        try:
            fields[name] = _plain(value)
        except Exception:
            fields[name] = object.__repr__(value)
    return fields


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {_plain(key): _plain(item) for key, item in value.items()}
    is_numeric = type(value).__module__ == "numpy" and hasattr(value, "dtype")
    is_plain = type(value) in _PLAIN or (is_numeric and not value.dtype.hasobject)
    return value if is_plain else str(value)


def _module_of(filename: str) -> str:
    """The name by which filters know the code that a warning is blamed on."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_filename == filename:
            return frame.f_globals.get("__name__", filename)
    return filename.removesuffix(".py")


class _ByName(type):
    """A filter's category, which matches any class of the same name, and its subclasses."""

    def __subclasscheck__(cls, other: type) -> bool:
        return name_of(cls) in map(name_of, other.__mro__)


@functools.cache
def _category(name: ClassName) -> type:
    return _ByName(name[1], (Warning,), {"__module__": name[0]})
