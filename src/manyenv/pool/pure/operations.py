"""The operations that only a pure state needs. See `pool/native/operations.py` for the others."""

import numpy as np

from manyenv.compiler.library.primitives import c_call, cast, select
from manyenv.compiler.routines.columns import ColumnView, is_float
from manyenv.compiler.routines.words import NO_ROW
from manyenv.core.commands import RESET, REST, SEEDED_RESET
from manyenv.pool.native.operations import Found, bits_of, find


def take_state(start: int, stop: int, state: ColumnView, given: ColumnView, size: int) -> None:
    if state.address != given.address:
        c_call("memcpy", int, state.address, given.address, size)


def new_state(
    start: int, stop: int, state: ColumnView, size: int, mark: ColumnView, word: int
) -> None:
    c_call("memset", int, state.address, np.int32(0), size)
    mark[0] = word


def find_other_mark(start: int, stop: int, mark: ColumnView, word: int) -> Found:
    return select(mark[0] == word, NO_ROW, 0), 0


def repeat(start: int, stop: int, target: ColumnView, first: ColumnView) -> None:
    for row in range(start, stop):
        for k in range(first.width):
            target[row * first.width + k] = first[k]


def clear(start: int, stop: int, target: ColumnView, mask: ColumnView | None) -> None:
    """With a mask, a row is one element."""
    for index in range(start * target.width, stop * target.width):
        target[index] = select(mask is None or mask[index] != 0, target.scalar(0), target[index])


def add(start: int, stop: int, target: ColumnView, first: ColumnView, second: ColumnView) -> None:
    for row in range(start, stop):
        target[row] = first[row] + second[row]


def fill_table(
    start: int, stop: int, table: ColumnView, base: ColumnView, entries: ColumnView
) -> None:
    """`entries` has a place in the table, an offset from `base` and a stride for some columns."""
    for entry in range(0, entries.width, 3):
        place, address = 2 * cast(entries[entry], int), base.address + entries[entry + 1]
        # A word that is written again must cross to the other threads' caches again.
        if table[place] != address or table[place + 1] != entries[entry + 2]:
            table[place], table[place + 1] = address, entries[entry + 2]


def plan_resets(
    start: int, stop: int, commands: ColumnView, unseeded: ColumnView, mask: ColumnView | None
) -> None:
    """As `Episodes.plan_reset`."""
    for row in range(start, stop):
        command = select(unseeded[row], RESET, SEEDED_RESET)
        commands[row] = select(mask is None or mask[row] != 0, command, REST)


def find_changed(start: int, stop: int, narrow: ColumnView, wide: ColumnView) -> Found:
    """Where a copy of integers has not kept the value."""
    return find(start, stop, wide, None, lambda value, i: cast(narrow[i], wide.scalar) != value)


def list_rows(
    start: int, stop: int, listed: ColumnView, counts: ColumnView, mask: ColumnView
) -> None:
    """With no branch for each row, which short episodes would make a guess."""
    count = 0
    for row in range(start, stop):
        listed[start + count] = row
        count += cast(mask[row], int)
    counts[start] = count


def copy_listed(
    start: int,
    stop: int,
    target: ColumnView,
    source: ColumnView,
    listed: ColumnView,
    counts: ColumnView,
) -> Found:
    """It fails at an integer that does not fit."""
    for place in range(start, start + cast(counts[start], int)):
        row = cast(listed[place], int)
        for index in range(row * source.width, (row + 1) * source.width):
            target[index] = value = source[index]
            if (
                not is_float(source.scalar)
                and cast(cast(value, target.scalar), source.scalar) != value
            ):
                return row, bits_of(value)
    return NO_ROW, 0
