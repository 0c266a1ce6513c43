"""Gives an identity to each list, dict or array that a row may hold in two places.

Compiled code passes one by value while it never changes it. But Python code that runs on the row
may, and must then see the change through every name.
"""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.heap_types import HeapType
from manyenv.compiler.analysis.layout import persistent_types
from manyenv.compiler.analysis.types import ArrayType, ConstantType, RecordType, Type
from manyenv.compiler.analysis.values import root_of
from manyenv.compiler.library.primitives import Vector

# By the site of a list or a dict, or by the type of an array that was made while compiling.
_Counts = collections.Counter[Any]


def move_aliased_to_heap(heap: Heap, stored_again: set[int]) -> None:
    """`stored_again` are the sites whose lists or dicts the code may store more than once."""
    counts = _Counts()
    for holder in persistent_types(heap):
        is_repeated = holder.certain is not None or len(holder.members) > 1
        is_repeated |= holder.cls in (Vector, np.ndarray)
        held = _count_all(heap, holder.fields.values(), is_repeated)
        counts += held + _Counts(held.keys() & stored_again if is_repeated else ())
    for origin, count in counts.items():
        if count > 1 and type(origin) is HeapType:
            heap.note_write(origin)
        elif count > 1 and origin not in heap.heap_sites:
            heap.move_to_heap(frozenset([origin]))


def sites_in(slot: Type) -> Iterator[int]:
    for variant in slot.variants.values():
        if type(variant) is RecordType:
            yield from variant.sites
            for item in variant.items:
                yield from sites_in(item)


def _count_all(heap: Heap, slots: Iterable[Type], is_repeated: bool) -> _Counts:
    total = _Counts()
    for slot in slots:
        # A slot holds one of its variants at a time.
        most = _Counts()
        for variant in slot.variants.values():
            if counts := _count(heap, variant, is_repeated):
                most |= counts
        total.update(most)
    return total


def _count(heap: Heap, variant: Any, is_repeated: bool) -> _Counts | None:
    if type(variant) is RecordType:
        return _count_all(heap, variant.items, is_repeated) + _Counts(variant.sites)
    if type(variant) is ArrayType:
        target = variant.target.find()
        if not target.written and any(map(heap.is_made, target.members.values())):
            # Slots that point to one constant would be read back as one array.
            return _Counts({target: 1 + is_repeated})
    value = variant.value if type(variant) is ConstantType else None
    if type(value) is np.ndarray and heap.is_made(root_of(value)):
        return _Counts({heap.type_of_object(value): 1 + is_repeated})
    return None
