"""Brings a multi-agent snapshot from the first release into today's form.

That release kept each row as one packed record, which the pool took for an observation. The envs'
own states need no change here, since a bridge reads either form.
"""

import dataclasses
from typing import Any

import numpy as np

from manyenv.core.agents import AgentLayout
from manyenv.core.buffers import Arrays
from manyenv.pool.engine import Engine
from manyenv.pool.snapshots import identity, own_state
from manyenv.pool.snapshots.contents import grouped
from manyenv.pool.snapshots.snapshot import Snapshot, contents_of, packed_rows_of
from manyenv.sources.multi_agent import version_1 as records
from manyenv.state import blobs, columns


def upgrade(snapshot: Any, engine: Engine) -> Any:
    """Anything but such a snapshot of this engine's agents is returned as it is."""
    agents = engine.description.agents
    if agents is not None and isinstance(snapshot, Snapshot) and packed_rows_of(snapshot) is None:
        saved = contents_of(snapshot).identity["observation"]
        for statistics in (False, True) if len(saved) <= 2 else ():
            dtype = records.record_dtype(agents, statistics)
            if saved == _observation_leaves(agents, dtype):
                return _upgrade(snapshot, engine, agents, dtype, statistics)
    return snapshot


def _observation_leaves(agents: AgentLayout, dtype: np.dtype) -> list[str]:
    if records.has_objects(agents):
        return [f"observation[0]: uint8[{dtype.itemsize}]", "observation[1]: ObjectsSpace"]
    return [f"observation: uint8[{dtype.itemsize}]"]


def _upgrade(
    snapshot: Snapshot, engine: Engine, agents: AgentLayout, dtype: np.dtype, statistics: bool
) -> Snapshot:
    contents = contents_of(snapshot)
    forms: dict[str, columns.Form] = {}
    forms |= {"pool/observation_0": ((dtype.itemsize,), np.dtype(np.uint8))}
    forms |= {"pool/observation_1": columns.BYTES} if records.has_objects(agents) else {}
    forms |= {"pool/ended": ((), np.dtype(np.bool_))}
    old = {name: column for name, column in contents.columns.items() if name in forms}
    columns.require_forms(old, forms, "a multi-agent pool")
    rows = np.ascontiguousarray(old["pool/observation_0"]).view(dtype)[:, 0]
    objects = [blobs.unpack(blob) for blob in old.get("pool/observation_1", ())]
    current = records.columns_of(agents, rows, objects)
    for name in ("alive", "active"):
        # A row that had lost its episode to a fault still showed the step before.
        current[name][old["pool/ended"]] = False
    state = {k: v for k, v in contents.columns.items() if not k.startswith("pool/observation_")}
    state |= grouped("pool", own_state.encode(engine.description, current))
    parts = contents.parts
    if statistics:
        state |= grouped("statistics", _totals(rows))
        parts = sorted([*parts, "statistics"])
    observation = identity.of(engine, registered=False)["observation"]
    own = {**contents.identity, "observation": observation}
    return Snapshot(dataclasses.replace(contents, identity=own, columns=state, parts=parts))


def _totals(rows: np.ndarray) -> Arrays:
    """Those of an agent that had just ended were still there, though they had been reported."""
    reported = rows["marks"][:, records.TERMINATED] | rows["marks"][:, records.TRUNCATED]
    fields = {"returns": "r", "lengths": "l", "seconds": "t"}
    return {name: np.where(reported, 0, rows[field]) for name, field in fields.items()}
