"""The primitive `over_rows`: a function for one row, which `loops.column_loops` puts in a loop."""

import math
from typing import Any

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.analysis.values import MACHINE_TYPES, Array, Scalar
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import outlining
from manyenv.compiler.evaluate.containers import fixed_items
from manyenv.compiler.evaluate.primitives.common import whole
from manyenv.compiler.evaluate.state import Dead, Evaluator
from manyenv.compiler.evaluate.words import arguments, block_for, in_memory, operand, parameters
from manyenv.compiler.ir.builder import NULL, word
from manyenv.compiler.ir.nodes import I64, PTR, Function, Operand
from manyenv.compiler.loops.column_loops import ColumnLoop
from manyenv.compiler.loops.row_trace import LoopColumn
from manyenv.compiler.runtime import loop


@whole
def over_rows(
    ev: Evaluator,
    function: Any,
    first: Any,
    count: Any,
    columns: Any,
    *args: Any,
    chosen: Any = None,
    unless: Any = None,
    alike: Any = False,
    usual: Any = (),
    vectors: bool = False,
) -> Scalar:
    ir, context, site = ev.ir, ev.current.context, ev.child("rows")
    pairs = [(in_memory(ev, array), use) for array, use in fixed_items(ev, columns) or ()]
    described = [_describe(array, use) for array, use in pairs]
    for number, bits in usual:
        described[number] = described[number]._replace(usual=bits)
    inputs = ev.heap.type_of(args)
    words = block_for(ev, [inputs]).parameters
    block = ir.new_block(PTR, I64, *[PTR] * len(pairs))
    index, *pointers = block.parameters[1:]
    block.parameters += words

    def body() -> None:
        ev.site = site
        entries = tuple(_entry(ev, i, *pair, pointers[i]) for i, pair in enumerate(pairs))
        ev.call(function, Scalar(int, index), entries, *parameters(ev, words, [inputs])[0])
        ir.effect("return", word(0))

    name = f"row{ir.count}"
    ev.outlined[ev.facts.site((site, name))] = name, set()
    outlining.emit_function(ev, row := Function(name, I64, block), body, "entry")
    recycle = outlining.c_function(ev, loop.recycle_scratch, None, [int]).operand
    ev.column_loops.append(
        ColumnLoop(row, described, chosen is not None, unless is not None, vectors)
    )

    assert context is not None
    assert ev.current.static is not None
    given: list[Operand] = [context, ev.current.static, recycle, operand(first), operand(count)]
    given += [NULL if x is None else _start(ev, in_memory(ev, x)) for x in (chosen, unless)]
    given.append(operand(alike))
    given += [_start(ev, array) for array, _ in pairs]
    given += [operand(array.strides[0]) for array, _ in pairs]
    given += arguments(ev, [args], [inputs])
    failed = ir.emit(I64, "call", *given, detail=ev.column_loops[-1].name)
    return Scalar(bool, ir.compare("ne", failed, word(0)))


def _start(ev: Evaluator, array: Array) -> Operand:
    offset = array.offset
    return ev.ir.offset(array.pointer, offset if type(offset) is int else operand(offset))


def _describe(array: Array, use: int) -> LoopColumn:
    shape, stride = array.shape[1:], array.strides[0]
    is_known = all(type(n) is int for n in shape)
    if not is_known or (all(shape) and array.strides[1:] != np.empty(shape, array.dtype).strides):
        raise Uncompilable("a column's entries must be in C order, and of a known shape")
    # A bool is copied as the byte that it is.
    element = MACHINE_TYPES[np.uint8 if array.dtype == bool else array.dtype.type]
    return LoopColumn(use, element, math.prod(shape), stride if type(stride) is int else None)


def _entry(ev: Evaluator, number: int, column: Array, use: int, pointer: Operand) -> Array:
    shape, strides = column.shape[1:], column.strides[1:]
    target = ev.heap.type_of_site(ev.child(("entry", number)), np.ndarray, frozenset())
    target.borrowed = True
    return Array(column.dtype, shape, strides, 0, pointer, target, use == abi.TABLE)


@whole
def must_return(
    ev: Evaluator, label: str, mistakes: Any, function: Any, /, *args: Any, **keywords: Any
) -> Any:
    faults, obstacles = len(ev.faults), len(ev.obstacles)
    try:
        return ev.apply(function, args, keywords)
    except Dead:
        if len(ev.obstacles) == obstacles:
            for fault in ev.faults[faults:]:
                if issubclass(fault.cls, mistakes):
                    ev.obstacles.append(fault.as_obstacle(label))
        raise
