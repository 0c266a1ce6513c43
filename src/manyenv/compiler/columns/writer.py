"""Writes expressions as IR. Rows that fail a guard compute too, so no operation may trap."""

from manyenv.compiler.abi import WORD
from manyenv.compiler.columns.expressions import Node, bits_in_memory, signed
from manyenv.compiler.columns.stages import Stages
from manyenv.compiler.ir.builder import Builder, word
from manyenv.compiler.ir.nodes import BITS, F32, F64, I1, I8, I64, PTR, Block, Imm, Operand
from manyenv.compiler.runtime.tables import COLUMN_SIZE

_IN_MEMORY = frozenset(("cell", "address", "read", "entry", "setting"))


def element(ir: Builder, start: Operand, index: Operand, size: Operand | int) -> Operand:
    by = ir.binary("mul", index, word(size) if isinstance(size, int) else size)
    return ir.emit(PTR, "offset", start, by, detail="inbounds")


class NodeWriter:
    """Emits each node once, where it is first needed, or in `before` if all rows share it."""

    def __init__(
        self,
        ir: Builder,
        lane: Operand,
        static: Operand,
        static_size: Operand,
        before: Block | None = None,
    ) -> None:
        self.ir, self.lane, self._before = ir, lane, before
        self._static = static, static_size
        self.done: dict[Node, Operand] = {}

    def load(self, place: Node) -> Operand:
        """What the row's memory holds there before the step."""
        raise NotImplementedError

    def value(self, node: Node) -> Operand:
        if node not in self.done:
            here = self.ir.block
            self.ir.block = here if node.per_row else self._before or here
            if node.op in _IN_MEMORY:
                self.done[node] = self.load(node)
            else:
                self.done[node] = self._emit(node, [*map(self.value, node.args)])
            self.ir.block = here
        return self.done[node]

    def pass_on(self, stages: Stages, stage: int, waiting: Operand) -> None:
        """Take the values that earlier stages have left in `waiting`, and leave this one's."""
        ir = self.ir
        for index, (node, (made, used)) in enumerate(stages.waiting.items()):
            column = ir.offset(waiting, index * COLUMN_SIZE)
            slot = element(ir, column, self.lane, bits_in_memory(node.type) // 8)
            if made == stage:
                ir.store(slot, self.value(node), f"waiting {index}")
            elif stage in used:
                self.done[node] = ir.load(node.type, slot, f"waiting {index}")

    def _emit(self, node: Node, args: list[Operand]) -> Operand:
        ir, type = self.ir, node.type
        match node.op:
            case "constant" if type in (F32, F64):
                return ir.emit(type, "bitcast", Imm(f"i{BITS[type]}", node.detail))
            case "constant":
                return Imm(type, node.detail if type == I1 else signed(node))
            case "static":
                start, size = self._static
                end = ir.binary("sub", size, word(bits_in_memory(type) // 8))
                offset = ir.select(ir.compare("ule", args[0], end), args[0], word(0))
                return ir.load(type, ir.offset(ir.emit(PTR, "inttoptr", start), offset), "static")
            case "look_up":
                start = ir.offset(ir.emit(PTR, "inttoptr", args[0]), node.detail)
                return ir.load(type, ir.offset(start, ir.emit(I64, "zext", args[1])), "static")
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
        ir, count = self.ir, len(inputs) + 1
        frame = ir.emit(PTR, "alloca", detail=WORD * (3 * count + 1))
        slots = [ir.offset(frame, WORD * i) for i in range(3 * count + 1)]
        words = [*inputs, word(0), *slots[:count], word(1), *[word(0)] * count]
        for slot, value in zip(slots, words, strict=True):
            ir.store(slot, value)
        parts = (slots[i] for i in (count, 2 * count, 2 * count + 1))
        ir.effect("call_indirect", ir.emit(PTR, "inttoptr", function), *parts, data)
        return ir.load(I64, slots[count - 1])
