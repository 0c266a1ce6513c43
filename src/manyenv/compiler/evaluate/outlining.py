"""Functions that are compiled once and called: entries, recursive ones, and large models."""

import functools
from collections.abc import Callable
from typing import Any

from manyenv.compiler import abi
from manyenv.compiler.analysis.types import (
    NOTHING,
    ArrayType,
    ConstantType,
    RecordType,
    Type,
    WideType,
)
from manyenv.compiler.analysis.values import (
    MACHINE_TYPES,
    UNSET,
    Scalar,
    Value,
    class_of,
    is_number,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.control import run_path, side_exit
from manyenv.compiler.evaluate.faults import abort_if, end_with_fault, handler_for, transient_kept
from manyenv.compiler.evaluate.folding import key_of
from manyenv.compiler.evaluate.functions import Closure, inline
from manyenv.compiler.evaluate.memory import forget_tests
from manyenv.compiler.evaluate.numbers import cast
from manyenv.compiler.evaluate.state import CurrentFunction, Dead, Evaluator, Frame, Handler
from manyenv.compiler.evaluate.syntax import Names, Syntax
from manyenv.compiler.evaluate.words import (
    arguments,
    block_for,
    holds_transient,
    load_slot,
    operand,
    parameters,
    store_slot,
)
from manyenv.compiler.ir.builder import word
from manyenv.compiler.ir.nodes import I64, PTR, Block, Function

_DEEPEST_RECURSION = 1000
_DEEPEST_INLINING = 24
# In operations. Where a function is inlined, work towards a result that goes unused is dropped.
_LARGE, _LARGE_WITHOUT_RESULT = 12_000, 2_000
_SMALL = 300


def emit_function(ev: Evaluator, function: Function, body: Callable[[], None], kind: str) -> None:
    """Evaluate a body into a function of its own. `kind` is "entry", "internal" or "c"."""
    ir = ev.ir
    saved = ir.block, ev.variables, ev.assigned, ev.current, ev.exits, ev.place()
    ir.block, ev.variables, ev.assigned, ev.exits = function.entry, {}, 0, []
    ev.regions, ev.loop_depth, ev.copies, ev.current = (), 0, 1, CurrentFunction(None)
    if kind != "c":
        context = function.entry.parameters[0]
        row, static = (
            ir.load(PTR, ir.offset(context, n * abi.WORD)) for n in (abi.ROW, abi.STATIC)
        )
        is_entry = kind == "entry"
        ev.current = CurrentFunction(context, row, static, is_entry, set(), is_entry)
    ev.module.append(function)
    run_path(ev, body)
    ir.block, ev.variables, ev.assigned, ev.current, ev.exits, place = saved
    ev.return_to(place)


def c_function(ev: Evaluator, function: Any, result: type | None, classes: list[type]) -> Scalar:
    site = ev.facts.site(("c", key_of(function), result, *classes))
    if site not in ev.outlined:
        ev.outlined[site] = f"c_function{len(ev.outlined)}", set()
        entry = ev.ir.new_block(*(MACHINE_TYPES[cls] for cls in classes))

        def body() -> None:
            ev.site, ev.frames = site, ()
            value = ev.call(function, *map(Scalar, classes, entry.parameters))
            ev.ir.effect("return", *([] if result is None else [operand(cast(ev, value, result))]))

        returns = None if result is None else MACHINE_TYPES[result]
        emit_function(ev, Function(ev.outlined[site][0], returns, entry), body, "c")
    return Scalar(int, ev.ir.emit(I64, "function_address", detail=ev.outlined[site][0]))


def _signature(of: Type) -> Any:
    """Equal for types that need the same code."""
    return tuple((tag, _variant_signature(variant)) for tag, variant in of.variants.items())


def _variant_signature(variant: Any) -> Any:
    if type(variant) is ConstantType:
        return key_of(variant.value)
    if type(variant) is RecordType:
        return tuple(map(_signature, variant.items)), variant.sites
    if type(variant) is WideType:
        return variant.bits, variant.known
    target = variant.target.find() if hasattr(variant, "target") else None
    geometry = variant.geometry if type(variant) is ArrayType else None
    return target, geometry, getattr(variant, "options", None), getattr(variant, "shared", None)


def _outline_key(ev: Evaluator, args: tuple[Any, ...]) -> Any:
    return tuple(_signature(ev.heap.type_of(arg)) for arg in args)


def _identity_key(closure: Closure, args: tuple[Any, ...]) -> Any:
    """What tells one use of a function from another, as with the layers of wrappers."""
    if starred := closure.syntax.arguments.vararg:
        args += args[closure.syntax.parameters.index(starred.arg)]
    fixed = (arg for arg in args if not (isinstance(arg, Value | tuple) or is_number(arg)))
    return [key_of(arg) for arg in fixed if not isinstance(arg, list | set | dict | str | None)]


def recursion_root(ev: Evaluator, closure: Closure, values: dict[str, Any]) -> Frame | None:
    """The frame that a call repeats, if inlining it would never end."""
    # The functions that one decorator makes share their text, and differ in what they capture.
    alike = (frame for frame in ev.frames if frame.syntax is closure.syntax)
    active = [f for f in alike if f.function is closure.function and f.parent is closure.parent]
    if len(active) >= _DEEPEST_INLINING:
        return active[0]
    args = tuple(values[name] for name in closure.syntax.parameters) if active else ()
    for frame in active:
        if closure.is_library:
            if _outline_key(ev, tuple(frame.args)) == _outline_key(ev, args):
                return frame
        elif _identity_key(closure, tuple(frame.args)) == _identity_key(closure, args):
            return frame
    return None


def call_outlined(ev: Evaluator, closure: Closure, values: dict[str, Any]) -> Any:
    """A model that is compiled once for each signature."""
    if ev.current.context is None or any(isinstance(region, Handler) for region in ev.regions):
        return inline(ev, closure, values)
    values = {name: _as_scalar(value) for name, value in values.items()}
    key = (
        closure.syntax,
        id(closure.function),
        _outline_key(ev, tuple(values[n] for n in closure.syntax.parameters)),
    )
    return _call(ev, closure, values, ev.facts.site(key), recursive=False)


def inline_unless_large(ev: Evaluator, closure: Closure, values: dict[str, Any]) -> Any:
    """A function of constant objects loses little by being compiled once, if it is large."""
    if any(isinstance(value, Value | tuple) or is_number(value) for value in values.values()):
        return inline(ev, closure, values)
    if closure.function in ev.facts.large:
        return call_outlined(ev, closure, values)
    before, result = ev.ir.count, UNSET
    try:
        return (result := inline(ev, closure, values))
    finally:
        if ev.ir.count - before > (_LARGE_WITHOUT_RESULT if result is None else _LARGE):
            ev.facts.large.add(closure.function)


def inline_unless_repeated(ev: Evaluator, closure: Closure, values: dict[str, Any]) -> Any:
    """For a program that is too large otherwise: only a small function is inlined at each call."""
    function, facts, args = closure.function, ev.facts, tuple(values.values())
    if function in facts.large and function not in facts.inlined and _can_outline(ev, args):
        noted, call_outs = len(ev.obstacles), len(ev.call_outs)
        try:
            return call_outlined(ev, closure, {n: _varying(v) for n, v in values.items()})
        except Uncompilable:
            noted = -1
            raise
        finally:
            calls_back = any(
                call.result and not call.only_before_faults for call in ev.call_outs[call_outs:]
            )
            if len(ev.obstacles) > noted or calls_back:
                # It may need its arguments to be constant.
                facts.inlined.add(function)
                ev.heap.changed = True
    before = ev.ir.count
    try:
        return inline(ev, closure, values)
    finally:
        if ev.ir.count - before > _SMALL and function in ev.called:
            facts.large.add(function)
        ev.called.add(function)


def _can_outline(ev: Evaluator, args: tuple[Any, ...]) -> bool:
    return not ev.regions and holds_transient(ev.heap.type_of(args)) is None


def _varying(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_varying, value))
    return _as_scalar(value)


