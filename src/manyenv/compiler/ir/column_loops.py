"""Loops over columns, in the form that lets a target run several rows with each instruction.

Each column is a pointer that no other overlaps. A row's entries are copied in and out whichever way
its code goes, so that a branch touches no memory. A fault is a number that does not leave the loop.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from manyenv.compiler import abi
from manyenv.compiler.abi import TILE, WORD
from manyenv.compiler.ir.builder import Builder, word
from manyenv.compiler.ir.nodes import (
    BITS,
    I64,
    PTR,
    Function,
    Imm,
    Instruction,
    Module,
    Operand,
    Var,
)
from manyenv.compiler.runtime import tables

_MOST_FAULT_WORDS = 16


class Column(NamedTuple):
    use: int
    element: str
    offsets: list[int]  # Of each element of an entry that is copied.
    stride: int | None  # From row to row, if it is known.


class ColumnLoop(NamedTuple):
    """`row(context, index, *entries, *words)` is called like an entry.

    The loop takes (context, static memory, `recycle_scratch`, first row, count, chosen rows,
    *columns, *strides, *words), and returns 0 unless a row faulted.
    """

    row: Function
    columns: list[Column]
    sparse: bool
    vectors: bool
    fault_words: int = 0  # The most that the arguments of one of its faults take.

    @property
    def name(self) -> str:
        return f"{self.row.name}_loop"


def add_loops(module: Module, loops: Sequence[ColumnLoop], reporter: str, words: list[int]) -> None:
    """Call it once each allocation has its kind of memory. `words` are each fault's arguments'."""
    functions = {function.name: function for function in module}
    for given in loops:
        if functions.get(given.row.name) is given.row:
            reached = _reached(given.row, functions)
            reports = (each for f in reached for each in _calls(f) if each.detail == reporter)
            faults = [each.args[1].value for each in reports if isinstance(each.args[1], Imm)]
            loop = given._replace(fault_words=max([words[i] for i in faults if i >= 0], default=0))
            private = loop.fault_words <= _MOST_FAULT_WORDS and all(
                _keeps_context(function, functions) for function in reached
            )
            if private:
                _return_faults(loop.row, reporter)
                for function in reached:
                    function.in_vectors |= not loop.sparse
            loop.row.inline = True
            module += _LoopBuilder(loop, private).functions()


def _reached(start: Function, functions: dict[str, Function]) -> list[Function]:
    found = [start]
    for function in found:
        for each in _calls(function):
            if each.detail in functions and functions[each.detail] not in found:
                found.append(functions[each.detail])
    return found


def _calls(function: Function) -> list[Instruction]:
    return [each for block in function.blocks() for each in block.instructions if each.op == "call"]


def _keeps_context(function: Function, functions: dict[str, Function]) -> bool:
    """Whether a function hands its context to no one: not for memory, and not for a call-out."""
    context = function.entry.parameters[0]
    return not any(
        context in each.args and each.detail not in functions
        for block in function.blocks()
        for each in block.instructions
        if each.op not in ("offset", "load")
    )


def _return_faults(row: Function, reporter: str) -> None:
    """Make the function return a fault and its location as one number, which is never 0."""
    ir, context, blocks = Builder(), row.entry.parameters[0], row.blocks()
    ir.count = max(
        max(block.number, *(v.number for v in (*block.parameters, *results) if v), 0)
        for block in blocks
        for results in [[each.result for each in block.instructions]]
    )
    for ir.block in blocks:
        code = ir.block.instructions
        if code[-1].op == "return" and code[-1].args[0].value:  # type: ignore[union-attr]
            code.pop()
            if code and code[-1].op == "call" and code[-1].detail == reporter:
                fault, location = code.pop().args[1:]
            else:
                fault = ir.load(I64, ir.offset(context, abi.FAULT * WORD))
                location = ir.load(I64, ir.offset(context, abi.FAULT_LOCATION * WORD))
            high = ir.binary("shl", ir.binary("add", location, word(1)), word(32))
            ir.effect("return", ir.binary("or", high, fault))


class _LoopBuilder:
    """With `private`, each row gets a context of its own, which dissolves into registers."""

    def __init__(self, loop: ColumnLoop, private: bool) -> None:
        self._loop, self._private = loop, private
        self._ir = Builder()
        count = len(loop.columns)
        words = [parameter.type for parameter in loop.row.entry.parameters[2 + count :]]
        self._types = [PTR, PTR, I64, I64, I64, PTR, *[PTR] * count, *[I64] * count, *words]

    def functions(self) -> list[Function]:
        name, loop = self._loop.name, self._loop
        turn = self._function(f"{name}_turn", [PTR, I64], self._turn)
        turn.inline = True
        rows = self._function(f"{name}_rows", [PTR], self._rows)
        rows.inline = False
        parameters = rows.entry.parameters
        rows.distinct = [parameters[0], parameters[2], *parameters[6 : 7 + len(loop.columns)]]
        if self._private and not loop.sparse:
            rows.vectors = "prefer" if loop.vectors else "allow"
        return [turn, rows, self._function(name, [], self._whole)]

    def _function(self, name: str, before: list[str], body: Callable[..., Operand]) -> Function:
        ir = self._ir
        entry = ir.block = ir.new_block(*before, *self._types)
        ir.effect("return", body(*entry.parameters))
        return Function(name, I64, entry)

    def _whole(self, *given: Var) -> Operand:
        ir, (context, _, _, first, count, chosen) = self._ir, given[:6]
        faults = ir.emit(PTR, "alloca", detail=TILE * WORD * self._planes())
        failed = ir.emit(I64, "call", faults, *given, detail=f"{self._loop.name}_rows")
        if self._private:

            def report(position: Operand) -> Operand:
                code = ir.load(I64, self._noted(faults, 0, position))
                self._when(code, lambda: restore(position, code))
                return code

            def restore(position: Operand, code: Operand) -> None:
                location = ir.binary("sub", ir.binary("lshr", code, word(32)), word(1))
                self._put(context, abi.FAULT, ir.binary("and", code, word(2**32 - 1)))
                self._put(context, abi.FAULT_LOCATION, location)
                for i in range(self._loop.fault_words):
                    argument = ir.load(I64, self._noted(faults, 1 + i, position))
                    self._put(context, abi.FAULT_ARGUMENTS + i, argument)
                number = ir.binary("add", first, self._index(chosen, position))
                self._put(context, tables.ROW_NUMBER, number)
                self._report(context)

            self._when(failed, lambda: self._count(count, report))
        return failed

    def _rows(self, faults: Var, *given: Var) -> Operand:
        def turn(position: Operand) -> Operand:
            name = f"{self._loop.name}_turn"
            return self._ir.emit(I64, "call", faults, position, *given, detail=name)

        return self._count(given[4], turn)

    def _turn(self, faults: Var, position: Var, *given: Var) -> Operand:
        ir, loop, size = self._ir, self._loop, len(self._loop.columns)
        context, static, recycle, first, _, chosen = given[:6]
        index, places, entries = self._index(chosen, position), [], []
        for column, start, stride in zip(loop.columns, given[6:], given[6 + size :], strict=False):
            step = stride if column.stride is None else word(column.stride)
            places.append(self._within(start, ir.binary("mul", index, step)))
            entries.append(self._copy_in(column, places[-1]))
        own: Operand = context
        if self._private:
            own = ir.emit(PTR, "alloca", detail=abi.CONTEXT_WORDS * WORD)
            self._put(own, abi.ROW, ir.load(PTR, ir.offset(context, abi.ROW * WORD), "constant"))
            self._put(own, abi.STATIC, static)
            for i in range(loop.fault_words):
                self._put(own, abi.FAULT_ARGUMENTS + i, word(0))
        else:
            self._put(own, tables.ROW_NUMBER, ir.binary("add", first, index))
        self._put(own, abi.DEPTH, word(0))
        words = given[6 + 2 * size :]
        code = ir.emit(I64, "call", own, index, *entries, *words, detail=loop.row.name)
        for column, place, entry in zip(loop.columns, places, entries, strict=True):
            if column.use in (abi.UPDATE, abi.WRITE):
                for i, offset in enumerate(column.offsets):
                    value = ir.load(column.element, ir.offset(entry, i * BITS[column.element] // 8))
                    ir.store(self._within(place, word(offset)), value)
        if self._private:
            ir.store(self._noted(faults, 0, position), code)
            for i in range(loop.fault_words):
                argument = ir.load(I64, ir.offset(own, (abi.FAULT_ARGUMENTS + i) * WORD))
                ir.store(self._noted(faults, 1 + i, position), argument)
        else:
            self._when(code, lambda: self._report(context))
            address = ir.emit(I64, "ptrtoint", context)
            ir.effect("call_indirect", ir.emit(PTR, "inttoptr", recycle), address)
        return code

    def _copy_in(self, column: Column, place: Operand) -> Operand:
        if column.use in (abi.IN_PLACE, abi.TABLE):
            return place
        ir, size = self._ir, BITS[column.element] // 8
        entry = ir.emit(PTR, "alloca", detail=max(size * len(column.offsets), 1))
        for i, offset in enumerate(column.offsets):
            value: Operand = Imm(column.element, 0)
            if column.use != abi.WRITE:
                # What is constant can be read where it is used, and need not wait in a register.
                alias = "constant" if column.use == abi.READ else None
                value = ir.load(column.element, self._within(place, word(offset)), alias)
            ir.store(ir.offset(entry, i * size), value)
        return entry

    def _index(self, chosen: Operand, position: Operand) -> Operand:
        if not self._loop.sparse:
            return position
        return self._ir.load(
            I64, self._within(chosen, self._ir.binary("mul", position, word(WORD)))
        )

    def _planes(self) -> int:
        return 1 + self._loop.fault_words * self._private

    def _noted(self, faults: Operand, plane: int, position: Operand) -> Operand:
        start = self._within(faults, word(plane * TILE * WORD))
        return self._within(start, self._ir.binary("mul", position, word(WORD)))

    def _within(self, pointer: Operand, by: Operand) -> Operand:
        return self._ir.emit(PTR, "offset", pointer, by, detail="inbounds")

    def _put(self, context: Operand, index: int, value: Operand) -> None:
        self._ir.store(self._ir.offset(context, index * WORD), value)

    def _report(self, context: Operand) -> None:
        ir = self._ir
        call_out = ir.load(PTR, ir.offset(context, abi.CALL_OUT * WORD))
        ir.emit(I64, "call_indirect", call_out, context, *map(word, (tables.REPORT_FAULT, 0, 0)))

    def _when(self, number: Operand, body: Callable[[], object]) -> None:
        ir = self._ir
        ir.block, skipped = ir.branch(ir.compare("ne", number, word(0)))
        body()
        ir.jump(after := ir.new_block())
        ir.block = skipped
        ir.jump(after)
        ir.block = after

    def _count(self, count: Operand, body: Callable[[Operand], Operand]) -> Operand:
        """The bitwise or of `body` at each position."""
        ir, head = self._ir, self._ir.new_block(I64, I64)
        ir.jump(head, word(0), word(0))
        ir.block, (position, joined) = head, head.parameters
        ir.block, done = ir.branch(ir.compare("slt", position, count))
        result = ir.binary("or", joined, body(position))
        ir.jump(head, ir.binary("add", position, word(1)), result)
        ir.block = done
        return joined
