"""A copy of a row's function that goes straight on past most checks, and says if any failed.

Branches cost vector code dearly: each way out must merge every value. The copy's results count only
if it returns 0. Otherwise the row runs again in the function itself, which finds the exact fault.
"""

from typing import NamedTuple

from manyenv.compiler import abi
from manyenv.compiler.ir.builder import FALSE, TRUE, Builder, word
from manyenv.compiler.ir.nodes import (
    F64,
    I1,
    I64,
    PTR,
    Block,
    Function,
    Imm,
    Instruction,
    Operand,
    Var,
)

_PURE = ("llvm.", "manyenv_sin", "manyenv_cos")
# Each copy adds to the time to compile.
_MOST_INSTRUCTIONS = 6000


class Faults(NamedTuple):
    """The function that reports a fault, and the faults that code may go on from, by number."""

    reporter: str
    of_arithmetic: set[int]  # It then computes with a wrong number.
    of_bounds: set[int]  # It must then use an index of 0.


def can_speculate(row: Function, functions: dict[str, Function], reporter: str) -> bool:
    """Whether it ends soon and changes nothing but its entries, whatever numbers it is given."""
    if sum(len(block.instructions) for block in row.blocks()) > _MOST_INSTRUCTIONS:
        return False
    callees = [functions[each.detail] for each in calls(row) if each.detail in functions]
    return all(_has_fixed_loops(function) for function in (row, *callees)) and all(
        each.op == "call"
        and (each.detail.startswith(_PURE) or each.detail == reporter or each.detail in own)
        for function, own in ((row, functions), *((callee, {}) for callee in callees))
        for each in calls(function)
    )


def is_plain_arithmetic(function: Function) -> bool:
    """Whether it surely ends up with no loop and nothing on the stack, and so suits vectors."""
    order = {block: i for i, block in enumerate(function.blocks())}
    has_loop = any(order[to] <= i for block, i in order.items() for to in block.successors())
    return not has_loop and all(_is_plain(each) for block in order for each in block.instructions)


def _is_plain(each: Instruction) -> bool:
    if each.op == "call":
        return each.detail.startswith(_PURE) and not each.detail.startswith("llvm.memmove")
    if each.op == "offset":
        return isinstance(each.args[1], Imm)
    if each.op in ("jump", "select"):
        return all(arg.type != PTR for arg in each.args)
    return each.op != "switch"


def calls(function: Function) -> list[Instruction]:
    code = (each for block in function.blocks() for each in block.instructions)
    return [each for each in code if each.op in ("call", "call_indirect")]


def _definitions(function: Function) -> dict[Operand, Instruction]:
    code = (each for block in function.blocks() for each in block.instructions)
    return {each.result: each for each in code if each.result is not None}


def _has_fixed_loops(function: Function) -> bool:
    """Whether each loop counts from one constant to another."""
    blocks = function.blocks()
    order = {block: i for i, block in enumerate(blocks)}
    made_by = _definitions(function)
    jumps = [(b, b.instructions[-1]) for b in blocks if b.instructions[-1].op == "jump"]

    def counts(head: Block) -> bool:
        last = head.instructions[-1]
        test = made_by.get(last.args[0]) if last.op == "branch" else None
        if test is None or test.op != "icmp" or test.detail not in ("sge", "sle"):
            return False
        index, stop = test.args
        if index not in head.parameters or not isinstance(stop, Imm):
            return False
        given = (j.args[head.parameters.index(index)] for _, j in jumps if j.detail is head)
        return all(isinstance(n, Imm) or is_step(made_by.get(n), index) for n in given)

    def is_step(each: Instruction | None, index: Operand) -> bool:
        is_sum = each is not None and each.op == "add"
        return is_sum and each.args[0] is index and isinstance(each.args[1], Imm)  # type: ignore[union-attr]

    return all(counts(jump.detail) for block, jump in jumps if order[jump.detail] <= order[block])


def speculative_copy(row: Function, faults: Faults) -> Function:
    """It needs a context of its own, in which it keeps whether a check has failed."""
    return _Copier(row, faults).function()


