"""One episode's account of its agents: who is alive, and what each has yet to be told."""

from typing import Any

from manyenv.adapters.poll.turn import Turn
from manyenv.core.agents import ALL, Agent, ByAgent
from manyenv.core.copies import own_copy

Flags = tuple[bool, bool]
_GOING_ON = False, False


class Ledger:
    """A reward waits for an observation to go with: not an agent's first, unless it is its last.

    Attributes:
        alive: The latest observation of each agent that has had one, and has not ended since.
        ended: The agents that have ended, and have not come back.
    """

    def __init__(self) -> None:
        self.alive: ByAgent = {}
        self.ended: set[Agent] = set()
        self._owed: dict[Agent, float] = {}

    def enter(
        self,
        observations: ByAgent,
        rewards: dict[Agent, float],
        endings: dict[Agent, Flags],
        infos: ByAgent,
        outcome: Flags = _GOING_ON,
    ) -> Turn:
        """Record one reset or step.

        Args:
            observations: Of the agents that have a new one.
            rewards: What this step alone gave.
            endings: Terminated and truncated, of the agents for which either is true.
            infos: Passed on.
            outcome: Terminated and truncated, of the whole episode.
        """
        alive, owed, over = self.alive, self._owed, any(outcome)
        for agent, reward in rewards.items():
            owed[agent] = owed[agent] + reward if agent in owed else reward
        shown = dict(observations)
        for agent in alive if over else endings:
            if agent not in shown and agent in alive:
                shown[agent] = alive[agent]
        paid, terminateds, truncateds, waiting = {}, {}, {}, []
        for agent, observation in shown.items():
            flags = terminateds[agent], truncateds[agent] = endings.get(agent, outcome)
            if agent in alive or any(flags):
                paid[agent] = owed.pop(agent, 0.0)
            if any(flags):
                alive.pop(agent, None)
                self.ended.add(agent)
                continue
            # A copy, as the caller may change the one it gets.
            alive[agent] = own_copy(observation)
            self.ended.discard(agent)
            waiting.append(agent)
        # No observation is coming for these.
        for agent in [agent for agent in owed if over or agent in self.ended]:
            if reward := owed.pop(agent):
                paid[agent] = reward
        terminateds[ALL], truncateds[ALL] = outcome
        told: dict[Any, Any] = {agent: {} for agent in shown} | infos
        for agent in shown.keys() - observations.keys():
            if not terminateds[agent] and isinstance(told[agent], dict):
                # A learner would take the value of this old observation for that of the end.
                told[agent] = told[agent] | {"valid": False}
        return Turn(shown, paid, terminateds, truncateds, told, None if over else tuple(waiting))

    def cut(self) -> Turn:
        """End an episode that was lost to a fault."""
        infos = {agent: {"restarted": True} for agent in self.alive}
        return self.enter({}, {}, {}, infos, (False, True))


def outcome_of(endings: dict[Agent, Flags]) -> Flags:
    """An episode's own flags, from those of the last agents to leave it."""
    if not endings:
        return False, True  # They left without a flag, so nothing says that their future is void.
    terminated = all(flags[0] for flags in endings.values())
    return terminated, any(flags[1] for flags in endings.values())
