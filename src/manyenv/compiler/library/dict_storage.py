"""Where a dict keeps its items.

A key that is a constant string, a plain enum or None is *named*: its value is the field
`("key", key)`, and so has a type of its own. All other keys are in the hash table. An item's
order is the count of insertions before its own, which `_inserted_` keeps. A named key has it in
the field `("order", key)`.
"""

import collections
import enum
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library import dict_table as table
from manyenv.compiler.library.equality import INTEGERS, same_key
from manyenv.compiler.library.hashing import key_hash
from manyenv.compiler.library.primitives import (
    constants,
    delete_field,
    dynamic,
    field_names,
    get_field,
    has_field,
    is_choice,
    is_constant,
    is_fixed,
    item_classes,
    new,
    set_field,
    unrolled,
)
from manyenv.compiler.library.registry import specialized, static
from manyenv.compiler.library.sequences import LAST, SHORT

# A real dict with more keys than this has none named.
_MOST_NAMED = 128


@static
def _can_name(cls: type) -> bool:
    if issubclass(cls, enum.Enum):
        return cls.__eq__ is object.__eq__
    return cls is str or cls is type(None)


def _is_named(key: Any) -> Any:
    return _can_name(type(key)) and is_choice(key)


@static
def _keys_in(names: Any) -> tuple[Any, ...]:
    return tuple(name[1] for name in names if type(name) is tuple and name[0] == "key")


@static
def _may_equal(cls: type, others: Any) -> bool:
    """Whether a key of this class may equal a named one of another."""
    return any(
        cls is other or (issubclass(cls, str) and issubclass(other, str)) for other in others
    )


def named_keys(mapping: Any) -> Any:
    """The named keys that a dict in the heap may have."""
    return _keys_in(field_names(mapping))


def size_of(mapping: Any) -> Any:
    return len(mapping) if is_fixed(mapping) else mapping._size_


def _find_named(mapping: Any, key: Any) -> Any:
    """A named key is in the table if it was a run-time string when it was inserted."""
    if table.has_table(mapping) and _may_equal(type(key), item_classes(mapping._keys_)):
        return table.find(mapping, key, key_hash(key))
    return -1


def _names_for(mapping: Any, key: Any) -> Iterator[Any]:
    """Loop once, with the key as a constant, if the dict has it in a field."""
    if _is_named(key):
        for name in constants(key):
            if has_field(mapping, ("key", name)):
                yield name
    elif isinstance(key, str):
        for name in unrolled(named_keys(mapping)):
            if type(name) is str and has_field(mapping, ("key", name)) and key == name:
                yield name


def _entry_for(mapping: Any, key: Any) -> Any:
    return _find_named(mapping, key) if _is_named(key) else table.find(mapping, key, key_hash(key))


@specialized
def fetch(mapping: Any, key: Any) -> Any:
    """The value in a tuple of its own, or None."""
    if is_fixed(mapping) and is_choice(key):
        if is_constant(key):
            return (mapping[key],) if key in mapping else None
        if len(mapping) <= _MOST_NAMED:
            for name in constants(key):
                return (mapping[name],) if name in mapping else None
    if is_fixed(mapping) and len(mapping) <= SHORT:
        hashed = key_hash(key)
        for mine in unrolled(mapping):
            is_plain = isinstance(key, INTEGERS) and isinstance(mine, INTEGERS)
            if (is_plain or key_hash(mine) == hashed) and same_key(mine, key):
                return (mapping[mine],)
        return None
    for name in _names_for(mapping, key):
        return (get_field(mapping, ("key", name)),)
    entry = _entry_for(mapping, key)
    return (mapping._values_[entry],) if entry >= 0 else None


def _count_insertion(mapping: Any) -> Any:
    order = dynamic(mapping._inserted_)
    mapping._inserted_ = order + 1
    mapping._size_ = dynamic(mapping._size_) + 1
    return order


@specialized
def put(mapping: Any, key: Any, value: Any) -> None:
    if _is_named(key):
        for name in constants(key):
            if not has_field(mapping, ("key", name)):
                if (entry := _find_named(mapping, name)) >= 0:
                    mapping._values_[entry] = value
                    return
                set_field(mapping, ("order", name), _count_insertion(mapping))
            set_field(mapping, ("key", name), value)
        return
    for name in _names_for(mapping, key):
        set_field(mapping, ("key", name), value)
        return
    hashed = key_hash(key)
    if (entry := table.find(mapping, key, hashed)) >= 0:
        mapping._values_[entry] = value
    else:
        table.append(mapping, key, hashed, value, _count_insertion(mapping))


@specialized
def take(mapping: Any, key: Any) -> Any:
    """Remove a key. The result is as `fetch` gives it."""
    size = dynamic(mapping._size_)
    for name in _names_for(mapping, key):
        value = get_field(mapping, ("key", name))
        delete_field(mapping, ("key", name))
        mapping._size_ = size - 1
        return (value,)
    if (entry := _entry_for(mapping, key)) < 0:
        return None
    mapping._hashes_[entry] = table.REMOVED
    mapping._size_ = size - 1
    return (mapping._values_[entry],)


def clear(mapping: Any) -> None:
    mapping._size_ = 0
    for name in unrolled(named_keys(mapping)):
        if has_field(mapping, ("key", name)):
            delete_field(mapping, ("key", name))
    if table.has_table(mapping):
        table.clear(mapping)


