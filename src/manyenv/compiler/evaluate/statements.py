"""Each kind of statement."""

import ast
import importlib
from collections.abc import Callable
from typing import Any

from manyenv.compiler.analysis.values import UNSET, Opaque
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import exceptions
from manyenv.compiler.evaluate.attributes import get_attribute, set_attribute
from manyenv.compiler.evaluate.conditions import decide, either
from manyenv.compiler.evaluate.containers import make_dict, make_list
from manyenv.compiler.evaluate.control import (
    continue_from,
    join_at,
    jump,
    loop,
    note_obstacle,
    run_path,
)
from manyenv.compiler.evaluate.expressions import OPERATORS, function_of
from manyenv.compiler.evaluate.faults import fail_as
from manyenv.compiler.evaluate.functions import finish
from manyenv.compiler.evaluate.iteration import iterate
from manyenv.compiler.evaluate.lazy_text import expression_statement
from manyenv.compiler.evaluate.names import load_name, store_name
from manyenv.compiler.evaluate.operators import in_place
from manyenv.compiler.evaluate.patterns import match_statement
from manyenv.compiler.evaluate.state import Dead, Evaluator, Label
from manyenv.compiler.evaluate.subscripts import get_item, set_item
from manyenv.compiler.evaluate.syntax import LabeledBlock, Leave
from manyenv.compiler.evaluate.unpacking import unpack

_SIMPLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Assert)
_COMPOUND = (ast.With, ast.If, ast.For, ast.While)
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue, Leave)


def execute(ev: Evaluator, body: list[ast.stmt]) -> None:
    outer = ev.node
    for statement in body:
        ev.node = statement
        if ev.frame.is_library or not isinstance(statement, _SIMPLE + _COMPOUND):
            _HANDLERS.get(type(statement), _unsupported)(ev, statement)
        else:
            _execute_past_obstacles(ev, statement)
    ev.node = outer


def _execute_past_obstacles(ev: Evaluator, statement: ast.stmt) -> None:
    """An obstacle does not hide those after it. The code will be thrown away in any case."""
    obstacles, place = len(ev.obstacles), ev.place()
    variables, assigned = ev.variables.copy(), ev.assigned
    try:
        _HANDLERS[type(statement)](ev, statement)
        return
    except Uncompilable as error:
        note_obstacle(ev, error)
    except Dead:
        # After a statement that may have jumped, what follows may never run.
        if len(ev.obstacles) == obstacles or any(type(n) in _JUMPS for n in ast.walk(statement)):
            raise
    ev.return_to(place)
    ev.ir.block, ev.variables, ev.assigned = ev.ir.new_block(), variables, assigned
    for node in ast.walk(statement):
        if type(node) is ast.Name and type(node.ctx) is ast.Store:
            ev.variables[ev.frame.site, node.id] = Opaque("")


def assign(ev: Evaluator, target: ast.expr, value: Any) -> None:
    """With `UNSET`, delete the target."""
    if type(target) is ast.Name:
        store_name(ev, target.id, value)
        return
    outer, ev.node = ev.node, target
    if type(target) is ast.Attribute:
        set_attribute(ev, ev.evaluate(target.value), target.attr, value)
    elif type(target) is ast.Subscript:
        set_item(ev, ev.evaluate(target.value), ev.evaluate(target.slice), value)
    elif isinstance(target, ast.Tuple | ast.List):
        parts = target.elts
        star = next((i for i, part in enumerate(parts) if type(part) is ast.Starred), None)
        items = [UNSET] * len(parts) if value is UNSET else unpack(ev, value, len(parts), star)
        for part, item in zip(parts, items, strict=True):
            assign(ev, part.value if type(part) is ast.Starred else part, item)
    ev.node = outer


def _assigned_value(ev: Evaluator, node: ast.expr) -> Any:
    """An empty list or dict that gets a name is there to be filled, so a pass can be saved."""
    if type(node) is ast.List and not node.elts:
        return make_list(ev, (), in_heap=True)
    if type(node) is ast.Dict and not node.keys and not ev.frame.is_library:
        return make_dict(ev, {}, in_heap=True)
    return ev.evaluate(node)


def _assign_all(ev: Evaluator, targets: list[ast.expr], node: ast.expr) -> None:
    value = _assigned_value(ev, node)
    for target in targets:
        assign(ev, target, value)


def _assign(ev: Evaluator, node: ast.Assign) -> None:
    _assign_all(ev, node.targets, node.value)


def _annotated(ev: Evaluator, node: ast.AnnAssign) -> None:
    if node.value is not None:
        _assign_all(ev, [node.target], node.value)


