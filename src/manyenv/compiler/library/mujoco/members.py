"""Reads and writes the members of `MjModel`, of `MjData` and of the structs inside them.

`model.opt`, `data.contact` and `data.contact[i]` are records that name their owner. One that the
env held before it was compiled has its own address instead.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.mujoco import structure as known
from manyenv.compiler.library.mujoco.structs import Member, probe, struct
from manyenv.compiler.library.mujoco.structure import DATA, MODEL
from manyenv.compiler.library.numpy.shapes import as_index
from manyenv.compiler.library.primitives import (
    borrow,
    constant_array,
    constants,
    field_names,
    load,
    read,
    record,
    store,
    view,
)
from manyenv.compiler.library.registry import specialized, static

# By the name of a class of the bindings: its owner's struct, and its member there.
PARTS = {
    "MjOption": (MODEL, "opt"),
    "MjStatistic": (MODEL, "stat"),
    "MjContact": (DATA, "contact"),
    "MjWarningStat": (DATA, "warning"),
}
LISTS = {"_MjContactList": "MjContact", "_MjWarningStatList": "MjWarningStat"}


@static
def member_of(kind: str, name: str) -> Member:
    if name not in struct(kind).members:
        raise NotImplementedError(f"compiled code cannot use `{name}` of an {kind}")
    return struct(kind).members[name]


@static
def size_of(kind: str) -> int:
    return struct(kind).size


@static
def bindings_class(name: str) -> type:
    import mujoco

    return getattr(mujoco._structs, name)  # noqa: SLF001


@static
def holder_of(cls: type) -> Member:
    """The member of the owner that a part, or a list of parts, is."""
    return member_of(*PARTS[LISTS.get(cls.__name__, cls.__name__)])


@static
def _class_of_part(kind: str, name: str) -> type:
    for cls, place in PARTS.items():
        if place == (kind, name):
            return bindings_class(next((k for k, item in LISTS.items() if item == cls), cls))
    raise NotImplementedError(f"compiled code cannot use `{name}` of an {kind}")


@static
def _item_class(cls: type) -> type:
    return bindings_class(LISTS[cls.__name__])


@static
def _is_in_arena(kind: str, name: str) -> bool:
    """Whether MuJoCo makes the array anew at each step, with a row for each constraint."""
    members = struct(kind).members
    if kind != DATA or members[name].offset < members["contact"].offset:
        return False
    first, *others = members[name].shape
    if first != "nefc" or not all(type(length) is int for length in others):
        raise NotImplementedError(f"compiled code cannot read `{name}` of an {kind}")
    return True


@specialized
def as_int(value: Any) -> Any:
    """What the bindings take for an int, which includes a member of their enums."""
    return int(value) if hasattr(type(value), "__members__") else as_index(value)


def is_record(obj: Any) -> Any:
    return "_owner_" in field_names(obj)


def get_of_owner(owner: Any, kind: str, name: str) -> Any:
    member, address = member_of(kind, name), owner._address_
    if isinstance(member.item, str) or member.item is None:
        cls = _class_of_part(kind, name)
        if not member.shape:
            return record(cls, _owner_=owner, _index_=0)
        return record(cls, _owner_=owner, _index_=0, _count_=None)
    if member.is_pointer and _is_in_arena(kind, name):
        count, start = get_of_owner(owner, kind, "nefc"), read(address + member.offset)
        if count and not start:
            raise RuntimeError(f"MuJoCo has not computed {name}")
        return borrow(owner, start or address, (count, *member.shape[1:]), member.item)
    if not member.is_pointer and not (kind == MODEL and name[0] == "n"):
        return _get(owner, address, member)
    for structure in constants(owner._structure_):
        if not member.is_pointer:
            return known.size(structure, name)
        shape, dtype = known.array_form(structure, name)
        if known.is_constant_array(kind, name):
            return constant_array(known.values, structure, name)
        return borrow(owner, address if 0 in shape else read(address + member.offset), shape, dtype)
    raise AssertionError


def set_of_owner(owner: Any, value: Any, kind: str, name: str) -> None:
    member = member_of(kind, name)
    if not isinstance(member.item, np.dtype) or (name[0] == "n" and not member.is_pointer):
        raise NotImplementedError(f"compiled code cannot set `{name}` of an {kind}")
    if member.is_pointer:
        get_of_owner(owner, kind, name)[...] = value
    else:
        _set(owner, owner._address_, member, value)


def _get(owner: Any, address: Any, member: Member) -> Any:
    array = borrow(owner, address + member.offset, member.shape, member.item)
    return array if member.shape else load(array).item()


def _set(owner: Any, address: Any, member: Member, value: Any) -> None:
    array = borrow(owner, address + member.offset, member.shape, member.item)
    if member.shape:
        array[...] = value
    else:
        store(array, float(value) if member.item.kind == "f" else as_int(value))


def _locate(part: Any) -> Any:
    """The object whose memory a part or a list is in, and its address."""
    if not is_record(part):
        if "_address_" not in field_names(part):
            raise NotImplementedError(
                "the env keeps this part of a model or its data, where compiled code can only "
                "take it from `model` or `data` each time"
            )
        return part, part._address_
    holder = holder_of(type(part))
    address = part._owner_._address_ + holder.offset
    start = read(address) if holder.is_pointer else address
    return part._owner_, start + part._index_ * size_of(holder.item)


def get_of_part(part: Any, name: str) -> Any:
    owner, address = _locate(part)
    return _get(owner, address, member_of(holder_of(type(part)).item, name))


def set_of_part(part: Any, value: Any, name: str) -> None:
    owner, address = _locate(part)
    _set(owner, address, member_of(holder_of(type(part)).item, name), value)


def get_of_list(parts: Any, name: str) -> Any:
    """One member of every item, as in `data.contact.dist`."""
    owner, address = _locate(parts)
    kind = holder_of(type(parts)).item
    member = member_of(kind, name)
    first = borrow(owner, address + member.offset, member.shape, member.item)
    return view(first, (len(parts), *member.shape), (size_of(kind), *first.strides))


def set_of_list(parts: Any, value: Any, name: str) -> None:
    get_of_list(parts, name)[...] = value


@static
def _slices_have_own_length() -> bool:
    """In earlier releases, a slice moves the start of a list and keeps its length."""
    return len(probe()[1].contact[:0]) == 0


class ElementList:
    """With a count of None, its length is always that of the owner's list at the time."""

    def __len__(self: Any) -> int:
        _locate(self)
        if self._count_ is not None:
            return self._count_
        holder = holder_of(type(self))
        return get_of_owner(self._owner_, DATA, "ncon") if holder.is_pointer else holder.shape[0]

    def __iter__(self: Any) -> Iterator[Any]:
        i = 0
        while i < len(self):
            yield record(_item_class(type(self)), _owner_=self._owner_, _index_=self._index_ + i)
            i += 1

    @specialized
    def __getitem__(self: Any, key: Any) -> Any:
        count = len(self)
        if isinstance(key, slice):
            if key.step is not None:
                raise NotImplementedError("a slice of MuJoCo's contacts with a step")
            start = 0 if key.start is None else _clamped(as_int(key.start), count)
            stop = count if key.stop is None else _clamped(as_int(key.stop), count)
            size = max(stop - start, 0) if _slices_have_own_length() else None
            return record(
                type(self), _owner_=self._owner_, _index_=self._index_ + start, _count_=size
            )
        index = as_int(key)
        if not 0 <= index < count:
            raise IndexError
        return record(_item_class(type(self)), _owner_=self._owner_, _index_=self._index_ + index)


def _clamped(bound: int, count: int) -> int:
    return max(bound + count, 0) if bound < 0 else min(bound, count)
