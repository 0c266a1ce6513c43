"""`action_masks`, which sb3-contrib asks of each env, for envs that report a mask instead."""

from typing import Any

import numpy as np

from manyenv.adapters.trial import try_infos
from manyenv.core.values import on_host
from manyenv.pool.current_info import current_info
from manyenv.pool.engine import Engine

_KEY = "action_mask"


def reports_masks(engine: Engine) -> bool:
    """Whether the envs' info or observation has an entry "action_mask"."""
    layouts = engine.observation_layout, engine.description.info
    if any(leaf.path[:1] == (_KEY,) for layout in layouts if layout for leaf in layout.leaves):
        return True
    if engine.source.traits.infos_in_buffers:
        return False
    if engine.ops.may_have(~engine.episodes.started):
        return _KEY in try_infos(engine, "to_sb3()")[0]
    return _KEY in current_info(engine, "to_sb3()")


def masks_of(engine: Engine) -> np.ndarray:
    """A flat mask for each of SB3's envs, in which the parts of an action lie end to end."""
    tree = engine.observation_layout.tree
    if engine.description.agents is None and isinstance(tree, dict) and _KEY in tree:
        return _flat(engine.observations()[_KEY])
    info = current_info(engine, "to_sb3()")
    if engine.description.agents and _KEY in info:
        each = np.stack(list(info[_KEY].values()), axis=1)
        return _flat(each.reshape(-1, each.shape[-1]))
    has = on_host(info.get(f"_{_KEY}", np.zeros(engine.num_envs, np.bool_)))
    if not has.all():
        raise RuntimeError(f"env {has.argmin()} gave no info[{_KEY!r}] with its observation")
    return _flat(info[_KEY])


def _flat(batch: Any) -> np.ndarray:
    if isinstance(batch, tuple):
        return np.concatenate(list(map(_flat, batch)), axis=1)
    batch = on_host(batch)
    if batch.dtype == object:
        batch = np.stack([np.hstack(mask) for mask in batch])
    return batch.reshape(len(batch), -1) != 0