def _as_scalar(value: Any) -> Any:
    return Scalar(class_of(value), operand(value)) if is_number(value) else value


def call_recursive(ev: Evaluator, closure: Closure, values: dict[str, Any], root: Frame) -> Any:
    return _call(ev, closure, values, ev.facts.site(("recursion", root.site)), recursive=True)


def _captured(closure: Closure, names: Callable[[Syntax], Names]) -> list[tuple[int, str]]:
    keys, frame = [], closure.parent
    while frame is not None:
        keys += [(frame.site, name) for name in sorted(frame.syntax.locals & names(frame.syntax))]
        frame = frame.parent
    return keys


def _assignable(closure: Closure) -> list[tuple[int, str]]:
    return _captured(closure, lambda syntax: syntax.rebound)


def _widened(ev: Evaluator, site: int, role: str, value: Any) -> Type:
    known = ev.facts.signatures.get((site, role), NOTHING)
    ev.facts.signatures[site, role] = joined = ev.heap.join(known, ev.heap.type_of(value))
    ev.heap.changed |= joined is not known and site in ev.outlined
    return joined


def _call(
    ev: Evaluator, closure: Closure, values: dict[str, Any], site: int, recursive: bool
) -> Any:
    """The variables that a closure captures go in with its arguments, and out with its result."""
    ir, context = ev.ir, ev.current.context
    if context is None:
        raise Uncompilable("a function with a C signature cannot recurse")
    if recursive:
        ev.recursing.add(site)
    names, keys = closure.syntax.parameters, _captured(closure, lambda syntax: syntax.captured)
    given = (*(values[name] for name in names), *(ev.variables.get(key, UNSET) for key in keys))
    # Closures take no words, and each pass makes new ones, so they stay out of the types.
    closures = {i: value for i, value in enumerate(given) if type(value) is Closure}
    given = tuple(None if i in closures else value for i, value in enumerate(given))
    if ev.passed_closures.setdefault(site, closures) != closures:
        raise Uncompilable("a recursive function is given a new closure at each call")
    inputs = _widened(ev, site, "inputs", given)
    if site not in ev.outlined:
        _define(ev, closure, site, inputs, keys)
    if site in ev.failed:
        ev.obstacles += ev.failed[site]
        raise Dead
    name, raises = ev.outlined[site]
    if any(handler_for(ev, cls) for cls in raises):
        raise Uncompilable(
            "`except` cannot catch what a recursive function raises in compiled code",
            "return a value that tells of the failure",
        )
    if ev.current.raises is not None:
        ev.current.raises.update(raises)
    outputs = ev.facts.signatures.get((site, "outputs"), NOTHING)
    slot, depth = ir.emit(PTR, "alloca", detail=outputs.size), ir.offset(context, abi.DEPTH * 8)
    if recursive:
        before = ir.load(I64, depth)
        too_deep = ir.compare("sge", before, word(_DEEPEST_RECURSION))
        abort_if(ev, too_deep, RecursionError, "maximum recursion depth exceeded")
        ir.store(depth, ir.binary("add", before, word(1)))
    status = ir.emit(I64, "call", context, slot, *arguments(ev, [given], [inputs]), detail=name)
    side_exit(ev, ir.compare("ne", status, word(0)), functools.partial(_pass_fault_on, ev, closure))
    if recursive:
        ir.store(depth, before)
    forget_tests(ev)
    ev.written += ev.writes_of.get(site, [None])
    result, *captured = load_slot(ev, outputs, slot, None, site)
    ev.variables.update(zip(_assignable(closure), captured, strict=True))
    return result


