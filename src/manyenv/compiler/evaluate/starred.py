"""Calls with a `*` before a union, or before a sequence whose length is known only at run time."""

import functools
import inspect
import operator as op
import types
from typing import Any

from manyenv.compiler.analysis.values import Record, Value
from manyenv.compiler.evaluate.classes import ModelledMethod
from manyenv.compiler.evaluate.control import branch, split
from manyenv.compiler.evaluate.faults import fail
from manyenv.compiler.evaluate.functions import Closure
from manyenv.compiler.evaluate.iteration import iterate
from manyenv.compiler.evaluate.operators import length
from manyenv.compiler.evaluate.state import Args, Evaluator, Keywords
from manyenv.compiler.evaluate.subscripts import get_item
from manyenv.compiler.evaluate.unpacking import known_spread, list_of, unknown_count
from manyenv.compiler.library.starred import MODELS

_MOST_COUNTS = 6


class Spread:
    def __init__(self, items: Any) -> None:
        self.items = items


def apply_spread(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    at = next((i for i, arg in enumerate(args) if type(arg) is Spread), None)
    if at is None:
        return ev.apply(function, args, keywords)
    before, after = tuple(args[:at]), tuple(args[at + 1 :])

    def call(variant: Any) -> Any:
        if (items := known_spread(ev, variant)) is not None:
            return apply_spread(ev, function, (*before, *items, *after), keywords)
        if Spread in map(type, after):
            raise unknown_count()
        if getattr(variant, "cls", None) is not list:
            variant = list_of(ev, functools.partial(iterate, ev, variant))
        return _with_any_count(ev, function, before, variant, after, keywords)

    return split(ev, args[at].items, call)


def _with_any_count(
    ev: Evaluator, function: Any, before: Args, items: Any, after: Args, keywords: Keywords
) -> Any:
    if type(function) is Record and function.cls is types.MethodType:
        function, before = function.items[0], (function.items[1], *before)
    real = function.real if type(function) is ModelledMethod else function
    if id(real) in MODELS:
        return ev.apply(MODELS[id(real)], (before, items, after), keywords)
    size, others = length(ev, items), len(before) + len(after)
    counts = [count - others for count in _counts(real, keywords) if count >= others]
    if len(counts) > _MOST_COUNTS:
        raise unknown_count()

    def call(count: int) -> Any:
        taken = [get_item(ev, items, i) for i in range(count)]
        return ev.apply(function, (*before, *taken, *after), keywords)

    def choose(i: int) -> Any:
        if i == len(counts):
            fail(ev, TypeError, "the call has the wrong number of arguments after `*`")
        is_it = ev.binary(op.eq, size, counts[i])
        return branch(ev, is_it, lambda: call(counts[i]), lambda: choose(i + 1))

    return choose(0)


def _counts(function: Any, keywords: Keywords) -> range:
    """How many arguments the function can be given by position."""
    if type(function) is Closure:
        names, optional = function.syntax.positional, len(function.defaults)
        is_open = function.syntax.arguments.vararg is not None
    else:
        try:
            if isinstance(function, Value):
                raise ValueError
            given = inspect.signature(function, follow_wrapped=False).parameters.values()
        except (TypeError, ValueError):
            raise unknown_count() from None
        positional = [p for p in given if p.kind < p.VAR_POSITIONAL]
        names = [p.name for p in positional]
        optional = sum(p.default is not p.empty for p in positional)
        is_open = any(p.kind is p.VAR_POSITIONAL for p in given)
    if is_open:
        raise unknown_count()
    most = next((i for i, name in enumerate(names) if name in keywords), len(names))
    return range(min(len(names) - optional, most), most + 1)
