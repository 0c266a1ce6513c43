"""A multi-agent pool's row, as an env with all its agents."""

from typing import Any

import numpy as np

from manyenv.adapters.poll.actions import ActionCheck
from manyenv.adapters.poll.batches import split_batch
from manyenv.adapters.poll.episode import PolledEpisode
from manyenv.adapters.poll.readers import PolledEnv, RowResult
from manyenv.core.agents import ALL, Agent, ByAgent, info_key
from manyenv.core.blanks import blank_of
from manyenv.core.ledger import AgentResults, outcome_of
from manyenv.pool.engine import Engine


class MultiAgentReader:
    def __init__(self, engine: Engine) -> None:
        assert engine.description.agents is not None
        self._agents = agents = engine.description.agents
        if ALL in agents.numbers:
            raise ValueError(f"to_poll() keeps the id {ALL!r} for the whole env; an agent has it")
        engine.require("first_ready", "to_poll()")
        layouts = dict(zip(agents.ids, agents.actions, strict=True))
        self._checks = {agent: ActionCheck(layout.space) for agent, layout in layouts.items()}
        self._blanks = {agent: list(map(blank_of, own.leaves)) for agent, own in layouts.items()}
        self._by_key = {info_key(agent): agent for agent in agents.ids}
        self._episodes: dict[int, PolledEpisode] = {}

    def split(self, engine: Engine, results: Any, envs: list[int]) -> list[RowResult]:
        """Each row's `observation` is its `AgentResults`, less the env's own infos."""
        observations, rewards, terminated, truncated, info = results
        rows = [AgentResults({}, {}, {}, {}) for _ in envs]
        for agent, layout in zip(self._agents.ids, self._agents.observations, strict=True):
            shown = observations[agent]
            shown = shown if layout.is_array else split_batch(layout, shown, len(envs))
            columns = rewards[agent], terminated[agent], truncated[agent], info["active"][agent]
            each = zip(rows, *map(np.ndarray.tolist, columns), strict=True)
            for place, (row, reward, is_terminated, is_truncated, active) in enumerate(each):
                has_ended = is_terminated or is_truncated
                if active or has_ended:
                    row.observations[agent] = shown[place]
                if reward:
                    row.rewards[agent] = reward
                if has_ended:
                    row.endings[agent] = is_terminated, is_truncated
                    if "episode" in info:
                        totals = info["episode"][agent].items()
                        row.infos[agent] = {"episode": {k: v[place] for k, v in totals}}
        over = info["episode_over"].tolist()
        lost = info["restarted"].tolist() if engine.restarts else [False] * len(envs)
        return [
            RowResult(env, row, 0.0, over[place], False, {}, not lost[place], lost[place])
            for place, (env, row) in enumerate(zip(envs, rows, strict=True))
        ]

    def begin(self, row: RowResult) -> PolledEnv:
        self._episodes[row.env] = PolledEpisode()
        return self.advance(row)

    def advance(self, row: RowResult) -> PolledEnv:
        episode, results = self._episodes[row.env], row.observation
        if row.restarted:
            return episode.truncate()
        if row.info:
            infos = {self._by_key.get(key, key): own for key, own in row.info.items()}
            for agent, own in results.infos.items():
                infos[agent] = {**infos.get(agent, {}), **own}
            results = results._replace(infos=infos)
        if row.terminated:
            results = results._replace(outcome=outcome_of(results.endings))
        return episode.enter(results)

    def check(self, env: int, agent: Agent, action: Any) -> Any:
        return self._checks[agent](action)

    def pack(self, env: int, actions: ByAgent) -> list[Any]:
        return [leaf for a, blank in self._blanks.items() for leaf in actions.get(a, blank)]
