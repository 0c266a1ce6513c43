"""The state that the pool itself keeps for each row: what it shows, its seed and episode."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.buffers import Arrays, Role, ShardSpec, agent_columns
from manyenv.core.errors import Unsupported
from manyenv.core.row_spaces import row_limits
from manyenv.core.values import integer_limits
from manyenv.pool.engine import Engine
from manyenv.state import blobs, columns
from manyenv.state.columns import Index
from manyenv.state.pickles import Unsavable

_LIMITS = "action_limits_"
_FLAG = (), np.dtype(np.bool_)


def save(engine: Engine, index: Index) -> Arrays:
    ops, episodes = engine.ops, engine.episodes
    state = {
        "started": columns.read(episodes.started, index, ops),
        "ended": columns.read(episodes.ended, index, ops),
        "seeds": columns.read(engine.buffers.seeds, index),
    }
    spec, current = engine.description, engine.buffers.current
    shown = {name: columns.read(current[name], index, ops) for name in _saved_names(spec).values()}
    limits = {name: np.stack(pair, 1)[index] for name, pair in _row_limits(spec).items()}
    return state | limits | encode(spec, shown)


def live_columns(engine: Engine) -> Arrays:
    """The buffers that `save` reads, under its names for them."""
    current = engine.buffers.current
    shown = {saved: current[name] for saved, name in _saved_names(engine.description).items()}
    return shown | {"seeds": engine.buffers.seeds}


def encode(spec: ShardSpec, current: Arrays) -> Arrays:
    """Some rows of the CURRENT columns, as a snapshot holds them."""
    state = {}
    for saved, name in _saved_names(spec).items():
        column = current[name]
        if column.dtype == object:
            column = columns.of_bytes(_pack(spec, name, value) for value in column)
        state[saved] = column
    return state


def prepare_load(engine: Engine, index: Index, state: Arrays) -> Callable[[], None]:
    """Check and decode `state`. The function returned puts it in place, and cannot fail."""
    ops, current = engine.ops, engine.buffers.current
    state = _without_limits(engine.description, index, state)
    buffers = {saved: current[name] for saved, name in _saved_names(engine.description).items()}
    forms = {name: columns.form_of(ops.fetch(buffer[:0])) for name, buffer in buffers.items()}
    forms |= {"started": _FLAG, "ended": _FLAG, "seeds": columns.form_of(engine.buffers.seeds)}
    columns.require_forms(state, forms, "the pool")
    if engine.autoreset_mode is AutoresetMode.SAME_STEP and state["ended"].any():
        raise ValueError(
            "the snapshot has rows that wait for a reset, and under autoreset_mode='SameStep' no "
            "row does. Restore it to a pool with 'NextStep' or 'Disabled'"
        )
    decoded = [
        np.fromiter(map(blobs.unpack, column), object) if column.dtype == object else column
        for column in map(state.__getitem__, buffers)
    ]

    def apply() -> None:
        for buffer, column in zip(buffers.values(), decoded, strict=True):
            columns.write(buffer, index, column, ops)
        engine.buffers.seeds[index] = state["seeds"]
        engine.episodes.restore(index, ops.send(state["started"]), ops.send(state["ended"]))

    return apply


def _row_limits(spec: ShardSpec) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    each = (row_limits(spec.action, leaf) for leaf in spec.action.leaves)
    return {f"{_LIMITS}{i}": limits for i, limits in enumerate(each) if limits}


def _without_limits(spec: ShardSpec, index: Index, state: Arrays) -> Arrays:
    """Take the action bounds out of `state`, and refuse it unless they are each row's own."""
    if not spec.action.row_spaces and not any(name.startswith(_LIMITS) for name in state):
        return state
    state, own = dict(state), _row_limits(spec)
    for i, leaf in enumerate(spec.action.leaves):
        if shared := integer_limits(leaf.space):
            name = f"{_LIMITS}{i}"
            ours = np.stack(own[name], 1)[index] if name in own else np.stack(shared)
            if (state.pop(name, np.stack(shared)) != ours).any():
                raise ValueError(
                    f"the envs' {leaf.name} spaces differ, and a snapshot's row goes only into a "
                    "row with the same one"
                )
    return state


def _saved_names(spec: ShardSpec) -> dict[str, str]:
    """The columns to save, by their names in a snapshot. Infos belong to a step, and are not."""
    names = {f"observation_{i}": f"observations_{i}" for i in range(len(spec.observation.leaves))}
    extra = agent_columns(spec.agents) if spec.agents else {}
    return names | {name: name for name, column in extra.items() if column.role is Role.CURRENT}


def _pack(spec: ShardSpec, name: str, value: Any) -> bytes:
    try:
        return blobs.pack(value)[0]
    except Unsavable as reason:
        group, _, place = name.partition("_")
        what = spec.observation.leaves[int(place)].name if group == "observations" else group
        raise Unsupported(f"{what} cannot be saved: {reason}") from None
