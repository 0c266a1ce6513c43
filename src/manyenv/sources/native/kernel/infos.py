"""Writes an info into columns, one for each path and class, so that Python works key by key."""

import enum
import math
from typing import Any

import numpy as np

from manyenv.compiler.abi import INT_MAX, INT_MIN
from manyenv.compiler.library.dict_storage import named_keys
from manyenv.compiler.library.dict_table import has_table
from manyenv.compiler.library.dict_table import items as table_items
from manyenv.compiler.library.primitives import (
    array_at,
    call_out_like,
    cases,
    cast,
    constant_index,
    get_field,
    has_field,
    indices,
    is_choice,
    is_constant,
    is_fixed,
    is_wide,
    item_classes,
    load,
    store,
    unrolled,
    write,
)
from manyenv.compiler.library.registry import static
from manyenv.compiler.library.strings import codes_of
from manyenv.core.layout import Path
from manyenv.sources.native.kernel import callbacks, pickles, words
from manyenv.sources.native.kernel.plan import (
    INFO,
    PICKLE_PADDING,
    Pickled,
    Storage,
    is_number,
)
from manyenv.sources.native.kernel.tables import column_record, mark, size_of, word

# A dict's type may hold itself, so that nesting has no end that the compiler can see.
_LONGEST_PATH = 4


def write_info(given: Any, outputs: int, place: int) -> None:
    for info in cases(given):
        if isinstance(info, dict):
            _write_entries((INFO,), info, outputs, place)
        elif info:
            call_out_like(None, callbacks.put_info, outputs, place, info)


def _write_entries(path: Path, entries: Any, outputs: int, place: int) -> None:
    """Key by key, as each has a type of its own where a loop over the items would join them."""
    if is_fixed(entries):
        for key in unrolled(entries):
            _write_entry(path, key, entries[key], outputs, place)
        return
    for key in unrolled(named_keys(entries)):
        if has_field(entries, ("key", key)):
            _write_entry(path, key, get_field(entries, ("key", key)), outputs, place)
    if has_table(entries):
        for key, value in table_items(entries):
            call_out_like(None, callbacks.put_entry, outputs, place, path, key, value)


def _write_entry(path: Path, key: Any, value: Any, outputs: int, place: int) -> None:
    if not _write_value((*path, key), value, outputs, place):
        call_out_like(None, callbacks.put_entry, outputs, place, path, key, value)


def _write_value(path: Path, given: Any, outputs: int, place: int) -> Any:
    """Returns False for a value that Python must take instead."""
    for value in cases(given):
        cls = type(value)
        if is_number(cls):
            if _is_too_large(value):
                return False
            record = column_record(outputs, path, Storage.FIXED, cls, cls)
            write(word(record, words.VALUES) + place * size_of(cls), cast(value, cls))
            mark(record, place)
        elif cls is str:
            return write_text(path, value, outputs, place)
        elif _never_changes(cls):
            _write_constant(path, value, outputs, place)
        elif cls is np.ndarray:
            return is_number(value.dtype.type) and _write_array(path, value, cls, outputs, place)
        elif (cls is list or cls is tuple) and _are_numbers(_item_classes(value)):
            return _write_items(path, value, outputs, place)
        elif (
            cls is dict and len(path) < _LONGEST_PATH and (is_fixed(value) or not has_table(value))
        ):
            mark(column_record(outputs, path, Storage.DICT), place)
            _write_entries(path, value, outputs, place)
        else:
            return _write_pickle(path, value, outputs, place)
    return True


def _is_too_large(number: Any) -> Any:
    return is_wide(number) and not INT_MIN <= number <= INT_MAX


def write_text(path: Path, text: Any, outputs: int, place: int) -> Any:
    if is_choice(text):
        _write_constant(path, text, outputs, place)
        return True
    return _write_array(path, codes_of(text), str, outputs, place)


def _write_constant(path: Path, value: Any, outputs: int, place: int) -> None:
    record = column_record(outputs, path, Storage.CONSTANT)
    address = word(record, words.VALUES) + place * size_of(np.int32)
    write(address, cast(constant_index(value) + 1, np.int32))
    mark(record, place)


def _write_array(path: Path, array: Any, cls: type, outputs: int, place: int) -> Any:
    item, shape = array.dtype.type, array.shape
    if cls is np.ndarray and is_constant(shape):
        record = column_record(outputs, path, Storage.FIXED, np.ndarray, item, shape)
        address = word(record, words.VALUES) + place * _bytes_of(shape, item)
    else:
        record = column_record(outputs, path, Storage.SIZED, cls, item, (), array.ndim)
        address = _room(record, place, shape, array.size, item)
        if not address:
            return False
    target = array_at(address, shape, array.dtype)
    for index in indices(shape):
        store(target, load(array, *index), *index)
    mark(record, place)
    return True


def _item_classes(items: Any) -> Any:
    return item_classes(items if is_fixed(items) else items._items_)


@static
def _are_numbers(classes: tuple[type, ...]) -> bool:
    """Whether all items are numbers of one class."""
    return len(classes) <= 1 and all(map(is_number, classes))


def _write_items(path: Path, items: Any, outputs: int, place: int) -> Any:
    cls = (*_item_classes(items), int)[0]
    record = column_record(outputs, path, Storage.SIZED, type(items), cls, (), 1)
    address = _room(record, place, (len(items),), len(items), cls)
    if not address:
        return False
    for item in items:
        if _is_too_large(item):
            return False
        write(address, cast(item, cls))
        address += size_of(cls)
    mark(record, place)
    return True


def _write_pickle(path: Path, value: Any, outputs: int, place: int) -> Any:
    record = column_record(outputs, path, Storage.SIZED, Pickled, np.uint8, (), 1)
    start = _room(record, place, (0,), 0, np.uint8)
    size = pickles.put(value, start, start + word(record, words.CAPACITY), 0) - start
    if start + size >= pickles.FAILED:
        return False
    if not _room(record, place, (size + PICKLE_PADDING,), size + PICKLE_PADDING, np.uint8):
        return False
    mark(record, place)
    return True


def _room(record: int, place: int, shape: Any, count: int, item: type) -> Any:
    """Where the elements go, or 0 if they do not fit. Python then makes room for the next time."""
    shapes = word(record, words.SHAPES) + words.WORD * len(shape) * place
    for axis in unrolled(range(len(shape))):
        write(shapes + words.WORD * axis, shape[axis])
    capacity = word(record, words.CAPACITY)
    return word(record, words.VALUES) + place * capacity * size_of(item) if count <= capacity else 0


@static
def _never_changes(cls: type) -> bool:
    return cls is type(None) or issubclass(cls, enum.Enum)


@static
def _bytes_of(shape: tuple[int, ...], item: type) -> int:
    return math.prod(shape) * np.dtype(item).itemsize
