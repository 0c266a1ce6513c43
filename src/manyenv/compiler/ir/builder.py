"""Appends instructions to a block."""

from typing import Any

from manyenv.compiler.ir.nodes import BITS, F32, F64, I1, I32, I64, PTR, Block, Imm, Instruction
from manyenv.compiler.ir.nodes import Operand as Operand
from manyenv.compiler.ir.nodes import Var as Var

NULL = Imm(PTR, 0)
TRUE, FALSE = Imm(I1, 1), Imm(I1, 0)


def word(value: Any) -> Imm:
    return Imm(I64, value)


class Builder:
    def __init__(self) -> None:
        self.count = 0  # Of names given out, which measures the size of the program.
        self.block = self.new_block()

    def new_var(self, type: str) -> Var:
        self.count += 1
        return Var(type, self.count)

    def new_block(self, *types: str) -> Block:
        self.count += 1
        return Block(self.count, [self.new_var(type) for type in types])

    def emit(self, type: str, op: str, *args: Operand, detail: Any = None) -> Var:
        self.count += 1
        result = Var(type, self.count)
        self.block.instructions.append(Instruction(result, op, args, detail))
        return result

    def effect(self, op: str, *args: Operand, detail: Any = None) -> None:
        self.block.instructions.append(Instruction(None, op, args, detail))

    def binary(self, op: str, a: Operand, b: Operand) -> Var:
        return self.emit(a.type, op, a, b)

    def compare(self, predicate: str, a: Operand, b: Operand) -> Var:
        return self.emit(I1, "fcmp" if a.type in (F32, F64) else "icmp", a, b, detail=predicate)

    def select(self, condition: Operand, a: Operand, b: Operand) -> Var:
        return self.emit(a.type, "select", condition, a, b)

    def offset(self, pointer: Operand, by: Operand | int) -> Operand:
        if isinstance(by, int):
            return self.emit(PTR, "offset", pointer, word(by)) if by else pointer
        return self.emit(PTR, "offset", pointer, by)

    def load(self, type: str, pointer: Operand, alias: str | None = None) -> Var:
        return self.emit(type, "load", pointer, detail=alias)

    def store(self, pointer: Operand, value: Operand, alias: str | None = None) -> None:
        self.effect("store", pointer, value, detail=alias)

    def copy_bytes(self, target: Operand, source: Operand, size: Operand) -> None:
        self.effect("call", target, source, size, FALSE, detail="llvm.memmove.p0.p0.i64")

    def zero_bytes(self, target: Operand, size: Operand) -> None:
        self.effect("call", target, Imm("i8", 0), size, FALSE, detail="llvm.memset.p0.i64")

    def jump(self, target: Block, *args: Operand) -> None:
        self.effect("jump", *args, detail=target)

    def branch(self, condition: Operand) -> tuple[Block, Block]:
        arms = self.new_block(), self.new_block()
        self.effect("branch", condition, detail=arms)
        return arms

    def to_bits(self, value: Operand) -> Operand:
        """Any number as a word, with its bits at the low end."""
        if value.type in (F32, F64):
            value = self.emit(I32 if value.type == F32 else I64, "bitcast", value)
        return value if value.type == I64 else self.emit(I64, "zext", value)

    def from_bits(self, bits: Operand, type: str) -> Operand:
        if BITS[type] < 64:
            bits = self.emit(f"i{BITS[type]}", "trunc", bits)
        return bits if bits.type == type else self.emit(type, "bitcast", bits)
