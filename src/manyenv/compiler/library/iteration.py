"""The builtins that make iterators.

Most are generators, which cost nothing but must be consumed once, by one loop. `iter` makes an
object that can be kept and advanced a step at a time.
"""

import collections
import operator
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.dict_views import ITEMS, KEYS, VALUES
from manyenv.compiler.library.objects import type_name
from manyenv.compiler.library.primitives import is_fixed, is_resumable, unrolled
from manyenv.compiler.library.registry import models, specialized, static
from manyenv.compiler.library.sequences import backwards

_INDEXED = (list, tuple, range, str, np.ndarray, collections.deque)


@static
def is_indexed(cls: type) -> bool:
    """Whether iterating is the same as indexing from zero up to the length."""
    methods = ("__iter__", "__getitem__", "__len__")
    return any(
        all(getattr(cls, name, None) is getattr(base, name) for name in methods)
        for base in _INDEXED
    )


def is_generator(items: Any) -> Any:
    return isinstance(items, types.GeneratorType)


class SequenceIterator:
    def __init__(self, items: Any) -> None:
        self.items = items
        self.index = 0

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        index = self.index
        if not 0 <= index < len(self.items):
            self.index = -1
            raise StopIteration
        self.index = index + 1
        return self.items[index]


class KeyIterator:
    """It goes through a copy of the keys of a dict or a set, and reads values as it goes."""

    def __init__(self, source: Any, gives_keys: bool, gives_values: bool) -> None:
        self.source, self.keys, self.index = source, list(source), 0
        self.gives_keys, self.gives_values = gives_keys, gives_values

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        index = self.index
        if index < 0:
            raise StopIteration
        if len(self.source) != len(self.keys):
            kind = "dictionary" if isinstance(self.source, dict) else "Set"
            raise RuntimeError(f"{kind} changed size during iteration")
        if index == len(self.keys):
            self.index = -1
            raise StopIteration
        self.index, key = index + 1, self.keys[index]
        if not self.gives_values:
            return key
        value = dict.__getitem__(self.source, key)
        return (key, value) if self.gives_keys else value


@models(iter)
@specialized
def iter_(items: Any, /) -> Any:
    cls = type(items)
    if is_generator(items):
        return items
    if is_indexed(cls):
        return SequenceIterator(items)
    if cls is KEYS or cls is VALUES or cls is ITEMS:
        return KeyIterator(items._dict_, cls is not VALUES, cls is not KEYS)
    if _has_keys(cls):
        return KeyIterator(items, True, False)
    if not hasattr(cls, "__iter__"):
        raise TypeError(f"'{type_name(cls)}' object is not iterable")
    return items.__iter__()


@static
def _has_keys(cls: type) -> bool:
    bases = (dict, collections.OrderedDict, set, frozenset)
    return any(getattr(cls, "__iter__", None) is base.__iter__ for base in bases)


@models(next)
@specialized
def next_(iterator: Any, /, *default: Any) -> Any:
    if is_generator(iterator):
        for item in iterator:
            return item
        if not default:
            raise StopIteration
        return default[0]
    if not hasattr(type(iterator), "__next__"):
        raise TypeError(f"'{type_name(type(iterator))}' object is not an iterator")
    if not default:
        return iterator.__next__()
    try:
        return iterator.__next__()
    except StopIteration:
        return default[0]


@models(enumerate)
def enumerate_(iterable: Any, start: Any = 0) -> Iterator[Any]:
    if type(start) is not int:
        start = operator.index(start)
    for item in iterable:
        yield start, item
        start += 1


@models(reversed)
@specialized
def reversed_(items: Any, /) -> Any:
    if hasattr(type(items), "__reversed__"):
        return items.__reversed__()
    if not hasattr(type(items), "__getitem__"):
        raise TypeError(f"'{type_name(type(items))}' object is not reversible")
    return backwards(items)


@models(map)
def map_(function: Any, first: Any, /, *rest: Any) -> Iterator[Any]:
    if rest:
        for items in zip_(first, *rest):
            yield function(*items)
    else:
        for item in first:
            yield function(item)


@models(filter)
def filter_(keeps: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if item if keeps is None else keeps(item):
            yield item


@specialized
def cursor(items: Any) -> Any:
    """What `item_of` reads from: a sequence, or an iterator that is an object."""
    return items if is_indexed(type(items)) else iterator_of(items)


@specialized
def iterator_of(items: Any) -> Any:
    """An iterator that goes on from where it stopped, however it is advanced."""
    found = iter_(items)
    if is_generator(found) and not is_resumable(found):
        raise NotImplementedError(
            "this generator is advanced a step at a time, as one of two generators in a `zip` is",
            "make a list of it",
        )
    return found


@specialized
def item_of(source: Any, index: int) -> Any:
    """A cursor's next item in a tuple of its own, or None."""
    if is_indexed(type(source)):
        return (source[index],) if index < len(source) else None
    if is_generator(source):
        for item in source:
            return (item,)
        return None
    try:
        return (source.__next__(),)
    except StopIteration:
        return None


def _row(sources: Any, index: int) -> Any:
    """The next item of each cursor, or the place of the first one that has ended."""
    row: Any = ()
    for source in unrolled(sources):
        found = item_of(source, index)
        if found is None:
            return len(row)
        row += found
    return row


@specialized
def _priority(items: Any) -> Any:
    """A generator is best to lead a `zip`. A fixed container makes the others' indices constant."""
    if is_generator(items):
        return 3 if _has_resumable_form(items) else 4
    if is_fixed(items):
        return 2
    return 0 if is_indexed(type(items)) or hasattr(type(items), "__next__") else 1


@static
def _has_resumable_form(generator: Any) -> bool:
    return generator.site is not None


@static
def _leader(priorities: Any) -> int:
    known = [priority if type(priority) is int else 0 for priority in priorities]
    return known.index(max(known))


@models(zip)
def zip_(*iterables: Any, strict: Any = False) -> Iterator[Any]:
    if not iterables:
        return
    if strict and _are_sized(*iterables):
        # The lengths tell of a mismatch, so a fixed container can still lead and be unrolled.
        yield from zip_(*iterables)
        _check_lengths(tuple([len(items) for items in iterables]))
        return
    at = 0 if strict else _leader(tuple([_priority(items) for items in iterables]))
    before = tuple([cursor(items) for items in iterables[:at]])
    after = tuple([cursor(items) for items in iterables[at + 1 :]])
    index = 0
    head = _row(before, 0)
    if isinstance(head, int):
        return
    for item in iterables[at]:
        tail = _row(after, index)
        if isinstance(tail, int):
            if strict:
                _mismatch(tail + 1, "shorter")
            return
        yield (*head, item, *tail)
        index += 1
        following = _row(before, index)
        if isinstance(following, int):
            return
        head = following
    if strict:
        for i in unrolled(range(len(after))):
            if item_of(after[i], index) is not None:
                _mismatch(i + 1, "longer")


def _are_sized(*iterables: Any) -> bool:
    sized = True
    for items in unrolled(iterables):
        sized = sized and isinstance(items, (list, tuple, range, np.ndarray))
    return sized


def _check_lengths(lengths: tuple[int, ...]) -> None:
    shortest = min(lengths)
    for i in unrolled(range(1, len(lengths))):
        if (lengths[i] == shortest) != (lengths[0] == shortest):
            _mismatch(i, "longer" if lengths[0] == shortest else "shorter")


def _mismatch(place: int, how: str) -> None:
    if place == 1:
        raise ValueError(f"zip() argument 2 is {how} than argument 1")
    raise ValueError(f"zip() argument {place + 1} is {how} than arguments 1-{place}")
