"""Each kind of expression."""

import ast
import functools
import operator as op
from collections.abc import Callable
from typing import Any

from manyenv.compiler.analysis.values import Record, Union, Value
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import displays, masks, operators
from manyenv.compiler.evaluate.attributes import get_attribute
from manyenv.compiler.evaluate.conditions import either
from manyenv.compiler.evaluate.control import branch, join_at, jump, run_path, side_exit, split
from manyenv.compiler.evaluate.folding import is_immutable
from manyenv.compiler.evaluate.functions import Closure, plain_lambda
from manyenv.compiler.evaluate.identity import identical
from manyenv.compiler.evaluate.iteration import iterate
from manyenv.compiler.evaluate.names import load_name, store_name
from manyenv.compiler.evaluate.numbers import negation
from manyenv.compiler.evaluate.starred import apply_spread
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.subscripts import get_item
from manyenv.compiler.evaluate.syntax import syntax_of
from manyenv.compiler.library import strings
from manyenv.compiler.program import CONVERSIONS, Message

OPERATORS: dict[type, Any] = {
    **{ast.Add: op.add, ast.Sub: op.sub, ast.Mult: op.mul, ast.Div: op.truediv, ast.Pow: op.pow},
    **{ast.FloorDiv: op.floordiv, ast.Mod: op.mod, ast.MatMult: op.matmul, ast.BitOr: op.or_},
    **{ast.LShift: op.lshift, ast.RShift: op.rshift, ast.BitAnd: op.and_, ast.BitXor: op.xor},
    **{ast.Lt: op.lt, ast.LtE: op.le, ast.Gt: op.gt, ast.GtE: op.ge, ast.Eq: op.eq},
    **{ast.NotEq: op.ne, ast.USub: op.neg, ast.UAdd: op.pos, ast.Invert: op.invert},
}


def _call(ev: Evaluator, node: ast.Call) -> Any:
    if type(node.func) is ast.Attribute:
        receiver = ev.evaluate(node.func.value)
        if type(receiver) is Union:
            # The method and its receiver go together, so the call is made for each variant.
            name, (args, keywords) = node.func.attr, displays.call_arguments(ev, node)
            return split(
                ev, receiver, lambda x: apply_spread(ev, get_attribute(ev, x, name), args, keywords)
            )
        ev.node = node.func
        function = get_attribute(ev, receiver, node.func.attr)
        ev.node = node
    else:
        function = ev.evaluate(node.func)
    return apply_spread(ev, function, *displays.call_arguments(ev, node))


def _binary(ev: Evaluator, node: ast.BinOp) -> Any:
    if not ev.frame.is_library and type(node.op) in masks.MASKS:
        return masks.evaluate_masked(ev, node)
    return ev.binary(OPERATORS[type(node.op)], ev.evaluate(node.left), ev.evaluate(node.right))


def _unary(ev: Evaluator, node: ast.UnaryOp) -> Any:
    value = ev.evaluate(node.operand)
    if type(node.op) is ast.Not:
        return negation(ev, ev.truth(value))
    return operators.unary(ev, OPERATORS[type(node.op)], value)


def _short_circuit(ev: Evaluator, value: Any, stops_at: bool, rest: Callable[[], Any]) -> Any:
    """The value itself where its truth is `stops_at`, and `rest()` elsewhere."""
    if type(value) is not Union:
        truth = ev.truth(value)
        known = stops_at if getattr(value, "cls", None) is bool else value
        arms = (lambda: known), rest
        return branch(ev, truth, *(arms if stops_at else arms[::-1]))
    done = ev.label()

    def test(variant: Any) -> None:
        if isinstance(truth := ev.truth(variant), Value):
            side_exit(ev, truth.operand, lambda: jump(ev, done, variant), when=stops_at)  # type: ignore[attr-defined]
        elif truth == stops_at:
            jump(ev, done, variant)

    def otherwise() -> Any:
        split(ev, value, test)
        return rest()

    run_path(ev, otherwise, done)
    return join_at(ev, done)


def _boolean(ev: Evaluator, node: ast.BoolOp, start: int = 0) -> Any:
    first = node.values[start]
    if start == len(node.values) - 1:
        return ev.evaluate(first)
    is_or, rest = type(node.op) is ast.Or, functools.partial(_boolean, ev, node, start + 1)
    if _gives_bool(first):
        # As a test, it narrows the variable for what follows.
        arms = (lambda: is_or), rest
        return either(ev, first, *(arms if is_or else arms[::-1]))
    return _short_circuit(ev, ev.evaluate(first), is_or, rest)


def _gives_bool(node: ast.expr) -> bool:
    match node:
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]) | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.Call(func=ast.Name(id="isinstance")):
            return True
    return False


