"""Writes our IR as LLVM's. Text is many times faster to make than llvmlite's objects."""

import struct

from manyenv.compiler.ir.nodes import (
    BITS,
    CASTS,
    F32,
    F64,
    I1,
    I64,
    PTR,
    Block,
    Function,
    Imm,
    Instruction,
    Module,
    Operand,
    Var,
)
from manyenv.compiler.targets.cpu import trigonometry

_FLOAT_SUFFIX = {F32: "f32", F64: "f64"}
_LANES, _VECTORS_AT_ONCE = 8, 2  # The rows in one turn of a loop, and in how many vectors.
_WIDTH, _COUNT = (
    f'!{{!"llvm.loop.{name}", i32 %d}}' for name in ("vectorize.width", "interleave.count")
)
_HINTS = {
    "never": f"{_COUNT % 1}, {_WIDTH % 1}",
    "allow": _COUNT % _VECTORS_AT_ONCE,
    "wide": f"{_COUNT % 1}, {_WIDTH % _LANES}",
}
_FIRST_LOOP_NODE = 1_000_000  # Past the nodes of any program's aliases.
_INT_RANGE = -(2**63), 2**63 - 1


def to_llvm(module: Module) -> str:
    return _Writer(module).text()


class _Writer:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._defined = {function.name for function in module}
        self._declarations: dict[str, str] = {}
        self._aliases: dict[str, int] = {}
        self._lines: list[str] = []
        self._allocas: list[str] = []
        self._loops: list[str] = []
        self._in_vectors = False

    def text(self) -> str:
        for function in self._module:
            self._function(function)
        metadata = ['!0 = !{!"manyenv"}', *self._loops]
        if any([self._declarations.pop(name, None) for name in trigonometry.FUNCTIONS]):  # noqa: C419
            metadata += trigonometry.declarations()
        for number in self._aliases.values():
            metadata.append(f'!{number + 1} = !{{!"class{number}", !0, i64 0}}')
            metadata.append(f"!{number} = !{{!{number + 1}, !{number + 1}, i64 0}}")
        # LLVM must not replace a call of libm with its own arithmetic, which may round otherwise.
        attributes = ["attributes #0 = { nounwind }", "attributes #1 = { nounwind nobuiltin }"]
        return "\n".join([*self._lines, *self._declarations.values(), *attributes, *metadata, ""])

    def _function(self, function: Function) -> None:
        blocks = function.blocks()
        incoming: dict[Block, list[tuple[Block, tuple[Operand, ...]]]] = {}
        for block in blocks:
            if (last := block.instructions[-1]).op == "jump":
                incoming.setdefault(last.detail, []).append((block, last.args))
        linkage = "" if function.exported else "internal "
        parameters = ", ".join(
            f"ptr noalias {_name(var)}" if var in function.distinct else _typed(var)
            for var in function.entry.parameters
        )
        result = function.result or "void"
        lines, traits = self._lines, "cold noinline #0" if function.cold else "#0"
        if function.inline is not None:
            traits = f"{'alwaysinline' if function.inline else 'noinline'} {traits}"
        self._in_vectors = function.in_vectors
        lines += [f"define {linkage}{result} @{function.name}({parameters}) {traits} {{", "start:"]
        start, self._allocas = len(lines), []
        for block in blocks:
            lines.append(f"b{block.number}:")
            for i, var in enumerate(block.parameters if block is not function.entry else ()):
                arms = (f"[{_name(args[i])}, %b{b.number}]" for b, args in incoming[block])
                lines.append(f"%v{var.number} = phi {var.type} {', '.join(arms)}")
            for instruction in block.instructions:
                if text := self._instruction(instruction):
                    target = instruction.result
                    lines.append(f"%v{target.number} = {text}" if target else text)
            if function.vectors and block.successors() == [blocks[1]] and block is not blocks[0]:
                lines[-1] += self._loop_hints(function)
        lines[start:start] = [*self._allocas, f"br label %b{function.entry.number}"]
        lines.append("}")

    def _loop_hints(self, function: Function) -> str:
        """Ask for several vectors of rows in each turn.

        A step is mostly one long chain of dependent operations, and too long for the processor to
        overlap with the next by itself. LLVM's own estimate sees only the registers that this
        takes. Nor does it count wrongly guessed branches, so it would not use vectors at all around
        a random draw or a look-up in a table, unless we insist. One wide vector in place of several
        suits code with many flags, which then share a register.
        """
        node = f"!{_FIRST_LOOP_NODE + len(self._loops)}"
        listed = _HINTS[str(function.vectors)]
        self._loops.append(f"{node} = distinct !{{{node}, {listed}}}")
        return f", !llvm.loop {node}"

    def _overflows(self, operation: str, a: Operand, b: Operand) -> str:
        """LLVM's own test gives a pair, for which there are no vectors."""
        if not isinstance(a, Var) and operation != "ssub":
            a, b = b, a
        x, y, line = _name(a), _name(b), self._line
        if not isinstance(b, Var):
            low, high = _safe_range(operation, b.value)
            return f"or i1 {line(f'icmp slt i64 {x}, {low}')}, {line(f'icmp sgt i64 {x}, {high}')}"
        result = line(f"{operation[1:]} i64 {x}, {y}")
        if operation == "smul":
            # A product that has wrapped is off by 2**64 or more.
            x, y, result = (line(f"sitofp i64 {n} to double") for n in (x, y, result))
            error = line(f"fsub double {line(f'fmul double {x}, {y}')}, {result}")
            return f"fcmp ogt double {line(f'fmul double {error}, {error}')}, 1.0e30"
        other = line(f"xor i64 {y}, {result if operation == 'sadd' else x}")
        signs = line(f"and i64 {line(f'xor i64 {x}, {result}')}, {other}")
        return f"icmp slt i64 {signs}, 0"

    def _to_float(self, whole: Operand) -> str:
        """Few processors convert a vector of int64. Each half goes into a float's low bits."""
        x, line = _name(whole), self._line
        high = line(f"xor i64 {line(f'lshr i64 {x}, 32')}, {0x4530000080000000}")
        low = line(f"or i64 {line(f'and i64 {x}, {2**32 - 1}')}, {0x4330000000000000}")
        high, low = (line(f"bitcast i64 {half} to double") for half in (high, low))
        bias = _name(Imm(F64, 2.0**84 + 2.0**63 + 2.0**52))
        # The difference is exact, so the sum rounds once, as a conversion does.
        return f"fadd double {line(f'fsub double {high}, {bias}')}, {low}"

    def _line(self, text: str) -> str:
        self._lines.append(f"%t{len(self._lines)} = {text}")
        return f"%t{len(self._lines) - 1}"

    def _instruction(self, instruction: Instruction) -> str:
        op, args, detail = instruction.op, instruction.args, instruction.detail
        result = instruction.result
        type = result.type if result else "void"
        match op:
            case "offset":
                return f"getelementptr {detail or ''} i8, ptr {_name(args[0])}, {_typed(args[1])}"
            case "jump":
                return f"br label %b{detail.number}"
            case "branch":
                arms = f"label %b{detail[0].number}, label %b{detail[1].number}"
                return f"br {_typed(args[0])}, {arms}"
            case "load":
                if result and type == I1:
                    byte = f"%v{result.number}.byte"
                    self._lines.append(f"{byte} = load i8, {self._access(instruction)}")
                    return f"icmp ne i8 {byte}, 0"
                return f"load {type}, {self._access(instruction)}"
            case "store":
                value = _typed(args[1])
                if args[1].type == I1:
                    byte = f"%byte{len(self._lines)}"
                    self._lines.append(f"{byte} = zext {value} to i8")
                    value = f"i8 {byte}"
                return f"store {value}, {self._access(instruction)}"
            case "atomic" if detail == "load":
                return f"load atomic i64, {_typed(args[0])} acquire, align 8"
            case "atomic" if detail == "store":
                return f"store atomic {_typed(args[1])}, {_typed(args[0])} release, align 8"
            case "atomic":
                return f"atomicrmw {detail} {_typed(args[0])}, {_typed(args[1])} seq_cst, align 8"
            case "icmp" | "fcmp":
                return f"{op} {detail} {_typed(args[0])}, {_name(args[1])}"
            case "select" | "fneg":
                return f"{op} {', '.join(map(_typed, args))}"
            case "overflows" if self._in_vectors:
                return self._overflows(detail, *args)
            case "overflows":
                pair, flagged = f"%pair{len(self._lines)}", f"{{{args[0].type}, i1}}"
                call = self._call(flagged, f"llvm.{detail}.with.overflow.{args[0].type}", args)
                self._lines.append(f"{pair} = {call}")
                return f"extractvalue {flagged} {pair}, 1"
            case "call":
                return self._call(type, detail, args)
            case "call_indirect":
                return f"call {type} {_name(args[0])}({', '.join(map(_typed, args[1:]))})"
            case "function_address":
                return f"ptrtoint ptr @{detail} to i64"
            case "alloca":
                assert result is not None
                self._allocas.append(f"%v{result.number} = alloca [{detail} x i8], align 16")
                return ""
            case "switch":
                cases = " ".join(f"{args[0].type} {n}, label %b{b.number}" for n, b in detail[1])
                return f"switch {_typed(args[0])}, label %b{detail[0].number} [{cases}]"
            case "return":
                return f"ret {_typed(args[0])}" if args else "ret void"
            case "mark":
                return ""
            case "unreachable":
                return op
            case "sitofp" if self._in_vectors and (args[0].type, type) == (I64, F64):
                return self._to_float(args[0])
            case "fptosi" | "fptoui":
                # The plain instruction is undefined for a number that does not fit.
                return self._call(type, f"llvm.{op}.sat.{type}.{_FLOAT_SUFFIX[args[0].type]}", args)
        if op in CASTS:
            return f"{op} {_typed(args[0])} to {type}"
        return f"{op} {_typed(args[0])}, {_name(args[1])}"

    def _access(self, instruction: Instruction) -> str:
        text = f"ptr {_name(instruction.args[0])}, align 1"
        if instruction.detail is None:
            return text
        if instruction.detail == "constant":
            return f"{text}, !invariant.load !{{}}"
        number = self._aliases.setdefault(instruction.detail, 2 * len(self._aliases) + 1)
        return f"{text}, !tbaa !{number}"

    def _call(self, type: str, symbol: str, args: tuple[Operand, ...]) -> str:
        if symbol not in self._defined:
            parameters = ", ".join(arg.type for arg in args)
            attributes = "" if symbol.startswith("llvm.") else " #1"
            self._declarations[symbol] = f"declare {type} @{symbol}({parameters}){attributes}"
        return f"call {type} @{symbol}({', '.join(map(_typed, args))})"


def _safe_range(operation: str, constant: int) -> tuple[int, int]:
    """The least and the greatest int that do not overflow with this constant."""
    low, high = _INT_RANGE
    if operation != "smul":
        shift = constant if operation == "ssub" else -constant
        low, high = low + shift, high + shift
    elif constant:
        low, high = (low, high) if constant > 0 else (high, low)
        low, high = -(-low // constant), high // constant
    return max(low, _INT_RANGE[0]), min(high, _INT_RANGE[1])


def _name(operand: Operand) -> str:
    if isinstance(operand, Var):
        return f"%v{operand.number}"
    if operand.type in (F32, F64):
        return "0x" + struct.pack(">d", operand.value).hex()
    if operand.type == PTR:
        return "null"
    half = 1 << BITS[operand.type] - 1
    return str(operand.value if half == 1 else (operand.value + half) % (2 * half) - half)


def _typed(operand: Operand) -> str:
    return f"{operand.type} {_name(operand)}"
