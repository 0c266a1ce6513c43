"""The hash table of a dict, for the keys that do not name a field.

Entries are appended to `_keys_`, `_values_`, `_hashes_` and `_orders_`, of which `_used_` slots
out of `_capacity_` are taken. A removed entry stays, with the hash `REMOVED`, until the table is
rebuilt. `_index_` has two slots for each entry's, and holds the number of an entry or `_FREE`.
A dict has none of these fields until it needs them.
"""

from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library.equality import same_key
from manyenv.compiler.library.hashing import real_key_hash
from manyenv.compiler.library.primitives import (
    Vector,
    dynamic,
    has_field,
    new_vector,
    resized,
)
from manyenv.compiler.library.registry import outlined

REMOVED = -1
_FREE = -1
_SMALLEST = 8


def has_table(mapping: Any) -> Any:
    return has_field(mapping, "_keys_")


def items(mapping: Any) -> Iterator[Any]:
    """The keys and values in the table, which leaves out the named ones."""
    for entry in range(dynamic(mapping._used_)):
        if mapping._hashes_[entry] != REMOVED:
            yield mapping._keys_[entry], mapping._values_[entry]


def find(mapping: Any, key: Any, hashed: int) -> Any:
    """The number of the key's entry, or -1."""
    return _probe(mapping, key, hashed) if has_table(mapping) else -1


@outlined
def _probe(mapping: Any, key: Any, hashed: int) -> Any:
    index, mask = mapping._index_, 2 * mapping._capacity_ - 1
    slot, rest = dynamic(hashed & mask), dynamic(hashed)
    while (entry := index[slot]) != _FREE:
        if mapping._hashes_[entry] == hashed and same_key(mapping._keys_[entry], key):
            return entry
        rest >>= 5
        slot = (5 * slot + rest + 1) & mask
    return -1


def append(mapping: Any, key: Any, hashed: int, value: Any, order: int) -> None:
    entry = _add_entry(mapping, hashed, order)
    mapping._keys_[entry] = key
    mapping._values_[entry] = value


def _create(mapping: Any, capacity: int) -> None:
    mapping._keys_ = new_vector(capacity)
    mapping._values_ = new_vector(capacity)
    mapping._hashes_ = new_vector(capacity)
    mapping._orders_ = new_vector(capacity)
    mapping._index_ = new_vector(2 * capacity)
    mapping._capacity_ = dynamic(capacity)


def clear(mapping: Any) -> None:
    mapping._used_ = dynamic(0)
    index = mapping._index_
    for slot in range(dynamic(2 * mapping._capacity_)):
        index[slot] = dynamic(_FREE)


def copy(source: Any, target: Any) -> None:
    """The vectors get types of their own, so that writing to a copy leaves the source constant."""
    _create(target, source._capacity_)
    target._used_ = source._used_
    for entry in range(dynamic(source._used_)):
        target._keys_[entry] = source._keys_[entry]
        target._values_[entry] = source._values_[entry]
        target._hashes_[entry] = source._hashes_[entry]
        target._orders_[entry] = source._orders_[entry]
    for slot in range(dynamic(2 * source._capacity_)):
        target._index_[slot] = source._index_[slot]


@outlined
def _add_entry(mapping: Any, hashed: int, order: int) -> Any:
    if not has_table(mapping):
        _create(mapping, _SMALLEST)
        clear(mapping)
    if dynamic(mapping._used_) == mapping._capacity_:
        _rebuild(mapping)
    entry = dynamic(mapping._used_)
    mapping._used_ = entry + 1
    mapping._hashes_[entry] = hashed
    mapping._orders_[entry] = order
    _link(mapping._index_, 2 * mapping._capacity_ - 1, hashed, entry)
    return entry


def _link(index: Any, mask: int, hashed: int, entry: int) -> None:
    slot = hashed & mask
    while index[slot] != _FREE:
        hashed >>= 5
        slot = (5 * slot + hashed + 1) & mask
    index[slot] = entry


def _rebuild(mapping: Any) -> None:
    """Drop the removed entries, and grow if that frees less than half of the room."""
    keys, values = mapping._keys_, mapping._values_
    hashes, orders = mapping._hashes_, mapping._orders_
    kept, capacity = dynamic(0), dynamic(mapping._capacity_)
    for entry in range(capacity):
        if hashes[entry] != REMOVED:
            keys[kept], values[kept] = keys[entry], values[entry]
            hashes[kept], orders[kept] = hashes[entry], orders[entry]
            kept += 1
    if 2 * kept > capacity:
        mapping._capacity_ = capacity = 2 * capacity
        mapping._keys_ = resized(keys, capacity, kept)
        mapping._values_ = resized(values, capacity, kept)
        mapping._hashes_ = resized(hashes, capacity, kept)
        mapping._orders_ = resized(orders, capacity, kept)
        mapping._index_ = resized(mapping._index_, 2 * capacity, 0)
    clear(mapping)
    mapping._used_ = kept
    for entry in range(kept):
        _link(mapping._index_, 2 * capacity - 1, mapping._hashes_[entry], entry)


def to_fields(entries: list[tuple[int, Any, Any]]) -> dict[Any, Any]:
    """From the order, key and value of each entry. Spare slots repeat the last one."""
    capacity = 1 << (len(entries) - 1).bit_length()
    hashes = [real_key_hash(key) for _, key, _ in entries]
    index = Vector([_FREE] * (2 * capacity))
    for entry, hashed in enumerate(hashes):
        _link(index, 2 * capacity - 1, hashed, entry)
    columns = (*zip(*entries, strict=True), hashes)
    spare = capacity - len(entries)
    vectors = [Vector([*column, *[column[-1]] * spare]) for column in columns]
    fields = dict(zip(("_orders_", "_keys_", "_values_", "_hashes_"), vectors, strict=True))
    return fields | {"_index_": index, "_used_": len(entries), "_capacity_": capacity}


def from_fields(fields: dict[Any, Any]) -> list[tuple[int, Any, Any]]:
    return [
        (fields["_orders_"][entry], fields["_keys_"][entry], fields["_values_"][entry])
        for entry in range(fields.get("_used_", 0))
        if fields["_hashes_"][entry] != REMOVED
    ]
