"""The primitives for bits, raw memory and calls out of compiled code."""

from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import (
    MACHINE_TYPES,
    Array,
    Scalar,
    class_of,
    is_number,
)
from manyenv.compiler.evaluate import call_outs, outlining
from manyenv.compiler.evaluate.control import branch, split_options
from manyenv.compiler.evaluate.primitives.common import (
    cast,
    for_variants,
    pointer_to,
    scalar_class,
    whole,
)
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import operand
from manyenv.compiler.ir.nodes import F32, F64, I64, I128, PTR, Imm


@for_variants
def bit_cast(ev: Evaluator, number: Any, cls: Any) -> Scalar:
    cls, bits = scalar_class(cls), operand(cast(ev, number, class_of(number)))
    same = bits.type == MACHINE_TYPES[cls]
    return Scalar(cls, bits if same else ev.ir.emit(MACHINE_TYPES[cls], "bitcast", bits))


@for_variants
def select(ev: Evaluator, condition: Any, first: Any, second: Any) -> Any:
    truth = ev.truth(condition)
    if type(truth) is not Scalar:
        return first if truth else second
    if class_of(first) is not class_of(second) or not is_number(first) or not is_number(second):
        return branch(ev, truth, lambda: first, lambda: second)
    return Scalar(class_of(first), ev.ir.select(truth.operand, operand(first), operand(second)))


@for_variants
def multiply_high(ev: Evaluator, first: Any, second: Any) -> Scalar:
    ir = ev.ir
    product = ir.binary("mul", *(ir.emit(I128, "zext", operand(n)) for n in (first, second)))
    return Scalar(np.uint64, ir.emit(I64, "trunc", ir.binary("lshr", product, Imm(I128, 64))))


@for_variants
def intrinsic(ev: Evaluator, name: str, *args: Any) -> Scalar:
    cls = class_of(args[0])
    machine = MACHINE_TYPES[cls]
    words = [operand(cast(ev, arg, cls)) for arg in args]
    if name in ("ctlz", "cttz", "abs"):
        words.append(Imm("i1", 0))
    symbol = f"llvm.{name}.{ ({F32: 'f32', F64: 'f64'}.get(machine, machine)) }"
    return Scalar(cls, ev.ir.emit(machine, "call", *words, detail=symbol))


@for_variants
def c_call(ev: Evaluator, function: Any, result: Any, *args: Any, detail: Any = None) -> Any:
    words, symbol = [arg.pointer if type(arg) is Array else operand(arg) for arg in args], detail
    if type(function) is str:
        kind, symbol = "call", function
    else:
        kind, words = "call_indirect", [pointer_to(ev, function), *words]
    if result is None:
        return ev.ir.effect(kind, *words, detail=symbol)
    cls = scalar_class(result)
    return Scalar(cls, ev.ir.emit(MACHINE_TYPES[cls], kind, *words, detail=symbol))


@whole
def c_function(ev: Evaluator, function: Any, result: Any, *parameters: Any) -> Scalar:
    returns = None if result is None else scalar_class(result)
    return outlining.c_function(ev, function, returns, [*map(scalar_class, parameters)])


@for_variants
def read(ev: Evaluator, address: Any, cls: Any = int) -> Scalar:
    cls = scalar_class(cls)
    return Scalar(cls, ev.ir.load(MACHINE_TYPES[cls], pointer_to(ev, address)))


@for_variants
def write(ev: Evaluator, address: Any, number: Any) -> None:
    ev.ir.store(pointer_to(ev, address), operand(number))


@for_variants
def read_element(ev: Evaluator, address: Any, index: Any, cls: Any, name: str) -> Scalar:
    cls = scalar_class(cls)
    return Scalar(cls, ev.ir.load(MACHINE_TYPES[cls], _element(ev, address, index, cls), name))


@for_variants
def write_element(ev: Evaluator, address: Any, index: Any, number: Any, name: str) -> None:
    ev.ir.store(_element(ev, address, index, class_of(number)), operand(number), name)


def _element(ev: Evaluator, address: Any, index: Any, cls: type) -> Any:
    offset = ev.ir.binary("mul", operand(index), Imm(I64, np.dtype(cls).itemsize))
    return ev.ir.offset(pointer_to(ev, address), offset)


@whole
def stack_memory(ev: Evaluator, size: int) -> Scalar:
    return Scalar(int, ev.ir.emit(I64, "ptrtoint", ev.ir.emit(PTR, "alloca", detail=size)))


@for_variants
def atomic(ev: Evaluator, operation: str, address: Any, number: Any = 0) -> Scalar | None:
    args = pointer_to(ev, address), operand(number)
    if operation == "store":
        ev.ir.effect("atomic", *args, detail=operation)
        return None
    return Scalar(int, ev.ir.emit(I64, "atomic", *args, detail=operation))


@whole
def prefetch(ev: Evaluator, address: Any) -> None:
    # For writing, into the nearest cache, as data.
    hints = (Imm("i32", hint) for hint in (1, 3, 1))
    ev.ir.effect("call", pointer_to(ev, address), *hints, detail="llvm.prefetch.p0")


@whole
def context_address(ev: Evaluator) -> Scalar:
    assert ev.current.context is not None
    return Scalar(int, ev.ir.emit(I64, "ptrtoint", ev.current.context))


@whole
def call_out(ev: Evaluator, function: Any, /, *args: Any, **keywords: Any) -> Any:
    return split_options(ev, function, lambda known: call_outs.call_out(ev, known, args, keywords))


@whole
def call_out_like(
    ev: Evaluator, example: Any, function: Any, /, *args: Any, **keywords: Any
) -> Any:
    return call_outs.call_out_like(ev, example, function, args, keywords)


@whole
def rarely_call_out(ev: Evaluator, function: Any, /, *args: Any) -> Any:
    first = len(ev.call_outs)
    result = call_outs.call_out(ev, function, args, {})
    ev.call_outs[first:] = [call._replace(only_before_faults=True) for call in ev.call_outs[first:]]
    return result
