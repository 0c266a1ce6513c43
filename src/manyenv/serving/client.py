"""`manyenv.Client`."""

import functools
import json
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from manyenv.core.agents import ONLY_AGENT
from manyenv.core.closing import Closing
from manyenv.serving import wire
from manyenv.serving.space_json import rebuild
from manyenv.serving.transport import Transport
from manyenv.sources.external.agents import Agents
from manyenv.sources.external.errors import Expired
from manyenv.sources.external.external import read_seconds

_REMEMBERED = 1024
_MOST_IDS_TRIED = 100


class _ServerSettings(NamedTuple):
    agents: Agents
    max_body_bytes: int


class Client(Closing):
    """The calls of an `External` that `manyenv.serve` serves, with the same results and errors.

    Any number of threads may share one. A request whose connection fails is sent again, and is
    counted once.

    Args:
        url: The server's `url`.
        token: The server's token, if it has one.
        timeout: The most seconds that a call takes in all. It then raises `TimeoutError`.
        retry_for: How many seconds to try a server that is out of reach, before `ConnectionError`.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        timeout: float | None = 600.0,
        retry_for: float | None = 10.0,
    ) -> None:
        self.url = url
        self._transport = Transport(
            url,
            wire.read_token(token),
            read_seconds("timeout", timeout) or math.inf,
            read_seconds("retry_for", retry_for) or math.inf,
        )
        self._lock = threading.Lock()
        self._last_id = 0
        self._given_up: deque[str] = deque(maxlen=_REMEMBERED)

    def start_episode(self) -> str:
        """As `External.start_episode`."""
        reply = self._send("start_episode", request_id=secrets.token_hex(16))
        return self._read(reply)["episode_id"]

    def get_action(self, episode_id: str, observation: Any) -> Any:
        """As `External.get_action`."""
        action = self._in_episode("get_action", episode_id, observation=observation)["action"]
        agents = self._settings.agents
        if not agents.multi:
            return agents.read_action(ONLY_AGENT)(action)
        return {agent: agents.read_action(agent)(own) for agent, own in action.items()}

    def log_action(self, episode_id: str, observation: Any, action: Any) -> None:
        """As `External.log_action`."""
        self._in_episode("log_action", episode_id, observation=observation, action=action)

    def log_returns(self, episode_id: str, reward: Any, info: Any = None) -> None:
        """As `External.log_returns`."""
        self._in_episode("log_returns", episode_id, reward=reward, info=info)

    def end_agents(self, episode_id: str, observation: Any, truncated: bool = False) -> None:
        """As `External.end_agents`."""
        self._in_episode("end_agents", episode_id, observation=observation, truncated=truncated)

    def end_episode(self, episode_id: str, observation: Any, truncated: bool = False) -> None:
        """As `External.end_episode`."""
        self._in_episode("end_episode", episode_id, observation=observation, truncated=truncated)

    def close(self) -> None:
        """Drop the connections that are kept for reuse."""
        self._transport.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    @functools.cached_property
    def _settings(self) -> _ServerSettings:
        settings = self._read(self._transport.request("spaces", None))
        spaces = rebuild(settings["observation_space"]), rebuild(settings["action_space"])
        return _ServerSettings(Agents(*spaces, settings["multi_agent"]), settings["max_body_bytes"])

    def _in_episode(self, name: str, episode_id: str, **fields: Any) -> dict[str, Any]:
        if self._settings.agents.multi:
            for value in fields.values():
                for agent in value if isinstance(value, Mapping) else ():
                    if not isinstance(agent, str):
                        raise ValueError(f"over HTTP an agent id is a string, got {agent!r:.80}")
        fields = wire.with_named_graphs(fields)
        # Other threads of the episode may overtake a request until its id is too old to be taken.
        for _ in range(_MOST_IDS_TRIED):
            request_id = self._next_id(episode_id)
            reply = self._send(name, episode_id=episode_id, request_id=request_id, **fields)
            if reply[0] != wire.CONFLICT:
                break
        return self._read(reply)

    def _next_id(self, episode_id: str) -> int:
        with self._lock:
            if episode_id in self._given_up:
                raise Expired(f"episode {episode_id} had a call without an answer. Start another")
            # From the clock, so that another client can take over an episode and still rise.
            self._last_id = max(self._last_id + 1, time.time_ns())
            return self._last_id

    def _send(self, name: str, **fields: Any) -> wire.Reply:
        body, limit = wire.encode(fields), self._settings.max_body_bytes
        if len(body) > limit:
            raise ValueError(f"the body has {len(body)} bytes, over the server's limit of {limit}")
        try:
            return self._transport.request(name, body)
        except BaseException:
            # The call may have counted. Going on would credit an action that was never taken.
            if "episode_id" in fields:
                with self._lock:
                    self._given_up.append(fields["episode_id"])
            raise

    def _read(self, reply: wire.Reply) -> dict[str, Any]:
        status, body = reply
        try:
            answer = json.loads(body)
            if status == 200 and isinstance(answer, dict):
                return answer
            error = wire.ERRORS[answer["error"]][1](answer["message"])
        except (ValueError, LookupError, TypeError):
            error = ConnectionError(f"{self.url} is no manyenv server: {status} {body[:80]!r}")
        raise error
