"""Loops over columns, in the form that lets a target run several rows with each instruction.

Each column is a pointer that no other overlaps. In the vector loop, a row's entries are copied in
and out whichever way its code goes, so that a branch touches no memory, and nothing leaves the
loop. A row that meets a fault there keeps its entries, and runs again in the plain loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from manyenv.compiler import abi
from manyenv.compiler.abi import TILE, WORD
from manyenv.compiler.ir.builder import FALSE, NULL, TRUE, Builder, word
from manyenv.compiler.ir.nodes import BITS, I1, I8, I64, PTR, Function, Imm, Module, Operand, Var
from manyenv.compiler.loops.speculation import (
    Faults,
    calls,
    can_speculate,
    is_plain_arithmetic,
    speculative_copy,
)
from manyenv.compiler.runtime import tables

# The vector loop takes a multiple of this many rows, so that it needs no code for a remainder.
_ROWS_AT_ONCE = 8


class Column(NamedTuple):
    use: int
    element: str
    size: int  # The elements in an entry.
    stride: int | None  # From row to row, if it is known.


class ColumnLoop(NamedTuple):
    """`row(context, index, *entries, *words)` is called like an entry.

    The loop takes (context, static memory, `recycle_scratch`, first row, count, chosen rows,
    skipped rows, alike, *columns, *strides, *words), and returns 0 unless a row faulted.
    """

    row: Function
    columns: list[Column]
    is_sparse: bool
    skips: bool
    vectors: bool

    @property
    def name(self) -> str:
        return f"{self.row.name}_loop"


def add_loops(module: Module, loops: Sequence[ColumnLoop], faults: Faults) -> None:
    """Call it once each allocation has its kind of memory."""
    functions = {function.name: function for function in module}
    for loop in loops:
        if functions.get(loop.row.name) is not loop.row:
            continue
        loop.row.inline, copy = True, None
        is_copied = all(column.use != abi.IN_PLACE for column in loop.columns)
        if is_copied and not loop.is_sparse and can_speculate(loop.row, functions, faults.reporter):
            module.append(copy := speculative_copy(loop.row, faults))
            for each in calls(loop.row):
                if each.detail in functions and each.detail != faults.reporter:
                    functions[each.detail].in_vectors = functions[each.detail].inline = True
        module += _LoopBuilder(loop, copy, _may_take_memory(loop.row, functions)).functions()


def _may_take_memory(row: Function, functions: dict[str, Function]) -> bool:
    """Or make a call-out: both go through a pointer."""
    reached = [row]
    for function in reached:
        for each in calls(function):
            if each.op == "call_indirect":
                return True
            if each.detail in functions and functions[each.detail] not in reached:
                reached.append(functions[each.detail])
    return False


class _Given(NamedTuple):
    context: Var
    static: Var
    recycle: Var
    first: Var
    rows: Var
    chosen: Var
    skipped: Var
    alike: Var


class _LoopBuilder:
    def __init__(self, loop: ColumnLoop, copy: Function | None, takes_memory: bool) -> None:
        self._loop, self._copy, self._takes_memory = loop, copy, takes_memory
        self._ir = Builder()
        count = len(loop.columns)
        words = [parameter.type for parameter in loop.row.entry.parameters[2 + count :]]
        self._types = [PTR, PTR, I64, I64, I64, PTR, PTR, I1]
        self._types += [*[PTR] * count, *[I64] * count, *words]

    def functions(self) -> list[Function]:
        name = self._loop.name
        functions = [
            self._function(name, [], self._whole),
            self._function(f"{name}_plain", [PTR, I64], self._plain),
        ]
        for alike in self._forms():
            body = functools.partial(self._vectors, alike)
            functions.append(self._function(f"{name}_vectors{alike:d}", [PTR], body))
            functions[-1].vectors = self._hint()
        return functions

    def _hint(self) -> str:
        assert self._copy is not None
        if not self._loop.vectors:
            return "allow"
        return "wide" if is_plain_arithmetic(self._copy) else "prefer"

    def _forms(self) -> list[bool]:
        """With parameters that are alike, what depends only on them is computed once."""
        if self._copy is None:
            return []
        return [False, True][: 1 + any(each.use == abi.PARAMETER for each in self._loop.columns)]

    def _function(self, name: str, before: list[str], body: Callable[..., Operand]) -> Function:
        ir, count = self._ir, len(self._loop.columns)
        entry = ir.block = ir.new_block(*before, *self._types)
        self._all = rest = entry.parameters[len(before) :]
        self._given = given = _Given(*rest[: len(_Given._fields)])
        rest = rest[len(given) :]
        self._starts, self._strides, self._words = rest[:count], rest[count:], rest[2 * count :]
        ir.effect("return", body(*entry.parameters[: len(before)]))
        if name == self._loop.name:
            return Function(name, I64, entry)
        own = [var for var in entry.parameters[: len(before)] if var.type == PTR]
        distinct = [*own, given.static, *self._starts]
        return Function(name, I64, entry, inline=False, distinct=distinct)

    def _whole(self) -> Operand:
        ir, loop, count = self._ir, self._loop, self._given.rows

        def plain(listed: Operand, length: Operand) -> Operand:
            return ir.emit(I64, "call", listed, length, *self._all, detail=f"{loop.name}_plain")

        def vectors(alike: bool) -> Callable[[], Operand]:
            name = f"{loop.name}_vectors{alike:d}"
            return lambda: ir.emit(I64, "call", again, *self._all, detail=name)

        def is_noted(row: Operand) -> Operand:
            return ir.compare("ne", ir.load(I64, self._element(again, row, WORD)), word(0))

        def runs(row: Operand) -> Operand:
            return ir.binary("xor", self._skips(row), TRUE) if loop.skips else TRUE

        if not self._lists_rows():
            return plain(NULL, count)
        if loop.is_sparse:
            return plain(self._given.chosen, count)
        listed = ir.emit(PTR, "alloca", detail=TILE * WORD)
        rest: Operand = word(0)
        length: Operand = word(0)
        if self._copy is not None:
            again, rest = ir.emit(PTR, "alloca", detail=TILE * WORD), self._whole_vectors()
            last = self._forms()[-1]
            any_noted = self._either(self._given.alike, vectors(last), vectors(False))
            length = self._when(
                any_noted, lambda: self._list(listed, word(0), word(0), rest, is_noted)
            )
        if loop.skips:
            self._clear_outputs(rest)
        length = self._list(listed, length, rest, count, runs)
        return self._when(length, lambda: plain(listed, length))

    def _lists_rows(self) -> bool:
        """Whether the plain loop takes its rows from a list, and not just as they come."""
        return self._loop.is_sparse or self._loop.skips or self._copy is not None

    def _list(
        self,
        listed: Operand,
        length: Operand,
        start: Operand,
        stop: Operand,
        is_wanted: Callable[[Operand], Operand],
    ) -> Operand:
        """Add some rows to a list, with no branch to guess for each. Returns its new length."""
        ir = self._ir

        def turn(row: Operand, so_far: Operand) -> Operand:
            ir.store(self._element(listed, so_far, WORD), row)
            return ir.binary("add", so_far, ir.emit(I64, "zext", is_wanted(row)))

        return self._fold(start, stop, length, turn)

    def _clear_outputs(self, start: Operand) -> None:
        ir = self._ir
        rows = ir.binary("sub", self._given.rows, start)

        def clear() -> Operand:
            for column, place in zip(self._loop.columns, self._places(start), strict=True):
                if column.use == abi.WRITE:
                    size = column.size * BITS[column.element] // 8
                    assert column.stride == size
                    ir.zero_bytes(place, ir.binary("mul", rows, word(size)))
            return rows

        self._when(rows, clear)

    def _whole_vectors(self) -> Operand:
        return self._ir.binary("and", self._given.rows, word(-_ROWS_AT_ONCE))

    def _plain(self, listed: Var, length: Var) -> Operand:
        ir, loop, given = self._ir, self._loop, self._given

        def turn(index: Operand) -> Operand:
            if self._lists_rows():
                index = ir.load(I64, self._element(listed, index, WORD))

            def note_row() -> None:
                self._put(given.context, tables.ROW_NUMBER, ir.binary("add", given.first, index))

            def report() -> Operand:
                note_row()
                self._put(given.context, abi.DEPTH, word(0))
                call_out = ir.load(PTR, ir.offset(given.context, abi.CALL_OUT * WORD))
                request = map(word, (tables.REPORT_FAULT, 0, 0))
                ir.emit(I64, "call_indirect", call_out, given.context, *request)
                return word(1)

            if self._takes_memory:
                note_row()
            args = given.context, index, *self._places(index), *self._words
            failed = self._when(ir.emit(I64, "call", *args, detail=loop.row.name), report)
            if self._takes_memory:
                address = ir.emit(I64, "ptrtoint", given.context)
                ir.effect("call_indirect", ir.emit(PTR, "inttoptr", given.recycle), address)
            return failed

        return self._count(length, turn)

    def _vectors(self, alike: bool, again: Var) -> Operand:
        ir, loop, given = self._ir, self._loop, self._given
        pinned = ir.load(PTR, ir.offset(given.context, abi.ROW * WORD))
        shared = {
            i: self._copy_in(column, self._starts[i])
            for i, column in enumerate(loop.columns)
            if alike and column.use in (abi.PARAMETER, abi.TABLE)
        }

        def turn(index: Operand) -> Operand:
            assert self._copy is not None
            # Like the entries, it dissolves into registers.
            context = ir.emit(PTR, "alloca", detail=abi.CONTEXT_WORDS * WORD)
            self._put(context, abi.ROW, pinned)
            self._put(context, abi.STATIC, given.static)
            places = self._places(index)
            copies = [
                shared.get(i) or self._copy_in(column, places[i])
                for i, column in enumerate(loop.columns)
            ]
            args = context, index, *(entry for entry, _ in copies), *self._words
            failed = ir.compare("ne", ir.emit(I64, "call", *args, detail=self._copy.name), word(0))
            skipped = self._skips(index) if loop.skips else FALSE
            undone = ir.binary("or", failed, skipped)
            for column, place, (entry, before) in zip(loop.columns, places, copies, strict=True):
                size = BITS[column.element] // 8
                for i, old in enumerate(before if column.use in (abi.UPDATE, abi.WRITE) else ()):
                    new = ir.load(column.element, ir.offset(entry, i * size))
                    kept = ir.select(undone if column.use == abi.UPDATE else skipped, old, new)
                    ir.store(self._element(place, word(i), size), kept)
            noted = ir.emit(I64, "sext", ir.select(skipped, FALSE, failed))
            ir.store(self._element(again, index, WORD), noted)
            return noted

        return self._count(self._whole_vectors(), turn)

    def _copy_in(self, column: Column, place: Operand) -> tuple[Operand, list[Operand]]:
        """The entry for a row, and the values that it starts with."""
        if column.use == abi.TABLE:
            return place, []
        ir, size = self._ir, BITS[column.element] // 8
        entry = ir.emit(PTR, "alloca", detail=max(size * column.size, 1))
        # What is constant can be read where it is used, and need not wait in a register.
        alias = "constant" if column.use in (abi.PARAMETER, abi.READ) else None
        values: list[Operand] = [
            Imm(column.element, 0)
            if column.use == abi.WRITE
            else ir.load(column.element, self._element(place, word(i), size), alias)
            for i in range(column.size)
        ]
        for i, value in enumerate(values):
            ir.store(ir.offset(entry, i * size), value)
        return entry, values

    def _places(self, index: Operand) -> list[Operand]:
        columns = zip(self._loop.columns, self._starts, self._strides, strict=False)
        return [
            self._element(start, index, stride if column.stride is None else column.stride)
            for column, start, stride in columns
        ]

    def _skips(self, index: Operand) -> Operand:
        byte = self._ir.load(I8, self._element(self._given.skipped, index, 1), "constant")
        return self._ir.emit(I1, "trunc", byte)

    def _element(self, start: Operand, index: Operand, size: Operand | int) -> Operand:
        by = self._ir.binary("mul", index, word(size) if isinstance(size, int) else size)
        return self._ir.emit(PTR, "offset", start, by, detail="inbounds")

    def _put(self, context: Operand, index: int, value: Operand) -> None:
        self._ir.store(self._ir.offset(context, index * WORD), value)

    def _when(self, number: Operand, body: Callable[[], Operand]) -> Operand:
        """The value of `body` if the number is not 0, and otherwise 0."""
        is_set = self._ir.compare("ne", number, Imm(number.type, 0))
        return self._either(is_set, body, lambda: word(0))

    def _either(self, condition: Operand, *arms: Callable[[], Operand]) -> Operand:
        ir, after = self._ir, self._ir.new_block(I64)
        for block, arm in zip(ir.branch(condition), arms, strict=True):
            ir.block = block
            ir.jump(after, arm())
        ir.block = after
        return after.parameters[0]

    def _count(self, stop: Operand, body: Callable[[Operand], Operand]) -> Operand:
        """The bitwise or of `body` at each position."""
        return self._fold(
            word(0), stop, word(0), lambda at, joined: self._ir.binary("or", joined, body(at))
        )

    def _fold(
        self,
        start: Operand,
        stop: Operand,
        first: Operand,
        body: Callable[[Operand, Operand], Operand],
    ) -> Operand:
        """`body(position, value)` gives the next value. Returns the last."""
        ir, head = self._ir, self._ir.new_block(I64, I64)
        ir.jump(head, start, first)
        ir.block, (position, value) = head, head.parameters
        ir.block, done = ir.branch(ir.compare("slt", position, stop))
        result = body(position, value)
        ir.jump(head, ir.binary("add", position, word(1)), result)
        ir.block = done
        return value
