"""Constants that are picked by a number known only at run time."""

import math
import operator as op
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import Choice, Scalar, Value, root_of
from manyenv.compiler.evaluate.control import run_path, split_options, switch
from manyenv.compiler.evaluate.faults import fail_as
from manyenv.compiler.evaluate.folding import (
    NOT_FOLDED,
    as_python,
    fold,
    is_constant,
    is_immutable,
    key_of,
)
from manyenv.compiler.evaluate.memory import load_item
from manyenv.compiler.evaluate.numbers import unchecked
from manyenv.compiler.evaluate.state import Args, Dead, Evaluator, Keywords
from manyenv.compiler.library import strings
from manyenv.compiler.library.primitives import Vector

_MOST_COMBINATIONS = 1024
_MOST_GROWTHS, _FEW_STRINGS = 6, 64


def fits_table(ev: Evaluator, value: Any) -> bool:
    """Tables are shared among rows, so they cannot point to what one row owns."""
    if isinstance(value, tuple):
        return all(fits_table(ev, item) for item in value)
    if isinstance(value, Value):
        return False
    return not ev.heap.is_owned(root_of(value) if type(value) is np.ndarray else value)


def table(ev: Evaluator, index: Any, values: Sequence[Any]) -> Any:
    key = "table", key_of(tuple(values))
    if key not in ev.facts.made:
        ev.facts.made[key] = Vector(values)
    return load_item(ev, ev.facts.made[key], index)


def pick(ev: Evaluator, index: Scalar, values: Sequence[Any]) -> Any:
    """The index is in range."""
    if all(fits_table(ev, value) for value in values):
        return table(ev, index, values)
    return switch(ev, index.operand, range(len(values)), values.__getitem__)


def sparse_table(ev: Evaluator, index: Scalar, values: dict[int, Any]) -> Any:
    """The index is one of the keys."""
    if not all(fits_table(ev, value) for value in values.values()):
        return switch(ev, index.operand, sorted(values), values.__getitem__)
    low, filler = min(values), next(iter(values.values()))
    dense = [values.get(key, filler) for key in range(low, max(values) + 1)]
    return table(ev, unchecked(ev, op.sub, index, low), dense)


def tabulate(ev: Evaluator, choice: Choice, function: Callable[[Any], Any]) -> Any:
    """`function(choice)`. It runs in Python for each option, and makes no new mutable object."""
    results, errors = {}, {}
    for option in sorted(choice.options):
        try:
            results[option] = function(ev.heap.constants[option])
        except Exception as error:
            errors[option] = error
    if errors:
        _raise_for(ev, choice, errors, bool(results))
    return sparse_table(ev, Scalar(int, choice.operand), results)


def _raise_for(ev: Evaluator, choice: Choice, errors: dict[int, Any], goes_on: bool) -> None:
    ir, variables, assigned = ev.ir, ev.variables, ev.assigned
    others, cases = ir.new_block(), [(option, ir.new_block()) for option in errors]
    ir.effect("switch", choice.operand, detail=(others, cases))
    for option, ir.block in cases:
        ev.variables, ev.assigned = variables.copy(), assigned
        run_path(ev, lambda: fail_as(ev, errors[option]))  # noqa: B023
    ir.block, ev.variables, ev.assigned = others, variables, assigned
    if not goes_on:
        ir.effect("unreachable")
        raise Dead


def for_each_option(
    ev: Evaluator, choice: Choice, native: Callable[[Any], Any], general: Callable[[Any], Any]
) -> Any:
    """A table of `native` if its results allow, and otherwise `general` code for each option."""

    def allows(option: int) -> bool:
        try:
            return is_immutable(native(ev.heap.constants[option]))
        except Exception:
            return True

    if all(map(allows, choice.options)):
        return tabulate(ev, choice, native)
    return split_options(ev, choice, general)


def precompute(ev: Evaluator, function: Any, args: Args, keywords: Keywords, modelled: bool) -> Any:
    """A call of a pure function, if every argument is constant or a choice. Else `NOT_FOLDED`."""
    choices = [i for i, arg in enumerate(args) if type(arg) is Choice]
    others = (arg for arg in (*args, *keywords.values()) if type(arg) is not Choice)
    if Choice in map(type, keywords.values()) or not all(is_constant(ev, arg) for arg in others):
        return NOT_FOLDED
    if not choices:
        return fold(ev, function, args, keywords, modelled)
    options = [ev.heap.constants[option] for i in choices for option in args[i].options]
    combinations = math.prod(len(args[i].options) for i in choices)
    if not is_constant(ev, tuple(options)) or (choices[1:] and combinations > _MOST_COMBINATIONS):
        return NOT_FOLDED
    before, choice, after = args[: choices[0]], args[choices[0]], args[choices[0] + 1 :]

    def general(option: Any) -> Any:
        given = (*before, option, *after)
        known = precompute(ev, function, given, keywords, modelled=False)
        return ev.apply(function, given, keywords) if known is NOT_FOLDED else known

    def native(option: Any) -> Any:
        named = {name: as_python(value) for name, value in keywords.items()}
        return function(*as_python((*before, option, *after)), **named)

    if choices[1:]:
        return bounded(ev, split_options(ev, choice, general))
    return bounded(ev, for_each_option(ev, choice, native, general))


def bounded(ev: Evaluator, value: Any) -> Any:
    """A choice of strings that keep getting longer, as with `path += move`, goes to the heap."""
    if type(value) is not Choice or value.cls is not str:
        return value
    records = ev.facts.made.setdefault(("longest", ev.location()), [0])
    longest = max(len(ev.heap.constants[option]) for option in value.options)
    if longest > records[-1]:
        records.append(longest)
    most = _MOST_GROWTHS if len(value.options) <= _FEW_STRINGS else _MOST_GROWTHS // 2
    return ev.call(strings.in_heap, value) if len(records) > most else value
