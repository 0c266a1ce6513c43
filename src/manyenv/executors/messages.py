"""What an executor asks of a shard, and how the shard's side answers on any transport."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from manyenv.core.shard import (
    Assign,
    Call,
    Load,
    Query,
    Rebuild,
    Save,
    Shard,
    StepExtras,
    StepRequest,
)
from manyenv.core.shard_features import RebuildsRows, RunsEachRow
from manyenv.executors.supervision import SupervisedShard


class Stream(NamedTuple):
    """A request whose rows are reported as they finish."""

    request: StepRequest


class Ping(NamedTuple):
    """Asks nothing. Its answer shows that everything sent before it is done."""


class Finished(NamedTuple):
    rows: list[int]
    extras: StepExtras | None


class Failed(NamedTuple):
    error: BaseException
    streamed: bool = False  # It ends a `Stream`, and so is the answer to no question.


Question = StepRequest | Call | Assign | Query | Save | Load | Rebuild | Ping


def answer(shard: Shard, message: Question) -> Any:
    if isinstance(message, StepRequest):
        return shard.run(message)
    if isinstance(message, Ping):
        return None
    if isinstance(message, Call):
        return shard.call(message)
    if isinstance(message, Rebuild):
        assert isinstance(shard, RebuildsRows)
        return shard.rebuild(message)
    if isinstance(message, Query):
        asked = shard.inner() if isinstance(shard, SupervisedShard) else shard
        return message.ask(asked, message.rows)
    if isinstance(message, Save):
        return shard.save(message)
    if isinstance(message, Load):
        return shard.load(message)
    shard.assign(message)
    return [None] * len(message.rows)


def stream(shard: Shard, request: StepRequest) -> Iterator[Finished]:
    """Carry out a request, and report its rows as soon as the shard can tell them apart."""
    assert request.rows is not None
    if isinstance(shard, RunsEachRow):
        for row, extras in shard.run_each(request):
            yield Finished([row], extras)
    elif shard.row_by_row:
        for rows in request.rows.reshape(-1, 1):
            yield finish(shard, StepRequest(rows, request.options))
    else:
        yield finish(shard, request)


def finish(shard: Shard, request: StepRequest) -> Finished:
    assert request.rows is not None
    return Finished(request.rows.tolist(), shard.run(request))


def replies(shard: Shard, message: Any) -> Iterator[Any]:
    """Carry out a message. Each gets one reply, but a `Stream` may get one for each row."""
    is_stream = isinstance(message, Stream)
    try:
        if is_stream:
            yield from stream(shard, message.request)
        else:
            yield answer(shard, message)
    except GeneratorExit:
        raise
    except BaseException as error:
        yield Failed(error, is_stream)


def take_finished(replies: deque[Finished | Failed]) -> list[tuple[list[int], StepExtras | None]]:
    """Empty a queue of streamed replies, raising at a failure."""
    finished: list[tuple[list[int], StepExtras | None]] = []
    while replies:
        reply = replies.popleft()
        if isinstance(reply, Failed):
            raise reply.error
        finished.append(reply)
    return finished
