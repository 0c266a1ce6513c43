"""Reads the rows in the first release's snapshots, each of which is one packed record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.core.agents import AgentLayout
from manyenv.core.blanks import blank_of
from manyenv.core.buffers import Arrays
from manyenv.core.layout import Leaf

# In the outline of a bridge whose records hold episode statistics.
WITH_STATISTICS = ", and episode_stats"
# The rows of a record's marks, each with an entry for each agent.
PRESENT, ALIVE, ACTIVE, VALID, TERMINATED, TRUNCATED = _MARKS = range(6)


def _leaves(agents: AgentLayout) -> dict[str, Leaf]:
    """By the name of the column that each has now."""
    leaves = {f"observations_{i}": leaf for i, leaf in enumerate(agents.observation.leaves)}
    state = agents.state.leaves if agents.state else ()
    return leaves | {f"state_{i}": leaf for i, leaf in enumerate(state)}


def has_objects(agents: AgentLayout) -> bool:
    """Whether a list goes with each record, for the leaves whose size varies."""
    return not all(leaf.fixed for leaf in _leaves(agents).values())


def record_dtype(agents: AgentLayout, statistics: bool) -> np.dtype:
    each = (len(agents),)
    fields: list[Any] = [
        ("rewards", np.float64, each),
        ("marks", np.bool_, (len(_MARKS), *each)),
        ("has_mask", np.bool_, each),
        ("has_state", np.bool_),
    ]
    if statistics:
        fields += [("r", np.float64, each), ("l", np.int64, each), ("t", np.float64, each)]
    fields += [(name, x.dtype, x.shape) for name, x in _leaves(agents).items() if x.fixed]
    return np.dtype([*fields, ("forbidden", np.bool_, (agents.mask_size,))], align=True)


def columns_of(agents: AgentLayout, records: np.ndarray, objects: Sequence[Any]) -> Arrays:
    """The CURRENT columns of these records, each of which has its list in `objects`."""
    count, marks = len(records), records["marks"]
    columns = {"alive": marks[:, ALIVE], "active": marks[:, ACTIVE], "observed": marks[:, PRESENT]}
    columns |= {name: records[name] for name in ("has_mask", "forbidden")}
    if agents.state:
        columns["has_state"] = records["has_state"]
    place = 0
    for name, leaf in _leaves(agents).items():
        if leaf.fixed:
            columns[name] = records[name]
        else:
            # A row that had never been reset has no list.
            values = (blank_of(leaf) if own is None else own[place] for own in objects)
            columns[name], place = np.fromiter(values, object, count), place + 1
    if agents.turn_based:
        # Moves were not kept.
        columns["has_move"] = np.zeros((count, len(agents)), np.bool_)
        for i, leaf in enumerate(agents.action.leaves):
            columns[f"moves_{i}"] = np.zeros((count, *leaf.shape), leaf.dtype)
    return {name: column.copy() for name, column in columns.items()}


def row_of(agents: AgentLayout, state: dict[str, Any]) -> Arrays:
    """The CURRENT columns of one row, from the state of its bridge."""
    dtype = record_dtype(agents, WITH_STATISTICS in state["outline"])
    return columns_of(agents, state["bytes"].view(dtype), [state["objects"]])
