"""Writes a row's trace as loops that a target can run on several rows with each instruction."""

from collections.abc import Sequence
from typing import NamedTuple

from manyenv.compiler import abi
from manyenv.compiler.columns.expressions import Node
from manyenv.compiler.columns.memory import STATIC
from manyenv.compiler.columns.writer import NodeWriter, element
from manyenv.compiler.ir.builder import TRUE, Builder, word
from manyenv.compiler.ir.nodes import I1, I8, I64, PTR, Block, Function, Operand, Var
from manyenv.compiler.loops.row_trace import LoopColumn, RowTrace
from manyenv.compiler.runtime.tables import COLUMN_SIZE

# The loops take a multiple of this many rows, so that they need no code for a remainder.
ROWS_AT_ONCE = 8


class VectorArguments(NamedTuple):
    """The columns follow these, and then their strides."""

    again: Operand  # It gets a byte for each row, which is 1 if a guard has failed.
    static: Operand
    rows: Operand
    skipped: Operand


def is_skipped(ir: Builder, skipped: Operand, row: Operand) -> Operand:
    return ir.emit(I1, "trunc", ir.load(I8, element(ir, skipped, row, 1), "constant"))


def vector_functions(
    name: str,
    trace: RowTrace,
    columns: Sequence[LoopColumn],
    static_size: int,
    skips: bool,
    hint: str,
) -> list[Function]:
    """The one of this name calls a loop for each stage.

    A row that is skipped or fails a guard keeps its entries, except for those of `abi.WRITE`.
    """
    stages = trace.stages
    types = [PTR, PTR, I64, PTR, *[PTR] * len(columns), *[I64] * len(columns)]

    def loop(stage: int) -> Function:
        ir = Builder()
        entry, head = ir.new_block(PTR, *types), ir.new_block(I64)
        waiting, given = entry.parameters[0], VectorArguments(*entry.parameters[1:5])
        ir.block, (lane,) = entry, head.parameters
        stop = ir.binary("and", given.rows, word(-ROWS_AT_ONCE))
        static = ir.emit(I64, "ptrtoint", given.static), word(static_size)
        writer = _EntryWriter(ir, lane, static, entry, columns, entry.parameters[5:])
        ir.block = head
        ir.block, done = ir.branch(ir.compare("slt", lane, stop))
        writer.pass_on(stages, stage, waiting)
        if stage == stages.last:
            failed = undone = ir.binary("xor", writer.value(trace.guard), TRUE)
            if skips:
                undone = ir.binary("or", failed, is_skipped(ir, given.skipped, lane))
            values = writer.unless(undone, trace.values)
            # With no store between a load and its own, LLVM would make a slow masked store.
            ir.store(element(ir, given.again, lane, 1), failed, "again")
            writer.store(values)
        ir.jump(head, ir.binary("add", lane, word(1)))
        ir.block = done
        ir.effect("return")
        ir.block = entry
        ir.jump(head, word(0))
        distinct = [*entry.parameters[:3], *entry.parameters[5 : 5 + len(columns)]]
        function = Function(f"{name}_stage{stage}", None, entry, inline=False, distinct=distinct)
        function.vectors, function.in_vectors = "never" if stage % 2 else hint, not stage % 2
        return function

    loops = [loop(stage) for stage in stages.in_use]
    ir = Builder()
    ir.block = entry = ir.new_block(*types)
    waiting = ir.emit(PTR, "alloca", detail=len(stages.waiting) * COLUMN_SIZE)
    for function in loops:
        ir.effect("call", waiting, *entry.parameters, detail=function.name)
    ir.effect("return")
    return [*loops, Function(name, None, entry)]


class _EntryWriter(NodeWriter):
    def __init__(
        self,
        ir: Builder,
        lane: Operand,
        static: tuple[Operand, Operand],
        before: Block,
        columns: Sequence[LoopColumn],
        starts_and_strides: Sequence[Var],
    ) -> None:
        super().__init__(ir, lane, *static, before)
        self._columns = columns
        self._starts, self._strides = starts_and_strides, starts_and_strides[len(columns) :]

    def load(self, place: Node) -> Operand:
        if place.detail is STATIC:
            return self._static[0]
        number, index = place.detail
        if index is None:
            return self.ir.emit(I64, "ptrtoint", self._address(place))
        # What is constant can be read where it is used, and need not wait in a register.
        is_constant = self._columns[number].use in (abi.PARAMETER, abi.READ)
        alias = "constant" if is_constant else _alias(place)
        return self.ir.load(place.type, self._address(place), alias)

    def unless(self, undone: Operand, values: dict[Node, Node]) -> dict[Node, Operand]:
        """Rows that are undone get their old values back."""
        return {
            place: self.ir.select(undone, self.value(place), self.value(value))
            if self._columns[place.detail[0]].use == abi.UPDATE
            else self.value(value)
            for place, value in values.items()
        }

    def store(self, values: dict[Node, Operand]) -> None:
        for place, value in values.items():
            self.ir.store(self._address(place), value, _alias(place))

    def _address(self, place: Node) -> Operand:
        (number, index), ir = place.detail, self.ir
        column = self._columns[number]
        start: Operand = self._starts[number]
        if place.per_row:
            stride = self._strides[number] if column.stride is None else column.stride
            start = element(ir, start, self.lane, stride)
        return element(ir, start, word(index or 0), column.element_bytes)


def _alias(place: Node) -> str:
    return f"entry {place.detail}"
