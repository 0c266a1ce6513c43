"""Look-ups in constant pandas tables, as in `frame.iloc[t]["price"]`.

Compiled code cannot hold the row in between, so its computation is put off, and the whole chain is
one call back. A chain that depends on one int is run while compiling, for each row of the table.
"""

import functools
import operator as op
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.analysis.values import (
    Choice,
    Record,
    Scalar,
    Transient,
    Value,
    class_of,
    is_number,
    is_numeric_array,
)
from manyenv.compiler.evaluate import call_outs, numbers
from manyenv.compiler.evaluate.classes import bound, call_method
from manyenv.compiler.evaluate.control import branch, split_all
from manyenv.compiler.evaluate.folding import as_python, is_constant, key_of
from manyenv.compiler.evaluate.state import Args, Evaluator, Keywords
from manyenv.compiler.ir.builder import word

# pandas takes some 50 µs for a row, so this many take about a second.
_MOST_ROWS = 20_000
_INDEX = "<index>"


class DeferredCall(NamedTuple):
    """`function` is a string for an attribute. An argument may be a `DeferredCall` too."""

    function: Any
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...] = ()


def look_up(call: Any) -> Any:
    if type(call) is not DeferredCall:
        return tuple(map(look_up, call)) if type(call) is tuple else call
    args, keywords = look_up(call.args), dict(look_up(call.keywords))
    if type(call.function) is str:
        return getattr(args[0], call.function)
    return call.function(*args, **keywords)


@dataclass(eq=False)
class Deferred(Transient):
    call: DeferredCall
    stands_for: type

    what = "a row or a slice of a pandas table"


def attribute(ev: Evaluator, deferred: Deferred, name: str) -> Any:
    found = getattr(deferred.stands_for, name, None)
    if callable(found) and not isinstance(found, type):
        return bound(found, deferred)
    return _force(ev, DeferredCall(name, (deferred.call,)))


def call_out(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    def call(given: Args) -> Any:
        values = tuple([value.call if type(value) is Deferred else value for value in given])
        named = tuple(zip(keywords, values[len(args) :], strict=True))
        if Deferred in map(type, given) or _rows_of(values):
            return _force(ev, DeferredCall(function, values[: len(args)], named))
        return call_outs.call_out(ev, function, values[: len(args)], dict(named))

    return split_all(ev, (*args, *keywords.values()), call)


def _rows_of(value: Any) -> int:
    """The length of the longest pandas table in a call."""
    if isinstance(value, tuple):
        return max(map(_rows_of, value), default=0)
    if isinstance(value, Value) or not call_outs.is_from_pandas(type(value)):
        return 0
    # An indexer such as `frame.iloc` keeps its table in `obj`.
    table = value if hasattr(type(value), "__len__") else getattr(value, "obj", ())
    return len(table)


def _variables(ev: Evaluator, value: Any) -> list[Any]:
    if isinstance(value, tuple) or (type(value) is Record and value.cls is slice):
        items = value if isinstance(value, tuple) else value.items
        return [found for item in items for found in _variables(ev, item)]
    return [] if is_constant(ev, value) else [value]


def _force(ev: Evaluator, call: DeferredCall) -> Any:
    variables = _variables(ev, call)
    index = variables[0] if variables and all(v is variables[0] for v in variables) else None
    results = []
    if type(index) is Scalar and issubclass(index.cls, int | np.signedinteger):
        results = _for_each_row(ev, call, index)

    def in_python() -> Any:
        try:
            return call_outs.call_out(ev, look_up, (call,), {})
        except call_outs.PandasResult as result:
            # An array or a list could change before the call is made.
            if not all(type(variable) in (Scalar, Choice) for variable in variables):
                raise
            deferred = Deferred(call, result.cls)
        # It is made now too, for its errors, unless it is known to have none.
        known = bool(results) and _is_below(ev, index, len(results))
        check = functools.partial(call_outs.call_out_like, ev, None, look_up, (call,), {})
        branch(ev, known, lambda: None, check)
        return deferred

    table = _as_table(ev, results)
    if table is None:
        return in_python()

    def from_table() -> Any:
        found = call_method(ev, table, "__getitem__", index)
        if table.ndim > 1:
            return ev.apply(ev.attribute(found, "copy"), (), {})
        return numbers.cast(ev, found, type(results[0]))

    return branch(ev, _is_below(ev, index, len(results)), from_table, in_python)


def _is_below(ev: Evaluator, index: Any, count: int) -> Scalar:
    return Scalar(bool, ev.ir.compare("ult", numbers.cast(ev, index, int).operand, word(count)))


def _with_index(value: Any, index: Scalar, number: Any) -> Any:
    if type(value) is Record and value.cls is slice:
        return slice(*_with_index(value.items, index, number))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_with_index(item, index, number) for item in value])
    return number if value is index else value


def _for_each_row(ev: Evaluator, call: DeferredCall, index: Scalar) -> list[Any]:
    """The results for 0, 1, 2 and so on, up to the first that raises."""
    key = "rows", index.cls, key_of(_with_index(call, index, _INDEX))
    if key not in ev.facts.made:
        inner = [arg for arg in call.args if type(arg) is DeferredCall and _variables(ev, arg)]
        before = {id(arg): _for_each_row(ev, arg, index) for arg in inner}
        rows, results = _rows_of(call), []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for i in range(rows if rows <= _MOST_ROWS else 0):
                try:
                    args = tuple([before[id(a)][i] if id(a) in before else a for a in call.args])
                    ready = _with_index(call._replace(args=args), index, index.cls(i))
                    results.append(look_up(as_python(ready)))
                except Exception:
                    break
        ev.facts.made[key] = results, call
    return ev.facts.made[key][0]


def _as_table(ev: Evaluator, results: list[Any]) -> Any:
    """Numbers of one class, or arrays of one shape, as one array."""
    key = "table of rows", id(results)
    if results and key not in ev.facts.made:
        plain = all(is_number(result) or _is_vector(result) for result in results)
        kind = op.attrgetter("dtype", "shape")
        alike = plain and len({(class_of(x), kind(np.asarray(x))) for x in results}) == 1
        ev.facts.made[key] = np.array(results) if alike else None
    return ev.facts.made[key] if results else None


def _is_vector(result: Any) -> bool:
    """A larger array's order in memory would decide how its sums round."""
    return is_numeric_array(result) and result.ndim == 1
