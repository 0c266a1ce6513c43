"""Takes the steps of `collect`, and writes each into arrays that lead with (steps, num_envs)."""

from typing import Any

import numpy as np

from manyenv.core.batching import Info
from manyenv.pool.actions import ActionWriter
from manyenv.pool.engine import Engine
from manyenv.rollouts.infos import InfoRecorder
from manyenv.rollouts.rollout import Transitions
from manyenv.rollouts.tracks import Tracks


class RolloutRecorder:
    """The engine must be in SameStep mode, with dense finals."""

    def __init__(self, engine: Engine, tracks: Tracks, info_keys: tuple[Any, ...]) -> None:
        description, (steps, _) = engine.description, tracks.shape
        self._engine = engine
        self.obs = tracks.track(engine.observation_layout)
        self._next_obs = tracks.next_observations(engine.observation_layout)
        self._action = tracks.track(description.action)
        self._reward = tracks.array(description.reward_shape, np.float64)
        flags = (len(description.agents),) if description.agents else ()
        self._terminated, self._truncated, self._valid = (
            tracks.array(flags, np.bool_) for _ in range(3)
        )
        self._over: np.ndarray | None = None
        self._infos = InfoRecorder(info_keys, steps * engine.num_envs, description.agents)
        self._taken = engine.buffers.actions
        self._keeper: ActionWriter | None = None
        if engine.source.traits.writes_to_actions:
            self._taken = [np.empty_like(buffer) for buffer in self._taken]
            self._keeper = ActionWriter(description.action, self._taken)

    def step(self, t: int, actions: Any) -> tuple[Any, Info]:
        """Returns the observations to act on next, and the info."""
        if self._keeper:
            self._keeper.write_all(actions)
        step = self._engine.step(actions)
        observations, self._reward[t], self._terminated[t], self._truncated[t], info = step
        self._action.write_leaves(t, self._taken)
        self._next_obs.write_next(t, info["final_obs"], info["_final_obs"])
        self._valid[t] = info["valid"]
        if self._infos.keys:
            self._write_infos(t, info, self._engine.ops.fetch(step[2] | step[3]))
        return observations, info

    def _write_infos(self, t: int, info: Info, ended: np.ndarray) -> None:
        self._infos.write_same_step(np.arange(t * len(ended), (t + 1) * len(ended)), info, ended)

    def transitions(self) -> Transitions:
        tracks = self.obs.arrays, self._action.arrays, self._next_obs.arrays
        flags = self._terminated, self._truncated, self._valid
        return Transitions(*tracks, self._reward, *flags, self._over, self._infos)


class AgentRecorder(RolloutRecorder):
    """Each agent's transition is written at the step in which its outcome comes."""

    def __init__(self, engine: Engine, tracks: Tracks, info_keys: tuple[Any, ...]) -> None:
        super().__init__(engine, tracks, info_keys)
        self._over = np.zeros(tracks.shape, np.bool_)
        self._now, self._final = engine.buffers.agents, engine.buffers.final_agents

    def step(self, t: int, actions: Any) -> tuple[Any, Info]:
        now, final = self._now, self._final
        assert now is not None
        assert final is not None
        assert self._over is not None
        observations, *outcomes, info = self._engine.step(actions)
        tables = self._reward, self._terminated, self._truncated, self._valid
        by_agent: Any
        for table, by_agent in zip(tables, (*outcomes, info["valid"]), strict=True):
            table[t].T[...] = list(by_agent.values())
        self._over[t] = over = info["episode_over"]
        self._next_obs.write_next(t, info["final_obs"], over)
        if self._infos.keys:
            self._write_infos(t, info, over)
        if now.has_move is None or final.has_move is None:
            self._action.write_leaves(t, self._engine.buffers.actions)
            return observations, info
        # In a turn-based env, the action may be from an earlier step, or from before this call.
        moves = [moves.copy() for moves in now.moves]
        for own, last in zip(moves, final.moves, strict=True):
            own[over] = last[over]
        self._action.write_leaves(t, moves)
        self._valid[t] &= np.where(over[:, None], final.has_move, now.has_move)
        return observations, info
