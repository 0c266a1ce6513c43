"""Loops. A generator is never suspended: the loop's body is evaluated at each `yield`."""

import ast
import enum
import operator as op
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.compiler.abi import INT_MAX
from manyenv.compiler.analysis.values import (
    Opaque,
    Record,
    Scalar,
    Union,
    WideInt,
    is_number,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import numbers
from manyenv.compiler.evaluate.classes import class_attribute, is_readable, python_class, type_name
from manyenv.compiler.evaluate.containers import fixed_dict, fixed_items
from manyenv.compiler.evaluate.control import (
    checkpoint,
    join_at,
    jump,
    loop,
    roll_back,
    run_path,
    side_exit,
    split,
)
from manyenv.compiler.evaluate.faults import fail, unusable
from manyenv.compiler.evaluate.folding import is_constant
from manyenv.compiler.evaluate.functions import InlineGenerator
from manyenv.compiler.evaluate.state import Cleanup, Evaluator
from manyenv.compiler.evaluate.subscripts import get_item
from manyenv.compiler.evaluate.tables import fits_table, table
from manyenv.compiler.evaluate.words import operand
from manyenv.compiler.ir.builder import word
from manyenv.compiler.ir.nodes import I1
from manyenv.compiler.library.objects import is_foreign

Body = Callable[[Any], None]
# How many copies of a body unrolling may make: to give a list a fixed length, for speed alone,
# and for items that are unlike each other or a body that compiles in no other way.
FOR_A_FIXED_LIST, _FOR_SPEED, _FOR_NEED = 16, 4, 64
# In operations. Copies of a larger body gain too little for the time that they take to compile.
_LARGE_BODY, _LARGE_LOOP = 1_500, 10_000


def known_items(ev: Evaluator, iterable: Any) -> Sequence[Any] | None:
    """All that a loop over it gives, if that is known while compiling."""
    cls = type(iterable)
    if cls is range or cls is str or cls is bytes:
        return iterable
    if (items := fixed_items(ev, iterable)) is not None:
        return items
    if (mapping := fixed_dict(ev, iterable)) is not None:
        return tuple(mapping)
    if isinstance(iterable, enum.EnumType) or (
        cls in (set, frozenset) and ev.heap.is_unchanged(iterable)
    ):
        return tuple(iterable)
    is_table = cls.__module__.startswith("pandas") or (
        cls is np.ndarray and iterable.dtype.kind in "OSU"
    )
    return (
        tuple(iterable)
        if is_table and hasattr(cls, "__iter__") and is_constant(ev, iterable)
        else None
    )


def iterate(ev: Evaluator, iterable: Any, body: Body) -> Any:
    """The result is what a generator returns."""
    if type(iterable) is InlineGenerator:
        return _consume(ev, iterable, body)
    if type(iterable) is Union:
        split(ev, iterable, lambda variant: iterate(ev, variant, body))
    elif type(iterable) is Opaque:
        raise unusable(iterable, "loop over")
    elif (items := known_items(ev, iterable)) is not None:
        _over_known(ev, iterable, items, body)
    elif type(iterable) is Record and iterable.cls is range:
        start, stop, step = iterable.items
        count(ev, start, stop, step, body)
    else:
        _by_methods(ev, iterable, body)
    return None


def unroll(ev: Evaluator, items: Sequence[Any], body: Body, turns: slice = slice(None)) -> None:
    site, copies = ev.site, ev.copies
    for i in range(len(items))[turns]:
        ev.site, ev.copies = ev.child(i), copies * len(items)
        body(items[i])
        ev.site = site
    ev.copies = copies


def _unroll_unless_large(ev: Evaluator, items: Sequence[Any], body: Body) -> bool:
    """The first turn tells. Nothing is emitted for a loop that is too large."""
    node, start, before = ev.node, checkpoint(ev), ev.ir.count
    if node in ev.facts.large_loops:
        return False
    unroll(ev, items, body, slice(1))
    size = ev.ir.count - before
    is_large = size > _LARGE_BODY and size * len(items) > _LARGE_LOOP
    if is_large and len(ev.obstacles) == start.obstacles:
        roll_back(ev, start)
        ev.facts.large_loops.add(node)
        return False
    unroll(ev, items, body, slice(1, None))
    return True


def _may_stay_a_loop(ev: Evaluator, items: Sequence[Any]) -> bool:
    """A list or a tuple that a comprehension makes may be needed at a fixed length."""
    frame = ev.frame
    is_free = frame.unroll == 1 or type(frame.syntax.node) is ast.DictComp
    return is_free and not frame.is_library and fits_table(ev, tuple(items))


def _are_alike(items: Sequence[Any]) -> bool:
    """Whether a table of them is as good as the constants: they are numbers, or tuples of them."""
    return all(is_number(x) or (isinstance(x, tuple) and _are_alike(x)) for x in items)


def _over_known(ev: Evaluator, source: Any, items: Sequence[Any], body: Body) -> None:
    is_range, site = type(items) is range, ev.child("unroll")
    if isinstance(items, range) and items[INT_MAX:]:
        # It has no `len`, and so is a loop that only `break` ends.
        return count(ev, items.start, items.stop, items.step, body)
    if is_range:
        limit = ev.frame.unroll
    elif type(source) is list and len(items) > _FOR_SPEED and not fits_table(ev, tuple(items)):
        limit = max(ev.frame.unroll, _FOR_SPEED)
    elif not fits_table(ev, tuple(items)) or (
        ev.frame.is_library and len(items) <= FOR_A_FIXED_LIST
    ):
        limit = len(items) * ev.copies
    else:
        limit = max(ev.frame.unroll, _FOR_SPEED if _are_alike(items) else _FOR_NEED)
    if ev.frame.unroll > 1 and len(items) <= ev.frame.unroll:
        # The rows of a small matrix each have a fixed length too.
        limit = max(limit, _FOR_NEED)
    if len(items) <= 1 or site in ev.facts.unrolled:
        return unroll(ev, items, body)
    if len(items) * ev.copies <= limit:
        if not _may_stay_a_loop(ev, items):
            return unroll(ev, items, body)
        if _unroll_unless_large(ev, items, body):
            return None
    start, done = checkpoint(ev), ev.label()
    if isinstance(items, range):
        run_path(ev, lambda: count(ev, items.start, items.stop, items.step, body), done)
    else:

        def turn(i: Scalar) -> None:
            body(get_item(ev, source, i) if type(source) is list else table(ev, i, items))

        run_path(ev, lambda: count(ev, 0, len(items), 1, turn), done)
    may_unroll = len(items) * ev.copies <= _FOR_NEED and site not in ev.facts.not_unrolled
    if len(ev.obstacles) > start.obstacles and may_unroll:
        # The body may need its item as a constant, as for the name of an attribute.
        roll_back(ev, start)
        run_path(ev, lambda: unroll(ev, items, body), done)
        helped = len(ev.obstacles) == start.obstacles
        (ev.facts.unrolled if helped else ev.facts.not_unrolled).add(site)
    join_at(ev, done)


def count(ev: Evaluator, start: Any, stop: Any, step: Any, body: Body) -> None:
    start, stop, step = (
        numbers.cast(ev, n, int) if type(n) is WideInt else n for n in (start, stop, step)
    )
    if not all(map(is_number, (start, stop, step))):
        raise Uncompilable("a range in compiled code must fit in 64 bits", "use `while` for it")
    ir, key = ev.ir, (ev.child("count"), "index")
    may_wrap = type(step) is Scalar or (
        abs(step) > 1 and (type(stop) is Scalar or not is_number(stop + step))
    )
    ev.variables[key] = Scalar(int, operand(start))
    done = ev.label([key])

    def turn() -> None:
        index = ev.variables[key]
        if type(step) is Scalar:
            ends = (ir.compare(test, index.operand, operand(stop)) for test in ("sge", "sle"))
            ended = ir.select(ir.compare("sgt", step.operand, word(0)), *ends)
        else:
            ended = ir.compare("sge" if step > 0 else "sle", index.operand, operand(stop))
        side_exit(ev, ended, lambda: jump(ev, done))
        body(index)
        following = numbers.unchecked(ev, op.add, index, step)
        if may_wrap:
            wraps = ir.emit(I1, "overflows", index.operand, operand(step), detail="sadd")
            following = Scalar(int, ir.select(wraps, operand(stop), following.operand))
        ev.variables[key] = following

    # The index is carried from the start, which saves evaluating the body a second time.
    ev.facts.loops.setdefault(ev.child("loop"), {}).setdefault(
        key, ev.heap.type_of(ev.variables[key])
    )
    run_path(ev, lambda: loop(ev, turn))
    join_at(ev, done)


def _consume(ev: Evaluator, generator: InlineGenerator, body: Body) -> Any:
    look = ev.variables.get if generator.is_resumable else ev.variables.pop
    if look(generator.key, None) is not generator:
        generator.keep_place(ev.facts)
        raise Uncompilable(
            "this generator may have been used before, and compiled code can go through one once",
            "make a list of it",
        )
    frame, regions, node = ev.frame, ev.regions, ev.node

    def take(value: Any) -> None:
        if any(isinstance(region, Cleanup) for region in ev.regions[len(regions) :]):
            raise Uncompilable("a `yield` inside `with` or `finally` does not compile")
        place = ev.place()
        ev.site = ev.child("yield")
        ev.frame, ev.regions, ev.node = frame, regions, node
        body(value)
        ev.return_to(place)

    return generator.run(take)


def _by_methods(ev: Evaluator, iterable: Any, body: Body) -> None:
    cls = python_class(iterable)
    method = class_attribute(ev, cls, "__iter__")
    if is_readable(method) and not is_foreign(getattr(method, "model", method)):
        iterator = ev.call(method, iterable)
        split(
            ev,
            iterator,
            lambda x: iterate(ev, x if type(x) is InlineGenerator else ev.call(_advance, x), body),
        )
    elif hasattr(cls, "__iter__"):
        raise Uncompilable(
            f"compiled code cannot loop over a {type_name(iterable)}",
            "make a list of it in `__init__`",
        )
    elif is_readable(class_attribute(ev, cls, "__getitem__")) and not is_number(iterable):
        iterate(ev, ev.call(_index_from_zero, iterable), body)
    else:
        fail(ev, TypeError, f"'{type_name(iterable)}' object is not iterable")


def _advance(iterator: Any) -> Any:
    """Compiled, not run."""
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def _index_from_zero(sequence: Any) -> Any:
    """Compiled, not run."""
    index = 0
    while True:
        try:
            item = sequence[index]
        except IndexError:
            return
        yield item
        index += 1
