"""Tests that decide which way a path goes. On each side, a tested variable has only the variants
that can get there."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from manyenv.compiler.analysis.values import Scalar, Union
from manyenv.compiler.evaluate.control import (
    continue_from,
    end_at,
    join_at,
    jump,
    run_path,
    side_exit,
    split,
)
from manyenv.compiler.evaluate.identity import identical
from manyenv.compiler.evaluate.names import scope_of
from manyenv.compiler.evaluate.state import Dead, Evaluator, Label


@functools.cache
def _tested_name(test: ast.expr) -> str | None:
    """The variable whose class alone may decide a test."""
    match test:
        case ast.Name(id=name):
            return name
        case ast.Call(args=[ast.Name(id=name), *_], func=ast.Name(id="isinstance" | "hasattr")):
            return name
        case ast.Call(func=ast.Name(id="type" | "callable" | "is_fixed"), args=[ast.Name(id=name)]):
            return name
        case ast.Call(func=ast.Attribute(attr="isscalar"), args=[ast.Name(id=name)]):
            return name
        case ast.Call(args=[ast.Call() as inner, *_]) | ast.Compare(left=ast.Call() as inner):
            return _tested_name(inner)
        case ast.Compare(left=ast.Name(id=name), comparators=[ast.Constant(value=None)]):
            return name
        case ast.Compare(left=ast.Attribute(value=ast.Name(id=name), attr="ndim" | "dtype")):
            return name
    return None


def _union_under_test(ev: Evaluator, test: ast.expr) -> tuple[int, str] | None:
    if (name := _tested_name(test)) is None or (frame := scope_of(ev, name)) is None:
        return None
    return (frame.site, name) if type(ev.variables.get((frame.site, name))) is Union else None


def decide(ev: Evaluator, test: ast.expr, wanted: bool, otherwise: Label) -> bool:
    """Go on where the test's truth is `wanted`, and send the other paths to `otherwise`.

    Returns False if no path goes on.
    """
    if type(test) is ast.UnaryOp and type(test.op) is ast.Not:
        return decide(ev, test.operand, not wanted, otherwise)
    if type(test) is ast.BoolOp:
        if (type(test.op) is ast.And) == wanted:
            return all(decide(ev, part, wanted, otherwise) for part in test.values)
        done = ev.label()

        def rest() -> None:
            undecided = all(decide(ev, part, not wanted, done) for part in test.values[:-1])
            if undecided and decide(ev, test.values[-1], wanted, otherwise):
                end_at(ev, done)

        run_path(ev, rest)
        return _is_reached(ev, done)
    if (key := _union_under_test(ev, test)) is not None:

        def narrowed(variant: Any) -> None:
            ev.variables[key] = variant
            if not _decide_value(ev, ev.truth(ev.evaluate(test)), wanted, otherwise):
                raise Dead

        split(ev, ev.variables[key], narrowed)
        return True
    if (attribute := _attribute_under_test(test)) is not None:
        return _decide_attribute(ev, test, attribute, wanted, otherwise)
    return _decide_value(ev, ev.truth(ev.evaluate(test)), wanted, otherwise)


@functools.cache
def _attribute_under_test(test: ast.expr) -> ast.Attribute | None:
    match test:
        case ast.Compare(
            left=ast.Attribute() as left,
            ops=[ast.Is() | ast.IsNot()],
            comparators=[ast.Constant(value=None)],
        ):
            return left
    return None


def _decide_attribute(
    ev: Evaluator, test: Any, attribute: ast.Attribute, wanted: bool, otherwise: Label
) -> bool:
    obj = ev.evaluate(attribute.value)
    outer, ev.node, ev.last_load = ev.node, attribute, None
    value = ev.attribute(obj, attribute.attr)
    is_none, ev.node = identical(ev, value, None), outer
    goes_on_if_none = wanted == (type(test.ops[0]) is ast.Is)
    if type(is_none) is not Scalar or ev.last_load is None or ev.last_load[1] is not value:
        return _decide_value(ev, is_none, goes_on_if_none, otherwise)
    key = ev.last_load[0]

    def leave_this_way() -> None:
        if goes_on_if_none:
            ev.variables[key] = True
        jump(ev, otherwise)

    side_exit(ev, is_none.operand, leave_this_way, when=not goes_on_if_none)
    if not goes_on_if_none:
        ev.variables[key] = True
    return True


def _is_reached(ev: Evaluator, label: Label) -> bool:
    try:
        join_at(ev, label)
    except Dead:
        return False
    return True


def _decide_value(ev: Evaluator, truth: Any, wanted: bool, otherwise: Label) -> bool:
    if type(truth) is Scalar:
        side_exit(ev, truth.operand, lambda: jump(ev, otherwise), when=not wanted)
    elif truth != wanted:
        end_at(ev, otherwise)
        return False
    return True


def either(
    ev: Evaluator,
    test: ast.expr,
    yes: Callable[[], Any],
    no: Callable[[], Any],
    dead: Callable[[], list[tuple[int, str]]] = list,
) -> Any:
    """`yes() if test else no()`. Nothing reads the `dead` variables afterwards."""
    otherwise, place = ev.label(), ev.place()
    goes_on: list[bool] = []
    run_path(ev, lambda: goes_on.append(decide(ev, test, True, otherwise)))
    # Most tests in models are constant, and then there is nothing to join.
    if goes_on != [True]:
        join_at(ev, otherwise)
        return no()
    if len(ev.exits) == otherwise.start:
        return yes()
    done = Label(otherwise.start, otherwise.frames, otherwise.regions, dead())
    ev.return_to(place)
    run_path(ev, yes, done)
    continue_from(ev, otherwise, no, done)
    return join_at(ev, done)
