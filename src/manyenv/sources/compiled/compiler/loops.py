"""The kernel's loops over rows, written directly as LLVM code.

Each pass is a function with one `noalias` pointer for each column, and it notes a row's exception
without leaving the loop. Without either, LLVM would not use vector instructions.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from manyenv.core.commands import REST
from manyenv.sources.compiled import kernel
from manyenv.sources.compiled.compiler.frame import (
    CELL_BYTES,
    Frame,
    element_type,
    release,
    row_bytes,
)
from manyenv.sources.compiled.compiler.row_code import Pass, RowCode
from manyenv.sources.compiled.schema import ENGINE, GENERATOR, RESTART, TILE, Slot

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
BYTES, WORDS = I8.as_pointer(), I64.as_pointer()
_LANES, _VECTORS_AT_ONCE = 4, 2


def build_kernel(rows: RowCode) -> ir.Module:
    module = cpu_target.target_context.create_module("kernel")
    passes = [
        _build_pass(module, name, rows.frame, getattr(rows, name))
        for name in ("advance", "restart", "observe")
    ]
    _Driver(module, rows.frame).build(*passes)
    return module


def _is_table(slot: Slot) -> bool:
    return bool(slot.shape) and not slot.writable


def _build_pass(module: ir.Module, name: str, frame: Frame, step: Pass) -> ir.Function:
    """`pass(count, chosen, faults, *columns, *strides of tables)`; nonzero if any row raised.

    A sparse pass visits the `count` rows listed in `chosen`. Others visit the first `count`.
    """
    slots = list(frame.slots.values())
    tables = [slot.name for slot in slots if _is_table(slot)]
    arguments = [I64, WORDS, WORDS, *[BYTES] * len(slots), *[I64] * len(tables)]
    function = ir.Function(module, ir.FunctionType(I64, arguments), f"manyenv_{name}")
    function.attributes.add("noinline")
    count, chosen, faults, *rest = function.args
    for pointer in (chosen, faults, *rest[: len(slots)]):
        pointer.add_attribute("noalias")
    strides = dict(zip(tables, rest[len(slots) :], strict=True))
    builder = ir.IRBuilder(function.append_basic_block())
    cells = builder.bitcast(builder.alloca(ir.ArrayType(I64, len(slots) * CELL_BYTES // 8)), BYTES)
    any_fault = cgutils.alloca_once_value(builder, I64(0))
    row_function = _build_row_function(module, name, step.compiled)

    with cgutils.for_range(builder, count) as loop:
        row = builder.load(builder.gep(chosen, [loop.index])) if step.sparse else loop.index
        afterwards: list[Callable[[], None]] = []
        for slot, column in zip(slots, rest, strict=False):
            stride = strides.get(slot.name, I64(row_bytes(slot)))
            place = builder.gep(column, [builder.mul(row, stride)], inbounds=True)
            enter = _enter_array if slot.shape else _enter_number
            enter = _enter_generator if slot.name == GENERATOR else enter
            afterwards += enter(builder, frame, cells, slot, place, slot.name in step.outputs)
        fault = builder.call(row_function, [cells])
        for finish in afterwards:
            finish()
        builder.store(fault, builder.gep(faults, [loop.index], inbounds=True))
        builder.store(builder.or_(builder.load(any_fault), fault), any_fault)
    builder.ret(builder.load(any_fault))
    if not step.sparse:
        state = [slot for slot in frame.schema.attributes.values() if slot.writable]
        _hint(function, insist=name == "advance" and not any(slot.shape for slot in state))
    return function


def _hint(function: ir.Function, insist: bool) -> None:
    """Ask for several vectors of rows in each turn of the function's one loop.

    A step is mostly one long chain of dependent operations, and too long for the processor to
    overlap with the next by itself. LLVM's own estimate sees only the registers that this takes.
    Nor does it count wrongly guessed branches, so it would not use vectors at all around a random
    draw or a look-up in a table, unless we `insist`.
    """
    module, header = function.module, function.blocks[1]
    hints = {"interleave.count": _VECTORS_AT_ONCE} | ({"vectorize.width": _LANES} if insist else {})
    nodes = [module.add_metadata([f"llvm.loop.{name}", I32(n)]) for name, n in hints.items()]
    # A loop's metadata starts with a reference to itself.
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, *nodes)
    for block in function.blocks[2:]:
        if header in block.terminator.operands:
            block.terminator.set_metadata("llvm.loop", loop)


def _build_row_function(module: ir.Module, name: str, compiled: Any) -> ir.Function:
    """`row(frame)`, which returns 0 or the address of the exception that the row raised.

    It is a function so that the exception's slot starts afresh for each row: one carried around
    the loop would tie every row to the one before.
    """
    context = cpu_target.target_context
    function = ir.Function(module, ir.FunctionType(I64, [BYTES]), f"manyenv_{name}_row")
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    callee, signature = context.declare_function(module, compiled.fndesc), compiled.signature
    status, _ = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, function.args
    )
    record = builder.ptrtoint(status.excinfoptr, I64)
    fault = builder.select(status.is_user_exc, record, I64(kernel.UNKNOWN_FAULT))
    builder.ret(builder.select(status.is_error, fault, I64(0)))
    return function


def _enter_number(
    builder: ir.IRBuilder, frame: Frame, cells: Any, slot: Slot, place: Any, is_output: bool
) -> list[Callable[[], None]]:
    """Copy a number into the frame. Returns what must be done after the call."""
    element = element_type(cpu_target.target_context, slot)
    place = builder.bitcast(place, element.as_pointer())
    cell = frame.cell(builder, cells, slot.name, element)
    value = element(0) if is_output else builder.load(place)
    if not slot.writable:
        # So it can be read where it is used, and need not wait in a register.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    builder.store(value, cell)
    is_state = slot in frame.schema.own_slots() and slot.writable and slot.name != RESTART
    # LLVM drops the store of a number that this pass never changes.
    return [lambda: builder.store(builder.load(cell), place)] if is_output or is_state else []


def _enter_array(
    builder: ir.IRBuilder, frame: Frame, cells: Any, slot: Slot, place: Any, is_output: bool
) -> list[Callable[[], None]]:
    cell = frame.cell(builder, cells, slot.name, BYTES)
    owner_cell = frame.owner_cell(builder, cells, slot.name)
    builder.store(place, cell)
    builder.store(BYTES(None), owner_cell)

    def move_back() -> None:
        owner = builder.load(owner_cell)
        with builder.if_then(cgutils.is_not_null(builder, owner)):
            cgutils.raw_memcpy(builder, place, builder.load(cell), I64(row_bytes(slot)), 1)
            release(cpu_target.target_context, builder, owner)

    return [move_back] if slot.writable and not slot.name.startswith(ENGINE) else []


def _enter_generator(
    builder: ir.IRBuilder, frame: Frame, cells: Any, slot: Slot, place: Any, is_output: bool
) -> list[Callable[[], None]]:
    """Draw from a copy, so that a draw in a branch touches no memory either."""
    (count,) = slot.shape
    kept, copy = builder.bitcast(place, WORDS), cgutils.alloca_once(builder, I64, count)

    def move(source: Any, target: Any) -> None:
        for word in map(I64, range(count)):
            value = builder.load(builder.gep(source, [word], inbounds=True))
            builder.store(value, builder.gep(target, [word], inbounds=True))

    move(kept, copy)
    _enter_array(builder, frame, cells, slot, builder.bitcast(copy, BYTES), is_output)
    return [lambda: move(copy, kept)]


class _Driver:
    """The entry point: cuts each span into runs of rows that do not rest, and runs the passes."""

    def __init__(self, module: ir.Module, frame: Frame) -> None:
        function = ir.Function(module, ir.FunctionType(I32, [WORDS]), kernel.ENTRY)
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        self._job = function.args[0]
        self._frame = frame
        self._faults = builder.alloca(I64, TILE)
        self._chosen = builder.alloca(I64, TILE)
        self._memchr = ir.Function(module, ir.FunctionType(BYTES, [BYTES, I32, I64]), "memchr")
        table = builder.inttoptr(builder.load(self._word(self._job, kernel.JOB_TABLE)), WORDS)
        self._columns = {
            name: (
                builder.inttoptr(builder.load(self._word(table, 2 * i)), BYTES),
                builder.load(self._word(table, 2 * i + 1)),
            )
            for i, name in enumerate(frame.slots)
        }

    def build(self, advance: ir.Function, restart: ir.Function, observe: ir.Function) -> None:
        builder = self._builder
        span_count = builder.load(self._word(self._job, kernel.JOB_SPAN_COUNT))
        with cgutils.for_range(builder, span_count) as spans:
            span = builder.gep(self._job, [builder.mul(spans.index, I64(2))])
            start, stop = (builder.load(self._word(span, kernel.JOB_SPANS + i)) for i in (0, 1))
            with self._walk(start, stop) as (row, move_to):
                left = builder.sub(stop, row)
                most = builder.select(builder.icmp_signed("<", left, I64(TILE)), left, I64(TILE))
                end = self._find(ENGINE + "commands", REST, row, builder.add(row, most))
                with builder.if_else(builder.icmp_signed("==", end, row)) as (resting, working):
                    with resting:
                        self._rest(row)
                        move_to(builder.add(row, I64(1)))
                    with working:
                        self._run(advance, row, builder.sub(end, row))
                        self._run_restarts(restart, row, end)
                        self._run(observe, row, builder.sub(end, row))
                        move_to(end)
        builder.ret(I32(0))

    def _run_restarts(self, restart: ir.Function, start: Any, stop: Any) -> None:
        """List the rows with no branch for each, which short episodes would make a guess."""
        builder = self._builder
        first = self._find(RESTART, 1, start, stop)
        with builder.if_then(builder.icmp_signed("<", first, stop)):
            flags, listed = self._place(RESTART, first), cgutils.alloca_once_value(builder, I64(0))
            with cgutils.for_range(builder, builder.sub(stop, first)) as loop:
                count = builder.load(listed)
                builder.store(loop.index, builder.gep(self._chosen, [count]))
                flag = builder.zext(builder.load(builder.gep(flags, [loop.index])), I64)
                builder.store(builder.add(count, flag), listed)
            self._run(restart, first, builder.load(listed), sparse=True)

    def _rest(self, row: Any) -> None:
        for name in ("rewards", "terminated", "truncated"):
            size = row_bytes(self._frame.slots[ENGINE + name])
            cgutils.memset(self._builder, self._place(ENGINE + name, row), I64(size), 0)

    def _run(self, step: ir.Function, row: Any, count: Any, sparse: bool = False) -> None:
        builder, slots = self._builder, self._frame.slots
        places = [self._place(name, row) for name in slots]
        strides = [self._columns[name][1] for name, slot in slots.items() if _is_table(slot)]
        failed = builder.call(step, [count, self._chosen, self._faults, *places, *strides])
        with builder.if_then(cgutils.is_not_null(builder, failed), likely=False):
            self._return_first_fault(row, count, sparse)

    def _return_first_fault(self, row: Any, count: Any, sparse: bool) -> None:
        builder = self._builder
        with cgutils.for_range(builder, count) as loop:
            fault = builder.load(builder.gep(self._faults, [loop.index]))
            with builder.if_then(cgutils.is_not_null(builder, fault)):
                listed = builder.gep(self._chosen, [loop.index])
                culprit = builder.add(row, builder.load(listed) if sparse else loop.index)
                builder.store(culprit, self._word(self._job, kernel.JOB_FAULT_ROW))
                builder.store(fault, self._word(self._job, kernel.JOB_FAULT))
                builder.ret(I32(kernel.FAULTED))

    def _find(self, name: str, byte: int, start: Any, stop: Any) -> Any:
        """The first row from `start` whose entry in a column of bytes is `byte`, or else `stop`."""
        builder, first = self._builder, self._place(name, start)
        found = builder.call(self._memchr, [first, I32(byte), builder.sub(stop, start)])
        offset = builder.sub(builder.ptrtoint(found, I64), builder.ptrtoint(first, I64))
        return builder.select(cgutils.is_null(builder, found), stop, builder.add(start, offset))

    @contextmanager
    def _walk(self, start: Any, stop: Any) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
        """A loop while `row < stop`, whose body says which row comes next."""
        builder = self._builder
        cursor = cgutils.alloca_once(builder, I64)
        builder.store(start, cursor)
        test, body, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        row = builder.load(cursor)
        builder.cbranch(builder.icmp_signed("<", row, stop), body, done)
        builder.position_at_end(body)
        yield row, lambda following: builder.store(following, cursor)
        builder.branch(test)
        builder.position_at_end(done)

    def _place(self, name: str, row: Any) -> Any:
        base, stride = self._columns[name]
        return self._builder.gep(base, [self._builder.mul(row, stride)])

    def _word(self, words: Any, index: int) -> Any:
        return self._builder.gep(words, [I64(index)])
