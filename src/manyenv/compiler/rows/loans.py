"""Finds the native objects whose memory a row borrows, as `library/borrowed.py` describes."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.borrowed import BorrowedMemory, bytes_of, lends_memory, regions_of
from manyenv.compiler.rows.binding import Binding
from manyenv.compiler.rows.records import view_of
from manyenv.core.numpy_versions import byte_bounds


def borrowed_array(binding: Binding, dtype: np.dtype, geometry: tuple[int, ...]) -> Any:
    """The array whose offset is an address. None if that is in nothing that the row borrows."""
    address, shape = geometry[-1], geometry[: len(geometry) // 2]
    if address and 0 in shape:
        return np.empty(shape, dtype)
    for owner, region in _regions(binding):
        if 0 <= (offset := address - region.address) < region.size:
            return view_of(bytes_of(owner, region), dtype, (*geometry[:-1], offset))
    return None


@contextlib.contextmanager
def memory_kept(bindings: Iterable[Binding]) -> Iterator[None]:
    """Leave what these rows borrow as it was."""
    owners = {id(obj): obj for binding in bindings for obj in _lenders(binding)}
    places = [bytes_of(obj, at)[: at.used] for obj in owners.values() for at in regions_of(obj)]
    copies = [place.copy() for place in places]
    try:
        yield
    finally:
        for place, copy in zip(places, copies, strict=True):
            # Other envs may be reading what they share, which compiled code never changes.
            if not np.array_equal(place, copy):
                place[:] = copy


def _regions(binding: Binding) -> Iterator[tuple[Any, BorrowedMemory]]:
    for obj in _lenders(binding):
        yield from ((obj, region) for region in regions_of(obj))
    for root in binding.loans:
        start, stop = byte_bounds(root)
        yield root, BorrowedMemory(start, stop - start, 0)


def _lenders(binding: Binding) -> Iterator[Any]:
    heap = binding.heap
    for target in heap.types:
        for obj in target.members.values() if lends_memory(target.cls) else ():
            if (own := binding.own(obj) if heap.is_owned(obj) else obj) is not None:
                yield own
    yield from (obj for obj in binding.origins if lends_memory(type(obj)))
