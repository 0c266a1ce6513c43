"""The statements `raise`, `assert`, `try` and `with`."""

import ast
import functools
from collections.abc import Callable
from typing import Any, NoReturn

from manyenv.compiler.analysis.values import UNSET, Record, Value
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.call_outs import raise_caught
from manyenv.compiler.evaluate.classes import MISSING, call_method, type_name
from manyenv.compiler.evaluate.conditions import either
from manyenv.compiler.evaluate.control import (
    branch,
    continue_from,
    join_at,
    run_path,
    split,
    split_options,
)
from manyenv.compiler.evaluate.expressions import text_of
from manyenv.compiler.evaluate.faults import fail, throw
from manyenv.compiler.evaluate.folding import is_immutable
from manyenv.compiler.evaluate.names import store_name
from manyenv.compiler.evaluate.state import Cleanup, Evaluator, Handler
from manyenv.compiler.library.standard.contextlib import Suppress
from manyenv.compiler.program import Caught, Message


def _argument(ev: Evaluator, node: ast.expr) -> Any:
    """A handler that names the exception may read its message, after what it tells of changed."""
    handlers = (region for region in ev.regions if isinstance(region, Handler))
    may_be_read = not ev.frame.is_library and any(handler.is_named for handler in handlers)
    lazily = type(node) is ast.JoinedStr and not may_be_read
    return text_of(ev, node, lazily=True) if lazily else ev.evaluate(node)  # type: ignore[arg-type]


def raise_statement(ev: Evaluator, node: ast.Raise) -> NoReturn:
    ev.raising, exception = True, node.exc
    if exception is None:
        if ev.frame.handling is None:
            fail(ev, RuntimeError, "No active exception to reraise")
        value = ev.frame.handling
    elif type(exception) is ast.Call and _is_plain_call(exception):
        cls = ev.evaluate(exception.func)
        lazily = isinstance(cls, type) and issubclass(cls, BaseException)
        args = [_argument(ev, arg) if lazily else ev.evaluate(arg) for arg in exception.args]
        value = ev.apply(cls, args, {})
    else:
        value = ev.evaluate(exception)
    split_options(ev, value, functools.partial(_raise, ev))
    raise AssertionError("every path has raised")


def _is_plain_call(call: ast.Call) -> bool:
    return not call.keywords and not any(type(arg) is ast.Starred for arg in call.args)


def _raise(ev: Evaluator, value: Any) -> NoReturn:
    if isinstance(value, type) and issubclass(value, BaseException):
        value = Record(value, ())
    elif isinstance(value, BaseException):
        value = Record(type(value), value.args)
    if type(value) is not Record or not issubclass(value.cls, BaseException):
        fail(ev, TypeError, "exceptions must derive from BaseException")
    if value.cls is Caught:
        raise_caught(ev, value)
    if value.cls is NotImplementedError and ev.frame.is_library:
        problem, *remedy = map(_as_text, value.items or ["this use of a library does not compile"])
        raise Uncompilable(problem, "".join(remedy))
    throw(ev, value)


def _as_text(text: Any) -> str:
    if type(text) is not Message:
        return str(text)
    return "".join(
        part if type(part) is str else "..." if isinstance(part[0], Value) else str(part[0])
        for part in text.parts
    )


def assert_statement(ev: Evaluator, node: ast.Assert) -> None:
    def failed() -> None:
        ev.raising = True
        fail(ev, AssertionError, *([] if node.msg is None else [_argument(ev, node.msg)]))

    if __debug__:
        either(ev, node.test, lambda: None, failed)


def _within(ev: Evaluator, regions: Any, body: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        ev.regions = (*ev.regions, *regions)
        return body()

    return run


def try_statement(ev: Evaluator, node: ast.Try, dead: list[tuple[int, str]]) -> None:
    done, frame = ev.label(dead), ev.frame
    site, loops = ev.site, frame.loops

    def finalize() -> None:
        inner, frame.loops = frame.loops, loops
        ev.frame, ev.site, ev.node = frame, ev.child("finally"), node
        try:
            ev.execute(node.finalbody)
        finally:
            frame.loops = inner

    def guarded() -> None:
        finished = ev.label()
        kinds = [BaseException if h.type is None else ev.evaluate(h.type) for h in node.handlers]
        if not is_immutable(tuple(kinds)):
            raise Uncompilable(
                "what `except` catches is known only at run time", "name the classes"
            )
        pairs = zip(kinds, node.handlers, strict=True)
        handlers = [Handler(kind, ev.label(), True, bool(clause.name)) for kind, clause in pairs]
        passed = ev.label()
        run_path(ev, _within(ev, handlers[::-1], lambda: ev.execute(node.body)), passed)
        continue_from(ev, passed, lambda: ev.execute(node.orelse), finished)
        for handler, clause in zip(handlers, node.handlers, strict=True):
            run_path(ev, functools.partial(_handle, ev, handler, clause), finished)
        join_at(ev, finished)

    run_path(ev, _within(ev, [Cleanup(finalize)] if node.finalbody else [], guarded), done)
    ev.site = site
    join_at(ev, done)


def _handle(ev: Evaluator, handler: Handler, clause: ast.ExceptHandler) -> None:
    frame, outer = ev.frame, ev.frame.handling
    frame.handling = join_at(ev, handler.label)
    try:
        if clause.name:
            store_name(ev, clause.name, frame.handling)
        ev.execute(clause.body)
        if clause.name:
            store_name(ev, clause.name, UNSET)
    finally:
        frame.handling = outer


def with_statement(ev: Evaluator, node: ast.With, dead: list[Any], start: int = 0) -> None:
    if start == len(node.items):
        ev.execute(node.body)
        return
    item = node.items[start]
    ev.node = item.context_expr
    manager = ev.evaluate(item.context_expr)
    split(ev, manager, functools.partial(_managed, ev, node, dead, start))


def _managed(ev: Evaluator, node: ast.With, dead: list[Any], start: int, manager: Any) -> None:
    item, frame = node.items[start], ev.frame
    if (entered := call_method(ev, manager, "__enter__")) is MISSING:
        problem = f"'{type_name(manager)}' object does not support the context manager protocol"
        fail(ev, TypeError, problem)
    if item.optional_vars is not None:
        ev.assign(item.optional_vars, entered)
    done, caught = ev.label(dead), ev.label()
    rest = functools.partial(with_statement, ev, node, dead, start + 1)
    if type(manager) is Record and manager.cls is Suppress and is_immutable(manager.items):
        run_path(ev, _within(ev, [Handler(manager.items[0], caught, True)], rest), done)
        continue_from(ev, caught, lambda: None, done)
        join_at(ev, done)
        return

    def leave_normally() -> None:
        ev.frame, ev.site = frame, ev.child("exit")
        call_method(ev, manager, "__exit__", None, None, None)

    def leave_with(error: Record) -> None:
        swallows = ev.truth(call_method(ev, manager, "__exit__", error.cls, error, None))
        branch(ev, swallows, lambda: None, lambda: throw(ev, error))

    # An exception passes the cleanup by, since `leave_with` takes its place.
    regions = [Cleanup(leave_normally, skipped_for=caught), Handler(BaseException, caught)]
    run_path(ev, _within(ev, regions, rest), done)
    run_path(ev, lambda: split(ev, join_at(ev, caught), leave_with), done)
    join_at(ev, done)
