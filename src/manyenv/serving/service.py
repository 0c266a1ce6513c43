"""Carries out requests on an `External`. It runs on the server's loop, and never blocks it."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from manyenv.serving import wire
from manyenv.serving.reply_cache import CachedReply, ReplyCache
from manyenv.serving.wire import Refusal, Reply
from manyenv.sources.external.calls import Calls
from manyenv.sources.external.errors import Closed
from manyenv.sources.external.ticket import Ticket

# The fields of each call: those that it needs, and those that it may have beside "request_id".
FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "start_episode": (set(), set()),
    "get_action": ({"episode_id", "observation"}, set()),
    "log_action": ({"episode_id", "observation", "action"}, set()),
    "log_returns": ({"episode_id", "reward"}, {"info"}),
    "end_agents": ({"episode_id", "observation"}, {"truncated"}),
    "end_episode": ({"episode_id", "observation"}, {"truncated"}),
}


class Service:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._loop = asyncio.get_running_loop()
        self._replies = ReplyCache(calls.exchange.is_live, calls.exchange.max_episodes)
        self._thread = threading.get_ident()
        self._waiting: dict[Ticket, Callable[[], None]] = {}
        self._due: deque[Callable[[], None]] = deque()
        self._is_roused = False
        self._stopped = False

    async def answer(self, name: str, body: bytes) -> Reply:
        """A call outlives its connection, so that a retry finds it waiting or answered."""
        if self._stopped:
            raise _stopped()
        fields = wire.decode(body or b"{}")
        request_id = fields.pop("request_id", None)
        _check_fields(name, fields)
        episode_id, entry = fields.get("episode_id"), None
        fingerprint = hash((name, body))
        if request_id is not None:
            entry = self._replies.find(episode_id, request_id, fingerprint)
        if entry is None:
            entry = CachedReply(fingerprint, self._loop.create_future())
            self._begin(name, fields, request_id, entry)
        return entry.reply.result() if entry.reply.done() else await asyncio.shield(entry.reply)

    def stop(self) -> None:
        self._stopped = True
        for ticket, finish in list(self._waiting.items()):
            self._calls.exchange.withdraw(ticket, _stopped())
            finish()

    def _begin(
        self, name: str, fields: dict[str, Any], request_id: Any, entry: CachedReply
    ) -> None:
        calls, loop = self._calls, self._loop
        timer: asyncio.TimerHandle | None = None

        def wake() -> None:
            if ticket in self._waiting or threading.get_ident() != self._thread:
                self._soon(finish)

        def finish() -> None:
            if entry.reply.done():
                return
            if timer is not None:
                timer.cancel()
            self._waiting.pop(ticket, None)
            if name == "start_episode" and request_id is not None:
                self._replies.started(request_id, ticket.value)
            entry.reply.set_result(self._reply(name, ticket))

        ticket = Ticket(wake)
        getattr(calls, name)(ticket, **fields)
        if request_id is not None:
            self._replies.add(fields.get("episode_id"), request_id, entry)
        if ticket.done:
            return finish()
        self._waiting[ticket] = finish
        if calls.timeout is not None:
            timer = loop.call_later(calls.timeout, calls.time_out, ticket)

    def _soon(self, finish: Callable[[], None]) -> None:
        """From any thread. Rousing the loop is a system call, so a batch of actions shares one."""
        self._due.append(finish)
        if not self._is_roused:
            self._is_roused = True
            self._loop.call_soon_threadsafe(self._finish_due)

    def _finish_due(self) -> None:
        self._is_roused = False
        while self._due:
            self._due.popleft()()

    def _reply(self, name: str, ticket: Ticket) -> Reply:
        if isinstance(ticket.error, Exception):
            return wire.error_reply(ticket.error)
        if name == "start_episode":
            return 200, wire.encode({"episode_id": ticket.value})
        if name != "get_action":
            return 200, b"{}"
        try:
            action = wire.with_named_graphs(self._calls.action_of(ticket.value))
            return 200, wire.encode({"action": action})
        except ValueError as error:
            reason = f"the learner's action is unfit: {error}"
            self._calls.exchange.spoil(ticket, reason)
            return wire.error_reply(Refusal("internal", reason))


def _check_fields(name: str, fields: dict[str, Any]) -> None:
    needed, optional = FIELDS[name]
    if missing := needed - fields.keys():
        raise ValueError(f"{name} needs {sorted(missing)}")
    if unknown := fields.keys() - needed - optional:
        raise ValueError(f"{name} takes {sorted(needed | optional)}, not {min(unknown)!r:.80}")
    if not isinstance(fields.get("episode_id", ""), str):
        raise ValueError("episode_id must be the string that start_episode gave")


def _stopped() -> Closed:
    return Closed("the server has closed")
