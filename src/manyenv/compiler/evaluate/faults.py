"""Exceptions. One that the program catches is a jump, and any other ends the entry with a fault."""

import functools
from typing import Any, NoReturn

from manyenv.compiler import abi
from manyenv.compiler.analysis.values import UNFORMATTED, Opaque, Record, class_of
from manyenv.compiler.errors import MissingName, Uncompilable
from manyenv.compiler.evaluate.control import jump, side_exit, unwind
from manyenv.compiler.evaluate.state import Dead, Evaluator, Handler
from manyenv.compiler.evaluate.words import holds_transient, store_slot
from manyenv.compiler.ir.builder import Builder, word
from manyenv.compiler.ir.nodes import I64, PTR, Function, Operand
from manyenv.compiler.program import FaultSite, Message

REPORT = "manyenv_report_fault"


def message(*parts: Any) -> Message:
    """Text with values in it, which are formatted only after a fault."""
    return Message(tuple(part if type(part) is str else (part, -1, "") for part in parts))


def fail(ev: Evaluator, cls: type[BaseException], *args: Any) -> NoReturn:
    throw(ev, Record(cls, args))


def fail_to_find(ev: Evaluator, missing: MissingName) -> NoReturn:
    name, owner = missing
    if owner is None:
        throw(ev, Record(NameError, (f"name '{name}' is not defined",)), missing)
    throw(ev, Record(AttributeError, (f"'{owner}' object has no attribute '{name}'",)), missing)


def fail_as(ev: Evaluator, error: BaseException) -> NoReturn:
    """Raise what Python raised while compiling."""
    if isinstance(error, Uncompilable):
        raise error
    if isinstance(error, NotImplementedError) and ev.frame.is_library:
        raise Uncompilable(str(error))
    fail(ev, type(error), *error.args)


def fail_if(ev: Evaluator, condition: Operand, cls: type[BaseException], *args: Any) -> None:
    side_exit(ev, condition, functools.partial(fail, ev, cls, *args))


def abort_if(ev: Evaluator, condition: Operand, cls: type[BaseException], *args: Any) -> None:
    side_exit(ev, condition, functools.partial(abort, ev, cls, *args))


def handler_for(ev: Evaluator, cls: type) -> Handler | None:
    for region in reversed(ev.regions):
        if isinstance(region, Handler) and issubclass(cls, region.classes):
            return region
    return None


def throw(ev: Evaluator, exception: Record, missing: MissingName | None = None) -> NoReturn:
    if handler := handler_for(ev, exception.cls):
        jump(ev, handler.label, exception)
    if ev.current.raises is not None:
        ev.current.raises.add(exception.cls)
    unwind(ev, 0)
    abort(ev, exception.cls, *exception.items, missing=missing)


def abort(
    ev: Evaluator, cls: type[BaseException], *args: Any, missing: MissingName | None = None
) -> NoReturn:
    """A fault that no handler sees, as where a limit of compiled code is passed."""
    context = ev.current.context
    if context is None:
        ev.ir.effect("unreachable")
        raise Dead
    args = tuple([arg.text or arg if type(arg) is Opaque else arg for arg in args])
    types = ev.heap.type_of(args)
    if holds_transient(types) == UNFORMATTED:
        raise transient_kept(UNFORMATTED)
    if types.size > abi.FAULT_WORDS * abi.WORD or holds_transient(types) is not None:
        args = ("(compiled code could not keep the message)",)
        types = ev.heap.type_of(args)
    if types.size:
        store_slot(ev, args, types, ev.ir.offset(context, abi.FAULT_ARGUMENTS * abi.WORD), None)
    text = _constant_text(args[0]) if args else ""
    ev.faults.append(FaultSite(cls, types, ev.location(), text, missing))
    end_with_fault(ev, word(len(ev.faults) - 1))


def _constant_text(value: Any) -> str:
    if type(value) is Message:
        return "".join(_constant_text(p[0] if type(p) is tuple else p) for p in value.parts)
    if type(value) is tuple:
        return f"({', '.join(map(_constant_text, value))}{',' * (len(value) == 1)})"
    return str(value) if type(value) in (str, int, float) else "..."


def end_with_fault(ev: Evaluator, fault: Operand) -> NoReturn:
    assert ev.current.context is not None
    location = ev.locations.setdefault(ev.location(), len(ev.locations))
    ev.ir.effect("call", ev.current.context, fault, word(location), detail=REPORT)
    ev.ir.effect("return", word(1))
    raise Dead


def fault_reporter() -> Function:
    """One cold call is less code than the stores, and tells LLVM which way branches go."""
    ir = Builder()
    ir.block = ir.new_block(PTR, I64, I64)
    context, fault, location = ir.block.parameters
    ir.store(ir.offset(context, abi.FAULT * abi.WORD), fault)
    ir.store(ir.offset(context, abi.FAULT_LOCATION * abi.WORD), location)
    ir.effect("return")
    return Function(REPORT, None, ir.block, cold=True)


def unusable(value: Any, use: str) -> Uncompilable:
    """The obstacle for a value that cannot be used in some way."""
    if type(value) is not Opaque:
        return Uncompilable(f"compiled code cannot {use} a {class_of(value).__qualname__}")
    return transient_kept(value.what)


def transient_kept(what: str) -> Uncompilable:
    if not what:
        # The value stands in for an obstacle that has been noted already.
        return Uncompilable("")
    return Uncompilable(
        f"{what} is kept in an object, or differs between the paths that meet here",
        "use it where it is made, or keep a list or a method in its place",
    )


def caught_in_python() -> Uncompilable:
    return Uncompilable(
        "this exception may come from a call back into Python, and compiled code has only its text",
        "only print or format it, or move that call out of the `try`",
    )