def _augmented(ev: Evaluator, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        return in_place(ev, OPERATORS[type(node.op)], old, ev.evaluate(node.value))

    target = node.target
    if type(target) is ast.Name:
        store_name(ev, target.id, updated(load_name(ev, target.id)))
    elif type(target) is ast.Attribute:
        obj = ev.evaluate(target.value)
        set_attribute(ev, obj, target.attr, updated(get_attribute(ev, obj, target.attr)))
    elif type(target) is ast.Subscript:
        obj, key = ev.evaluate(target.value), ev.evaluate(target.slice)
        set_item(ev, obj, key, updated(get_item(ev, obj, key)))


def _delete(ev: Evaluator, node: ast.Delete) -> None:
    for target in node.targets:
        if type(target) is ast.Name:
            load_name(ev, target.id)
        assign(ev, target, UNSET)


def _dead_after(ev: Evaluator, node: ast.stmt) -> list[tuple[int, str]]:
    return [(ev.frame.site, name) for name in ev.frame.syntax.dead_after(node)]


def _dead_at_head(ev: Evaluator, node: ast.stmt) -> list[tuple[int, str]]:
    return [(ev.frame.site, name) for name in ev.frame.syntax.dead_at_head(node)]


def _if(ev: Evaluator, node: ast.If) -> None:
    arms = (lambda: execute(ev, node.body)), (lambda: execute(ev, node.orelse))
    either(ev, node.test, *arms, dead=lambda: _dead_after(ev, node))


def _turn(ev: Evaluator, body: Callable[[], None], done: Label, dead: list[Any]) -> None:
    """One turn of a loop, in which `break` goes to `done`."""
    frame, following = ev.frame, ev.label(dead)
    loops, frame.loops = frame.loops, (*frame.loops, (done, following))
    try:
        run_path(ev, body, following)
    finally:
        frame.loops = loops
    join_at(ev, following)


def _while(ev: Evaluator, node: ast.While) -> None:
    done, ended, dead = ev.label(_dead_after(ev, node)), ev.label(), _dead_at_head(ev, node)

    def turn() -> None:
        if not decide(ev, node.test, True, ended):
            raise Dead
        _turn(ev, lambda: execute(ev, node.body), done, dead)

    run_path(ev, lambda: loop(ev, turn, dead))
    continue_from(ev, ended, lambda: execute(ev, node.orelse), done)
    join_at(ev, done)


def _for(ev: Evaluator, node: ast.For) -> None:
    iterable, dead = ev.evaluate(node.iter), _dead_at_head(ev, node)
    for key in dead:
        ev.variables.pop(key, None)
    done = ev.label(_dead_after(ev, node))

    def body(item: Any) -> None:
        assign(ev, node.target, item)
        execute(ev, node.body)

    def whole() -> None:
        iterate(ev, iterable, lambda item: _turn(ev, lambda: body(item), done, dead))
        execute(ev, node.orelse)

    run_path(ev, whole, done)
    join_at(ev, done)


def _block(ev: Evaluator, node: LabeledBlock) -> None:
    ev.frame.blocks[node] = end = ev.label(_dead_after(ev, node))
    run_path(ev, lambda: execute(ev, node.body), end)
    join_at(ev, end)


def _return(ev: Evaluator, node: ast.Return) -> None:
    finish(ev, None if node.value is None else ev.evaluate(node.value))
    raise Dead


def _define(ev: Evaluator, node: ast.FunctionDef) -> None:
    decorators = [ev.evaluate(decorator) for decorator in node.decorator_list]
    function: Any = function_of(ev, node)
    for decorator in reversed(decorators):
        function = ev.call(decorator, function)
    store_name(ev, node.name, function)


def _import(ev: Evaluator, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        try:
            if isinstance(node, ast.Import):
                module = importlib.import_module(alias.name)
                name = alias.asname or alias.name.partition(".")[0]
                value = module if alias.asname else importlib.import_module(name)
            else:
                scope, name = ev.frame.function.__globals__, alias.asname or alias.name
                module = __import__(node.module or "", scope, None, [alias.name], node.level)
                value = getattr(module, alias.name)
                ev.heap.note_read(module, alias.name)
        except (ImportError, AttributeError) as error:
            fail_as(ev, error)
        store_name(ev, name, value)


def _unsupported(ev: Evaluator, node: ast.stmt) -> None:
    if type(node) is ast.ClassDef:
        raise Uncompilable("a class is defined while the env steps", "define it in the module")
    raise Uncompilable(f"a statement of the kind {type(node).__name__} does not compile")


def _nothing(ev: Evaluator, node: ast.stmt) -> None:
    pass


_HANDLERS: dict[type, Callable[[Evaluator, Any], Any]] = {
    LabeledBlock: _block,
    Leave: lambda ev, node: jump(ev, ev.frame.blocks[node.block]),
    ast.AnnAssign: _annotated,
    ast.Assert: exceptions.assert_statement,
    ast.Assign: _assign,
    ast.AugAssign: _augmented,
    ast.Break: lambda ev, node: jump(ev, ev.frame.loops[-1][0]),
    ast.Continue: lambda ev, node: jump(ev, ev.frame.loops[-1][1]),
    ast.Delete: _delete,
    ast.Expr: expression_statement,
    ast.For: _for,
    ast.FunctionDef: _define,
    ast.Global: _nothing,
    ast.If: _if,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.Match: lambda ev, node: match_statement(ev, node, _dead_after(ev, node)),
    ast.Nonlocal: _nothing,
    ast.Pass: _nothing,
    ast.Raise: exceptions.raise_statement,
    ast.Return: _return,
    ast.Try: lambda ev, node: exceptions.try_statement(ev, node, _dead_after(ev, node)),
    ast.While: _while,
    ast.With: lambda ev, node: exceptions.with_statement(ev, node, _dead_after(ev, node)),
}
