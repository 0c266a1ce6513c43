"""The functions that take any number of arguments, for when that is known only at run time.

Each model is given the arguments before the `*`, a list of those that it spreads, and the rest.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from manyenv.compiler.library.iteration import is_indexed
from manyenv.compiler.library.primitives import call_out_like, is_constant, unrolled
from manyenv.compiler.library.registry import called_back_for
from manyenv.compiler.library.sequences import blank

MODELS: dict[int, Callable[..., Any]] = {}


def _starred(real: Any) -> Callable[[Any], Any]:
    return lambda model: MODELS.setdefault(id(real), model)


def _joined(before: Any, items: Any, after: Any) -> Any:
    return [*before, *items, *after] if before or after else items


def _extreme(function: Any, items: Any, key: Any) -> Any:
    if len(items) == 0:
        raise TypeError(f"{function.__name__} expected at least 1 argument, got 0")
    return function(items[0], key=key) if len(items) == 1 else function(items, key=key)


@_starred(min)
def min_(before: Any, items: Any, after: Any, /, key: Any = None) -> Any:
    return _extreme(min, _joined(before, items, after), key)


@_starred(max)
def max_(before: Any, items: Any, after: Any, /, key: Any = None) -> Any:
    return _extreme(max, _joined(before, items, after), key)


@_starred(zip)
def zip_(before: Any, items: Any, after: Any, /, strict: Any = False) -> Iterator[Any]:
    rows = _joined(before, items, after)
    if not rows:
        return
    if not is_indexed(type(rows[0])):
        raise NotImplementedError("`zip` of any number of iterables that are not sequences")
    if strict and any(len(row) != len(rows[0]) for row in rows):
        raise ValueError("zip() arguments have different lengths")
    width = len(rows[0])
    # Unrolled, each column of a list of tuples has a type of its own.
    for column in unrolled(range(width)) if is_constant(width) and width <= 4 else range(width):
        result = blank(tuple, len(rows))
        for i, row in enumerate(rows):
            if column >= len(row):
                return
            result._items_[i] = row[column]
        yield result


@_starred(itertools.chain)
def chain(before: Any, items: Any, after: Any, /) -> Iterator[Any]:
    return itertools.chain.from_iterable(_joined(before, items, after))


@_starred(itertools.product)
def product(before: Any, items: Any, after: Any, /) -> Iterator[Any]:
    return _product([list(pool) for pool in _joined(before, items, after)])


def _product(pools: Any) -> Iterator[Any]:
    for number in range(math.prod(len(pool) for pool in pools)):
        result = blank(tuple, len(pools))
        for i in range(len(pools) - 1, -1, -1):
            number, place = divmod(number, len(pools[i]))
            result._items_[i] = pools[i][place]
        yield result


@_starred(set.union)
def union(before: Any, items: Any, after: Any, /) -> Any:
    first = before[0] if before else items[0]
    result = set(first)
    for other in _joined(before[1:], items if before else items[1:], after):
        if other is not first:
            result.update(other)
    return result


@called_back_for("print()")
def _print_all(items: Any, /, **keywords: Any) -> None:
    print(*items, **keywords)


@_starred(print)
def print_(before: Any, items: Any, after: Any, /, **keywords: Any) -> None:
    call_out_like(None, _print_all, _joined(before, items, after), **keywords)
