"""The builtin iterators in a form that keeps its place, for where a generator will not do.

Each is a record, so that it can hold a closure. Its state is in the iterators that it reads.
"""

import itertools
import operator
from typing import Any

import numpy as np

from manyenv.compiler.library.iteration import (
    enumerate_,
    filter_,
    iterator_of,
    map_,
    reversed_,
    zip_,
)
from manyenv.compiler.library.primitives import record, unrolled
from manyenv.compiler.library.registry import resumable_form_of, specialized
from manyenv.compiler.library.sequences import ReversedIterator


class _Iterator:
    function: Any
    sources: Any

    def __iter__(self) -> Any:
        return self


class Zip(_Iterator):
    def __next__(self) -> Any:
        items: Any = ()
        for source in self.sources:
            items += (next(source),)
        return items


class Map(_Iterator):
    def __next__(self) -> Any:
        return self.function(*next(self.sources))


class Filter(_Iterator):
    def __next__(self) -> Any:
        while True:
            item = next(self.sources)
            if item if self.function is None else self.function(item):
                return item


class Enumerate(_Iterator):
    def __next__(self) -> Any:
        item, number = next(self.sources)
        return number, item


@resumable_form_of(zip_)
def _zip(*iterables: Any, strict: Any = False) -> Any:
    if strict or not iterables:
        raise NotImplementedError("a strict or empty `zip` is stored or used again")
    return record(Zip, sources=tuple([iterator_of(items) for items in unrolled(iterables)]))


@resumable_form_of(map_)
def _map(function: Any, /, *iterables: Any) -> Any:
    return record(Map, function=function, sources=_zip(*iterables))


@resumable_form_of(filter_)
def _filter(keeps: Any, items: Any, /) -> Any:
    return record(Filter, function=keeps, sources=iterator_of(items))


@resumable_form_of(enumerate_)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    return record(Enumerate, sources=_zip(iterable, itertools.count(operator.index(start))))


@resumable_form_of(reversed_)
@specialized
def _reversed(items: Any, /) -> Any:
    return (
        ReversedIterator(items, len(items))
        if type(items) in (list, tuple, range, str, np.ndarray)
        else reversed_(items)
    )
