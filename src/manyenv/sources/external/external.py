"""`manyenv.External`."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

from manyenv.core.argument_checks import positive, seconds_or_none
from manyenv.core.closing import Closing
from manyenv.sources.external import errors
from manyenv.sources.external.agents import Agents, Spaces
from manyenv.sources.external.calls import Calls
from manyenv.sources.external.exchange import Exchange
from manyenv.sources.external.ticket import Ticket


class External(Closing):
    """For simulators that own their loop: they call this, from any number of threads.

    One learner reads it, through `manyenv.make(external, n, timeout=...)` or `manyenv.to_poll`.
    A call that raises `ValueError` has changed nothing. The others that it may raise are
    `External.Closed`, once the learner has gone; `External.Expired`, for an episode that missed a
    deadline; and `External.Full`, at `max_episodes`.

    Args:
        observation_space: The space of every agent, or a plain dict with one for each.
        action_space: Likewise.
        multi_agent: Observations, actions, rewards and infos are dicts by agent id. A dict of
            spaces implies it.
        max_episodes: The most episodes at once, with those whose end the learner has yet to read.
        max_queued: The most logged steps of an episode that wait for the learner. Beyond that,
            `log_action` waits.
        timeout: How many seconds a call waits for the learner. It then raises `TimeoutError`, and
            its episode is truncated.
        idle_timeout: An episode whose simulator makes no call for this long expires as truncated.
    """

    Closed = errors.Closed
    Expired = errors.Expired
    Full = errors.Full

    def __init__(
        self,
        observation_space: Spaces,
        action_space: Spaces,
        *,
        multi_agent: bool = False,
        max_episodes: int = 1024,
        max_queued: int = 64,
        timeout: float | None = 300.0,
        idle_timeout: float | None = 60.0,
    ) -> None:
        agents = Agents(observation_space, action_space, bool(multi_agent))
        exchange = Exchange(
            positive("max_episodes", max_episodes),
            positive("max_queued", max_queued),
            read_seconds("idle_timeout", idle_timeout),
        )
        self.observation_space = observation_space
        self.action_space = action_space
        self.multi_agent = agents.multi
        self._calls = Calls(agents, exchange, read_seconds("timeout", timeout))

    def start_episode(self) -> str:
        """Returns the id that the other calls take. Raises `External.Full` at `max_episodes`."""
        return self._run(self._calls.start_episode)

    def get_action(self, episode_id: str, observation: Any) -> Any:
        """Give the episode's next observation, and wait for the learner's action."""
        return self._calls.action_of(self._run(self._calls.get_action, episode_id, observation))

    def log_action(self, episode_id: str, observation: Any, action: Any) -> None:
        """Record an action that the simulator chose by itself. Only `to_poll` can take it."""
        self._run(self._calls.log_action, episode_id, observation, action)

    def log_returns(self, episode_id: str, reward: Any, info: Any = None) -> None:
        """Add `reward` to that of the latest action. `info` dicts merge, and the later key wins."""
        self._calls.log_returns(Ticket(_nothing), episode_id, reward, info)

    def end_agents(self, episode_id: str, observation: Any, truncated: bool = False) -> None:
        """Give some agents their last observation while the episode goes on. They may return.

        They have terminated, unless `truncated`. It needs `multi_agent`.
        """
        self._run(self._calls.end_agents, episode_id, observation, truncated)

    def end_episode(self, episode_id: str, observation: Any, truncated: bool = False) -> None:
        """Give the last observation. The episode has terminated, unless it is `truncated`."""
        self._calls.end_episode(Ticket(_nothing), episode_id, observation, truncated)

    def close(self) -> None:
        """Every call, waiting or to come, raises `External.Closed`. The learner's close does it."""
        self._calls.exchange.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an External cannot be copied or leave its process. Simulators elsewhere reach it "
            "through manyenv.serve and manyenv.Client"
        )

    def _run(self, call: Callable[..., None], *arguments: Any) -> Any:
        done = threading.Lock()
        done.acquire()
        calls, ticket = self._calls, Ticket(done.release)
        call(ticket, *arguments)
        try:
            if not done.acquire(timeout=calls.timeout or -1):
                calls.time_out(ticket)
        except BaseException as interrupt:
            calls.exchange.withdraw(ticket, interrupt)
            raise
        return ticket.result()


def calls_of(external: External) -> Calls:
    """What the learner's side and the server work with, which is no part of its public face."""
    return external._calls  # noqa: SLF001


def read_seconds(name: str, value: Any) -> float | None:
    """A time that a lock can wait for."""
    return seconds_or_none(name, value, threading.TIMEOUT_MAX)


def _nothing() -> None:
    """Wakes a call that never waits."""
