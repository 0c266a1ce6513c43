"""All the items of an iterable at once: for a list, for a `*`, or for several targets."""

import collections
import functools
import operator as op
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import (
    Opaque,
    Union,
    class_of,
    is_number,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import numbers
from manyenv.compiler.evaluate.classes import class_attribute, python_class, type_name
from manyenv.compiler.evaluate.containers import make_list
from manyenv.compiler.evaluate.control import (
    checkpoint,
    roll_back,
    split,
)
from manyenv.compiler.evaluate.faults import fail, message, unusable
from manyenv.compiler.evaluate.iteration import FOR_A_FIXED_LIST, Body, iterate, known_items, unroll
from manyenv.compiler.evaluate.operators import length
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.subscripts import get_item

_INDEXED = (np.ndarray, list, tuple, collections.deque, str)


class _NotFixed(Exception):
    """The number of items is known only at run time. Its argument is the site that asked."""


def gather(ev: Evaluator, produce: Callable[[Body], None], site: int) -> tuple[Any, ...] | None:
    """What `produce` gives, if every path gives as many. If not, it has been undone."""
    if site in ev.facts.not_fixed:
        return None
    start, key, depth, frame = checkpoint(ev), (site, "items"), ev.loop_depth, ev.frame
    ev.variables[key] = ()

    def add(item: Any) -> None:
        items = ev.variables[key]
        if type(items) is not tuple or ev.loop_depth > depth:
            raise _NotFixed(site)
        ev.variables[key] = (*items, item)

    before, frame.unroll, ev.site = frame.unroll, FOR_A_FIXED_LIST, ev.child("gather")
    try:
        produce(add)
        ev.return_to(start.place)
        if type(items := ev.variables.pop(key)) is tuple:
            return items
    except _NotFixed as error:
        if error.args[0] != site:
            raise
    finally:
        frame.unroll = before
    roll_back(ev, start)
    ev.facts.not_fixed.add(site)
    # Earlier passes may have seen a record from here.
    ev.heap.heap_sites.add(site)
    return None


def list_of(ev: Evaluator, produce: Callable[[Body], None]) -> Any:
    if (items := gather(ev, produce, ev.child("list"))) is not None:
        return make_list(ev, items)
    result = make_list(ev, (), in_heap=True)
    append = class_attribute(ev, list, "append")
    before, ev.frame.unroll, frame = ev.frame.unroll, 1, ev.frame
    try:
        produce(lambda item: ev.call(append, result, item))
    finally:
        frame.unroll = before
    return result


def spread(ev: Evaluator, iterable: Any) -> Sequence[Any]:
    """The items after a `*` in a call."""
    if (items := known_spread(ev, iterable)) is None:
        raise unknown_count()
    return items


def unknown_count() -> Uncompilable:
    return Uncompilable(
        "the number of arguments after `*` is known only at run time",
        "pass the sequence itself, or index it",
    )


def known_spread(ev: Evaluator, iterable: Any) -> Sequence[Any] | None:
    if (items := known_items(ev, iterable)) is not None:
        return items
    if type(iterable) is not Union and issubclass(class_of(iterable), _INDEXED):
        size = length(ev, iterable)
        return _by_index(ev, iterable, size) if type(size) is int else None
    return gather(ev, functools.partial(iterate, ev, iterable), ev.child("*"))


def _by_index(ev: Evaluator, sequence: Any, size: int) -> list[Any]:
    items: list[Any] = []
    unroll(ev, range(size), lambda i: items.append(get_item(ev, sequence, i)))
    return items


def unpack(ev: Evaluator, value: Any, size: int, star: int | None) -> tuple[Any, ...]:
    """The values for `size` targets, of which one may have a star."""
    if type(value) is Union:
        return split(ev, value, lambda variant: unpack(ev, variant, size, star))
    if type(value) is Opaque:
        raise unusable(value, "unpack")
    cls = python_class(value)
    if (not hasattr(cls, "__iter__") and not hasattr(cls, "__getitem__")) or is_number(value):
        fail(ev, TypeError, f"cannot unpack non-iterable {type_name(value)} object")
    if (items := known_items(ev, value)) is not None:
        value = tuple(items)
    elif cls not in _INDEXED or (cls is np.ndarray and not value.shape):
        value = list_of(ev, functools.partial(iterate, ev, value))
    found, needed = length(ev, value), size - (star is not None)
    wanted = (
        f"not enough values to unpack (expected {'at least ' * (star is not None)}{needed}, got "
    )
    enough = numbers.binary(ev, op.ge, found, needed)
    numbers.require(ev, enough, ValueError, message(wanted, found, ")"))
    if star is None:
        too_many = f"too many values to unpack (expected {size})"
        numbers.require(ev, numbers.binary(ev, op.le, found, size), ValueError, too_many)
        return value if type(value) is tuple else tuple(_by_index(ev, value, size))
    after = size - star - 1
    middle = get_item(ev, value, slice(star, -after or None))
    rest = [get_item(ev, value, i) for i in (*range(star), *range(-after, 0))]
    return (*rest[:star], ev.call(list, middle), *rest[star:])
