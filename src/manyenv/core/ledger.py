"""One episode's account of its agents: who is alive, and what reward each is owed."""

from typing import Any, NamedTuple

from manyenv.core.agents import Agent, ByAgent

Flags = tuple[bool, bool]  # Terminated and truncated.
GOING_ON: Flags = False, False


class AgentResults(NamedTuple):
    """One env's reset or step. Each dict has only the agents that have such an entry."""

    observations: ByAgent  # New ones.
    rewards: dict[Agent, float]  # What this step alone gave.
    endings: dict[Agent, Flags]
    infos: ByAgent
    outcome: Flags = GOING_ON  # Of the whole episode.


def outcome_of(endings: dict[Agent, Flags]) -> Flags:
    """An episode's own flags, from those of the last agents to leave it."""
    if not endings:
        return False, True  # They left without a flag, so no state is known to be terminal.
    terminated = all(flags[0] for flags in endings.values())
    return terminated, any(flags[1] for flags in endings.values())


class AgentLedger:
    """Holds each reward back until it can go with one of its agent's observations.

    An agent's first observation carries no reward, unless the agent also ends there.

    Attributes:
        alive: The latest observation of each agent that has had one, and has not ended since.
        owed: The rewards that have not been handed over yet.
    """

    def __init__(self) -> None:
        self.alive: ByAgent = {}
        self.owed: ByAgent = {}

    def credit(self, agent: Agent, reward: Any) -> None:
        self.owed[agent] = self.owed[agent] + reward if agent in self.owed else reward

    def settle(self, agent: Agent) -> Any:
        """Hand over all that the agent is owed."""
        return self.owed.pop(agent, 0.0)

    def observe(self, agent: Agent, observation: Any) -> Any:
        """Returns the reward that goes with the observation, or None if it is the agent's first."""
        reward = self.settle(agent) if agent in self.alive else None
        self.alive[agent] = observation
        return reward

    def end(self, agent: Agent) -> Any:
        """Returns the agent's last reward."""
        self.alive.pop(agent, None)
        return self.settle(agent)
