"""`episode_stats`: the return, length and time of each agent's stay in an env."""

from typing import Any

import numpy as np

from manyenv.core.batching import Info
from manyenv.core.buffers import Buffers
from manyenv.core.device import NUMPY_OPS
from manyenv.pool.stages.stage import StepOutcome
from manyenv.pool.stages.statistics import EpisodeStatistics


class AgentStatistics(EpisodeStatistics):
    """Its totals have a column for each agent."""

    def __init__(self, buffers: Buffers) -> None:
        super().__init__(buffers, NUMPY_OPS)
        assert buffers.agents is not None
        self._agents = buffers.agents

    def after_step(self, outcome: StepOutcome, info: Info) -> None:
        agents, index = self._agents, ... if outcome.rows is None else outcome.rows
        ended = agents.terminated[index] | agents.truncated[index]
        if outcome.abandoned is not None:
            # Part of an episode would only spoil a mean.
            ended &= ~outcome.abandoned[:, None]
        episode = self.add(outcome.rows, self._rewards[index], agents.valid[index], ended)
        if episode:
            by_agent = agents.layout.by_agent
            totals = {name: by_agent(table) for name, table in episode.items()}
            info["episode"] = {a: {k: totals[k][a] for k in totals} for a in agents.layout.ids}
            info["_episode"] = by_agent(ended)
        self._close_episodes(outcome.rows, outcome.ended)
        # An agent's clock starts when it joins.
        absent = ~agents.alive[index]
        if np.count_nonzero(absent):
            self._start_times[index] = np.where(absent, self._now(), self._start_times[index])

    def add_steps(self, rewards: Any, valid: Any, ended: Any, over: Any) -> None:
        """`over` marks the steps and rows in which a whole env's episode ended."""
        for *step, step_over in zip(rewards, valid, ended, over, strict=True):
            self.add(None, *step)
            self._close_episodes(None, step_over)

    def _close_episodes(self, rows: np.ndarray | None, over: Any) -> None:
        """Clear the totals: a reward to an agent that had ended must not go to its next episode."""
        if np.count_nonzero(over):
            self.before_reset(over if rows is None else rows[over])
