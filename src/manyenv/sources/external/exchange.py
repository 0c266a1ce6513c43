"""Where simulators and one learner meet. No call of a simulator blocks here: it leaves a ticket.

There is no thread to watch the clock. Whoever calls or waits expires the episodes that are due.
"""

import math
import secrets
import threading
from collections import OrderedDict
from time import monotonic
from typing import Any

from manyenv.core.agents import ByAgent
from manyenv.core.errors import Unsupported
from manyenv.sources.external.episode import Episode, Event
from manyenv.sources.external.errors import Closed, Expired, Full
from manyenv.sources.external.ticket import Ticket

# For how many past episodes a late call is told why it is refused.
_REMEMBERED = 4096
NO_LOGGING = (
    "a pool from manyenv.make chooses every action itself, so it cannot take log_action(). "
    "Read off-policy data through manyenv.to_poll(external)"
)


class Exchange:
    """The learner holds `lock` around its calls; those of simulators take it themselves.

    Attributes:
        episodes: Those that are live, or whose end the learner has yet to read.
        ready: Those with news for the learner, oldest first.
        unseen: Those with events of which the learner has read none, oldest first.
    """

    def __init__(self, max_episodes: int, max_queued: int, idle_timeout: float | None) -> None:
        self.max_episodes = max_episodes
        self.idle_timeout = idle_timeout
        # Reentrant, because the garbage collector may close a learner on any thread at any time.
        self.lock = threading.RLock()
        self.episodes: dict[str, Episode] = {}
        self.ready: dict[Episode, None] = {}
        self.unseen: dict[Episode, None] = {}
        self.closed = False
        self._max_queued = max_queued
        self._idle = math.inf if idle_timeout is None else idle_timeout
        self._news = threading.Condition(self.lock)
        self._wanted = 0  # How many ready episodes are worth waking the learner for.
        self._live = 0
        self._starting: dict[Ticket, None] = {}
        self._past: OrderedDict[str, str | None] = OrderedDict()  # Why it expired, if it did.
        self._next_sweep = monotonic() + self._idle
        self._learner: str | None = None
        self._on_policy = False

    # The simulators' side.

    def start(self, ticket: Ticket) -> None:
        with self.lock:
            self.require_open()
            self.sweep()
            if self._live + len(self._starting) >= self.max_episodes:
                raise Full(
                    f"{self.max_episodes} episodes are under way, which is max_episodes. "
                    "End one, or raise the limit"
                )
            self._starting[ticket] = None
            self._admit()

    def ask(self, ticket: Ticket, episode_id: Any, observations: ByAgent) -> None:
        with self.lock:
            episode = ticket.episode = self._find(episode_id)
            episode.admit(observations)
            ticket.value, ticket.missing = dict.fromkeys(observations), len(observations)
            for agent in observations:
                episode.asking[agent] = ticket
            event = episode.observe(observations)
            event.asks = True
            self._post(episode, event)

    def log(self, ticket: Ticket, episode_id: Any, observations: ByAgent, actions: ByAgent) -> None:
        with self.lock:
            episode = ticket.episode = self._find(episode_id)
            if self._on_policy:
                raise Unsupported(NO_LOGGING)
            self._require_room(episode)
            episode.admit(observations)
            event = episode.observe(observations)
            event.logged = actions
            self._post_and_hold(ticket, episode, event)

    def add_returns(self, episode_id: Any, rewards: ByAgent, infos: ByAgent) -> None:
        with self.lock:
            self._find(episode_id).add_returns(rewards, infos)

    def end_agents(
        self, ticket: Ticket, episode_id: Any, observations: ByAgent, truncated: bool
    ) -> None:
        with self.lock:
            episode = ticket.episode = self._find(episode_id)
            self._require_room(episode)
            episode.admit(observations)
            self._post_and_hold(ticket, episode, episode.finish(observations, truncated, False))

    def end(self, episode_id: Any, observations: ByAgent, truncated: bool) -> None:
        with self.lock:
            episode = self._find(episode_id)
            episode.admit([*episode.asking, *observations])
            self._retire(episode, None)
            if self._on_policy and not (episode.seen or episode.events):
                self._forget(episode)  # It has no step to give a row.
            else:
                self._post(episode, episode.finish(observations, truncated, True))

    def withdraw(self, ticket: Ticket, error: BaseException) -> None:
        """Stop waiting, unless the answer has just come. The call's episode is truncated."""
        with self.lock:
            if not ticket.done:
                ticket.settle(error)
                self._starting.pop(ticket, None)
                self.spoil(ticket, f"a call gave up waiting ({error!r})")

    def spoil(self, ticket: Ticket, reason: str) -> None:
        """The simulator will not get its action, so the episode must not go on as if it had."""
        with self.lock:
            if ticket.episode is not None and ticket.episode.live and not self.closed:
                self.expire(ticket.episode, reason)

    def is_live(self, episode_id: str) -> bool:
        episode = self.episodes.get(episode_id)
        return episode is not None and episode.live

    # The learner's side.

    def attach(self, learner: str, on_policy: bool) -> None:
        self.require_open()
        if self._learner is not None:
            raise RuntimeError(f"this External has a learner already, from {self._learner}")
        if on_policy and any(event.logged for e in self.episodes.values() for event in e.events):
            raise Unsupported(f"a simulator has called log_action() already, and {NO_LOGGING}")
        self._learner, self._on_policy = learner, on_policy

    def wait(self, count: int, deadline: float) -> None:
        """Until `count` episodes are ready, one ends, or a deadline comes. It may return early."""
        self._wanted = count
        try:
            seconds = min(deadline, self._next_sweep) - monotonic()
            self._news.wait(min(max(seconds, 0), threading.TIMEOUT_MAX))
        finally:
            self._wanted = 0

    def take(self, episode: Episode) -> Event:
        event = episode.events.popleft()
        if not episode.seen:
            episode.seen = True
            del self.unseen[episode]
        if event.asks:
            episode.question = event
            episode.owed.update(event.observations)
        if event.last:
            self._forget(episode)
        elif not episode.events:
            self.ready.pop(episode, None)
        if episode.logging and len(episode.events) < self._max_queued:
            episode.heard = monotonic()
            while episode.logging:
                episode.logging.pop().settle()
        return event

    def answer(self, episode: Episode, agent: Any, action: Any) -> None:
        """If the simulator has given up meanwhile, the episode's last event will say so."""
        episode.owed.remove(agent)
        if ticket := episode.asking.pop(agent, None):
            ticket.value[agent] = action
            ticket.missing -= 1
            if not ticket.missing:
                episode.heard = monotonic()
                ticket.settle()

    def sweep(self) -> None:
        now = monotonic()
        if now < self._next_sweep:
            return
        self._next_sweep = now + self._idle
        for episode in list(self.episodes.values()):
            if episode.live and not self._expire_if_idle(episode, now) and _is_idle(episode):
                self._next_sweep = min(self._next_sweep, episode.heard + self._idle)

    def expire(self, episode: Episode, reason: str) -> None:
        for ticket in [*episode.asking.values(), *episode.logging]:
            ticket.settle(_expired(episode.id, reason))
        self._retire(episode, reason)
        event = episode.expire()
        if episode.seen or episode.events:
            self._post(episode, event)
        else:
            self._forget(episode)

    def require_open(self) -> None:
        if self.closed:
            raise _closed()

    def close(self) -> None:
        with self.lock:
            self.closed = True
            tickets = list(self._starting)
            for episode in self.episodes.values():
                tickets += [*episode.asking.values(), *episode.logging]
            for ticket in tickets:
                ticket.settle(_closed())
            for held in (self._starting, self.episodes, self.ready, self.unseen):
                held.clear()
            self._news.notify_all()

    def _find(self, episode_id: Any) -> Episode:
        self.require_open()
        if not isinstance(episode_id, str):
            raise ValueError(f"an episode id is what start_episode() gave, got {episode_id!r:.80}")
        episode, now = self.episodes.get(episode_id), monotonic()
        if episode is not None and episode.live and not self._expire_if_idle(episode, now):
            episode.heard = now
            return episode
        if reason := self._past.get(episode_id):
            raise _expired(episode_id, reason)
        if episode_id in self._past:
            raise ValueError(f"episode {episode_id} has ended")
        raise ValueError(f"there is no episode {episode_id!r:.80}, or it is long over")

    def _admit(self) -> None:
        while self._starting and len(self.episodes) < self.max_episodes:
            ticket = next(iter(self._starting))
            del self._starting[ticket]
            # Unguessable, so that no client can speak for another's episode.
            ticket.value = secrets.token_hex(12)
            self.episodes[ticket.value] = Episode(ticket.value, monotonic())
            self._live += 1
            ticket.settle()

    def _require_room(self, episode: Episode) -> None:
        """Each thread of an episode may go one over its queue, but not without end."""
        if len(episode.logging) >= self._max_queued:
            raise Full(f"episode {episode.id} has {self._max_queued} calls waiting to log")

    def _post(self, episode: Episode, event: Event) -> None:
        episode.events.append(event)
        self.ready[episode] = None
        if not episode.seen:
            self.unseen[episode] = None
        if self._wanted and (event.last or len(self.ready) >= self._wanted):
            self._wanted = 0
            self._news.notify_all()

    def _post_and_hold(self, ticket: Ticket, episode: Episode, event: Event) -> None:
        self._post(episode, event)
        if len(episode.events) <= self._max_queued:
            ticket.settle()
        else:
            episode.logging.append(ticket)

    def _expire_if_idle(self, episode: Episode, now: float) -> bool:
        if now < episode.heard + self._idle or not _is_idle(episode):
            return False
        self.expire(episode, f"its simulator was silent for idle_timeout={self._idle:g} s")
        return True

    def _retire(self, episode: Episode, reason: str | None) -> None:
        episode.live = False
        episode.asking.clear()
        while episode.logging:
            episode.logging.pop().settle()
        self._live -= 1
        self._past[episode.id] = reason
        if len(self._past) > _REMEMBERED:
            self._past.popitem(last=False)

    def _forget(self, episode: Episode) -> None:
        self.episodes.pop(episode.id, None)
        self.ready.pop(episode, None)
        self.unseen.pop(episode, None)
        self._admit()


def _is_idle(episode: Episode) -> bool:
    """Time spent waiting for the learner is not held against a simulator."""
    return not (episode.asking or episode.logging)


def _expired(episode_id: str, reason: str) -> Expired:
    return Expired(f"episode {episode_id} has expired: {reason}. Start another")


def _closed() -> Closed:
    return Closed("the learner has closed")
