"""Writes a plan's updates as IR: the usual one as loops over a tile, and the others for one row."""

from collections.abc import Sequence

from manyenv.compiler.abi import WORD
from manyenv.compiler.columns.expressions import Expressions, Node, bits_in_memory, leaves, signed
from manyenv.compiler.columns.plan import Plan, Update
from manyenv.compiler.columns.stages import Stages
from manyenv.compiler.ir.builder import FALSE, Builder, word
from manyenv.compiler.ir.nodes import (
    BITS,
    F32,
    F64,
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


def tile_functions(x: Expressions, plan: Plan) -> list[Function]:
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
        for index, (node, (made, used)) in enumerate(stages.waiting.items()):
            buffer = ir.offset(waiting, index * tables.COLUMN_SIZE)
            slot = _element(ir, buffer, lane, bits_in_memory(node.type) // 8)
            if made == stage:
                ir.store(slot, writer.value(node), f"waiting {index}")
            elif stage in used:
                writer.done[node] = ir.load(node.type, slot, f"waiting {index}")
        raised: list[Operand] = []
        if stage == stages.last:
            wait = ir.load(I8, _element(ir, tile, lane, 1), "waits")
            fits: Operand = ir.compare("eq", wait, Imm(I8, tables.IN_COLUMNS))
            for guard in update.guards:
                fits = ir.binary("and", fits, writer.value(guard))
            for flag in flags.values():
                head.parameters.append(before := ir.new_var(I1))
                raised.append(ir.binary("or", before, ir.binary("and", fits, writer.value(flag))))
            # Rows that do not fit get their old values back, as masked stores are slow.
            writer.store(
                {p: ir.select(fits, writer.value(v), writer.value(p)) for p, v in own.items()}
            )
            ir.store(_element(ir, left, lane, 1), ir.compare("eq", fits, FALSE), "left")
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


def row_function(x: Expressions, plan: Plan) -> Function:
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


def _element(ir: Builder, start: Operand, index: Operand, size: int) -> Operand:
    return ir.emit(PTR, "offset", start, ir.binary("mul", index, word(size)), detail="inbounds")


class _Writer:
    """Emits each node once, where it is first needed, or in `before` if all rows share it."""

    def __init__(
        self,
        x: Expressions,
        plan: Plan,
        ir: Builder,
        given: Sequence[Operand],
        tile: Operand,
        lane: Operand,
        before: Block | None = None,
    ) -> None:
        self._x, self._plan, self._ir, self._given = x, plan, ir, given
        self._tile, self._lane, self._before = tile, lane, before
        self._parameters = [x.make("parameter", I64, detail=name) for name in _PARAMETERS]
        self.done = dict(zip(self._parameters, given, strict=True))
        self.done[x.number] = ir.binary("add", given[-1], lane)

    def address(self, place: Node) -> Operand:
        x, ir = self._x, self._ir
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
            start = _element(ir, start, self._lane, stride)
        return ir.emit(PTR, "offset", start, word(offset), detail="inbounds")

    def store(self, values: dict[Node, Operand]) -> None:
        for place, value in values.items():
            self._ir.store(self.address(place), value, self._alias(place))

    def _alias(self, place: Node) -> str:
        """Columns never overlap, and nor do the caller's arrays."""
        if place.op != "read":
            return f"column {place.number}"
        return f"array {self._x.sum(self._x.terms(place.args[0])[0]).number}"

    def store_if(self, condition: Operand, place: Node, value: Node) -> None:
        ir, address, number = self._ir, self.address(place), self.value(value)
        after = ir.new_block()
        ir.block, skipped = ir.branch(condition)
        ir.store(address, number)
        for ir.block in ir.block, skipped:  # noqa: B020
            ir.jump(after)
        ir.block = after

    def value(self, node: Node) -> Operand:
        if node not in self.done:
            here = self._ir.block
            self._ir.block = here if node.per_row else self._before or here
            if node.op in ("cell", "address", "read"):
                self.done[node] = self._ir.load(node.type, self.address(node), self._alias(node))
            else:
                self.done[node] = self._emit(node, [*map(self.value, node.args)])
            self._ir.block = here
        return self.done[node]

    def _emit(self, node: Node, args: list[Operand]) -> Operand:
        """Rows that fail a guard compute too, so no operation may trap."""
        ir, type = self._ir, node.type
        match node.op:
            case "constant" if type in (F32, F64):
                return ir.emit(type, "bitcast", Imm(f"i{BITS[type]}", node.detail))
            case "constant":
                return Imm(type, node.detail if type == I1 else signed(node))
            case "static":
                _, start, size, _ = self._given
                end = ir.binary("sub", size, word(bits_in_memory(type) // 8))
                offset = ir.select(ir.compare("ule", args[0], end), args[0], word(0))
                return ir.load(type, ir.offset(ir.emit(PTR, "inttoptr", start), offset), "static")
            case "extract":
                bits = ir.binary("lshr", args[0], word(node.detail))
                if type == I1:
                    return ir.compare("ne", ir.from_bits(bits, I8), Imm(I8, 0))
                return ir.from_bits(bits, type)
            case "insert":
                mask = (1 << bits_in_memory(args[1].type)) - 1 << node.detail
                bits = ir.binary("shl", ir.to_bits(args[1]), word(node.detail))
                return ir.binary("or", ir.binary("and", args[0], word(~mask)), bits)
            case "ufunc":
                return self._call_ufunc(*args)
            case "sdiv" | "srem" | "udiv" | "urem" if node.args[1].op != "constant":
                traps = ir.compare("eq", args[1], Imm(type, 0))
                if node.op[0] == "s":
                    least = ir.compare("eq", args[0], Imm(type, 1 << BITS[type] - 1))
                    wraps = ir.binary("and", least, ir.compare("eq", args[1], Imm(type, -1)))
                    traps = ir.binary("or", traps, wraps)
                args[1] = ir.select(traps, Imm(type, 1), args[1])
        return ir.emit(type, node.op, *args, detail=node.detail)

    def _call_ufunc(self, function: Operand, data: Operand, *inputs: Operand) -> Operand:
        ir, count = self._ir, len(inputs) + 1
        frame = ir.emit(PTR, "alloca", detail=WORD * (3 * count + 1))
        slots = [ir.offset(frame, WORD * i) for i in range(3 * count + 1)]
        words = [*inputs, word(0), *slots[:count], word(1), *[word(0)] * count]
        for slot, value in zip(slots, words, strict=True):
            ir.store(slot, value)
        parts = (slots[i] for i in (count, 2 * count, 2 * count + 1))
        ir.effect("call_indirect", ir.emit(PTR, "inttoptr", function), *parts, data)
        return ir.load(I64, slots[count - 1])
