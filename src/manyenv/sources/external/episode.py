"""One episode: what its simulator has said, cut into the events that the learner reads."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from manyenv.core.agents import ByAgent
from manyenv.core.copies import own_copy
from manyenv.core.ledger import AgentLedger
from manyenv.sources.external.ticket import Ticket

MOST_AGENTS = 4096
MOST_INFO_KEYS = 256


@dataclass(slots=True)
class Event:
    """Some agents' observations, each with what was logged since that agent's one before."""

    observations: ByAgent
    rewards: ByAgent
    infos: ByAgent
    asks: bool = False  # The simulator waits for these agents' actions.
    logged: ByAgent = field(default_factory=dict)  # Or it chose these by itself.
    terminated: bool = False  # These flags are for each agent in the event.
    truncated: bool = False
    last: bool = False  # The episode is over.
    expired: bool = False
    repeated: tuple[Any, ...] = ()  # Agents with no new observation, shown their last again.


class Episode:
    """Only the exchange's lock guards it.

    Attributes:
        events: Those that the learner has yet to read.
        asking: For each agent whose simulator waits, the call that does.
        logging: Calls of `log_action` that wait for room among the events.
        owed: The agents that the learner has seen ask, and has not answered.
        question: The latest event that asks, of those that the learner has read.
        live: Whether the simulator may still call.
        seen: Whether the learner has read an event.
        heard: When the simulator last called, or was last answered.
    """

    def __init__(self, episode_id: str, now: float) -> None:
        self.id = episode_id
        self.events: deque[Event] = deque()
        self.asking: dict[Any, Ticket] = {}
        self.logging: list[Ticket] = []
        self.owed: set[Any] = set()
        self.question: Event | None = None
        self.live = True
        self.seen = False
        self.heard = now
        self._ledger = AgentLedger()
        self._infos: ByAgent = {}
        self._agents: set[Any] = set()

    def admit(self, agents: Any) -> None:
        """Refuse agents that cannot be observed now."""
        for agent in agents:
            if agent in self.asking:
                raise ValueError(
                    f"episode {self.id}, agent {agent!r:.80} is waiting for an action already"
                )
        self._enrol(agents)

    def _enrol(self, agents: Any) -> None:
        if self._agents.issuperset(agents):
            return
        everyone = self._agents.union(agents)
        if len(everyone) > MOST_AGENTS:
            raise ValueError(f"episode {self.id} cannot have more than {MOST_AGENTS} agents")
        self._agents = everyone

    def add_returns(self, rewards: ByAgent, infos: ByAgent) -> None:
        """It adds what was logged before to the dicts that it is given."""
        for agent in rewards:
            rewards[agent] += self._ledger.owed.get(agent, 0.0)
            if not math.isfinite(rewards[agent]):
                raise ValueError(f"episode {self.id}: a step's rewards must have a finite sum")
        for agent in infos:
            infos[agent] = self._infos.get(agent, {}) | infos[agent]
            if _has_too_many_keys(infos[agent]):
                raise ValueError(
                    f"episode {self.id}: an info is limited to {MOST_INFO_KEYS} keys, "
                    "with those of the dicts in it"
                )
        self._enrol([*rewards, *infos])
        self._infos.update(infos)
        self._ledger.owed.update(rewards)

    def observe(self, observations: ByAgent) -> Event:
        rewards, infos = {}, {}
        for agent, observation in observations.items():
            if (reward := self._ledger.observe(agent, own_copy(observation))) is not None:
                rewards[agent] = reward
            infos[agent] = self._infos.pop(agent, {})
        return Event(observations, rewards, infos)

    def finish(self, observations: ByAgent, truncated: bool, everyone: bool) -> Event:
        """End the agents that are observed, or else all of them."""
        alive, owed = self._ledger.alive, self._ledger.owed
        event = Event(observations, {}, {}, terminated=not truncated, truncated=truncated)
        if everyone:
            event.last = True
            event.repeated = tuple(agent for agent in alive if agent not in observations)
            observations.update({agent: alive[agent] for agent in event.repeated})
        for agent in observations | owed | self._infos if everyone else observations:
            if agent in alive or agent in owed:
                event.rewards[agent] = self._ledger.end(agent)
            event.infos[agent] = self._infos.pop(agent, {})
        return event

    def expire(self) -> Event:
        """Truncate. An observation that the learner has not read becomes its agent's last."""
        unread: ByAgent = {}
        for event in self.events:
            if event.asks:
                unread |= event.observations
                for agent, info in event.infos.items():
                    self._infos[agent] = info | self._infos.get(agent, {})
                    if agent in event.rewards:
                        self._ledger.credit(agent, event.rewards[agent])
                    else:
                        del self._ledger.alive[agent]
        self.events = deque(event for event in self.events if not event.asks)
        event = self.finish(unread, truncated=True, everyone=True)
        event.expired = True
        return event


def _has_too_many_keys(info: dict[Any, Any]) -> bool:
    """A pool gives each key a column for all its rows, at any depth."""
    room, left = MOST_INFO_KEYS, [info]
    while left:
        part = left.pop()
        room -= len(part)
        if room < 0:
            return True
        left += [value for value in part.values() if isinstance(value, dict)]
    return False
