"""What the kernel knows of the record in which an `AgentRow` keeps its results."""

import itertools
import weakref
from typing import Any, NamedTuple

from manyenv.core.agents import AgentLayout
from manyenv.core.buffers import Role, ShardSpec
from manyenv.core.layout import Layout
from manyenv.sources.compiled.row_code.space_parts import SpacePart, part_of
from manyenv.sources.multi_agent.record import FLAGS, AgentRecord, end_to_end

Span = tuple[int, int]  # An offset and a size, in bytes.


class AgentSlots(NamedTuple):
    """Where each agent's value goes. Agents with spaces of one form share a part, and so code."""

    parts: tuple[SpacePart, ...]
    kinds: tuple[int, ...]  # Each agent's place in `parts`.
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]


class RecordPlan(NamedTuple):
    count: int  # type: ignore[assignment]
    spans: dict[str, Span]
    current: tuple[Span, ...]  # In the order of an output table.
    flags: tuple[Span, ...]
    flags_word: int  # The first of their buffers, counted from `words.ACTIONS`.
    fresh_bytes: int
    size: int
    observations: AgentSlots
    moves: AgentSlots | None
    state: AgentSlots | None
    mask_offsets: tuple[int, ...]
    mask_sizes: tuple[int, ...]


_plans: weakref.WeakKeyDictionary[AgentLayout, RecordPlan] = weakref.WeakKeyDictionary()


def record_plan(spec: ShardSpec) -> RecordPlan:
    assert spec.agents is not None
    if spec.agents not in _plans:
        _plans[spec.agents] = _plan(spec, spec.agents)
    return _plans[spec.agents]


def _plan(spec: ShardSpec, agents: AgentLayout) -> RecordPlan:
    record = AgentRecord(spec)
    spans = {name: (record.offsets[name], c.row_bytes) for name, c in record.columns.items()}
    masks = [mask or slice(0, 0) for mask in agents.masks]
    return RecordPlan(
        len(agents),
        spans,
        tuple(spans[name] for name, c in spec.columns().items() if c.role is Role.CURRENT),
        tuple(spans[name] for name in FLAGS),
        len(spec.action.leaves),
        record.fresh_bytes,
        record.size,
        _slots(agents.observations, record.offsets.get("observations_0", 0)),
        _slots(agents.actions, record.offsets.get("moves_0", 0)) if agents.turn_based else None,
        _slots([agents.state], record.offsets.get("state_0", 0)) if agents.state else None,
        tuple(record.offsets["forbidden"] + mask.start for mask in masks),
        tuple(mask.stop - mask.start for mask in masks),
    )


def leaf_offsets(layout: Layout) -> list[int]:
    """Within a slot, and then its size."""
    return end_to_end(leaf.row_bytes for leaf in layout.leaves)


def _slots(layouts: list[Layout], start: int) -> AgentSlots:
    offsets = list(map(leaf_offsets, layouts))
    parts = [part_of(*pair) for pair in zip(layouts, offsets, strict=True)]
    distinct: dict[Any, int] = {part: k for k, part in enumerate(dict.fromkeys(parts))}
    sizes = tuple(each[-1] for each in offsets)
    starts = tuple(itertools.accumulate(sizes[:-1], initial=start))
    return AgentSlots(tuple(distinct), tuple(map(distinct.__getitem__, parts)), starts, sizes)
