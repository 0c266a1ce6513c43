"""What `compile=` makes of the source that was chosen, and why a pool is no faster than it is."""

import logging
from collections.abc import Callable
from typing import Any, TypeGuard

from manyenv.core.errors import CompileError
from manyenv.core.shard import Source
from manyenv.pool.engine import Engine
from manyenv.sources.multi_agent.source import MultiAgentSource
from manyenv.sources.native.source import NativeSource
from manyenv.sources.python.source import PythonSource

logger = logging.getLogger("manyenv")

# Python envs can use every core, and code that calls back into Python cannot.
LEAST_GAIN = 1.5
_ONLY_SINGLE = "only single Python envs and PettingZoo envs can be compiled"


def require_compile_mode(value: Any, fast_math: Any = False) -> None:
    if type(value) is not bool and not (type(value) is str and value == "auto"):
        raise ValueError(f"compile must be True, False or 'auto', got {value!r:.80}")
    if type(fast_math) is not bool:
        raise ValueError(f"fast_math must be True or False, got {fast_math!r:.80}")
    if fast_math and not value:
        raise ValueError("fast_math=True changes only compiled code: pass compile=True with it")


def can_compile(source: Source) -> TypeGuard[PythonSource]:
    return type(source) in (PythonSource, MultiAgentSource)


def start_fastest(
    source: Source,
    mode: bool | str,
    fast_math: bool,
    has_options: bool,
    start: Callable[[Source], Engine],
) -> Engine:
    """Start the source, or its compiled form. One that is native already stays as it is."""
    why = _why_not_faster(source)
    if mode and can_compile(source):
        native = NativeSource(source, LEAST_GAIN if mode == "auto" else 0.0, fast_math=fast_math)
        if has_options:
            # Threads take no `backend_options`.
            native.backends = source.backends
        try:
            # Its shards say how it runs, as that can change.
            return start(native)
        except CompileError as error:
            if mode is True:
                raise
            logger.warning("%s runs in Python: %s", source.name, first_obstacle(error))
            why = f"compile='auto' left it in Python: {error}"
    elif mode and not source.native:
        if mode is True:
            raise CompileError(f"{_ONLY_SINGLE}, and {source.name} ({source.kind}) is not one")
        logger.warning("%s runs as written: %s", source.name, _ONLY_SINGLE)
    engine = start(source)
    engine.why_not_faster = why
    return engine


def first_obstacle(error: CompileError) -> str:
    """The first reason for a refusal, in one line."""
    if not (obstacles := getattr(error, "obstacles", ())):
        return str(error).partition("\n")[0]
    at, more = obstacles[0].location, len(obstacles) - 1
    text = obstacles[0].problem.partition("\n")[0] + (f" at {at.file}:{at.line}" if at else "")
    return text + (f", and {more} more" if more else "")


def _why_not_faster(source: Source) -> str:
    if source.native:
        return "It steps as machine code, outside Python."
    if can_compile(source):
        return "It runs as written. With compile=True it may be far faster."
    return f"It runs as written: {_ONLY_SINGLE}."
