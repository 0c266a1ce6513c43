"""Writes a plan's updates as IR: the usual one as loops over a tile, and the others for one row."""

from collections.abc import Mapping, Sequence

from manyenv.compiler.abi import WORD
from manyenv.compiler.columns.expressions import Expressions, Node, leaves
from manyenv.compiler.columns.plan import ColumnPlan, Update
from manyenv.compiler.columns.stages import Stages
from manyenv.compiler.columns.writer import NodeWriter, element
from manyenv.compiler.ir.builder import FALSE, Builder, word
from manyenv.compiler.ir.nodes import (
    I1,
    I8,
    I64,
    PTR,
    Block,
    Function,
    Imm,
    Operand,
)
from manyenv.compiler.runtime import tables

_PARAMETERS = "table", "static", "static size", "first"
_TILE_TYPES = *[I64] * len(_PARAMETERS), PTR, PTR, I64, I64


def tile_functions(x: Expressions, plan: ColumnPlan) -> list[Function]:
    """See `tables.TILE_CODE`. It calls a loop for each stage."""
    update = plan.updates[0]
    flags = _flags(x, update)
    own = {place: value for place, value in update.values.items() if place.per_row}
    stages = Stages([*update.guards, *flags.values(), *own.values()])

    def loop(stage: int) -> Function:
        ir = Builder()
        entry, head = ir.new_block(*_TILE_TYPES, PTR), ir.new_block(I64)
        *given, tile, left, start, stop, waiting = entry.parameters
        ir.block, (lane,) = head, head.parameters
        writer = _Writer(x, plan, ir, given, tile, lane, entry)
        writer.pass_on(stages, stage, waiting)
        raised: list[Operand] = []
        if stage == stages.last:
            wait = ir.load(I8, element(ir, tile, lane, 1), "waits")
            fits: Operand = ir.compare("eq", wait, Imm(I8, tables.IN_COLUMNS))
            for guard in update.guards:
                fits = ir.binary("and", fits, writer.value(guard))
            for flag in flags.values():
                head.parameters.append(before := ir.new_var(I1))
                raised.append(ir.binary("or", before, ir.binary("and", fits, writer.value(flag))))
            # Rows that do not fit get their old values back. With no store between a load and its
            # own, LLVM would make a slow masked store of that.
            new = {p: ir.select(fits, writer.value(v), writer.value(p)) for p, v in own.items()}
            ir.store(element(ir, left, lane, 1), ir.compare("eq", fits, FALSE), "left")
            writer.store(new)
        following = ir.binary("add", lane, word(1))
        ir.block, done = ir.branch(ir.compare("slt", following, stop))
        ir.jump(head, following, *raised)
        ir.block = done
        for (place, value), condition in zip(flags, raised, strict=False):
            writer.store_if(condition, place, value)
        ir.effect("return")
        ir.block = entry
        ir.jump(head, start, *[FALSE] * len(raised))
        function = Function(f"{tables.TILE_CODE}{stage}", None, entry)
        function.inline, function.in_vectors = False, True
        function.vectors = None if stage % 2 else "wide"
        return function

    loops = [loop(stage) for stage in stages.in_use]
    ir = Builder()
    ir.block = entry = ir.new_block(*_TILE_TYPES)
    waiting = ir.emit(PTR, "alloca", detail=len(stages.waiting) * tables.COLUMN_SIZE)
    for function in loops:
        ir.effect("call", *entry.parameters, waiting, detail=function.name)
    ir.effect("return")
    return [*loops, Function(tables.TILE_CODE, None, entry, exported=True)]


def row_function(x: Expressions, plan: ColumnPlan) -> Function:
    """See `tables.ROW_CODE`."""
    ir = Builder()
    ir.block = entry = ir.new_block(*[I64] * len(_PARAMETERS), PTR, I64)
    *given, tile, lane = entry.parameters
    for update in plan.updates[1:]:
        writer, following = _Writer(x, plan, ir, given, tile, lane), ir.new_block()
        for guard in update.guards:
            holds, ir.block = ir.branch(writer.value(guard))
            ir.jump(following)
            ir.block = holds
        flags = {flag: writer.value(raised) for flag, raised in _flags(x, update).items()}
        writer.store({p: writer.value(value) for p, value in update.values.items() if p.per_row})
        for flag, condition in flags.items():
            writer.store_if(condition, *flag)
        ir.effect("return", word(1))
        ir.block = following
    ir.effect("return", word(0))
    return Function(tables.ROW_CODE, I64, entry, exported=True)


def _flags(x: Expressions, update: Update) -> dict[tuple[Node, Node], Node]:
    """When a row writes each constant to each word that rows share."""
    return {
        (place, leaf): x.on_leaves(value, lambda each: x.true if each is leaf else x.false)  # noqa: B023
        for place, value in update.values.items()
        if not place.per_row
        for leaf in leaves(value)
        if leaf is not place
    }


class _Writer(NodeWriter):
    def __init__(
        self,
        x: Expressions,
        plan: ColumnPlan,
        ir: Builder,
        given: Sequence[Operand],
        tile: Operand,
        lane: Operand,
        before: Block | None = None,
    ) -> None:
        super().__init__(ir, lane, given[1], given[2], before)
        self._x, self._plan, self._tile = x, plan, tile
        self._parameters = [x.make("parameter", I64, detail=name) for name in _PARAMETERS]
        self.done = dict(zip(self._parameters, given, strict=True))
        self.done[x.number] = ir.binary("add", given[-1], lane)

    def address(self, place: Node) -> Operand:
        x, ir = self._x, self.ir
        if place.op != "read":
            held = place if place.op == "cell" else place.detail
            column = [*self._plan.cells, *self._plan.blocks].index(held)
            start, stride, offset = self._tile, WORD, tables.TILE + tables.COLUMN_SIZE * column
        else:
            terms, offset = x.terms(place.args[0])
            if stride := terms.pop(x.number, 0):
                terms[self._parameters[-1]] = stride
            start = self.value(x.make("inttoptr", PTR, x.sum(terms)))
        if stride:
            start = element(ir, start, self.lane, stride)
        return ir.emit(PTR, "offset", start, word(offset), detail="inbounds")

    def load(self, place: Node) -> Operand:
        return self.ir.load(place.type, self.address(place), self._alias(place))

    def store(self, values: Mapping[Node, Operand]) -> None:
        for place, value in values.items():
            self.ir.store(self.address(place), value, self._alias(place))

    def _alias(self, place: Node) -> str:
        """Columns never overlap, and nor do the caller's arrays."""
        if place.op != "read":
            return f"column {place.number}"
        return f"array {self._x.sum(self._x.terms(place.args[0])[0]).number}"

    def store_if(self, condition: Operand, place: Node, value: Node) -> None:
        ir, address, number = self.ir, self.address(place), self.value(value)
        after = ir.new_block()
        ir.block, skipped = ir.branch(condition)
        ir.store(address, number)
        for ir.block in ir.block, skipped:  # noqa: B020
            ir.jump(after)
        ir.block = after
