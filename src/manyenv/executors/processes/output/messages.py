"""What the two sides tell each other. Classes go by name, so that neither has to import them."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

STREAMS = "stdout", "stderr"
ClassName = tuple[str, str]


class Settings(NamedTuple):
    """The trainer's, for its workers."""

    levels: dict[str, int]  # By logger.
    disabled_level: int
    has_root_handler: bool
    filters: list[tuple[str, Any, ClassName, Any, int]]  # As `warnings.filters`.
    forwarded_streams: list[str]


class Logged(NamedTuple):
    record: dict[str, Any]
    handled_by: list[tuple[str, ...]]  # The worker's own handlers, as `handlers_of` names them.


class Warned(NamedTuple):
    text: str
    categories: list[ClassName]  # Its class, and then that one's bases.
    filename: str
    line: int
    module: str


class Printed(NamedTuple):
    stream: str
    text: str
    flush: bool


def name_of(cls: type) -> ClassName:
    # A class that travels by value keeps its name, but not always its qualified name.
    return cls.__module__, cls.__name__


def handlers_of(logger: logging.Logger | None) -> Iterator[tuple[tuple[str, ...], logging.Handler]]:
    """Those that a record reaches, each with a name that its twin in another process has too."""
    while logger is not None:
        for handler in logger.handlers:
            file = getattr(handler, "baseFilename", "")
            yield (logger.name, *name_of(type(handler)), file), handler
        logger = logger.parent if logger.propagate else None