class _Copier:
    def __init__(self, row: Function, faults: Faults) -> None:
        self._row, self._faults, self._ir = row, faults, Builder()
        self._blocks: dict[Block, Block] = {}
        self._values: dict[Operand, Operand] = {}
        self._made_by = _definitions(row)

    def function(self) -> Function:
        ir, blocks = self._ir, self._row.blocks()
        for block in blocks:
            self._blocks[block] = copy = ir.new_block(*(var.type for var in block.parameters))
            self._values.update(zip(block.parameters, copy.parameters, strict=True))
        ir.block = entry = self._blocks[self._row.entry]
        self._failed = ir.offset(entry.parameters[0], abi.FAULT_ARGUMENTS * abi.WORD)
        ir.store(self._failed, FALSE)
        for block in blocks:
            ir.block = self._blocks[block]
            last = block.instructions[-1]
            if last.op == "return" and last.args[0].value:  # type: ignore[union-attr]
                ir.effect("return", word(1))
                continue
            for each in block.instructions[:-1]:
                self._copy(each)
            self._finish(block, last)
        return Function(f"{self._row.name}_speculative", I64, entry, inline=True, in_vectors=True)

    def _copy(self, each: Instruction) -> None:
        ir, detail = self._ir, each.detail
        args = [self._values.get(arg, arg) for arg in each.args]
        if each.op == "call" and detail in ("manyenv_sin", "manyenv_cos"):
            size = ir.emit(F64, "call", args[0], detail="llvm.fabs.f64")
            self._note(ir.compare("ogt", size, Imm(F64, abi.LARGEST_NEAR_ANGLE)))
            detail += "_near"
        if each.result is None:
            ir.effect(each.op, *args, detail=detail)
        else:
            self._values[each.result] = ir.emit(each.result.type, each.op, *args, detail=detail)

    def _finish(self, block: Block, last: Instruction) -> None:
        ir, blocks = self._ir, self._blocks
        args = [self._values.get(arg, arg) for arg in last.args]
        if last.op == "return":
            ir.effect("return", ir.emit(I64, "zext", ir.load(I1, self._failed)))
        elif last.op == "branch":
            if (arm := self._arm_to_skip(block, last)) is None:
                ir.effect("branch", *args, detail=tuple(blocks[each] for each in last.detail))
            else:
                failure = self._values[self._weakened(last.args[0])]
                self._note(failure if arm == 0 else ir.binary("xor", args[0], TRUE))
                ir.jump(blocks[last.detail[1 - arm]])
        elif last.op == "switch":
            cases = [(value, blocks[target]) for value, target in last.detail[1]]
            ir.effect("switch", *args, detail=(blocks[last.detail[0]], cases))
        else:
            ir.effect(last.op, *args, detail=blocks.get(last.detail))

    def _arm_to_skip(self, block: Block, branch: Instruction) -> int | None:
        for arm, target in enumerate(branch.detail):
            fault = self._fault_of(target)
            if fault in self._faults.of_arithmetic and self._is_numerical(branch.args[0]):
                return arm
            if fault in self._faults.of_bounds and arm == 1 and self._clamp(block, branch.args[0]):
                return arm
        return None

    def _weakened(self, condition: Operand) -> Operand:
        """A cheaper test that holds whenever this one does."""
        each = self._made_by[condition]
        return each.args[0] if each.op == "and" else condition

    def _is_numerical(self, condition: Operand) -> bool:
        """A test of anything else may tell what a union holds, which the other arm relies on."""
        each = self._made_by.get(condition)
        if each is not None and each.op in ("and", "or"):
            return all(map(self._is_numerical, each.args))
        return each is not None and each.op in ("fcmp", "overflows")

    def _fault_of(self, block: Block) -> int | None:
        report = block.instructions[-2] if len(block.instructions) > 1 else None
        if report is None or report.op != "call" or report.detail != self._faults.reporter:
            return None
        return report.args[1].value if isinstance(report.args[1], Imm) else None

    def _clamp(self, block: Block, inside: Operand) -> bool:
        made_here = {each.result: each for each in block.instructions}
        test = made_here.get(inside) if isinstance(inside, Var) else None
        if test is None or test.op != "icmp" or test.detail != "ult":
            return False
        index, size = test.args
        if index not in made_here or not isinstance(size, Imm) or size.value < 1:
            return False
        self._values[index] = self._ir.select(self._values[inside], self._values[index], word(0))
        return True

    def _note(self, failure: Operand) -> None:
        ir = self._ir
        ir.store(self._failed, ir.binary("or", ir.load(I1, self._failed), failure))
