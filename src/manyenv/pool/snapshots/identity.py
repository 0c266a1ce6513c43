"""Which env a snapshot is of. The shards check the finer points, such as fields and wrappers."""

import weakref
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.layout import Layout
from manyenv.core.shard import SourceTraits
from manyenv.pool.engine import Engine

KEYS = {"env": str, "registered": bool, "kind": str, "observation": list, "action": list}
_described: weakref.WeakKeyDictionary[Layout, list[str]] = weakref.WeakKeyDictionary()


def of(engine: Engine, registered: bool) -> dict[str, Any]:
    return {
        "env": engine.source.name,
        "registered": registered,
        "kind": engine.source.traits.saved_kind or engine.source.kind,
        "observation": _leaves(engine.description.observation),
        "action": _leaves(engine.description.action),
    }


def require_same(saved: dict[str, Any], own: dict[str, Any], traits: SourceTraits) -> None:
    # A factory's name says nothing: its envs are known by their classes.
    by_name = traits.identified_by_name or (saved["registered"] and own["registered"])
    if saved["kind"] != own["kind"] or (by_name and saved["env"] != own["env"]):
        raise ValueError(
            f"the snapshot is of {saved['env']} ({saved['kind']}), "
            f"and the pool runs {own['env']} ({own['kind']})"
        )
    for space in ("observation", "action"):
        if saved[space] != own[space]:
            raise ValueError(
                f"the snapshot of {saved['env']} has another {space} space: {saved[space]}, "
                f"where the pool of {own['env']} has {own[space]}"
            )


def _leaves(layout: Layout) -> list[str]:
    if layout not in _described:
        _described[layout] = _describe(layout)
    return list(_described[layout])


def _describe(layout: Layout) -> list[str]:
    """Without a Box's bounds, which Gymnasium revises from one release to the next."""
    texts = []
    for leaf in layout.leaves:
        text = f"{leaf.dtype}{list(leaf.shape)}" if leaf.fixed else type(leaf.space).__name__
        if isinstance(leaf.space, spaces.Discrete):
            text += f" of {leaf.space.n}"
        elif isinstance(leaf.space, spaces.MultiDiscrete):
            text += f" of {np.unique(leaf.space.nvec).tolist()}"
        texts.append(f"{leaf.name}: {text}")
    return texts