def _pass_fault_on(ev: Evaluator, closure: Closure) -> None:
    assert ev.current.context is not None
    if closure.is_library:
        # The model has many callers, and the line that matters is this one's.
        end_with_fault(ev, ev.ir.load(I64, ev.ir.offset(ev.current.context, abi.FAULT * abi.WORD)))
    ev.ir.effect("return", word(1))


def _define(ev: Evaluator, closure: Closure, site: int, inputs: Type, keys: list[Any]) -> None:
    raises = ev.facts.raises.setdefault(site, set())
    ev.outlined[site] = f"function{len(ev.outlined)}", raises
    words = block_for(ev, [inputs]).parameters
    entry: Block = ev.ir.new_block(PTR, PTR)
    entry.parameters += words
    # What it makes can then outlive it only in the row, or by way of its result.
    has_stack = closure.function in ev.facts.large and not words and not ev.recursing

    def body() -> None:
        ev.site, ev.node = site, closure.syntax.node
        ev.current = ev.current._replace(raises=raises, has_stack=has_stack)
        (passed,), names = parameters(ev, words, [inputs]), closure.syntax.parameters
        given = [ev.passed_closures[site].get(i, value) for i, value in enumerate(passed)]
        ev.variables.update(zip(keys, given[len(names) :], strict=True))
        value = inline(ev, closure, dict(zip(names, given, strict=False)))
        if (what := holds_transient(ev.heap.type_of(value))) is not None and ev.facts.is_compact:
            raise transient_kept(what)
        result = (value, *(ev.variables.get(key, UNSET) for key in _assignable(closure)))
        known = ev.facts.signatures.get((site, "outputs"), NOTHING)
        ev.facts.signatures[site, "outputs"] = outputs = ev.heap.join(
            known, ev.heap.type_of(result)
        )
        # Only a call from within has been emitted by now.
        ev.heap.changed |= outputs is not known and site in ev.recursing
        if has_stack:
            ev.returned.append(outputs)
        store_slot(ev, result, outputs, entry.parameters[1], None, site)
        ev.ir.effect("return", word(0))

    count, noted, function = (
        len(raises),
        len(ev.obstacles),
        Function(ev.outlined[site][0], I64, entry),
    )
    writes = len(ev.written)
    emit_function(ev, function, body, "internal")
    ev.writes_of[site] = list(set(ev.written[writes:]))
    if len(ev.obstacles) > noted:
        # The caller may fall back to Python, so each call notes the obstacles for itself.
        ev.failed[site], ev.obstacles[noted:] = ev.obstacles[noted:], []
        ev.module.remove(function)
    ev.heap.changed |= len(raises) > count and site in ev.recursing
