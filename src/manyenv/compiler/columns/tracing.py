"""Runs an entry's IR on expressions, taking both arms of each branch and selecting between them.

Calls are inlined and loops unrolled. An arm that cannot be followed becomes a guard.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from manyenv.compiler import abi
from manyenv.compiler.columns.calls import pure_call, ufunc_call
from manyenv.compiler.columns.expressions import Expressions, Node, Untraceable
from manyenv.compiler.columns.flow import post_dominators
from manyenv.compiler.columns.memory import STATIC, Local, Memory
from manyenv.compiler.ir.nodes import I64, PTR, Block, Function, Instruction, Module, Operand, Var

_MOST_INSTRUCTIONS = 20_000
# How often a loop of unknown length is unrolled, and a function inlined in itself.
_MOST_REPEATS = 3
_LARGEST_LOCAL = 1024
_RESULT = Var(I64, 0)

Arm = Callable[[], object]


class TooLong(Exception):
    pass


class Trace(NamedTuple):
    """If all the guards hold, the entry returns 0 and has written this memory."""

    guards: list[Node]
    memory: Memory
    length: int  # The instructions on the longest single way through it.


class Tracer:
    """Follows the paths that pass exactly these marks.

    Attributes:
        obstacle: What the last arm does that was left out for no fault or mark, if there is one.
    """

    def __init__(
        self, x: Expressions, module: Module, memory: Memory, marks: frozenset[str]
    ) -> None:
        self._x, self._memory, self._marks = x, memory, marks
        self._functions = {function.name: function for function in module}
        cold = {function.name for function in module if function.cold}
        self._post_dominators = functools.cache(functools.partial(post_dominators, cold=cold))
        self._left = _MOST_INSTRUCTIONS
        self._length = 0
        self._active: list[Block | Function] = []
        self._joins: dict[Block, Block | None] = {}
        self._values: dict[Var, Node] = {}
        self._guards: list[Node] = []
        self.obstacle = ""

    def trace(self, entry: Function, arguments: list[Node]) -> Trace:
        """The arguments follow the context and the row's number."""
        x, memory, context = self._x, self._memory, Local(abi.CONTEXT_WORDS * abi.WORD)
        memory.words[context, abi.ROW * abi.WORD] = memory.base(())
        memory.words[context, abi.STATIC * abi.WORD] = memory.base(STATIC)
        memory.words |= {(mark, 0): x.false for mark in sorted(self._marks)}
        self._inline(entry, [memory.base(context), x.number, *arguments])
        for mark in sorted(self._marks):
            self._guard(memory.words.pop((mark, 0)))
        return Trace(self._guards, memory, self._length)

    def _inline(self, function: Function, args: list[Node]) -> Node:
        if self._active.count(function) >= _MOST_REPEATS:
            raise Untraceable("recurses")
        outer, depth = (self._values, self._joins), len(self._active)
        self._values = dict(zip(function.entry.parameters, args, strict=True))
        self._joins = self._post_dominators(function)
        self._active.append(function)
        try:
            self._walk(function.entry, None)
            return self._values.get(_RESULT, self._x.zero)
        finally:
            self._values, self._joins = outer
            del self._active[depth:]

    def _walk(self, block: Block | None, stop: Block | None) -> None:
        while block is not stop:
            if block is None or block not in self._joins:
                raise Untraceable
            self._left -= len(block.instructions)
            self._length += len(block.instructions)
            if self._left < 0:
                raise TooLong
            *body, last = block.instructions
            for instruction in body:
                value = self._execute(instruction, [*map(self._value, instruction.args)])
                if instruction.result and value:
                    self._values[instruction.result] = value
            block = self._leave(block, last, [*map(self._value, last.args)])

    def _leave(self, block: Block, last: Instruction, args: list[Node]) -> Block | None:
        x = self._x
        if last.op == "return":
            self._values[_RESULT] = args[0] if args else x.zero
            return None
        if last.op == "jump":
            self._values.update(zip(last.detail.parameters, args, strict=True))
            return last.detail
        if last.op == "branch":
            return self._choose(block, [(args[0], last.detail[0])], last.detail[1])
        default, cases = last.detail
        tests = [(x.compare("eq", args[0], x.constant(n, args[0].type)), to) for n, to in cases]
        return self._choose(block, tests, default)

    def _choose(
        self, block: Block, cases: list[tuple[Node, Block]], default: Block
    ) -> Block | None:
        """Go to the first case that holds. Returns the block to go on from."""
        x, join = self._x, self._joins[block]
        if not cases:
            return default
        (condition, target), *rest = cases
        condition = self._decided(condition)
        if condition is x.true:
            return target
        if condition is x.false or target not in self._joins:
            self._guard(x.negated(condition))
            return self._choose(block, rest, default)
        if not rest and default not in self._joins:
            self._guard(condition)
            return target
        if self._active.count(target) >= _MOST_REPEATS:
            raise Untraceable("has a loop whose length varies")
        self._active.append(target)
        try:
            self._fork(
                condition,
                lambda: self._walk(target, join),
                lambda: self._walk(self._choose(block, rest, default), join),
            )
        finally:
            self._active.pop()
        return join

    def _decided(self, condition: Node) -> Node:
        x = self._x
        if (opposite := self._memory.known.get(x.negated(condition))) is not None:
            return x.negated(opposite)
        return self._memory.known.get(condition, condition)

    def _guard(self, condition: Node) -> None:
        if (condition := self._decided(condition)) is self._x.false:
            raise Untraceable
        if condition is not self._x.true:
            self._guards.append(condition)
            self._memory.known.update(self._x.implied(condition))

    def _fork(self, condition: Node, if_true: Arm, if_false: Arm) -> None:
        x, memory = self._x, self._memory
        values, words, known, guards = self._values, memory.words, memory.known, self._guards
        under_switch, ends = memory.under_switch, []
        memory.under_switch |= not (condition.per_row or condition.is_data)
        length = longest = self._length
        for holds, arm in (condition, if_true), (x.negated(condition), if_false):
            self._values, memory.words, self._guards = dict(values), dict(words), []
            memory.known = known | dict(x.implied(holds))
            self._length = length
            try:
                arm()
                longest = max(longest, self._length)
                ends.append((holds, self._values, memory.words, self._guards))
            except Untraceable as failure:
                self.obstacle = str(failure) or self.obstacle
                # The other arm is then all that is left of the path.
                memory.under_switch = under_switch
        memory.under_switch, memory.known, self._guards = under_switch, known, guards
        self._length = longest
        if not ends:
            raise Untraceable
        holds, self._values, memory.words, own = ends.pop()
        if not ends:
            for guard in holds, *own:
                self._guard(guard)
            return
        _, values, words, other = ends.pop()
        memory.merge(condition, words)
        for var, value in values.items():
            self._values[var] = x.select(condition, value, self._values.get(var, value))
        guards += (x.select(condition, guard, x.true) for guard in other)
        guards += (x.select(condition, x.true, guard) for guard in own)

    def _value(self, operand: Operand) -> Node:
        if isinstance(operand, Var):
            return self._values[operand]
        return self._x.immediate(operand.value, _word_if_pointer(operand.type))

    def _execute(self, instruction: Instruction, args: list[Node]) -> Node | None:
        x, memory, detail = self._x, self._memory, instruction.detail
        type = instruction.result.type if instruction.result else I64
        match instruction.op:
            case "offset":
                return x.make("add", I64, *args)
            case "ptrtoint" | "inttoptr":
                return args[0]
            case "load":
                value = memory.load(args[0], _word_if_pointer(type))
                return memory.as_pointer(value) if type == PTR else value
            case "store":
                is_slot = str(detail).startswith(("field", "item"))
                memory.store(args[0], args[1], fills_word=is_slot)
                return None
            case "alloca":
                return memory.base(Local(detail))
            case "mark":
                if detail not in self._marks:
                    raise Untraceable
                memory.words[detail, 0] = x.true
                return None
            case "call":
                return self._call(detail, type, args)
            case "call_indirect" if detail == abi.UFUNC_LOOP:
                ufunc_call(x, memory, args)
                return None
            case "call_indirect" | "function_address" | "atomic":
                raise Untraceable("calls into Python, or into a library's own code")
            case "select":
                return x.select(self._decided(args[0]), *args[1:])
        return x.make(instruction.op, type, *args, detail=detail)

    def _call(self, symbol: str, type: str, args: list[Node]) -> Node | None:
        x, memory = self._x, self._memory
        if symbol in abi.ALLOCATORS.values():
            return memory.base(Local(abi.HEADER + _size(args[1]), abi.HEADER))
        if symbol in self._functions and args and args[0].has_base:
            return self._inline(self._functions[symbol], args)
        if not symbol.startswith(("llvm.memset", "llvm.memmove")):
            value, guards = pure_call(x, symbol, type, args)
            for guard in guards:
                self._guard(guard)
            return value
        size, copies = _size(args[2]), symbol.startswith("llvm.memmove")
        unit = next(unit for unit in (8, 4, 2, 1) if size % unit == 0)
        steps, type = [x.constant(at) for at in range(0, size, unit)], f"i{8 * unit}"
        values = [
            memory.load(x.make("add", I64, args[1], at), type) if copies else x.constant(0, type)
            for at in steps
        ]
        for at, value in zip(steps, values, strict=True):
            memory.store(x.make("add", I64, args[0], at), value)
        return None


def _size(size: Node) -> Any:
    if size.op != "constant":
        raise Untraceable("makes or copies an array or a list whose length varies")
    if size.detail > _LARGEST_LOCAL:
        raise TooLong
    return size.detail


def _word_if_pointer(type: str) -> str:
    return I64 if type == PTR else type
