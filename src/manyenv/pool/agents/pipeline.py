"""Gives a multi-agent engine's results as PettingZoo's five dicts, each value batched."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.core.agents import ByAgent, info_key
from manyenv.core.batching import Info
from manyenv.core.blanks import blank_of
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.device import NUMPY_OPS
from manyenv.core.infos import overlay, restrict
from manyenv.core.layout import Layout
from manyenv.core.shard import StepExtras
from manyenv.core.values import unbatch_values
from manyenv.pool.episodes import Episodes
from manyenv.pool.pipeline import Pipeline
from manyenv.pool.results import Step, batch_of, each_of


class AgentPipeline(Pipeline):
    """Its stages see whole envs, as in any pool. The results are then split by agent."""

    def __init__(
        self, description: ShardSpec, buffers: Buffers, copy: bool, episodes: Episodes
    ) -> None:
        super().__init__(description, buffers, copy)
        assert buffers.agents is not None
        assert buffers.final_agents is not None
        self._now, self._final = buffers.agents, buffers.final_agents
        self._agents = agents = buffers.agents.layout
        self._episodes = episodes
        self._has_masks = False
        # What a row shows before its first reset.
        leaves = [*agents.observation.leaves, *(agents.state.leaves if agents.state else ())]
        for leaf, buffer in zip(leaves, [*buffers.observations, *self._now.state], strict=True):
            if not leaf.fixed:
                blank = blank_of(leaf)
                for row in [row for row, value in enumerate(buffer) if value is None]:
                    buffer[row] = blank

    def release(self) -> None:
        super().release()
        del self._now, self._final

    def after_reset(self, extras: Sequence[StepExtras]) -> tuple[Any, Info]:
        observations, info = super().after_reset(extras)
        present, active = self._of_started_rows(None)
        self._add_tables(info, None, present, active, np.zeros_like(active))
        return observations, info

    def current_info(self, started: Any) -> Info:
        info = super().current_info(started)
        present, active = self._of_started_rows(None)
        self._add_tables(info, None, present, active, np.zeros_like(active))
        return info

    def after_step(
        self, extras: Sequence[StepExtras], episodes: Episodes, valid: Any, mask: Any
    ) -> Any:
        return self._by_agent(super().after_step(extras, episodes, valid, mask), None)

    def after_recv(
        self, extras: Sequence[StepExtras], episodes: Episodes, valid: Any, rows: np.ndarray
    ) -> Any:
        return self._by_agent(super().after_recv(extras, episodes, valid, rows), rows)

    def _by_agent(self, step: Step, rows: np.ndarray | None) -> tuple[Any, ...]:
        observations, rewards, env_terminated, env_truncated, info = step
        now, by_agent, index = self._now, self._agents.by_agent, ... if rows is None else rows
        terminated, truncated = now.terminated[index], now.truncated[index]
        over, ended = env_terminated | env_truncated, terminated | truncated
        present, active = self._of_started_rows(rows)
        has_finals = self._same_step and (np.count_nonzero(ended) or np.count_nonzero(over))
        # After a same-step reset, those that are present are the new episode's.
        present = present | (ended & ~_each_agent(over, ended) if has_finals else ended)
        self._add_tables(info, rows, present, active, now.valid[index])
        info["episode_over"], info["_episode_over"] = over, info.pop("_valid")
        if has_finals:
            self._add_finals(info, observations, rows, over, ended)
        if "final_obs" in info:
            info["_final_obs"] = by_agent(ended)
        return observations, by_agent(rewards), by_agent(terminated), by_agent(truncated), info

    def _of_started_rows(self, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Who is alive and who is active. Nobody is, in a row that has lost its episode."""
        alive, active, started = self._now.alive, self._now.active, self._episodes.started
        if rows is not None:
            return alive[rows], active[rows]
        if np.count_nonzero(started) == len(started):
            return alive, active
        return alive & started[:, None], active & started[:, None]

    def _add_tables(
        self, info: Info, rows: np.ndarray | None, present: Any, active: Any, valid: Any
    ) -> None:
        agents, now, index = self._agents, self._now, ... if rows is None else rows
        info["present"], info["active"] = agents.by_agent(present), agents.by_agent(active)
        info["valid"] = agents.by_agent(valid)
        # Once there, the key stays, even for a batch in which no agent has a mask.
        self._has_masks = self._has_masks or bool(np.count_nonzero(now.has_mask[index]))
        if self._has_masks:
            allowed = (~now.forbidden[index]).view(np.int8)
            each = zip(agents.ids, agents.masks, strict=True)
            info["action_mask"] = {agent: allowed[:, at].copy() for agent, at in each if at}
        if agents.state and now.has_state is not None and (has := now.has_state[index]).any():
            info["state"] = batch_of(agents.state, now.state, True, rows)
            info["_state"] = has.copy()

    def _add_finals(
        self, info: Info, observations: ByAgent, rows: Any, over: np.ndarray, ended: np.ndarray
    ) -> None:
        """Add the last observation and info of each agent that `ended`, even if its env goes on."""
        agents, final = self._agents, self._final
        if not self.dense_finals:
            info["final_obs"] = self._last_observations(info, observations, over, ended)
        last_infos = info.get("final_info", {})
        infos = dict(last_infos)
        for agent, own in zip(agents.ids, ended.T, strict=True):
            key = info_key(agent)
            now, last = (side.get(key, {}) for side in (info, last_infos))
            if isinstance(now, dict) and isinstance(last, dict):
                infos[key] = restrict(overlay(now, last, over), own, NUMPY_OPS)
                infos[f"_{key}"] = own.copy()
        info["final_info"], info["_final_info"] = infos, agents.by_agent(ended)
        if agents.state and final.has_state is not None:
            has = over & final.has_state[... if rows is None else rows]
            if len(places := has.nonzero()[0]):
                states = np.full(len(over), None, object)
                finished = places if rows is None else rows[places]
                states[places] = each_of(agents.state, final.state, finished)
                info["final_state"], info["_final_state"] = states, has

    def _last_observations(
        self, info: Info, observations: ByAgent, over: np.ndarray, ended: np.ndarray
    ) -> ByAgent:
        agents, of_envs, lasts = self._agents, info.get("final_obs", over[:0]), {}
        for agent, layout, own in zip(agents.ids, agents.observations, ended.T, strict=True):
            lasts[agent] = objects = np.empty(len(over), object)
            if len(places := (own & over).nonzero()[0]):
                each = map(operator.itemgetter(agent), of_envs[places])
                objects[places] = np.fromiter(each, object, len(places))
            for place in (own & ~over).nonzero()[0].tolist():
                objects[place] = _row_of(layout, observations[agent], place, len(over))
        return lasts


def _each_agent(by_env: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Broadcasting along a table's short last axis would take several times as long."""
    return by_env.repeat(table.shape[1]).reshape(table.shape)


def _row_of(layout: Layout, batch: Any, place: int, count: int) -> Any:
    return layout.join(
        [
            part[place].copy() if leaf.fixed else unbatch_values(leaf.space, part, count)[place]
            for leaf, part in zip(layout.leaves, layout.split(batch), strict=True)
        ]
    )
