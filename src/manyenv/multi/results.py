"""Turns the ordinary pool's results into dicts by agent."""

from typing import Any

import numpy as np

from manyenv.core.agents import ByAgent
from manyenv.core.device import NUMPY_OPS
from manyenv.core.infos import overlay, restrict
from manyenv.multi.records import Records
from manyenv.multi.roster import (
    ACTIVE,
    ALIVE,
    PRESENT,
    TERMINATED,
    TRUNCATED,
    VALID,
    Roster,
    info_key,
)
from manyenv.pool.infos import Info

MultiStep = tuple[ByAgent, ByAgent, ByAgent, ByAgent, Info]


class Results:
    """A record stays in its buffer while its row rests, and comes back after a restart.

    So its rewards and flags count only in the result for which the pool says that the row moved.
    `waiting` is always the mask of the rows whose episode is over, and which are yet to be reset.
    """

    def __init__(self, roster: Roster, copy: bool) -> None:
        self._roster = roster
        self._copy = copy
        self._has_masks = False

    def observations(self, records: Records) -> ByAgent:
        each = zip(self._roster.agents, self._roster.observations, strict=True)
        return {agent: records.batch(part, self._copy) for agent, part in each}

    def of_reset(self, observations: Any, info: Info, waiting: np.ndarray) -> tuple[ByAgent, Info]:
        records = Records(self._roster, observations)
        marks, going = records.fields["marks"], ~waiting[:, None]
        info["present"] = self._by_agent(marks[:, ALIVE] & going)
        info["active"] = self._by_agent(marks[:, ACTIVE] & going)
        info["valid"] = self._by_agent(np.zeros_like(marks[:, VALID]))
        self._add_masks_and_state(info, records)
        return self.observations(records), info

    def of_step(self, step: Any, waiting: np.ndarray, same_step: bool) -> MultiStep:
        observations, _, terminated, truncated, info = step
        records, over = Records(self._roster, observations), terminated | truncated
        moved, lost = info.pop("valid")[:, None], info.get("restarted")
        del info["_valid"]
        shown = records.fields["marks"]
        # The step's outcome is in the record shown, unless a reset has followed it.
        finals, marks, rewards = None, shown, records.fields["rewards"]
        if same_step and np.count_nonzero(over):
            finals = Records.of_each(self._roster, info.pop("final_obs")[over])
            marks, rewards = marks.copy(), rewards.copy()
            marks[over], rewards[over] = finals.fields["marks"], finals.fields["rewards"]
        present, active = shown[:, PRESENT], shown[:, ACTIVE]
        terminated, truncated, valid = marks[:, TERMINATED], marks[:, TRUNCATED], marks[:, VALID]
        if np.count_nonzero(moved) < len(moved):
            going = ~waiting[:, None]
            present, active = np.where(moved, present, shown[:, ALIVE] & going), active & going
            terminated, truncated, valid = terminated & moved, truncated & moved, valid & moved
            rewards = np.where(moved, rewards, 0.0)
        finished = terminated | truncated
        any_finished = np.count_nonzero(finished)
        if lost is not None and lost.any():
            # A lost row has not moved, so these two are copies by now.
            truncated[lost] = marks[lost, ALIVE]
            present[lost] = shown[lost, ALIVE]
        info["present"] = self._by_agent(present)
        info["active"] = self._by_agent(active)
        info["valid"] = self._by_agent(valid)
        info["episode_over"], info["_episode_over"] = over, np.ones(len(over), np.bool_)
        self._add_masks_and_state(info, records)
        if same_step and (finals or any_finished):
            self._add_finals(info, records, finals, over, terminated | truncated)
        if self._roster.statistics and any_finished:
            self._add_statistics(info, records, finals, over, finished)
        return (
            self.observations(records),
            self._by_agent(rewards),
            self._by_agent(terminated),
            self._by_agent(truncated),
            info,
        )

    def _by_agent(self, table: np.ndarray) -> ByAgent:
        return dict(zip(self._roster.agents, table.T.copy(), strict=True))

    def _add_masks_and_state(self, info: Info, records: Records) -> None:
        roster, fields = self._roster, records.fields
        # Once there, the key stays, even for a batch in which no agent has a mask.
        self._has_masks = self._has_masks or bool(np.count_nonzero(fields["has_mask"]))
        if self._has_masks:
            each = zip(roster.agents, roster.masks, strict=True)
            info["action_mask"] = {a: (~fields[name]).view(np.int8) for a, name in each if name}
        if roster.state and (has := fields["has_state"].copy()).any():
            info["state"], info["_state"] = records.batch(roster.state), has

    def _add_finals(
        self,
        info: Info,
        records: Records,
        finals: Records | None,
        over: np.ndarray,
        ended: np.ndarray,
    ) -> None:
        """For every agent that `ended`, whether or not its env's episode is `over`."""
        roster, place_in_finals = self._roster, over.cumsum() - 1
        last_infos = info.get("final_info", {})
        observations, infos = {}, dict(last_infos)
        for number, (agent, part) in enumerate(
            zip(roster.agents, roster.observations, strict=True)
        ):
            observations[agent] = objects = np.full(len(over), None, object)
            for row in ended[:, number].nonzero()[0].tolist():
                if finals and over[row]:
                    objects[row] = finals.one(part, place_in_finals[row])
                else:
                    objects[row] = records.one(part, row)
            key = info_key(agent)
            now, last = (side.get(key, {}) for side in (info, last_infos))
            if isinstance(now, dict) and isinstance(last, dict):
                infos[key] = restrict(overlay(now, last, over), ended[:, number], NUMPY_OPS)
                infos[f"_{key}"] = ended[:, number].copy()
        info["final_obs"], info["_final_obs"] = observations, self._by_agent(ended)
        info["final_info"], info["_final_info"] = infos, self._by_agent(ended)
        if roster.state and finals and finals.fields["has_state"].any():
            states, has = np.full(len(over), None, object), np.zeros_like(over)
            has[over] = finals.fields["has_state"]
            for row in has.nonzero()[0].tolist():
                states[row] = finals.one(roster.state, place_in_finals[row])
            info["final_state"], info["_final_state"] = states, has

    def _add_statistics(
        self,
        info: Info,
        records: Records,
        finals: Records | None,
        over: np.ndarray,
        finished: np.ndarray,
    ) -> None:
        totals = {}
        for name in "rlt":
            table = records.fields[name].copy()
            if finals:
                table[over] = finals.fields[name]
            table[~finished] = 0
            totals[name] = self._by_agent(table)
        agents = self._roster.agents
        info["episode"] = {a: {name: totals[name][a] for name in totals} for a in agents}
        info["_episode"] = self._by_agent(finished)
