"""The hash table of a set, slot for slot as CPython has it, since that decides the order.

`_keys_` and `_hashes_` have `_mask_ + 1` slots. `_size_` of them hold keys, and `_fill_` also
counts those that did. `_finger_` is where `pop` starts to look.
"""

import ctypes
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library.equality import same_key
from manyenv.compiler.library.hashing import real_set_hash
from manyenv.compiler.library.objects import UNSET
from manyenv.compiler.library.primitives import Vector, dynamic, new, new_vector, resized
from manyenv.compiler.library.registry import outlined

EMPTY = -(2**63)
REMOVED = -1
SMALLEST = 8
_LINEAR_PROBES = 9


def blank(cls: type) -> Any:
    zero, mask = dynamic(0), dynamic(SMALLEST - 1)
    keys, hashes = new_vector(SMALLEST), _empty_hashes(SMALLEST)
    return new(
        cls, _keys_=keys, _hashes_=hashes, _mask_=mask, _size_=zero, _fill_=zero, _finger_=zero
    )


def _empty_hashes(count: int) -> Any:
    hashes = new_vector(count)
    for slot in range(dynamic(count)):
        hashes[slot] = dynamic(EMPTY)
    return hashes


def is_taken(hashed: int) -> bool:
    return hashed != EMPTY and hashed != REMOVED


def _probes(hashed: int, mask: int) -> Iterator[int]:
    start = slot = hashed & mask
    rest = (hashed >> 5) & (2**59 - 1)
    while True:
        yield slot
        if slot < start + _LINEAR_PROBES <= mask:
            slot += 1
        else:
            start = slot = (5 * start + 1 + rest) & mask
            rest >>= 5


@outlined
def find(table: Any, key: Any, hashed: int) -> Any:
    """The key's slot. If it has none, the complement of the slot that it would take."""
    hashes, free = table._hashes_, -1
    for slot in _probes(hashed, table._mask_):
        found = hashes[slot]
        if found == EMPTY:
            return ~(slot if free < 0 else free)
        if found == REMOVED:
            free = slot
        elif found == hashed and same_key(table._keys_[slot], key):
            return slot


def add(table: Any, key: Any, hashed: int) -> None:
    slot = ~find(table, key, hashed)
    if slot >= 0:
        table._keys_[slot] = key
        _take_slot(table, slot, hashed)


@outlined
def _take_slot(table: Any, slot: int, hashed: int) -> None:
    was_empty = table._hashes_[slot] == EMPTY
    table._hashes_[slot] = hashed
    table._size_ = dynamic(table._size_) + 1
    if was_empty:
        table._fill_ = dynamic(table._fill_) + 1
        if table._fill_ * 5 >= table._mask_ * 3:
            grow(table)


def discard(table: Any, key: Any, hashed: int) -> Any:
    slot = find(table, key, hashed)
    if slot >= 0:
        table._hashes_[slot] = REMOVED
        table._size_ = dynamic(table._size_) - 1
    return slot >= 0


def clear(table: Any) -> None:
    table._mask_ = dynamic(SMALLEST - 1)
    table._size_ = table._fill_ = dynamic(0)
    for slot in range(dynamic(SMALLEST)):
        table._hashes_[slot] = dynamic(EMPTY)


def entries(table: Any) -> Iterator[Any]:
    """Each key with its hash."""
    size, slot = table._size_, dynamic(0)
    while slot <= table._mask_:
        hashed = table._hashes_[slot]
        if is_taken(hashed):
            yield table._keys_[slot], hashed
            if table._size_ != size:
                raise RuntimeError("Set changed size during iteration")
        slot += 1


def _free_slot(hashes: Any, mask: int, hashed: int) -> Any:
    for slot in _probes(hashed, mask):
        if hashes[slot] == EMPTY:
            return slot


def grow(table: Any) -> None:
    _resize(table, table._size_ * (2 if table._size_ > 50000 else 4))


def reserve(table: Any, count: int) -> None:
    if (table._fill_ + count) * 5 >= table._mask_ * 3:
        _resize(table, (table._size_ + count) * 2)


