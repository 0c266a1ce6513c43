"""Python functions: binding their arguments, and evaluating their bodies in place of the call."""

import ast
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from manyenv.compiler.analysis.values import Record, Transient
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.containers import make_dict
from manyenv.compiler.evaluate.control import drop_locals, end_at, join_at, run_path
from manyenv.compiler.evaluate.faults import fail
from manyenv.compiler.evaluate.source import syntax_of_function
from manyenv.compiler.evaluate.state import Args, Evaluator, Facts, Frame, Keywords
from manyenv.compiler.evaluate.syntax import Syntax
from manyenv.compiler.library.registry import LIBRARY_PACKAGES
from manyenv.core.code_objects import nested_code

_DEEPEST = 400
# In variables and blocks. The first makes a refusal quick, and the second bounds all passes.
LARGEST_PROGRAM, MOST_WORK = 120_000, 600_000


class SizeLimitReached(Exception):
    """Ends a pass whose program has grown past one of these limits."""


@dataclass(slots=True, eq=False)
class Closure(Transient):
    """A function as the evaluator has it: a real one, or one defined by the code being compiled."""

    syntax: Syntax
    function: Any  # The real function that it is, or that it is defined in.
    parent: Frame | None
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]
    is_library: bool
    # With one, it is a variant of its own where paths meet. It must hold no run-time value.
    serial: int | None = None


@dataclass(slots=True, eq=False)
class InlineGenerator(Transient):
    """`run` evaluates it, and calls its argument with each value that it yields."""

    run: Callable[[Callable[[Any], None]], Any]
    key: tuple[int, str]  # A variable that holds it until it is consumed.
    site: int | None = None  # Where it is made, if a resumable iterator can be made instead.
    is_resumable: bool = False  # It has no state but in the iterator that it reads.

    what = "a generator"
    stands_for = types.GeneratorType

    def keep_place(self, facts: Facts) -> None:
        if self.site is not None and self.site not in facts.resumable:
            facts.resumable.add(self.site)
            facts.heap.changed = True


def is_library(function: types.FunctionType) -> bool:
    return function.__globals__.get("__name__", "").startswith(tuple(LIBRARY_PACKAGES))


def closure_of(ev: Evaluator, function: types.FunctionType) -> Closure:
    if function not in ev.closures:
        if not ev.heap.is_unchanged(function):
            raise Uncompilable(
                f"the function {function.__qualname__} differs from env to env",
                "keep what differs in an attribute of the env, and read it from there",
            )
        trusted = is_library(function)
        defaults = function.__defaults__ or (), function.__kwdefaults__ or {}
        syntax = syntax_of_function(function, trusted)
        ev.closures[function] = Closure(syntax, function, None, *defaults, trusted)
    return ev.closures[function]


def plain_lambda(ev: Evaluator, node: ast.Lambda | ast.FunctionDef) -> Any:
    """A real function for a lambda that captures nothing, so that an object can keep it."""
    outer = ev.frame.function
    if ev.frame.is_library or type(node) is not ast.Lambda:
        return None
    key = "lambda", node, id(outer.__globals__)
    if key not in ev.facts.made:
        place = "<lambda>", node.lineno
        codes = [c for c in nested_code(outer.__code__) if (c.co_name, c.co_firstlineno) == place]
        is_plain = len(codes) == 1 and codes[0] is not outer.__code__ and not codes[0].co_freevars
        is_plain = is_plain and not node.args.defaults and not node.args.kwonlyargs
        ev.facts.made[key] = types.FunctionType(codes[0], outer.__globals__) if is_plain else None
    return ev.facts.made[key]


