"""What adapters may do with a `MultiPool`. They need not know how a record is laid out."""

from typing import Any, NamedTuple, cast

import numpy as np

from manyenv.core.agents import Agent, ByAgent
from manyenv.core.blanks import blank_of
from manyenv.multi.pool import MultiPool
from manyenv.multi.records import Records
from manyenv.multi.roster import ACTIVE, TERMINATED, TRUNCATED, info_key
from manyenv.pool.pool import engine_of


class AgentResults(NamedTuple):
    """One env's reset or step. Each dict has only the agents that have such an entry."""

    observations: ByAgent  # Of those that must act, or have just ended.
    rewards: dict[Agent, float]
    endings: dict[Agent, tuple[bool, bool]]  # Terminated and truncated.
    infos: ByAgent


class MultiHandle:
    """The agents' view of the ordinary pool underneath.

    Attributes:
        engine: That pool's. Its mode may be set, without dense finals.
        action_spaces: By agent, for one env.
    """

    def __init__(self, envs: MultiPool, user: str) -> None:
        self.engine = engine_of(envs._pool, user)
        self.action_spaces = envs.single_action_spaces
        self._envs, self._roster = envs, envs._roster
        self._agents_by_key = {info_key(agent): agent for agent in envs.possible_agents}

    def active(self) -> np.ndarray:
        """For each env and each agent, whether it must act next."""
        return self._envs._active()

    def blank_actions(self) -> dict[Agent, list[Any]]:
        """The leaves to send for each agent that is not to act, in the order of a row's leaves."""
        layouts = dict(zip(self._roster.agents, self._roster.actions, strict=True))
        return {
            agent: [
                leaf.space.sample() if leaf.has_own_batches else blank_of(leaf)
                for leaf in layouts[agent].leaves
            ]
            for agent in cast(ByAgent, self.engine.description.action.tree)
        }

    def read_row(self, observation: Any, info: dict[Any, Any]) -> AgentResults:
        """What one row of the ordinary pool's results says of the agents."""
        roster = self._roster
        records = Records.of_one(roster, observation)
        marks, paid = records.fields["marks"][0].tolist(), records.fields["rewards"][0].tolist()
        infos = {self._agents_by_key.get(key, key): own for key, own in info.items()}
        results = AgentResults({}, {}, {}, infos)
        for number, agent in enumerate(roster.agents):
            flags = marks[TERMINATED][number], marks[TRUNCATED][number]
            if marks[ACTIVE][number] or any(flags):
                results.observations[agent] = records.one(roster.observations[number], 0)
            if paid[number]:
                results.rewards[agent] = paid[number]
            if any(flags):
                results.endings[agent] = flags
                if roster.statistics:
                    totals = {name: records.fields[name][0, number] for name in "rlt"}
                    infos[agent] = {**infos.get(agent, {}), "episode": totals}
        return results
