"""`action_masks`, which sb3-contrib asks of each env, for envs that report a mask instead."""

import numpy as np

from manyenv.adapters.trial import try_infos
from manyenv.core.action_masks import MASK_KEY, flat_masks
from manyenv.core.values import on_host
from manyenv.pool.current_info import current_info
from manyenv.pool.engine import Engine


def reports_masks(engine: Engine) -> bool:
    """Whether the envs' info or observation has an entry "action_mask"."""
    layouts = engine.observation_layout, engine.description.info
    if any(leaf.path[:1] == (MASK_KEY,) for layout in layouts if layout for leaf in layout.leaves):
        return True
    if engine.source.traits.infos_in_buffers:
        return False
    if engine.ops.may_have(~engine.episodes.started):
        return MASK_KEY in try_infos(engine, "to_sb3()")[0]
    return MASK_KEY in current_info(engine, "to_sb3()")


def masks_of(engine: Engine) -> np.ndarray:
    """A flat mask for each of SB3's envs, in which the parts of an action lie end to end."""
    tree = engine.observation_layout.tree
    if engine.description.agents is None and isinstance(tree, dict) and MASK_KEY in tree:
        return flat_masks(engine.observations()[MASK_KEY])
    info = current_info(engine, "to_sb3()")
    if engine.description.agents and MASK_KEY in info:
        each = np.stack(list(info[MASK_KEY].values()), axis=1)
        return flat_masks(each.reshape(-1, each.shape[-1]))
    has = on_host(info.get(f"_{MASK_KEY}", np.zeros(engine.num_envs, np.bool_)))
    if not has.all():
        raise RuntimeError(f"env {has.argmin()} gave no info[{MASK_KEY!r}] with its observation")
    return flat_masks(info[MASK_KEY])
