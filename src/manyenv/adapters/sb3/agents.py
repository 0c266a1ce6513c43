"""The agents of Parallel envs behind Stable-Baselines3's `VecEnv`, one row each."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from manyenv.adapters.restarts import refuse_restarts
from manyenv.adapters.sb3.access import EnvAccess
from manyenv.adapters.sb3.actions import ActionConverter
from manyenv.adapters.sb3.episode_log import EpisodeLog
from manyenv.adapters.sb3.infos import unbatch
from manyenv.adapters.sb3.observations import ObservationConverter
from manyenv.adapters.sb3.vec_env import PoolVecEnv
from manyenv.core.agents import OWN_KEYS
from manyenv.core.batching import Info
from manyenv.core.blanks import blank_of
from manyenv.core.errors import Unsupported
from manyenv.core.guard import Guard
from manyenv.core.layout import Layout
from manyenv.core.ledger import AgentLedger
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool, engine_under
from manyenv.pool.results import Step

_HIDDEN = OWN_KEYS - {"action_mask", "state"}


class AgentVecEnv(PoolVecEnv):
    """SB3 cannot skip a row, so an agent's absence is an episode of its own.

    That episode has blank observations and is not logged. It ends in a termination, when the agent
    comes back or its env resets, so no value is carried into or out of an agent's real episodes.
    """

    def __init__(
        self, envs: FlatPool | MultiPool, leave_out: Iterable[str], allow_restarts: bool
    ) -> None:
        if envs.turn_based:
            raise Unsupported(
                "to_sb3() cannot take turn-based envs: SB3 has every row act at every step, so it "
                "would learn from moves that were never made. Use the env's Parallel form"
            )
        if not isinstance(envs, FlatPool):
            raise TypeError("to_sb3() needs a row for each agent: give it envs.flatten()")
        self._multi, self._stepped = envs.multi, envs
        engine = engine_under(envs, "to_sb3()")
        refuse_restarts(engine, "to_sb3()", allow_restarts)
        self._layout = Layout(envs.single_observation_space, "observation")
        self._observations = ObservationConverter(self._layout, leave_out, engine.ops.fetch)
        self._actions = ActionConverter(Layout(envs.single_action_space, "action"))
        if not engine.episodes.is_new:
            engine.end_episodes("has not been reset since to_sb3()")
        engine.claim("to_sb3()", AutoresetMode.SAME_STEP)
        EnvAccess.__init__(self, envs, engine, self._observations.space, self._actions.space)
        self._log = EpisodeLog([False] * self.num_envs)
        self._everyone = np.arange(self.num_envs)
        self._guard, self._pending = Guard(), {}
        self._blank = self._layout.join([blank_of(leaf) for leaf in self._layout.leaves])
        self._active = np.zeros(self.num_envs, np.bool_)
        self._ledger = AgentLedger()  # By row.

    def _reset(self) -> VecEnvObs:
        # `seed(s)` gives row i `s + i`, which is what env i is to get.
        self._seeds: list[int | None] = self._seeds[: self._multi.num_envs]
        observations = super()._reset()
        agents: Any = self._engine.buffers.agents
        self._active, self._ledger = agents.active.flatten(), AgentLedger()
        return observations

    def _convert(self, step: Step) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, batch = step
        acted, active, over = self._active, batch["active"], batch["episode_over"]
        self._active = active
        # The log has the envs' own rewards, even if the pool is normalised.
        own_rewards = self._engine.last_rewards().flatten()
        self._defer_joining_rewards(active & ~acted & ~over, rewards, own_rewards)
        self._log.add(own_rewards)
        dones = np.where(acted, terminated | truncated, active | over)
        own = {k: v for k, v in batch.items() if str(k).removeprefix("_") not in _HIDDEN}
        infos = unbatch(own, self._everyone)
        for info in infos:
            info["TimeLimit.truncated"] = False
        if dones.any():
            self._finish(infos, batch, dones.nonzero()[0], acted, truncated & ~terminated)
        for info, valid in zip(infos, batch["valid"].tolist(), strict=True):
            info["valid"] = valid
        # What follows an agent's last observation is the first of its absence.
        gone = (batch["present"] & ~active).nonzero()[0]
        if len(gone):
            each = zip(self._layout.leaves, self._layout.split(observations), strict=True)
            for leaf, values in each:
                if leaf.fixed:
                    values[gone] = blank_of(leaf)
        return self._observations.batch(observations), rewards.astype(np.float32), dones, infos

    def _defer_joining_rewards(self, joined: np.ndarray, shown: Any, own: Any) -> None:
        """Move a reward that comes as an agent joins to the next step, its episode's first."""
        ledger = self._ledger
        for row in list(ledger.owed):
            shown[row], own[row] = ledger.settle(row) + np.array([shown[row], own[row]])
        for row in joined.nonzero()[0].tolist():
            ledger.credit(row, np.array([shown[row], own[row]]))
            shown[row] = own[row] = 0

    def _row_options(self) -> list[dict[str, Any] | None]:
        """An env's agents reset together, so their rows must agree."""
        each, count = super()._row_options(), len(self._multi.possible_agents)
        for row, own in enumerate(each):
            first = each[row - row % count]
            if own is not first and not data_equivalence(first or {}, own or {}, exact=True):
                raise ValueError(
                    f"set_options() got different options for the agents of env {row // count}"
                )
        return each[::count]

    def _finish(
        self, infos: list[Info], batch: Info, rows: np.ndarray, acted: np.ndarray, cut: np.ndarray
    ) -> None:
        real = acted[rows]
        lost = batch["restarted"][rows] if "restarted" in batch else np.zeros_like(real)
        lasts = unbatch(batch.get("final_info", {}), rows)
        self._log.finish(rows, lasts, (lost | ~real).tolist())
        finals = [batch["final_obs"][row] if acted[row] else self._blank for row in rows]
        columns = zip(*map(self._layout.split, finals), strict=True)
        each = zip(self._layout.leaves, columns, strict=True)
        stacked = self._layout.join([np.stack(c) if leaf.fixed else c for leaf, c in each])
        terminals = self._observations.each(stacked, np.arange(len(rows)))
        for i, row in enumerate(rows.tolist()):
            del infos[row]["TimeLimit.truncated"]
            self.reset_infos[row] = infos[row] if self._active[row] else {}
            infos[row] = lasts[i] | {
                "terminal_observation": terminals[i],
                "TimeLimit.truncated": bool(real[i] and cut[row]),
            }
            if lost[i]:
                infos[row]["restarted"] = True
