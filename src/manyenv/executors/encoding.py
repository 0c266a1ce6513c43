"""Messages and replies as bytes. A reply that cannot be pickled becomes an error that says why."""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.errors import EnvError
from manyenv.core.shard import StepExtras, StepRequest
from manyenv.executors.messages import Failed, Finished, Stream
from manyenv.executors.pickling import dumps_for_pool, dumps_for_worker

# The first byte of a message says how a failure to load the rest must be reported.
ASKED, STREAMED = b"a", b"s"
OUTPUT = b"o"  # What an env has logged, warned of or printed. It answers nothing.
IN_SLOT = b"m"  # As a reply's second byte: its large arrays are in shared memory.
# A `Stream` that is nothing but its rows, as every `send` is, needs no pickle.
_BARE_ROWS = b"r"
Rows = list[int] | range


def encode_message(message: Any, objects: Any) -> bytes:
    if not isinstance(message, Stream):
        return ASKED + dumps_for_worker((message, objects), "an argument")
    rows, options = message.request.rows, message.request.options
    if objects is None and options is None:
        return _BARE_ROWS + np.asarray(rows, np.int64).tobytes()
    return STREAMED + dumps_for_worker((message, objects), "an argument")


def decode_message(data: bytes) -> tuple[Any, Any]:
    if data.startswith(_BARE_ROWS):
        return Stream(StepRequest(np.frombuffer(data[1:], np.int64))), None
    return pickle.loads(data[1:])


def encode_reply(
    reply: Any,
    objects: Any,
    rows: Rows,
    streamed: bool = False,
    pack: Callable[[Any], bytes | None] | None = None,
) -> bytes:
    kind = STREAMED if streamed else ASKED
    try:
        return kind + ((pack and pack((reply, objects))) or dumps_for_pool((reply, objects)))
    except Exception as error:
        row, what = _find_unpicklable(reply, objects, rows)
        message = (
            f"env {row}: {what} cannot leave its worker process ({type(error).__name__}: {error})."
            " Use backend='inline' or 'threads' for values that cannot be pickled."
        )
        return kind + dumps_for_pool((Failed(EnvError(message, row), streamed), None))


def decode_reply(
    data: bytes, block: range, unpack: Callable[[memoryview], Any] | None = None
) -> tuple[Any, Any]:
    try:
        if unpack and data.startswith(IN_SLOT, 1):
            return unpack(memoryview(data)[2:])
        return pickle.loads(memoryview(data)[1:])
    except Exception as error:
        message = (
            f"one of envs {block.start} to {block.stop - 1} gave a value that cannot be "
            f"unpickled ({type(error).__name__}: {error})"
        )
        return Failed(EnvError(message, block.start), data.startswith(STREAMED)), None


def _find_unpicklable(reply: Any, objects: Any, rows: Rows) -> tuple[int, str]:
    suspects: list[tuple[int, str, Any]] = []
    extras = reply.extras if isinstance(reply, Finished) else reply
    if isinstance(extras, StepExtras):
        for infos in extras.infos, extras.final_infos:
            parts = infos.items() if isinstance(infos, dict) else ((r[0], v) for r, v in infos)
            suspects += [(r, f"info[{k!r}]", v) for r, info in parts for k, v in info.items()]
    if isinstance(reply, list):
        suspects += [(row, "the result", value) for row, value in zip(rows, reply, strict=True)]
    if isinstance(objects, tuple):
        for values in objects[1].values():
            suspects += [(r, "the observation", v) for r, v in zip(objects[0], values, strict=True)]
    for row, what, value in suspects:
        try:
            dumps_for_pool(value)
        except Exception:
            return row, what
    return rows[0], "a value of its own, or of another env on its worker,"
