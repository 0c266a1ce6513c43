"""`self` in compiled code: an object of the env's class, made for one row from its entries.

It lives on the stack, and so dissolves into registers once the env's methods are inlined.
"""

from typing import Any

import numpy as np

from manyenv.compiler.abi import INT_MAX, INT_MIN
from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    cases,
    cast,
    constants,
    field_names,
    get_field,
    has_field,
    indices,
    is_wide,
    load,
    low_and_carry,
    new,
    set_field,
    store,
    unrolled,
    widened,
    with_carry,
)
from manyenv.compiler.library.registry import static
from manyenv.core.errors import did_you_mean
from manyenv.sources.compiled.env import READ_ONLY_COUNT
from manyenv.sources.compiled.fields import python_number, type_name
from manyenv.sources.compiled.row_code import stores
from manyenv.sources.compiled.row_code.plan import KernelPlan
from manyenv.sources.compiled.schema import ELAPSED, ENGINE, GENERATOR, LIMIT, NO_LIMIT, Slot

_PLAN, _DRAWS = ENGINE + "plan", ENGINE + "draws"
# Where a row's words are among those of the compiler's PCG64, which has the high ones first.
_WORDS = (1, 0, 3, 2)
_SPARE, _HAS_HALF, _HALF = 4, 4, 5


def enter(plan: KernelPlan, place: dict[str, int], entries: Any) -> Any:
    fields = {slot.name: _field(plan, slot, place, entries) for slot in unrolled(plan.fields)}
    bits = new(
        np.random.PCG64, _state_=unpack_generator(entries[place[GENERATOR]]), _seed_seq_=None
    )
    env = new(
        plan.cls,
        {**plan.constants, **fields, _PLAN: plan, GENERATOR: new(np.random.Generator, _bits_=bits)},
        _elapsed_steps=value_of(entries[place[ELAPSED]]),
    )
    if plan.reads_limit:
        limit = value_of(entries[place[LIMIT]])
        set_field(env, "max_episode_steps", None if limit == NO_LIMIT else limit)
    return env


def _field(plan: KernelPlan, slot: Slot, place: dict[str, int], entries: Any) -> Any:
    value = value_of(entries[place[slot.name]], slot.is_numpy_scalar)
    if slot.name in plan.carries:
        return with_carry(value, load(entries[place[plan.carries[slot.name]]]))
    return value


class NeedsCarry(OverflowError):
    """Its argument is a field whose int may not fit its column. The kernel is compiled again."""


def leave(plan: KernelPlan, place: dict[str, int], entries: Any, env: Any) -> None:
    for slot in unrolled(plan.fields):
        if slot.writable:
            entry, value = entries[place[slot.name]], get_field(env, slot.name)
            if slot.name in plan.carries:
                low, carry = low_and_carry(value)
                store(entry, low)
                store(entries[place[plan.carries[slot.name]]], carry)
            elif not slot.shape:
                if is_wide(value) and not INT_MIN <= value <= INT_MAX:
                    raise NeedsCarry(slot.name)
                store(entry, value)
            elif not is_same_array(value, entry):
                for index in indices(slot.shape):
                    store(entry, load(value, *index), *index)
    for name in unrolled(field_names(env)):
        if not _is_kept(plan, name) and has_field(env, name):
            _assignable(plan, name)
    if _DRAWS in field_names(env):
        pack_generator(get_field(env, GENERATOR).bit_generator._state_, entries[place[GENERATOR]])


def np_random(env: Any) -> Any:
    """The property. A pass that never reads it leaves the generator's column alone."""
    set_field(env, _DRAWS, None)
    return get_field(env, GENERATOR)


@static
def _is_kept(plan: KernelPlan, name: str) -> bool:
    """Any other field was set past `__setattr__`, and would be lost."""
    engine = (_PLAN, _DRAWS, GENERATOR, "_elapsed_steps", "max_episode_steps")
    return name in plan.attributes or name in plan.constants or name in engine


def value_of(entry: Any, is_numpy_scalar: bool = False) -> Any:
    """As the Python form holds it."""
    if is_numpy_scalar:
        return load(entry)
    if entry.ndim:
        return entry
    number = load(entry)
    return widened(number) if entry.dtype == np.uint64 else cast(number, _class_for(entry.dtype))


@static
def _class_for(dtype: np.dtype) -> type:
    return type(python_number(dtype.type(0)))


def unpack_generator(words: Any) -> Any:
    state = allocate((6,), np.uint64)
    for i in unrolled(range(4)):
        store(state, load(words, i), _WORDS[i])
    store(state, load(words, _SPARE) >> 32, _HAS_HALF)
    store(state, load(words, _SPARE) & 0xFFFFFFFF, _HALF)
    return state


def pack_generator(state: Any, words: Any) -> None:
    for i in unrolled(range(4)):
        store(words, load(state, _WORDS[i]), i)
    store(words, load(state, _HAS_HALF) << 32 | load(state, _HALF), _SPARE)


def set_attribute(env: Any, given: str, value: Any) -> None:
    """`CompiledEnv.__setattr__`, with the rules of `Field.convert`."""
    for name in constants(given):
        slot = _assignable(get_field(env, _PLAN), name)
        if not slot.shape:
            set_field(env, name, as_number(slot, value))
        elif not is_same_array(value, get_field(env, name)):
            # Names for the old array keep its values. `leave` moves the new one into the row.
            array = allocate(slot.shape, slot.dtype)
            stores.put(array, value, "self." + name, True)
            set_field(env, name, array)


def is_same_array(given: Any, current: Any) -> Any:
    """In place of `is`, which compiled code cannot answer for arrays, as after `self.a += 1`."""
    for value in cases(given):
        if not isinstance(value, np.ndarray) or value.dtype != current.dtype:
            return False
        if value.ndim != current.ndim or address_of(value) != address_of(current):
            return False
        return value.shape == current.shape and value.strides == current.strides
    raise AssertionError


def as_number(slot: Slot, given: Any) -> Any:
    for value in cases(given):
        number = load(value) if isinstance(value, np.ndarray) and value.ndim == 0 else value
        if not stores.is_number(type(number)):
            raise TypeError(f"{_holds(slot)}, got {number!r}")
        if is_wide(number) and _class_for(slot.dtype) is int:
            return number
        stores.refuse_fraction(type(number), slot.dtype, "self." + slot.name)
        converted = cast(number, _class_for(slot.dtype))
        if stores.can_change(type(number), slot.dtype) and converted != number:
            raise OverflowError(f"{_holds(slot)}, got {number}")
        return converted
    raise AssertionError


@static
def _holds(slot: Slot) -> str:
    return f"self.{slot.name} holds one {type_name(slot.dtype)}"


@static
def _assignable(plan: KernelPlan, name: str) -> Slot:
    slot = plan.attributes.get(name)
    if slot is not None and slot.writable:
        return slot
    if slot is not None and slot.shape:
        raise NotImplementedError(CHANGES_A_TABLE)
    if name == "elapsed_steps" and slot is None:
        raise NotImplementedError(READ_ONLY_COUNT)
    raise NotImplementedError(
        f"`self.{name}` is assigned but is not declared as state. Annotate it in the class body "
        f"as an int, float or bool, or give it `manyenv.array(shape, dtype)`."
        f"{did_you_mean(name, set(plan.attributes) - {name})}"
    )


CHANGES_A_TABLE = (
    "this changes what all envs share. An array is a read-only table unless it is declared with "
    "`manyenv.array(shape, dtype)`, and a generator ignores the env's seed unless it is "
    "`self.np_random`"
)
