"""Functions are blocks of instructions. A block's parameters take the place of phi nodes."""

from dataclasses import dataclass, field
from typing import Any

I1, I8, I16, I32, I64, I128 = "i1", "i8", "i16", "i32", "i64", "i128"
I192, I384 = "i192", "i384"
F32, F64, PTR = "float", "double", "ptr"
BITS = {I1: 1, I8: 8, I16: 16, I32: 32, I64: 64, I128: 128, I192: 192, I384: 384}
BITS |= {F32: 32, F64: 64, PTR: 64}

INTEGER_OPS = frozenset(
    ("add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "shl", "lshr", "ashr", "and", "or", "xor")
)
FLOAT_OPS = frozenset(("fadd", "fsub", "fmul", "fdiv"))
CASTS = frozenset(
    "zext sext trunc sitofp uitofp fptosi fptoui fpext fptrunc bitcast ptrtoint inttoptr".split()  # noqa: SIM905
)


@dataclass(slots=True, eq=False)
class Var:
    type: str
    number: int


@dataclass(slots=True, eq=False)
class Imm:
    """A constant. One that depends on the heap's layout gets its value once that is known."""

    type: str
    value: Any


Operand = Var | Imm


@dataclass(slots=True, eq=False)
class Instruction:
    """Beside the arithmetic and the casts above, `op` is one of these:

    | op | args | detail |
    | icmp, fcmp | a, b | LLVM's predicate |
    | overflows | a, b | "sadd", "ssub" or "smul" |
    | fneg, select | as in LLVM | |
    | offset | pointer, bytes | "inbounds" if it stays within one array |
    | load, store | pointer (and the value) | None, or a name: unlike names never overlap |
    | load | pointer | "constant" if nothing writes there meanwhile |
    | atomic | pointer, word | "load" (which ignores the word), "store", "add" or "xchg" |
    | alloca | | its size in bytes |
    | call | the arguments | the symbol |
    | call_indirect | pointer, then the arguments | |
    | function_address | | the symbol |
    | mark | | a name for this part of the function. It makes no code |

    The last instruction of a block, and no other, is one of these:

    | jump | the target's parameters | the block |
    | branch | condition | (block if true, block if false) |
    | switch | integer | (default block, [(value, block), ...]) |
    | return | nothing or a value | |
    | unreachable | | |
    """

    result: Var | None
    op: str
    args: tuple[Operand, ...]
    detail: Any = None


@dataclass(slots=True, eq=False)
class Block:
    number: int
    parameters: list[Var] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)

    def successors(self) -> list["Block"]:
        last = self.instructions[-1]
        if last.op == "jump":
            return [last.detail]
        if last.op == "branch":
            return list(last.detail)
        if last.op == "switch":
            return [last.detail[0], *(block for _, block in last.detail[1])]
        return []


@dataclass(slots=True, eq=False)
class Function:
    name: str
    result: str | None
    entry: Block  # Its parameters are the function's.
    exported: bool = False
    cold: bool = False  # It is seldom called, and never inlined.
    inline: bool | None = None  # Always, or never.
    distinct: list[Var] = field(default_factory=list)  # Pointers to what no other one reaches.
    # For its one loop: "allow" vector instructions, "never" use them, or insist on "wide" ones.
    vectors: str | None = None
    in_vectors: bool = False  # Its arithmetic takes the forms that have vector instructions.

    def blocks(self) -> list[Block]:
        """Those that can be reached, each after the blocks that dominate it."""
        order: list[Block] = []
        seen = {self.entry}
        stack = [(self.entry, self.entry.successors())]
        while stack:
            block, successors = stack[-1]
            if not successors:
                order.append(block)
                stack.pop()
            elif (following := successors.pop()) not in seen:
                seen.add(following)
                stack.append((following, following.successors()))
        return order[::-1]


Module = list[Function]
