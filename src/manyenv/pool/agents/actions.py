"""Puts blanks in place of the actions that no agent will take, so that the rest are checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manyenv.core.agents import ByAgent
from manyenv.core.blanks import blank_of
from manyenv.core.buffers import AgentBuffers
from manyenv.core.layout import Leaf
from manyenv.core.values import SpaceMismatch, as_numbers, batch_values
from manyenv.pool.actions import ActionWriter


class AgentActionWriter(ActionWriter):
    """An agent that is not active needs no action, and may be given anything."""

    def __init__(self, agents: AgentBuffers, buffers: list[np.ndarray]) -> None:
        super().__init__(agents.layout.action, buffers)
        self._agents, self._active = agents.layout, agents.active
        self._blanks = [[blank_of(leaf) for leaf in own.leaves] for own in agents.layout.actions]
        self._everyone = np.arange(len(agents.active))
        del self.write_all

    def write_all(self, actions: Any) -> None:
        self._write_all_nested(self._filter(actions, self._active, self._everyone))

    def write(self, actions: Any, rows: np.ndarray, used: np.ndarray | None = None) -> None:
        active = self._active[rows] if used is None else self._active[rows] & used[:, None]
        super().write(self._filter(actions, active, rows), rows, used)

    def _filter(self, actions: Any, active: np.ndarray, rows: np.ndarray) -> Mapping[Any, Any]:
        """`active` says, for each of `rows` and each agent, whether its action will be taken."""
        agents = self._agents
        if not isinstance(actions, Mapping):
            raise ValueError(
                f"actions must be a dict with a batch for each agent, got {actions!r:.80}"
            )
        for agent in actions:
            if agent not in agents.numbers:
                raise ValueError(
                    f"there are actions for {agent!r}, which is not in possible_agents, "
                    f"{agents.ids!r:.200}"
                )
        if len(actions) == len(agents) and np.count_nonzero(active) == active.size > 0:
            return actions
        kept: ByAgent = {}
        for number, (agent, used) in enumerate(zip(agents.ids, active.T.copy(), strict=True)):
            layout, blanks = agents.actions[number], self._blanks[number]
            if not (count := np.count_nonzero(used)):
                each = zip(layout.leaves, blanks, strict=True)
                kept[agent] = layout.join([_all_blank(*pair, len(rows)) for pair in each])
            elif actions.get(agent) is None:
                raise ValueError(f"env {rows[used][0]}: agent {agent!r} is active, with no action")
            elif count == len(rows):
                kept[agent] = actions[agent]
            elif layout.is_array:
                kept[agent] = _some_blank(layout.leaves[0], blanks[0], actions[agent], used)
            else:
                try:
                    batches = layout.split(actions[agent])
                except SpaceMismatch as mismatch:
                    raise ValueError(f"{mismatch}; each of its leaves holds a batch") from None
                triples = zip(layout.leaves, blanks, batches, strict=True)
                kept[agent] = layout.join([_some_blank(*triple, used) for triple in triples])
        return kept


def _all_blank(leaf: Leaf, blank: Any, count: int) -> Any:
    if leaf.fixed:
        return np.broadcast_to(blank, (count, *leaf.shape))
    return batch_values(leaf.space, [blank] * count) if leaf.has_own_batches else (blank,) * count


def _some_blank(leaf: Leaf, blank: Any, batch: Any, used: np.ndarray) -> Any:
    """A batch of the wrong form is returned as it is, to be refused as any other is."""
    if leaf.has_own_batches:
        return batch
    if isinstance(batch, list | tuple) or (type(batch) is np.ndarray and batch.dtype == object):
        if getattr(batch, "ndim", 1) and len(batch) == len(used):
            return [value if keep else blank for value, keep in zip(batch, used, strict=True)]
        return batch
    try:
        array = as_numbers(batch)
    except SpaceMismatch:
        return batch
    if not leaf.fixed or array.shape != (len(used), *leaf.shape):
        return batch
    return np.where(used.reshape(-1, *[1] * len(leaf.shape)), array, blank)
