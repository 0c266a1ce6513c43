"""Whether a row's size is fixed: a bound on the bytes that its pinned blocks can keep alive."""

import math
from collections.abc import Iterable

from manyenv.compiler.abi import HEADER
from manyenv.compiler.analysis.heap_types import HeapType
from manyenv.compiler.analysis.layout import HeapLayout
from manyenv.compiler.analysis.types import ArrayType, RecordType, RefType, Type


def most_live_bytes(layout: HeapLayout, made: Iterable[tuple[HeapType, int | None]]) -> int | None:
    """`made` has the size of each allocation, or None where it is known only at run time.

    Returns None if there is no bound, as with a list that grows or objects that form a chain,
    or if some of the state is outside the row.
    """
    if any(block.target.lent for block in layout.blocks):
        return None
    largest: dict[HeapType, float] = {}
    for target, size in made:
        known = largest.get(target.find(), 0)
        largest[target.find()] = max(known, math.inf if size is None else size)
    bounds: dict[HeapType, float] = {}

    def behind_fields(target: HeapType, size: float) -> float:
        block = layout.block_of(target)
        each = sum(map(behind_slot, block.target.fields.values()))
        return each * size / block.stride if each and size else 0

    def behind_slot(slot: Type) -> float:
        most: float = 0
        for variant in slot.variants.values():
            if isinstance(variant, RecordType):
                most = max(most, sum(map(behind_slot, variant.items)))
            elif isinstance(variant, RefType | ArrayType):
                most = max(most, with_block(variant.target.find()))
        return most

    def with_block(target: HeapType) -> float:
        if target not in bounds:
            bounds[target] = math.inf  # For as long as it may lead back to itself.
            own = [layout.size_of(obj) for obj in target.members.values() if layout.is_per_row(obj)]
            sizes = [*own, largest[target]] if target in largest else own
            bounds[target] = HEADER + max(sizes) + behind_fields(target, max(sizes)) if sizes else 0
        return bounds[target]

    pinned = (obj for obj, _ in layout.pinned.values())
    total = sum(behind_fields(layout.block_of_object(o).target, layout.size_of(o)) for o in pinned)
    return None if math.isinf(total) else int(total)
