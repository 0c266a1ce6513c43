"""`itertools`. The endless iterators are objects, so that they can be kept or go into a `zip`."""

import ast
import contextlib
import copy
import itertools
import operator
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library.equality import same
from manyenv.compiler.library.iteration import cursor, is_generator, item_of
from manyenv.compiler.library.primitives import dynamic, is_constant, new, unrolled
from manyenv.compiler.library.registry import methods_of, models


@methods_of(itertools.count)
class Count:
    _next_: Any
    _step_: Any

    def __new__(cls, start: Any = 0, step: Any = 1) -> Any:
        if type(start) not in (int, float) or type(step) not in (int, float):
            raise NotImplementedError("counting in anything but Python's ints and floats")
        return new(cls, _next_=start, _step_=step)

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        number = self._next_
        self._next_ = number + self._step_
        return number

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        numbers = ast.literal_eval(f"[{repr(obj).partition('(')[2][:-1]}, 1]")
        return {"_next_": numbers[0], "_step_": numbers[1]}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        return cls(fields["_next_"], fields["_step_"])


class Repeat:
    def __init__(self, item: Any, times: Any) -> None:
        self.item, self.times = item, times

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if self.times is not None:
            if self.times <= 0:
                raise StopIteration
            self.times -= 1
        return self.item


@models(itertools.repeat)
def repeat(object: Any, times: Any = None) -> Any:
    return Repeat(object, None if times is None else operator.index(times))


class Cycle:
    def __init__(self, source: Any) -> None:
        self.source, self.index = source, 0
        self.seen: list[Any] = []

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if self.index == 0:
            for item in self.source:
                self.seen.append(item)
                return item
        if not self.seen:
            raise StopIteration
        self.index = self.index % len(self.seen) + 1
        return self.seen[self.index - 1]


@methods_of(itertools.cycle)
class HeldCycle:
    """A cycle that `__init__` made. Only a list or a tuple can be read ahead without effects."""

    def __iter__(self) -> Any:
        return self

    def __next__(self: Any) -> Any:
        if self._turns_ is None:
            raise NotImplementedError("a `cycle` that `__init__` makes must be over a tuple")
        if not self._turns_:
            raise StopIteration
        place = self._place_
        self._place_ = place + 1 if place + 1 < len(self._turns_) else 0
        return self._turns_[place]

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        turns, place = _state_of_cycle(obj)
        return {"_turns_": turns, "_place_": place}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        turns = fields["_turns_"]
        obj = cls(turns or ()) if into is None else into
        for _ in range((fields["_place_"] - _state_of_cycle(obj)[1]) % len(turns) if turns else 0):
            next(obj)
        return obj


def _state_of_cycle(cycle: Any) -> tuple[tuple[Any, ...] | None, int]:
    """It can only be read by pickling, which Python 3.14 no longer offers."""
    with warnings.catch_warnings(), contextlib.suppress(TypeError):
        warnings.simplefilter("ignore", DeprecationWarning)
        _, (source,), (seen, has_gone_round) = cycle.__reduce__()
        if type(source) in (type(iter([])), type(iter(()))):
            items = source.__reduce__()[1][0]
            # A list that is also held elsewhere may change before the first round is over.
            if type(items) is list and not has_gone_round and sys.getrefcount(items) > 3:
                return None, 0
            ahead = list(copy.copy(source))
            turns = tuple(seen if has_gone_round else [*seen, *ahead])
            return turns, (len(turns) - len(ahead)) % (len(turns) or 1)
    return None, 0


@models(itertools.cycle)
def cycle(items: Any, /) -> Any:
    return Cycle(iter(cursor(items)))


@models(itertools.chain)
def chain(*iterables: Any) -> Iterator[Any]:
    return from_iterable(unrolled(iterables))


@models("None:chain.from_iterable")
def from_iterable(iterables: Any, /) -> Iterator[Any]:
    for items in iterables:
        for item in items:  # noqa: UP028
            yield item


