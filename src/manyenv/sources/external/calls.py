"""A simulator's calls up to the point where they would wait, for threads and the server alike."""

from typing import Any

import numpy as np

from manyenv.core.agents import ONLY_AGENT
from manyenv.core.errors import Unsupported
from manyenv.sources.external.agents import Agents
from manyenv.sources.external.exchange import Exchange
from manyenv.sources.external.ticket import Ticket


class Calls:
    """Each call raises, having changed nothing, or else settles its ticket now or later."""

    def __init__(self, agents: Agents, exchange: Exchange, timeout: float | None) -> None:
        self.agents = agents
        self.exchange = exchange
        self.timeout = timeout

    def start_episode(self, ticket: Ticket) -> None:
        self.exchange.start(ticket)

    def get_action(self, ticket: Ticket, episode_id: Any, observation: Any) -> None:
        self.exchange.ask(ticket, episode_id, self.agents.observations(episode_id, observation))

    def log_action(self, ticket: Ticket, episode_id: Any, observation: Any, action: Any) -> None:
        observations = self.agents.observations(episode_id, observation)
        actions = self.agents.actions(episode_id, action, observations)
        self.exchange.log(ticket, episode_id, observations, actions)

    def log_returns(self, ticket: Ticket, episode_id: Any, reward: Any, info: Any = None) -> None:
        rewards = self.agents.rewards(episode_id, reward)
        self.exchange.add_returns(episode_id, rewards, self.agents.infos(episode_id, info))
        ticket.settle()

    def end_agents(
        self, ticket: Ticket, episode_id: Any, observation: Any, truncated: Any = False
    ) -> None:
        if not self.agents.multi:
            raise Unsupported("end_agents() needs multi_agent=True. Call end_episode()")
        observations = self.agents.observations(episode_id, observation)
        self.exchange.end_agents(ticket, episode_id, observations, _flag(truncated))

    def end_episode(
        self, ticket: Ticket, episode_id: Any, observation: Any, truncated: Any = False
    ) -> None:
        observations = self.agents.observations(episode_id, observation, may_be_empty=True)
        self.exchange.end(episode_id, observations, _flag(truncated))
        ticket.settle()

    def action_of(self, by_agent: Any) -> Any:
        """The result of `get_action`, from its ticket's."""
        return by_agent if self.agents.multi else by_agent[ONLY_AGENT]

    def time_out(self, ticket: Ticket) -> None:
        wait = f"timeout={self.timeout:g} s"
        if ticket.episode is None:
            message = f"no episode could start in {wait}: the learner has not read those that ended"
        else:
            fault = "sent no action" if ticket.missing else "read nothing"
            message = f"the learner {fault} in {wait}, so episode {ticket.episode.id} is truncated"
        self.exchange.withdraw(ticket, TimeoutError(message))


def _flag(truncated: Any) -> bool:
    if not isinstance(truncated, int | np.bool_ | np.integer) or truncated not in (0, 1):
        raise ValueError(f"truncated must be true or false, got {truncated!r:.80}")
    return bool(truncated)
