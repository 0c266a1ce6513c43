"""Remembers replies by request id, so that a retried request is answered but not carried out.

An episode's ids are rising integers. That keeps the promise in bounded memory: an id too old to be
remembered is still known to be old, and is refused.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from manyenv.serving.wire import Refusal, Reply

REPLIES_KEPT = 16
_PAST_EPISODES_KEPT = 4096


@dataclass(slots=True)
class CachedReply:
    fingerprint: int
    reply: "asyncio.Future[Reply]"


@dataclass(slots=True)
class _EpisodeReplies:
    """The latest requests of one episode."""

    start_id: str | None
    entries: dict[int, CachedReply] = field(default_factory=dict)
    forgotten: int = -1  # The highest id that is no longer among them.


class ReplyCache:
    def __init__(self, is_live: Callable[[str], bool], max_episodes: int) -> None:
        self._is_live = is_live
        self._most_episodes = max_episodes + 2 * _PAST_EPISODES_KEPT
        self._starts: dict[str, CachedReply] = {}
        self._episodes: dict[str, _EpisodeReplies] = {}  # The least recently used first.

    def find(self, episode_id: str | None, request_id: Any, fingerprint: int) -> CachedReply | None:
        """`episode_id` is None for a request that starts an episode."""
        if episode_id is None:
            if not (isinstance(request_id, str) and 8 <= len(request_id) <= 128):
                raise ValueError("start_episode's request_id is a string of 8 to 128 characters")
            return self._starts.get(request_id)
        if type(request_id) is not int or not 0 <= request_id < 2**63:
            raise ValueError("within an episode, request_id is a rising integer from 0")
        if (episode := self._episodes.get(episode_id)) is None:
            return None
        entry = episode.entries.get(request_id)
        if entry is None and request_id <= episode.forgotten:
            raise Refusal("conflict", f"request_id {request_id} is too old to be repeated")
        if entry is not None and entry.fingerprint != fingerprint:
            raise Refusal("conflict", f"request_id {request_id} was used for another request")
        return entry

    def add(self, episode_id: str | None, request_id: Any, entry: CachedReply) -> None:
        """Only for a call that the `External` took, so that refused ones cannot crowd it out."""
        if episode_id is None:
            self._starts[request_id] = entry
            return
        episode = self._episodes[episode_id] = self._episodes.pop(episode_id, _EpisodeReplies(None))
        episode.entries[request_id] = entry
        if len(episode.entries) > 2 * REPLIES_KEPT:
            answered = sorted(key for key, kept in episode.entries.items() if kept.reply.done())
            for key in answered[:-REPLIES_KEPT]:
                del episode.entries[key]
                episode.forgotten = max(episode.forgotten, key)
        self._trim()

    def started(self, request_id: str, episode_id: str | None) -> None:
        """A start is remembered as long as its episode. One that failed may be tried afresh."""
        if episode_id is None:
            del self._starts[request_id]
        else:
            self._episodes[episode_id] = _EpisodeReplies(request_id)
            self._trim()

    def _trim(self) -> None:
        if len(self._episodes) > self._most_episodes:
            over = [key for key in self._episodes if not self._is_live(key)]
            for key in over[:-_PAST_EPISODES_KEPT]:
                if (start_id := self._episodes.pop(key).start_id) is not None:
                    del self._starts[start_id]