def _compare(ev: Evaluator, node: ast.Compare) -> Any:
    def link(left: Any, i: int) -> Any:
        kind, other = type(node.ops[i]), node.comparators[i]
        searches = kind is ast.In or kind is ast.NotIn
        if searches and type(other) is ast.Set and _is_literal(other):
            right = displays.list_display(ev, other)
        else:
            right = ev.evaluate(other)
        if searches:
            result = operators.contains(ev, right, left)
        elif kind is ast.Is or kind is ast.IsNot:
            result = identical(ev, left, right)
        else:
            result = ev.binary(OPERATORS[kind], left, right)
        if kind is ast.NotIn or kind is ast.IsNot:
            result = negation(ev, result)
        if i == len(node.ops) - 1:
            return result
        return _short_circuit(ev, result, False, lambda: link(right, i + 1))

    return link(ev.evaluate(node.left), 0)


def _is_literal(display: ast.Set) -> bool:
    return all(type(item) is ast.Constant for item in display.elts)


def _slice(ev: Evaluator, node: ast.Slice) -> Any:
    parts = (node.lower, node.upper, node.step)
    return make_slice(*[None if part is None else ev.evaluate(part) for part in parts])


def make_slice(*parts: Any) -> Any:
    return slice(*parts) if is_immutable(parts) else Record(slice, parts, ("start", "stop", "step"))


def function_of(ev: Evaluator, node: ast.Lambda | ast.FunctionDef) -> Any:
    args, frame = node.args, ev.frame
    if (function := plain_lambda(ev, node)) is not None:
        return function
    defaults = tuple([ev.evaluate(default) for default in args.defaults])
    named = zip(args.kwonlyargs, args.kw_defaults, strict=True)
    keyword_defaults = {arg.arg: ev.evaluate(default) for arg, default in named if default}
    frame.makes_closures = True
    closure = Closure(
        syntax_of(node), frame.function, frame, defaults, keyword_defaults, frame.is_library
    )
    if is_immutable((*defaults, *keyword_defaults.values())):
        closure.serial = next(ev.facts.serials)
    return closure


def text_of(ev: Evaluator, node: ast.JoinedStr, lazily: bool = False) -> Any:
    """`lazily`, as the message of an exception, which is put together only after a fault."""
    parts: list[Any] = []
    for part in node.values:
        if not isinstance(part, ast.FormattedValue):
            parts.append(ev.evaluate(part))
            continue
        value = ev.evaluate(part.value)
        spec = "" if part.format_spec is None else ev.evaluate(part.format_spec)
        if lazily and type(spec) is str:
            parts.append((value, part.conversion, spec))
            continue
        outer, ev.node = ev.node, part
        if part.conversion in CONVERSIONS:
            value = ev.call(CONVERSIONS[part.conversion], value)
        parts.append(ev.call(format, value, spec))
        ev.node = outer
    if lazily:
        message = Message(tuple(parts))
        return str(message) if is_immutable(message) else message
    if all(type(part) is str for part in parts):
        return "".join(parts)
    return ev.call(strings.concatenate, tuple(parts))


def _named(ev: Evaluator, node: ast.NamedExpr) -> Any:
    store_name(ev, node.target.id, value := ev.evaluate(node.value))
    return value


def _yield(ev: Evaluator, node: ast.Yield | ast.YieldFrom) -> Any:
    take, value = ev.frame.on_yield, None if node.value is None else ev.evaluate(node.value)
    return iterate(ev, value, take) if type(node) is ast.YieldFrom else take(value)


def _unsupported(ev: Evaluator, node: ast.expr) -> Any:
    raise Uncompilable(f"`{ast.unparse(node)}` is a kind of expression that does not compile")


_HANDLERS: dict[type, Callable[[Evaluator, Any], Any]] = {
    ast.Attribute: lambda ev, node: get_attribute(ev, ev.evaluate(node.value), node.attr),
    ast.BinOp: _binary,
    ast.BoolOp: _boolean,
    ast.Call: _call,
    ast.Compare: _compare,
    ast.Dict: displays.dict_display,
    ast.DictComp: displays.dict_comprehension,
    ast.GeneratorExp: displays.generator_expression,
    ast.IfExp: lambda ev, node: either(
        ev, node.test, lambda: ev.evaluate(node.body), lambda: ev.evaluate(node.orelse)
    ),
    ast.JoinedStr: text_of,
    ast.Lambda: function_of,
    ast.List: displays.list_display,
    ast.ListComp: displays.list_comprehension,
    ast.Name: lambda ev, node: load_name(ev, node.id),
    ast.NamedExpr: _named,
    ast.Set: displays.set_display,
    ast.SetComp: displays.set_comprehension,
    ast.Slice: _slice,
    ast.Subscript: lambda ev, node: get_item(ev, ev.evaluate(node.value), ev.evaluate(node.slice)),
    ast.Tuple: displays.tuple_display,
    ast.UnaryOp: _unary,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}


def evaluate(ev: Evaluator, node: ast.expr) -> Any:
    if type(node) is ast.Constant:
        return node.value
    outer, ev.node = ev.node, node
    handler: Callable[[Evaluator, Any], Any] = _HANDLERS.get(type(node)) or _unsupported
    value = handler(ev, node)
    ev.node = outer
    return value
