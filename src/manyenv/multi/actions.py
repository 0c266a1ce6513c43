"""Puts blanks in place of the actions that no agent will take, so that the pool checks the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manyenv.core.agents import Agent
from manyenv.core.blanks import blank_of
from manyenv.core.layout import Leaf
from manyenv.core.values import SpaceMismatch, as_numbers, batch_values
from manyenv.multi.roster import Roster


class ActionSieve:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._blanks = [[blank_of(leaf) for leaf in layout.leaves] for layout in roster.actions]

    def sift(self, actions: Any, active: np.ndarray, rows: np.ndarray) -> dict[Agent, Any]:
        """`active` says, for each of `rows` and each agent, whether its action will be taken."""
        roster = self._roster
        if not isinstance(actions, Mapping):
            raise ValueError(
                f"actions must be a dict with a batch for each agent, got {actions!r:.80}"
            )
        for agent in actions:
            if agent not in roster.numbers:
                raise ValueError(
                    f"there are actions for {agent!r}, which is not in possible_agents, "
                    f"{roster.agents!r:.200}"
                )
        if len(actions) == len(roster.agents) and np.count_nonzero(active) == active.size > 0:
            return dict(actions)
        sifted = {}
        counts = np.count_nonzero(active, axis=0).tolist()
        for number, (agent, count) in enumerate(zip(roster.agents, counts, strict=True)):
            layout, blanks, used = roster.actions[number], self._blanks[number], active[:, number]
            if not count:
                each = zip(layout.leaves, blanks, strict=True)
                sifted[agent] = layout.join([_all_blank(*pair, len(rows)) for pair in each])
            elif actions.get(agent) is None:
                raise ValueError(f"env {rows[used][0]}: agent {agent!r} is active, with no action")
            elif count == len(rows):
                sifted[agent] = actions[agent]
            else:
                try:
                    batches = layout.split(actions[agent])
                except SpaceMismatch as mismatch:
                    raise ValueError(f"{mismatch}; each of its leaves holds a batch") from None
                triples = zip(layout.leaves, blanks, batches, strict=True)
                sifted[agent] = layout.join([_some_blank(*triple, used) for triple in triples])
        return sifted


def _all_blank(leaf: Leaf, blank: Any, count: int) -> Any:
    if leaf.fixed:
        return np.broadcast_to(blank, (count, *leaf.shape))
    if leaf.has_own_batches:
        return batch_values(leaf.space, [leaf.space.sample()] * count)
    return (blank,) * count


def _some_blank(leaf: Leaf, blank: Any, batch: Any, used: np.ndarray) -> Any:
    """A batch of the wrong form is returned as it is, for the pool to refuse."""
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
