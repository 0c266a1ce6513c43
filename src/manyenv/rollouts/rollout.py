"""The result of `collect`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.layout import Layout
from manyenv.pool.engine import Engine


@dataclass(frozen=True, eq=False)
class Rollout:
    """The result of `collect`: arrays that lead with `(steps, num_envs)`, nested as the spaces are.

    Attributes:
        obs: What the policy saw.
        action: What it chose, in the action space's dtypes.
        reward, terminated, truncated: As in Gymnasium.
        next_obs: What the action led to, even where the episode then ended.
        valid: False for a step lost to a fault, and for one that gave an agent no outcome.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any
    valid: Any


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
        return Rollout(obs, action, reward, next_obs, terminated, truncated, valid)


def _interleave(layout: Layout, leaves: list[np.ndarray]) -> Any:
    """From the leaves of each agent in turn, which all have this layout."""
    count = len(layout.leaves)
    tables = (np.stack(leaves[i::count], axis=2) for i in range(count))
    return layout.join([t.reshape(len(t), t.shape[1] * t.shape[2], *t.shape[3:]) for t in tables])
