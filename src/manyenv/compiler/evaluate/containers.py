"""Lists and dicts are passed by value, and constant ones are read while compiling, until the
program is seen to change them. Such a container is called fixed."""

import collections
import types
from typing import Any

from manyenv.compiler.analysis.values import Record
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.library import dicts, lists

_DICTS = (dict, collections.OrderedDict)


def fixed_items(ev: Evaluator, value: Any) -> Any:
    """The items of a fixed tuple or list. None for anything else."""
    cls = type(value)
    if cls is Record:
        return value.items if value.cls is list else None
    if isinstance(value, tuple):
        if cls is tuple:
            return value
        if cls.__iter__ is not tuple.__iter__ or cls.__len__ is not tuple.__len__:
            raise Uncompilable(f"{cls.__name__} is a tuple with its own `__iter__` or `__len__`")
        return tuple.__getitem__(value, slice(None))
    return value if cls is list and ev.heap.is_unchanged(value) else None


def fixed_dict(ev: Evaluator, value: Any) -> Any:
    """A fixed dict as a real one, whose values need not be constant. None for anything else."""
    cls = type(value)
    if cls is Record:
        return dict(zip(value.names, value.items, strict=True)) if value.cls is dict else None
    if cls is types.MappingProxyType:
        return value
    return value if cls in _DICTS and ev.heap.is_unchanged(value) else None


def make_list(ev: Evaluator, items: tuple[Any, ...], in_heap: bool = False) -> Any:
    site = ev.child("list")
    if in_heap or site in ev.heap.heap_sites:
        return ev.call(lists.from_items, items)
    return _fresh(ev, Record(list, items, None, frozenset([site])))


def make_dict(ev: Evaluator, items: dict[Any, Any], in_heap: bool = False) -> Any:
    """The keys are constants."""
    site = ev.child("dict")
    if in_heap or site in ev.heap.heap_sites:
        return ev.call(dicts.from_items, tuple(items), tuple(items.values()))
    return _fresh(ev, Record(dict, tuple(items.values()), tuple(items), frozenset([site])))


def _fresh(ev: Evaluator, record: Record) -> Record:
    ev.fresh[id(record)] = record
    return record


def moved_to_heap(ev: Evaluator, record: Record) -> Any:
    """From the next pass on its sites make heap objects. This pass goes on with a copy."""
    ev.heap.move_to_heap(record.sites)
    if record.cls is list:
        copy = ev.call(lists.from_items, record.items)
    else:
        copy = ev.call(dicts.from_items, record.names, record.items)
    ev.variables.update((key, copy) for key, value in ev.variables.items() if value is record)
    return copy


def is_container(value: Any) -> bool:
    return type(value) is Record and (value.cls is list or value.cls is dict)
