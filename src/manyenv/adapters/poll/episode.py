"""Turns the results of one multi-agent episode into what `poll` returns."""

from typing import Any

from manyenv.adapters.poll.readers import PolledEnv
from manyenv.core.agents import ALL, Agent
from manyenv.core.copies import own_copy
from manyenv.core.ledger import AgentLedger, AgentResults


class PolledEpisode:
    """Each reward is held back until its agent has an observation to go with it.

    Attributes:
        ended: The agents that have ended, and have not come back.
    """

    def __init__(self) -> None:
        self.ledger = AgentLedger()
        self.ended: set[Agent] = set()

    def enter(self, results: AgentResults) -> PolledEnv:
        observations, rewards, endings, infos, outcome = results
        ledger, alive, over = self.ledger, self.ledger.alive, any(outcome)
        for agent, reward in rewards.items():
            ledger.credit(agent, reward)
        shown = dict(observations)
        for agent in alive if over else endings:
            if agent not in shown and agent in alive:
                shown[agent] = alive[agent]
        paid, terminateds, truncateds, waiting = {}, {}, {}, []
        for agent, observation in shown.items():
            flags = terminateds[agent], truncateds[agent] = endings.get(agent, outcome)
            if flags[0] or flags[1]:
                paid[agent] = ledger.end(agent)
                self.ended.add(agent)
                continue
            # A copy, as the caller may change the one it gets.
            if (due := ledger.observe(agent, own_copy(observation))) is not None:
                paid[agent] = due
            self.ended.discard(agent)
            waiting.append(agent)
        # No observation is coming for these.
        for agent in list(ledger.owed):
            if (over or agent in self.ended) and (due := ledger.settle(agent)):
                paid[agent] = due
        terminateds[ALL], truncateds[ALL] = outcome
        told: dict[Any, Any] = {agent: {} for agent in shown} | infos
        for agent in list(shown)[len(observations) :]:
            if not terminateds[agent] and isinstance(told[agent], dict):
                # A learner would take the value of this old observation for that of the end.
                told[agent] = told[agent] | {"valid": False}
        return PolledEnv(
            shown, paid, terminateds, truncateds, told, None if over else tuple(waiting)
        )

    def truncate(self) -> PolledEnv:
        """End an episode that was lost to a fault."""
        infos = {agent: {"restarted": True} for agent in self.ledger.alive}
        return self.enter(AgentResults({}, {}, {}, infos, (False, True)))