def bind(ev: Evaluator, closure: Closure, args: Args, keywords: Keywords) -> dict[str, Any]:
    syntax = closure.syntax
    names, spec = syntax.positional, syntax.arguments
    if len(args) == len(names) == len(syntax.parameters) and not keywords:
        return dict(zip(names, args, strict=True))
    values, extra = dict(zip(names, args, strict=False)), {}
    if spec.vararg:
        values[spec.vararg.arg] = tuple(args[len(names) :])
    elif len(args) > len(names):
        _mismatch(
            ev, closure, f"takes {len(names)} positional arguments but {len(args)} were given"
        )
    for name, value in keywords.items():
        if name in syntax.by_keyword:
            if name in values:
                _mismatch(ev, closure, f"got multiple values for argument '{name}'")
            values[name] = value
        elif spec.kwarg:
            extra[name] = value
        else:
            _mismatch(ev, closure, f"got an unexpected keyword argument '{name}'")
    if spec.kwarg:
        values[spec.kwarg.arg] = make_dict(ev, extra)
    defaults = dict(zip(names[::-1], closure.defaults[::-1], strict=False))
    values = defaults | closure.keyword_defaults | values
    for name in syntax.parameters if len(values) < len(syntax.parameters) else ():
        if name not in values:
            _mismatch(ev, closure, f"missing 1 required positional argument: '{name}'")
    return values


def _mismatch(ev: Evaluator, closure: Closure, problem: str) -> None:
    if closure.is_library:
        name = closure.syntax.name.strip("_")
        raise Uncompilable(f"these arguments of {name}() do not compile: it {problem}")
    name = closure.function.__qualname__ if closure.parent is None else closure.syntax.name
    fail(ev, TypeError, f"{name}() {problem}")


def enter(ev: Evaluator, scope: Syntax, of: Closure | Frame, parent: Frame | None) -> Frame:
    """Begin a scope. The caller goes back to its own place afterwards."""
    if len(ev.frames) > _DEEPEST:
        raise Uncompilable("calls nest without limit here", "use a loop in place of the recursion")
    size, room = ev.ir.count, ev.facts.room
    if size > room * LARGEST_PROGRAM or ev.facts.operations + size > room * MOST_WORK:
        raise SizeLimitReached
    frame = Frame(scope, ev.child(scope), of.function, parent, of.is_library)
    if of.is_library:
        frame.called_from = ev.location()
    ev.frame, ev.frames, ev.site, ev.node = frame, (*ev.frames, frame), frame.site, scope.node
    return frame


def inline(
    ev: Evaluator,
    closure: Closure,
    values: dict[str, Any],
    on_yield: Callable[[Any], None] | None = None,
) -> Any:
    place, caller = ev.place(), ev.frame
    frame = enter(ev, closure.syntax, closure, closure.parent)
    frame.args, frame.on_yield = [values[name] for name in closure.syntax.parameters], on_yield
    if closure.syntax.positional:
        frame.first_argument = values[closure.syntax.positional[0]]
    if on_yield is not None:
        frame.unroll = caller.unroll
    variables, site = ev.variables, frame.site
    for name, value in values.items():
        variables[site, name] = value
    frame.returns = returns = ev.label()

    def body() -> None:
        *statements, last = closure.syntax.body
        if isinstance(last, ast.stmt) and type(last) is not ast.Return:
            statements, last = closure.syntax.body, None
        ev.execute(statements)
        result = last.value if type(last) is ast.Return else last
        finish(ev, None if result is None else ev.evaluate(result))

    run_path(ev, body)
    value = join_at(ev, returns)
    ev.return_to(place)
    return value


def finish(ev: Evaluator, value: Any) -> None:
    """Return from the function. A closure that it returns still needs the variables it captures."""
    frame = ev.frame
    end_at(ev, frame.returns, value)
    if frame.makes_closures and _holds_closure(value):
        for name in frame.syntax.locals - frame.syntax.captured:
            ev.variables.pop((frame.site, name), None)
    else:
        drop_locals(ev, frame)


def _holds_closure(value: Any) -> bool:
    items = value.items if type(value) is Record else value if isinstance(value, tuple) else ()
    return isinstance(value, Transient) or any(map(_holds_closure, items))


def new_generator(ev: Evaluator, run: Callable[[Callable[[Any], None]], None], token: Any) -> Any:
    generator = InlineGenerator(run, (ev.child(token), "unconsumed"))
    ev.variables[generator.key] = generator
    return generator


def call_generator(ev: Evaluator, closure: Closure, values: dict[str, Any]) -> Any:
    ev.frame.makes_closures = True
    return new_generator(ev, lambda take: inline(ev, closure, values, take), closure.syntax)
