"""The state that the pool itself keeps for each row: its observation, seed and episode."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.buffers import Arrays
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Leaf
from manyenv.pool.engine import Engine
from manyenv.state import blobs, columns
from manyenv.state.columns import Index
from manyenv.state.pickles import Unsavable

_FLAG = (), np.dtype(np.bool_)


def save(engine: Engine, index: Index) -> Arrays:
    ops, episodes = engine.ops, engine.episodes
    state = {
        "started": columns.read(episodes.started, index, ops),
        "ended": columns.read(episodes.ended, index, ops),
        "seeds": columns.read(engine.buffers.seeds, index),
    }
    for name, leaf, buffer in _observations(engine):
        column = columns.read(buffer, index, ops)
        state[name] = column if leaf.fixed else columns.of_bytes(_pack(leaf, v) for v in column)
    return state


def prepare_load(engine: Engine, index: Index, state: Arrays) -> Callable[[], None]:
    """Check and decode `state`. The function returned puts it in place, and cannot fail."""
    ops, leaves = engine.ops, _observations(engine)
    forms = {name: columns.form_of(ops.fetch(buffer[:0])) for name, _, buffer in leaves}
    forms |= {"started": _FLAG, "ended": _FLAG, "seeds": columns.form_of(engine.buffers.seeds)}
    columns.require_forms(state, forms, "the pool")
    if engine.autoreset_mode is AutoresetMode.SAME_STEP and state["ended"].any():
        raise ValueError(
            "the snapshot has rows that wait for a reset, and under autoreset_mode='SameStep' no "
            "row does. Restore it to a pool with 'NextStep' or 'Disabled'"
        )
    observations = [
        state[name] if leaf.fixed else np.fromiter(map(blobs.unpack, state[name]), object)
        for name, leaf, _ in leaves
    ]

    def apply() -> None:
        for buffer, column in zip(engine.buffers.observations, observations, strict=True):
            columns.write(buffer, index, column, ops)
        engine.buffers.seeds[index] = state["seeds"]
        engine.episodes.restore(index, ops.send(state["started"]), ops.send(state["ended"]))

    return apply


def _observations(engine: Engine) -> list[tuple[str, Leaf, Any]]:
    pairs = zip(engine.description.observation.leaves, engine.buffers.observations, strict=True)
    return [(f"observation_{i}", leaf, buffer) for i, (leaf, buffer) in enumerate(pairs)]


def _pack(leaf: Leaf, value: Any) -> bytes:
    try:
        return blobs.pack(value)[0]
    except Unsavable as reason:
        raise Unsupported(f"{leaf.name} cannot be saved: {reason}") from None
