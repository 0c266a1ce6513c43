"""Checks that IR is well formed. A failure is a fault in the compiler, never in the program."""

from collections.abc import Sequence

from manyenv.compiler.ir.nodes import (
    BITS,
    CASTS,
    F32,
    F64,
    FLOAT_OPS,
    I1,
    I64,
    INTEGER_OPS,
    PTR,
    Block,
    Function,
    Imm,
    Instruction,
    Module,
    Var,
)
from manyenv.compiler.ir.printer import format_instruction

_TERMINATORS = frozenset(("jump", "branch", "switch", "return", "unreachable"))
_FLOATS = frozenset((F32, F64))
_INTEGERS = frozenset(BITS) - {F32, F64, PTR}
_NUMBERS = _INTEGERS | _FLOATS
# The types that each cast takes and gives, and the sign of the change in width if it has one.
_CASTS = {
    "zext": (_INTEGERS, _INTEGERS, 1),
    "sext": (_INTEGERS, _INTEGERS, 1),
    "trunc": (_INTEGERS, _INTEGERS, -1),
    "fpext": (_FLOATS, _FLOATS, 1),
    "fptrunc": (_FLOATS, _FLOATS, -1),
    "bitcast": (_NUMBERS, _NUMBERS, 0),
    "ptrtoint": (frozenset([PTR]), _INTEGERS, None),
    "inttoptr": (_INTEGERS, frozenset([PTR]), None),
    **dict.fromkeys(("sitofp", "uitofp"), (_INTEGERS, _FLOATS, None)),
    **dict.fromkeys(("fptosi", "fptoui"), (_FLOATS, _INTEGERS, None)),
}
Signature = tuple[str | None, list[str]]


class InvalidIR(Exception):
    pass


def verify(module: Module) -> None:
    signatures = {f.name: (f.result, _types(f.entry.parameters)) for f in module}
    if len(signatures) < len(module):
        raise InvalidIR("two functions have one name")
    for function in module:
        _verify_function(function, signatures)


def _verify_function(function: Function, signatures: dict[str, Signature]) -> None:
    _check_terminators(function)
    blocks = function.blocks()
    children: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block, dominator in _dominators(blocks).items():
        if block is not function.entry:
            children[dominator].append(block)
    defined: set[Var] = set()
    in_scope: set[Var] = set()
    stack: list[Block | list[Var]] = [function.entry]
    while stack:
        if isinstance(current := stack.pop(), list):
            in_scope.difference_update(current)
            continue
        own = list(current.parameters)
        in_scope.update(own)
        for instruction in current.instructions:
            problem = _operand_problem(instruction, in_scope)
            if problem is None and not _is_well_typed(instruction, function, signatures):
                problem = f"it does not fit the types {_types(instruction.args)}"
            if problem is not None:
                place = f"{function.name}, b{current.number}"
                raise InvalidIR(f"{place}: `{format_instruction(instruction)}`: {problem}")
            if instruction.result is not None:
                own.append(instruction.result)
                in_scope.add(instruction.result)
        if len(set(own)) < len(own) or not defined.isdisjoint(own):
            raise InvalidIR(f"{function.name}, b{current.number}: a variable is defined twice")
        defined.update(own)
        stack += [own, *children[current]]


def _check_terminators(function: Function) -> None:
    seen, stack = {function.entry}, [function.entry]
    while stack:
        block = stack.pop()
        ends = [i for i, each in enumerate(block.instructions) if each.op in _TERMINATORS]
        if ends != [len(block.instructions) - 1]:
            raise InvalidIR(f"{function.name}, b{block.number}: it must have one terminator, last")
        for following in block.successors():
            if following is function.entry:
                raise InvalidIR(f"{function.name}, b{block.number}: it leads back to the entry")
            if following not in seen:
                seen.add(following)
                stack.append(following)


def _dominators(blocks: list[Block]) -> dict[Block, Block]:
    """Each block's immediate dominator, by the iteration of Cooper, Harvey and Kennedy."""
    order = {block: i for i, block in enumerate(blocks)}
    predecessors: list[list[int]] = [[] for _ in blocks]
    for i, block in enumerate(blocks):
        for following in block.successors():
            predecessors[order[following]].append(i)
    dominator, changed = {0: 0}, True
    while changed:
        changed = False
        for i in range(1, len(blocks)):
            found, *others = (p for p in predecessors[i] if p in dominator)
            for other in others:
                while found != other:
                    found, other = dominator[max(found, other)], min(found, other)
            changed |= dominator.get(i) != found
            dominator[i] = found
    return {blocks[i]: blocks[found] for i, found in dominator.items()}


def _operand_problem(instruction: Instruction, in_scope: set[Var]) -> str | None:
    for arg in instruction.args:
        if type(arg) is Var:
            if arg not in in_scope:
                return f"the definition of v{arg.number} does not dominate it"
        elif not isinstance(arg, Imm) or not _is_immediate(arg):
            return f"{arg} is not an operand"
    return None


def _is_immediate(imm: Imm) -> bool:
    if imm.type in _FLOATS:
        return isinstance(imm.value, int | float) or hasattr(imm.value, "dtype")
    return imm.value == 0 if imm.type == PTR else imm.type in BITS and isinstance(imm.value, int)


def _is_well_typed(
    instruction: Instruction, function: Function, signatures: dict[str, Signature]
) -> bool:
    op, detail, args = instruction.op, instruction.detail, _types(instruction.args)
    result = instruction.result.type if instruction.result else None
    if op in INTEGER_OPS or op in FLOAT_OPS:
        return args == [result, result] and result in (_FLOATS if op in FLOAT_OPS else _INTEGERS)
    if op in CASTS:
        sources, targets, sign = _CASTS[op]
        if len(args) != 1 or args[0] not in sources or result not in targets:
            return False
        change = BITS[result] - BITS[args[0]]
        return sign is None or sign == (change > 0) - (change < 0)
    match op, args:
        case "icmp" | "fcmp" | "overflows", [first, second]:
            return first == second and result == I1 and (first in _FLOATS) == (op == "fcmp")
        case "fneg", [only]:
            return only == result and only in _FLOATS
        case "select", _:
            return args == [I1, result, result]
        case "offset", _:
            return args == [PTR, I64] and result == PTR
        case "load", _:
            return args == [PTR] and result in BITS
        case "store", [pointer, _]:
            return pointer == PTR and result is None
        case "atomic", _:
            return args == [PTR, I64] and result == (None if detail == "store" else I64)
        case "alloca", []:
            return result == PTR
        case "call", _:
            # The first call of a function from outside declares it.
            return signatures.setdefault(detail, (result, args)) == (result, args)
        case "call_indirect", [pointer, *_]:
            return pointer == PTR
        case "function_address", []:
            return result == I64 and detail in signatures
        case "jump", _:
            return args == _types(detail.parameters)
        case "branch", _:
            return args == [I1] and not any(block.parameters for block in detail)
        case "switch", [only]:
            cases = dict(detail[1])
            bare = not any(block.parameters for block in (detail[0], *cases.values()))
            return only in _INTEGERS and len(cases) == len(detail[1]) and bare
        case "return", _:
            return args == ([function.result] if function.result else [])
    return op in ("unreachable", "mark")


def _types(operands: Sequence[Var | Imm]) -> list[str]:
    return [operand.type for operand in operands]
