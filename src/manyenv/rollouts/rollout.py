"""The result of `collect`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.layout import Layout
from manyenv.pool.engine import Engine
from manyenv.rollouts.infos import NO_INFOS, InfoRecorder, with_infos

USER = "collect()"


@dataclass(frozen=True, eq=False)
class Rollout:
    """The result of `collect`: arrays that lead with `(steps, num_envs)`, nested as the spaces are.

    Attributes:
        obs: What the policy saw.
        action: What it chose, in the action space's dtypes.
        reward, terminated, truncated: As in Gymnasium.
        next_obs: What the action led to, even where the episode then ended.
        valid: False for a step lost to a fault, and for one that gave an agent no outcome.
        infos: For each of `info_keys`, the value that each step returned, which goes with
            `next_obs`. If some steps gave none, the mask `infos["_key"]` marks those that did.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any
    valid: Any
    infos = NO_INFOS


class Transitions(NamedTuple):
    """A rollout as the buffers have it: a list of leaves, and a last axis for any agents."""

    obs: list[Any]
    action: list[Any]
    next_obs: list[Any]
    reward: Any
    terminated: Any
    truncated: Any
    valid: Any
    over: np.ndarray | None  # With agents: where a whole env's episode ended.
    infos: InfoRecorder

    def rollout(self, engine: Engine, flat: bool) -> Rollout:
        """In the form of a pool's results: by agent if it has them, unless it is `flat`."""
        description, agents = engine.description, engine.description.agents
        layouts = description.observation, description.action, description.observation
        outcomes: list[Any] = [self.reward, self.terminated, self.truncated, self.valid]
        if agents and flat:
            layouts = agents.observations[0], agents.actions[0], agents.observations[0]
            obs, action, next_obs = map(_interleave, layouts, self[:3])
            outcomes = [table.reshape(len(table), -1) for table in outcomes]
        else:
            obs, action, next_obs = map(Layout.join, layouts, self[:3])
            if agents:
                tables = (np.moveaxis(table, 2, 0).copy() for table in outcomes)
                outcomes = [dict(zip(agents.ids, table, strict=True)) for table in tables]
        reward, terminated, truncated, valid = outcomes
        infos = self._infos(engine, flat) if self.infos.keys else {}
        return with_infos(
            Rollout(obs, action, reward, next_obs, terminated, truncated, valid), infos
        )

    def _infos(self, engine: Engine, flat: bool) -> dict[Any, Any]:
        agents, shape = engine.description.agents, (len(self.valid), engine.num_envs)
        if not agents:
            return _sent(self.infos.batches(shape, USER)[0], engine)
        if flat:
            return self.infos.flattened().batches((shape[0], shape[1] * len(agents)), USER)[0]
        each = dict(zip(agents.ids, self.infos.batches(shape, USER), strict=True))
        keys = dict.fromkeys(key for batch in each.values() for key in batch)
        # Only a mask can be missing, and then the agent has every entry.
        return {
            key: {agent: batch.get(key, np.ones(shape, np.bool_)) for agent, batch in each.items()}
            for key in keys
        }


def _sent(infos: Any, engine: Engine) -> Any:
    """As tensors, if the envs keep those."""
    if isinstance(infos, dict):
        return {key: _sent(value, engine) for key, value in infos.items()}
    return engine.ops.send(infos) if infos.dtype.kind in "biufc" else infos


def _interleave(layout: Layout, leaves: list[np.ndarray]) -> Any:
    """From the leaves of each agent in turn, which all have this layout."""
    count = len(layout.leaves)
    tables = (np.stack(leaves[i::count], axis=2) for i in range(count))
    return layout.join([t.reshape(len(t), t.shape[1] * t.shape[2], *t.shape[3:]) for t in tables])
