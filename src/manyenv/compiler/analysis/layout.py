"""Where everything lives, decided once the heap's types hold still."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.abi import HEADER, WORD
from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.heap_types import ITEM, HeapType
from manyenv.compiler.analysis.types import ArrayType, RecordType, RefType, Type
from manyenv.compiler.analysis.values import is_objects
from manyenv.compiler.library.primitives import Vector


class BlockLayout(NamedTuple):
    """A block repeats one element: once for an object, and any number of times for a vector."""

    target: HeapType
    offsets: dict[Any, int]  # Of each field's slot in the element.
    stride: int  # The size of the element. It is 0 for the memory of an array.
    pointers: tuple[int, ...]  # The offsets of its pointer words.

    def size_of(self, obj: Any) -> int:
        """That of the body of a block that holds this Python object."""
        if is_objects(obj):
            return self.stride * obj.size
        if type(obj) is np.ndarray:
            return -(-obj.nbytes // WORD) * WORD
        return self.stride * len(obj) if type(obj) is Vector else self.stride


class HeapLayout:
    """`used` are the Python objects that the code names directly: canonical, and arrays' roots.

    Each of them has a fixed offset, from the row's address if it is `pinned` and from that of the
    shared memory if it is `static`. The offset is that of the block's body, and the blocks follow
    each other without gaps. Objects that are only reached through pointers may go anywhere.
    """

    def __init__(self, heap: Heap, used: Iterable[Any]) -> None:
        self._heap = heap
        types = [target for target in heap.types if target.parent is None]
        self.blocks = [_lay_out(target) for target in types]
        self._indices = {target: index for index, target in enumerate(types)}
        points_to = {target: list(pointed_to(target.fields.values())) for target in types}
        self._points_to = points_to
        pointed_from: dict[HeapType, list[HeapType]] = {target: [] for target in types}
        for source, targets in points_to.items():
            for target in targets:
                pointed_from[target].append(source)
        own = [t for t in types if t.written or any(map(heap.varies, t.members.values()))]
        self._per_row = _reachable(own, pointed_from)
        self._persistent = persistent_types(heap)

        self.pinned: dict[int, tuple[Any, int]] = {}  # By id: the object and its offset.
        self.static: dict[int, tuple[Any, int]] = {}
        self.pinned_size = self.static_size = 0
        for obj in used:
            if self.is_per_row(obj):
                self.pinned[id(obj)] = obj, self.pinned_size + HEADER
                self.pinned_size += HEADER + self.size_of(obj)
            else:
                self.static[id(obj)] = obj, self.static_size + HEADER
                self.static_size += HEADER + self.size_of(obj)

    def index_of(self, target: HeapType) -> int:
        return self._indices[target.find()]

    def block_of(self, target: HeapType) -> BlockLayout:
        return self.blocks[self.index_of(target)]

    def block_of_object(self, obj: Any) -> BlockLayout:
        return self.block_of(self._heap.type_of_object(obj))

    def is_per_row(self, obj: Any) -> bool:
        """Whether each row needs its own copy of an object. If not, one serves all."""
        return self._heap.is_owned(obj) and self._heap.type_of_object(obj) in self._per_row

    def is_persistent(self, target: HeapType) -> bool:
        """Whether objects of this type can be reached from the row, and so outlive an entry."""
        return target.find() in self._persistent

    def reachable(self, targets: Iterable[HeapType]) -> set[HeapType]:
        return _reachable(list(targets), self._points_to)

    def size_of(self, obj: Any) -> int:
        return self.block_of_object(obj).size_of(obj)


def persistent_types(heap: Heap) -> set[HeapType]:
    """Those whose objects can be reached from a row."""
    types = [target for target in heap.types if target.parent is None]
    roots = [target for target in types if any(map(heap.is_owned, target.members.values()))]
    return _reachable(roots, {t: list(pointed_to(t.fields.values())) for t in types})


def _lay_out(target: HeapType) -> BlockLayout:
    offsets, size = {}, 0
    pointers: list[int] = []
    for name, slot in target.fields.items():
        assert target.cls is not Vector or name == ITEM
        offsets[name] = size
        size += slot.size
        pointers += range(size - WORD * slot.pointers, size, WORD)
    # The size of a vector's block must tell its length, even if its slots need no words.
    stride = (
        size or WORD if target.cls is Vector or (target.cls is np.ndarray and offsets) else size
    )
    return BlockLayout(target, offsets, stride, tuple(pointers))


def pointed_to(types: Iterable[Type]) -> Iterator[HeapType]:
    for slot in types:
        for variant in slot.variants.values():
            if isinstance(variant, RefType | ArrayType):
                yield variant.target.find()
            elif isinstance(variant, RecordType):
                yield from pointed_to(variant.items)


def _reachable(start: list[HeapType], edges: dict[HeapType, list[HeapType]]) -> set[HeapType]:
    found, stack = set(start), list(start)
    while stack:
        for target in edges[stack.pop()]:
            if target not in found:
                found.add(target)
                stack.append(target)
    return found
