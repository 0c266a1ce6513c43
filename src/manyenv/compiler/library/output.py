"""Printing, logging and warnings, which call back into Python and drop the result."""

import ctypes
import functools
import logging
import pprint
import warnings
from typing import Any

from manyenv.compiler.library.primitives import call_out_like, host_value, is_constant, read
from manyenv.compiler.library.registry import called_back_for, models, static

_WHILE_ON = "logging (only while that is switched on)"
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
}


@models(print)
def print_(*args: Any, **kwargs: Any) -> None:
    call_out_like(None, print, *args, **kwargs)


@models(pprint.pprint)
def pprint_(*args: Any, **kwargs: Any) -> None:
    call_out_like(None, pprint.pprint, *args, **kwargs)


@models(warnings.warn)
def warn(*args: Any, **kwargs: Any) -> None:
    call_out_like(None, warnings.warn, *args, **kwargs)


class _LevelFlag:
    """A word of memory that is set while a logger is known to drop the messages of one level.

    `logging` empties each logger's cache whenever any level changes. The word is set only while
    that cache holds a `_Token`, which clears it when it is dropped.
    """

    def __init__(self, logger: logging.Logger, level: int) -> None:
        self.logger, self.level = logger, level
        self.is_dropping = ctypes.c_int64(0)

    def refresh(self) -> None:
        cache = self.logger._cache  # type: ignore[attr-defined]  # noqa: SLF001
        if self not in cache:
            cache[self] = _Token(self.is_dropping)
            self.is_dropping.value = 1
        if cache.get(self.level) is not False:
            cache.pop(self, None)


class _Token:
    def __init__(self, word: ctypes.c_int64) -> None:
        self.word = word

    def __del__(self) -> None:
        self.word.value = 0


_flag = functools.cache(_LevelFlag)


def _flag_address(logger: logging.Logger, level: int) -> int:
    return ctypes.addressof(_flag(logger, level).is_dropping)


@called_back_for(_WHILE_ON)
def _write(function: Any, logger: Any, level: int, /, *args: Any, **kwargs: Any) -> None:
    function(*args, **kwargs)
    _flag(logger, level).refresh()


@called_back_for(_WHILE_ON)
def _is_enabled(logger: Any, level: int) -> bool:
    found = logger.isEnabledFor(level)
    _flag(logger, level).refresh()
    return found


def _may_write(logger: Any, level: Any) -> Any:
    if not is_constant(logger) or not is_constant(level):
        return True
    return read(host_value(_flag_address, logger, level)) == 0


def _log(function: Any, logger: Any, level: Any, /, *args: Any, **kwargs: Any) -> None:
    if _may_write(logger, level):
        call_out_like(None, _write, function, logger, level, *args, **kwargs)


def _model_level(name: str, level: int) -> None:
    method, function = getattr(logging.Logger, name), getattr(logging, name)

    @models(method)
    def on_logger(logger: Any, /, *args: Any, **kwargs: Any) -> None:
        _log(method, logger, level, logger, *args, **kwargs)

    @models(function)
    def on_root(*args: Any, **kwargs: Any) -> None:
        _log(function, logging.root, level, *args, **kwargs)


for _name, _level in _LEVELS.items():
    _model_level(_name, _level)


@models(logging.Logger.log)
def logger_log(logger: Any, level: Any, /, *args: Any, **kwargs: Any) -> None:
    _log(logging.Logger.log, logger, level, logger, level, *args, **kwargs)


@models(logging.log)
def root_log(level: Any, /, *args: Any, **kwargs: Any) -> None:
    _log(logging.log, logging.root, level, level, *args, **kwargs)


@models(logging.Logger.isEnabledFor)
def is_enabled_for(logger: Any, level: Any) -> Any:
    return _may_write(logger, level) and call_out_like(True, _is_enabled, logger, level)


@models(logging.getLogger)
@static
def get_logger(name: Any = None) -> logging.Logger:
    if name is not None and type(name) is not str:
        raise NotImplementedError("a logger whose name is not a constant")
    return logging.getLogger(name)
