"""What an executor asks of a shard, and how the shard's side answers on any transport."""

from collections import deque
from collections.abc import Callable, Iterator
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
from manyenv.core.shard_features import RebuildsRows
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


def pieces(shard: Shard, request: StepRequest) -> Iterator[StepRequest]:
    """The parts of a streamed request that are each reported when done."""
    assert request.rows is not None
    if shard.row_by_row:
        yield from (StepRequest(row, request.options) for row in request.rows.reshape(-1, 1))
    else:
        yield request


def finish(shard: Shard, piece: StepRequest) -> Finished:
    assert piece.rows is not None
    return Finished(piece.rows.tolist(), shard.run(piece))


def replies(shard: Shard, message: Any) -> Iterator[Any]:
    """Carry out a message. Each gets one reply, but a `Stream` one for each piece."""
    if isinstance(message, Stream):
        for piece in pieces(shard, message.request):
            reply = _attempt(finish, shard, piece, streamed=True)
            yield reply
            if isinstance(reply, Failed):
                return
    else:
        yield _attempt(answer, shard, message, streamed=False)


def _attempt(work: Callable[[Shard, Any], Any], shard: Shard, message: Any, streamed: bool) -> Any:
    try:
        return work(shard, message)
    except BaseException as error:
        return Failed(error, streamed)


def take_finished(replies: deque[Finished | Failed]) -> list[tuple[list[int], StepExtras | None]]:
    """Empty a queue of streamed replies, raising at a failure."""
    finished: list[tuple[list[int], StepExtras | None]] = []
    while replies:
        reply = replies.popleft()
        if isinstance(reply, Failed):
            raise reply.error
        finished.append(reply)
    return finished
