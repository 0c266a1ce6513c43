"""The state that the pool itself keeps for each row: its observation, seed and episode."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.buffers import Arrays
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Leaf
from manyenv.state import blobs, columns
from manyenv.state.columns import Index
from manyenv.state.pickles import Unsavable

if TYPE_CHECKING:
    from manyenv.pool.pool import Pool

_FLAG = (), np.dtype(np.bool_)


def save(pool: "Pool", index: Index) -> Arrays:
    ops, episodes = pool._description.ops, pool._episodes
    state = {
        "started": columns.read(episodes.started, index, ops),
        "ended": columns.read(episodes.ended, index, ops),
        "seeds": columns.read(pool._buffers.seeds, index),
    }
    for name, leaf, buffer in _observations(pool):
        column = columns.read(buffer, index, ops)
        state[name] = column if leaf.fixed else columns.of_bytes(_pack(leaf, v) for v in column)
    return state


def prepare(pool: "Pool", index: Index, state: Arrays) -> Callable[[], None]:
    """Check and decode `state`. The function returned puts it in place, and cannot fail."""
    ops, leaves = pool._description.ops, _observations(pool)
    forms = {name: columns.form_of(ops.fetch(buffer[:0])) for name, _, buffer in leaves}
    forms |= {"started": _FLAG, "ended": _FLAG, "seeds": columns.form_of(pool._buffers.seeds)}
    columns.require_forms(state, forms, "the pool")
    if pool.autoreset_mode is AutoresetMode.SAME_STEP and state["ended"].any():
        raise ValueError(
            "the snapshot has rows that wait for a reset, and under autoreset_mode='SameStep' no "
            "row does. Restore it to a pool with 'NextStep' or 'Disabled'"
        )
    observations = [
        state[name] if leaf.fixed else np.fromiter(map(blobs.unpack, state[name]), object)
        for name, leaf, _ in leaves
    ]

    def apply() -> None:
        for buffer, column in zip(pool._buffers.observations, observations, strict=True):
            columns.write(buffer, index, column, ops)
        pool._buffers.seeds[index] = state["seeds"]
        pool._episodes.restore(index, ops.send(state["started"]), ops.send(state["ended"]))

    return apply


def _observations(pool: "Pool") -> list[tuple[str, Leaf, Any]]:
    pairs = zip(pool._description.observation.leaves, pool._buffers.observations, strict=True)
    return [(f"observation_{i}", leaf, buffer) for i, (leaf, buffer) in enumerate(pairs)]


def _pack(leaf: Leaf, value: Any) -> bytes:
    try:
        return blobs.pack(value)[0]
    except Unsavable as reason:
        raise Unsupported(f"{leaf.name} cannot be saved: {reason}") from None
