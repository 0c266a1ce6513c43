"""An `External` behind the poll interface. Each episode is one env, under the episode's id."""

import math
import threading
import weakref
from collections.abc import Mapping
from time import monotonic
from typing import Any

from manyenv.adapters.poll.readers import ByEnv, Polled
from manyenv.core.agents import ALL
from manyenv.core.closing import Closing
from manyenv.core.guard import Guard, guarded
from manyenv.core.values import SpaceMismatch
from manyenv.sources.external.episode import Episode, Event
from manyenv.sources.external.external import External, calls_of, read_seconds


class ExternalPoll(Closing):
    """Build one with `manyenv.to_poll`. Closing it closes the `External`."""

    def __init__(self, external: External) -> None:
        self._agents = calls_of(external).agents
        self._exchange = exchange = calls_of(external).exchange
        with exchange.lock:
            exchange.attach("to_poll()", on_policy=False)
        self._shut_down = weakref.finalize(self, exchange.close)
        self._guards = threading.local()
        self._in_process = Guard()
        self._in_process.fork_obstacle = "its simulators call the parent process"

    @property
    def _guard(self) -> Guard:
        """The exchange's lock makes threads take turns, but would let a signal handler in."""
        self._in_process.require_usable("polling")
        if not hasattr(self._guards, "own"):
            self._guards.own = Guard()
        return self._guards.own

    @guarded
    def poll(self, timeout: float | None = None) -> Polled:
        """The next event of each episode that has one. After `timeout` seconds, six empty dicts."""
        seconds = timeout if timeout in (0, math.inf) else read_seconds("timeout", timeout)
        deadline = math.inf if seconds is None else monotonic() + seconds
        exchange = self._exchange
        with exchange.lock:
            while True:
                exchange.require_open()
                exchange.sweep()
                if exchange.ready or monotonic() >= deadline:
                    break
                exchange.wait(1, deadline)
            events = {episode.id: exchange.take(episode) for episode in list(exchange.ready)}
        return _by_env(events)

    @guarded
    def send_actions(self, actions: Mapping[Any, Mapping[Any, Any]]) -> None:
        """Take `{env_id: {agent_id: action}}` for agents that wait. If one is refused, all are."""
        if not isinstance(actions, Mapping):
            raise ValueError(f"actions must be {{env_id: {{agent_id: action}}}}: {actions!r:.80}")
        exchange = self._exchange
        with exchange.lock:
            exchange.require_open()
            answers = []
            for env_id, own in actions.items():
                if not isinstance(own, Mapping):
                    raise ValueError(f"env {env_id} needs a dict by agent, got {own!r:.80}")
                answers += [self._checked(env_id, agent, action) for agent, action in own.items()]
            for answer in answers:
                exchange.answer(*answer)

    def try_reset(self, env_id: Any = None) -> tuple[ByEnv, ByEnv]:
        """No observations and no infos: only a simulator starts an episode, under a new id."""
        return {}, {}

    def try_render(self, env_id: Any = None) -> None:
        """None: there is no env here to draw."""

    def get_sub_environments(self) -> list[Any]:
        """An empty list: the envs are the simulators' own."""
        return []

    def close(self) -> None:
        """Close the `External`. It is safe to call twice."""
        self._shut_down()

    def _checked(self, env_id: Any, agent: Any, action: Any) -> tuple[Episode, Any, Any]:
        episode = self._exchange.episodes.get(env_id)
        try:
            if episode is None:
                raise SpaceMismatch("that env has finished, or never began")
            if agent not in episode.owed:
                raise SpaceMismatch("that agent is not waiting for an action")
            return episode, agent, self._agents.read_action(agent)(action)
        except SpaceMismatch as mismatch:
            raise ValueError(f"env {env_id}, agent {agent!r}: {mismatch}") from None


def _by_env(events: dict[str, Event]) -> Polled:
    polled: Polled = ({}, {}, {}, {}, {}, {})
    observations, rewards, terminateds, truncateds, infos, logged = polled
    for env_id, event in events.items():
        observations[env_id], rewards[env_id] = event.observations, event.rewards
        infos[env_id], logged[env_id] = event.infos, event.logged
        for flags, flag in ((terminateds, event.terminated), (truncateds, event.truncated)):
            flags[env_id] = dict.fromkeys(event.infos, flag)
            flags[env_id][ALL] = flag and event.last
        if event.expired:
            for info in event.infos.values():
                info["expired"] = True
        if event.truncated:
            for agent in event.repeated:
                event.infos[agent]["valid"] = False
    return polled