@models(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    last = None
    if initial is not None:
        last = (initial,)
        yield initial
    for item in iterable:
        if last is not None:
            item = last[0] + item if func is None else func(last[0], item)
        last = (item,)
        yield item


@models(itertools.islice)
def islice(items: Any, first: Any, /, *rest: Any) -> Iterator[Any]:
    start, stop, step = (first, *rest, None)[:3] if rest else (None, first, None)
    if stop is not None and operator.index(stop) < 0:
        raise ValueError(
            "Stop argument for islice() must be None or an integer: 0 <= x <= sys.maxsize."
        )
    if start is not None and operator.index(start) < 0:
        raise ValueError("Indices for islice() must be None or an integer: 0 <= x <= sys.maxsize.")
    if step is not None and operator.index(step) < 1:
        raise ValueError("Step for islice() must be a positive integer or None.")
    start = 0 if start is None else operator.index(start)
    return _islice(items, start, stop, 1 if step is None else operator.index(step))


def _islice(items: Any, start: int, stop: Any, step: int) -> Iterator[Any]:
    end = None if stop is None else max(start, operator.index(stop))
    if end != 0:
        for i, item in enumerate(items):
            if i >= start and (end is None or i < end) and (i - start) % step == 0:
                yield item
            if i + 1 == end:
                return


@models(itertools.takewhile)
def takewhile(keeps: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if not keeps(item):
            return
        yield item


@models(itertools.dropwhile)
def dropwhile(drops: Any, items: Any, /) -> Iterator[Any]:
    has_begun = False
    for item in items:
        if has_begun or not drops(item):
            has_begun = True
            yield item


@models(itertools.filterfalse)
def filterfalse(drops: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if not (item if drops is None else drops(item)):
            yield item


@models(itertools.compress)
def compress(data: Any, selectors: Any) -> Iterator[Any]:
    for item, is_kept in zip(data, selectors):  # noqa: B905
        if is_kept:
            yield item


@models(itertools.starmap)
def starmap(function: Any, items: Any, /) -> Iterator[Any]:
    for arguments in items:
        yield function(*arguments)


@models(itertools.pairwise)
def pairwise(items: Any, /) -> Iterator[Any]:
    last = None
    for item in items:
        if last is not None:
            yield last[0], item
        last = (item,)


@models(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    sources, index = tuple([cursor(items) for items in iterables]), dynamic(0)
    ended = dynamic(0)  # A bit for each. One that has ended stays so, even if it grows.
    while True:
        row: Any = ()
        for i in unrolled(range(len(sources))):
            found = None if ended >> i & 1 else item_of(sources[i], index)
            row += (fillvalue if found is None else found[0],)
            ended |= (found is None) << i
        if ended + 1 == 1 << len(sources):
            return
        yield row
        index += 1


def _pool(items: Any) -> Any:
    return items if type(items) is range else tuple(items)


def _constant(length: Any) -> Any:
    length = operator.index(length)
    if length < 0:
        raise ValueError("r must be non-negative")
    if not is_constant(length):
        raise NotImplementedError("tuples whose length is not a constant")
    return length


@models(itertools.product)
def product(*iterables: Any, repeat: Any = 1) -> Iterator[Any]:
    return _product(tuple([_pool(items) for items in iterables]) * _constant(repeat))


def _product(pools: Any) -> Iterator[Any]:
    if not pools:
        yield ()
    else:
        for head in _product(pools[:-1]):
            for item in pools[-1]:
                yield (*head, item)


def _selections(size: int, length: int, gap: int | None) -> Iterator[Any]:
    """Tuples of indices that rise by at least `gap`. With None they only differ."""
    if length == 0:
        yield ()
    else:
        for head in _selections(size, length - 1, gap):
            for i in range(dynamic(head[-1] + gap if head and gap is not None else 0), size):
                if gap is not None or i not in head:
                    yield (*head, i)


def _selected(pool: Any, length: int, gap: int | None) -> Iterator[Any]:
    for places in _selections(len(pool), length, gap):
        yield tuple([pool[i] for i in places])


@models(itertools.combinations)
def combinations(iterable: Any, r: Any) -> Iterator[Any]:
    return _selected(_pool(iterable), _constant(r), 1)


@models(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable: Any, r: Any) -> Iterator[Any]:
    return _selected(_pool(iterable), _constant(r), 0)


@models(itertools.permutations)
def permutations(iterable: Any, r: Any = None) -> Iterator[Any]:
    pool = _pool(iterable)
    return _selected(pool, _constant(len(pool) if r is None else r), None)


class _Reader:
    """`ahead` is the key and the item that were read and not yet given out."""

    def __init__(self, source: Any) -> None:
        self.source, self.index, self.groups = source, 0, 0
        self.ahead: Any = None

    def peek(self, key: Any) -> Any:
        if self.ahead is None and (found := item_of(self.source, self.index)) is not None:
            self.index += 1
            self.ahead = found[0] if key is None else key(found[0]), found[0]
        return self.ahead


def _group(reader: _Reader, key: Any, shared: Any, number: int) -> Iterator[Any]:
    while reader.groups == number:
        ahead = reader.peek(key)
        if ahead is None or not same(shared, ahead[0]):
            return
        reader.ahead = None
        yield ahead[1]


@models(itertools.groupby)
def groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    if is_generator(iterable):
        raise NotImplementedError("grouping a generator: make a list of it")
    reader, last = _Reader(cursor(iterable)), None
    while (ahead := reader.peek(key)) is not None:
        if last is not None and same(last[0], ahead[0]):
            reader.ahead = None
        else:
            last = (ahead[0],)
            yield ahead[0], _group(reader, key, ahead[0], reader.groups)
            reader.groups += 1