@outlined
def _resize(table: Any, least: int) -> None:
    count = dynamic(SMALLEST)
    while count <= least:
        count *= 2
    if count == SMALLEST == table._mask_ + 1 and table._fill_ == table._size_:
        return
    keys, hashes = resized(table._keys_, count, 0), _empty_hashes(count)
    for key, hashed in entries(table):
        slot = _free_slot(hashes, count - 1, hashed)
        keys[slot], hashes[slot] = key, hashed
    table._keys_, table._hashes_, table._mask_ = keys, hashes, count - 1
    table._fill_ = table._size_


@outlined
def merge(table: Any, other: Any) -> None:
    if table is other or other._size_ == 0:
        return
    reserve(table, other._size_)
    if table._fill_ != 0:
        for key, hashed in entries(other):
            add(table, key, hashed)
        return
    keys, hashes, mask = table._keys_, table._hashes_, table._mask_
    is_alike = mask == other._mask_ and other._fill_ == other._size_
    for i in range(dynamic(other._mask_ + 1)):
        if is_taken(hashed := other._hashes_[i]):
            slot = i if is_alike else _free_slot(hashes, mask, hashed)
            keys[slot], hashes[slot] = other._keys_[i], hashed
    table._fill_ = table._size_ = other._size_


class _Entry(ctypes.Structure):
    _fields_ = [("key", ctypes.c_void_p), ("hash", ctypes.c_ssize_t)]


class _SetObject(ctypes.Structure):
    """`PySetObject` of `setobject.h`. Python has no other way to see a set's table."""

    _fields_ = [
        ("head", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_ssize_t) for name in ("fill", "used", "mask")),
        ("table", ctypes.POINTER(_Entry)),
        *((name, ctypes.c_ssize_t) for name in ("hash", "finger")),
    ]


_DUMMY = ctypes.c_void_p.in_dll(ctypes.pythonapi, "_PySet_Dummy").value
_increase_count = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_decrease_count = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_DecRef", ctypes.pythonapi))


def to_fields(obj: Any) -> dict[Any, Any]:
    """Slots without a key repeat another's, which adds nothing to the type of the keys."""
    real = _SetObject.from_address(id(obj))
    items = list((set if isinstance(obj, set) else frozenset).__iter__(obj))
    hashes = Vector(entry.hash if entry.key else EMPTY for entry in real.table[: real.mask + 1])
    slots = [slot for slot, hashed in enumerate(hashes) if is_taken(hashed)]
    ours, fill = [real_set_hash(item) for item in items], real.fill
    if ours != [hashes[slot] for slot in slots]:
        # Some keys hash by address, so Python promises no order for them either.
        hashes, slots, fill = Vector([EMPTY] * len(hashes)), [], len(items)
        for hashed in ours:
            slots.append(_free_slot(hashes, real.mask, hashed))
            hashes[slots[-1]] = hashed
    keys = Vector([items[0] if items else UNSET] * len(hashes))
    for slot, item in zip(slots, items, strict=True):
        keys[slot] = item
    counts = {"_mask_": real.mask, "_size_": len(items), "_fill_": fill, "_finger_": real.finger}
    return {"_keys_": keys, "_hashes_": hashes, **counts}


def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
    keys, hashes = fields["_keys_"], fields["_hashes_"][: fields["_mask_"] + 1]
    taken = {slot: keys[slot] for slot, hashed in enumerate(hashes) if is_taken(hashed)}
    if any(hash(key) != hashes[slot] for slot, key in taken.items()):
        return _filled(cls, into, taken.values())
    # A set made from a dict has the least table that is over twice as long.
    placeholders = dict.fromkeys(range(len(hashes) // 2 - 1))
    result = _filled(cls, into, placeholders)
    real = _SetObject.from_address(id(result))
    assert real.mask == len(hashes) - 1
    table = (_Entry * len(hashes))()
    for slot, hashed in enumerate(hashes):
        if hashed != EMPTY:
            table[slot] = _Entry(id(taken[slot]) if slot in taken else _DUMMY, hashed)
    for key in taken.values():
        _increase_count(key)
    ctypes.memmove(real.table, table, ctypes.sizeof(table))
    real.fill, real.used, real.finger = fields["_fill_"], len(taken), fields["_finger_"]
    for placeholder in placeholders:
        _decrease_count(placeholder)
    return result


def _filled(cls: Any, into: Any, items: Any) -> Any:
    if issubclass(cls, frozenset):
        return frozenset.__new__(cls, items)
    result = set.__new__(cls) if into is None else into
    set.clear(result)
    set.update(result, items)
    return result