def make(cls: type, keys: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
    """Constant named keys at the front are there for certain, so reading them needs no test."""
    count = _leading_names(tuple([key if is_constant(key) else 0 for key in unrolled(keys)]))
    fields: Any = {("key", keys[i]): values[i] for i in unrolled(range(count))}
    result = new(cls, {**fields, **_orders(keys[:count])}, _size_=count, _inserted_=count)
    if len(keys) - count > 4 and is_constant(keys) and not _any_named(keys):
        for i in range(dynamic(len(keys))):
            put(result, keys[i], values[i])
    else:
        for i in unrolled(range(count, len(keys))):
            put(result, keys[i], values[i])
    return result


@static
def _leading_names(keys: Any) -> int:
    for i, key in enumerate(keys):
        if not _can_name(type(key)) or key in keys[:i]:
            return i
    return len(keys)


@static
def _any_named(keys: Any) -> bool:
    return any(_can_name(type(key)) for key in keys)


def _orders(keys: Any) -> Any:
    return {("order", keys[i]): i for i in unrolled(range(len(keys)))}


def copy(cls: type, source: Any) -> Any:
    names = named_keys(source)
    fields: Any = {}
    for name in unrolled(names):
        if is_constant(present := has_field(source, ("key", name))) and present:
            fields = {**fields, **_copied_fields(source, name)}
    result = new(cls, fields, _size_=source._size_, _inserted_=source._inserted_)
    for name in unrolled(names):
        if ("key", name) not in fields and has_field(source, ("key", name)):
            for field in unrolled((("key", name), ("order", name))):
                set_field(result, field, get_field(source, field))
    if table.has_table(source):
        table.copy(source, result)
    return result


def _copied_fields(source: Any, name: Any) -> Any:
    return {(role, name): get_field(source, (role, name)) for role in unrolled(("key", "order"))}


def walk(mapping: Any, backwards: bool = False) -> Iterator[Any]:
    """Each key with its value. A loop's body is compiled apart for each of a few named keys."""
    if is_fixed(mapping):
        keys = (*mapping,)
        if len(keys) <= SHORT or not is_constant(mapping):
            for key in unrolled(keys[::-1] if backwards else keys):
                yield key, mapping[key]
            return
    names, size, inserted = named_keys(mapping), mapping._size_, mapping._inserted_
    if (known := _known_order(mapping, names)) is not None:
        for name in unrolled(known[::-1] if backwards else known):
            if has_field(mapping, ("key", name)):
                yield name, get_field(mapping, ("key", name))
                _check_unchanged(mapping, size, inserted)
        return
    step = -1 if backwards else 1
    entry = dynamic(mapping._used_ - 1 if backwards and table.has_table(mapping) else 0)
    reached = dynamic(-LAST)
    for _ in range(dynamic(size)):
        # Orders are negated to go backwards, so the next item always has the least one left.
        least, found = dynamic(LAST), None
        for name in unrolled(names):
            if has_field(mapping, ("key", name)):
                order = step * get_field(mapping, ("order", name))
                if reached < order < least:
                    least, found = order, (name,)
        if table.has_table(mapping):
            while 0 <= entry < mapping._used_ and mapping._hashes_[entry] == table.REMOVED:
                entry += step
            if 0 <= entry < mapping._used_ and step * mapping._orders_[entry] < least:
                entry += step
                yield mapping._keys_[entry - step], mapping._values_[entry - step]
                found = None
        if found is not None:
            reached = least
            if len(names) <= SHORT:
                for name in constants(found[0]):
                    yield name, get_field(mapping, ("key", name))
            else:
                yield found[0], _named_value(mapping, found[0])
        _check_unchanged(mapping, size, inserted)


def _named_value(mapping: Any, key: Any) -> Any:
    for name in constants(key):
        return get_field(mapping, ("key", name))


def _known_order(mapping: Any, names: Any) -> Any:
    """The named keys in their order, if that is constant and they are all the keys."""
    tabled = table.has_table(mapping)
    if not is_constant(tabled) or tabled or len(names) > SHORT:
        return None
    orders: Any = ()
    for name in unrolled(names):
        present = has_field(mapping, ("key", name))
        if is_constant(present) and not present:
            continue
        if not is_constant(order := get_field(mapping, ("order", name))):
            return None
        orders += ((order, name),)
    return _in_order(orders)


@static
def _in_order(orders: Any) -> tuple[Any, ...]:
    return tuple(name for _, name in sorted(orders, key=lambda pair: pair[0]))


def _check_unchanged(mapping: Any, size: int, inserted: int) -> None:
    if mapping._size_ != size or mapping._inserted_ != inserted:
        if isinstance(mapping, collections.OrderedDict):
            raise RuntimeError("OrderedDict mutated during iteration")
        if mapping._size_ != size:
            raise RuntimeError("dictionary changed size during iteration")
        raise RuntimeError("dictionary keys changed during iteration")


def to_fields(items: list[tuple[Any, Any]]) -> dict[Any, Any]:
    fields: dict[Any, Any] = {"_size_": len(items), "_inserted_": len(items)}
    entries = []
    for order, (key, value) in enumerate(items):
        if _can_name(type(key)) and len(items) <= _MOST_NAMED:
            fields["key", key], fields["order", key] = value, order
        else:
            entries.append((order, key, value))
    return fields | table.to_fields(entries) if entries else fields


def from_fields(fields: dict[Any, Any]) -> list[tuple[Any, Any]]:
    named = [(fields["order", key], key, fields["key", key]) for key in _keys_in(fields)]
    entries = sorted(named + table.from_fields(fields), key=lambda entry: entry[0])
    return [(key, value) for _, key, value in entries]
