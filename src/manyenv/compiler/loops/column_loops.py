"""Puts a row's function in a loop over columns, each of which is a pointer that no other overlaps.

Where the function has a trace, vector loops take the rows first. The plain loop, which calls the
function itself, gets the remainder and the rows whose guards have failed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from manyenv.compiler import abi
from manyenv.compiler.abi import TILE, WORD
from manyenv.compiler.columns.writer import element
from manyenv.compiler.ir.builder import NULL, TRUE, Builder, word
from manyenv.compiler.ir.nodes import I1, I64, PTR, Function, Module, Operand, Var
from manyenv.compiler.loops.row_trace import LoopColumn, trace_row
from manyenv.compiler.loops.vector_loops import (
    ROWS_AT_ONCE,
    VectorArguments,
    is_skipped,
    vector_functions,
)
from manyenv.compiler.runtime import tables


class ColumnLoop(NamedTuple):
    """`row(context, index, *entries, *words)` is called like an entry.

    The loop takes (context, static memory, `recycle_scratch`, first row, count, chosen rows,
    skipped rows, alike, *columns, *strides, *words), and returns 0 unless a row faulted.
    """

    row: Function
    columns: list[LoopColumn]
    is_sparse: bool
    skips: bool
    vectors: bool

    @property
    def name(self) -> str:
        return f"{self.row.name}_loop"


def add_loops(module: Module, loops: Sequence[ColumnLoop], static_size: int) -> None:
    """Call it once each allocation has its kind of memory."""
    functions = {function.name: function for function in module}
    for loop in loops:
        if functions.get(loop.row.name) is loop.row:
            loop.row.inline = True
            vectors = {} if loop.is_sparse else _add_vector_loops(module, loop, static_size)
            module += _LoopBuilder(loop, vectors, _may_take_memory(loop.row, functions)).functions()


def _add_vector_loops(module: Module, loop: ColumnLoop, static_size: int) -> dict[bool, str]:
    """Returns their names, by whether they serve only rows that are alike.

    In those, what depends only on the parameters is computed once.
    """
    has_parameters = any(column.use == abi.PARAMETER for column in loop.columns)
    names = {}
    for alike in (False, True)[: 1 + has_parameters]:
        trace = trace_row(module, loop.row, loop.columns, static_size, alike)
        if trace:
            name = f"{loop.name}_vectors{alike:d}"
            # Where nothing is checked, there are no flags that a wide vector would suit.
            hint = "wide" if loop.vectors and trace.guard.op != "constant" else "allow"
            module += vector_functions(name, trace, loop.columns, static_size, loop.skips, hint)
            names[alike] = name
    return names


def _may_take_memory(row: Function, functions: dict[str, Function]) -> bool:
    """Or make a call-out: both go through a pointer."""
    reached = [row]
    for function in reached:
        for each in (each for block in function.blocks() for each in block.instructions):
            if each.op == "call_indirect":
                return True
            callee = functions.get(each.detail) if each.op == "call" else None
            if callee and callee not in reached:
                reached.append(callee)
    return False


class _Given(NamedTuple):
    context: Var
    static: Var
    recycle: Var
    first: Var
    rows: Var
    chosen: Var
    skipped: Var
    alike: Var


class _LoopBuilder:
    def __init__(self, loop: ColumnLoop, vectors: dict[bool, str], takes_memory: bool) -> None:
        self._loop, self._vectors, self._takes_memory = loop, vectors, takes_memory
        # If not, the plain loop takes the rows as they come.
        self._lists_rows = loop.is_sparse or loop.skips or bool(vectors)
        self._ir = Builder()
        count = len(loop.columns)
        words = [parameter.type for parameter in loop.row.entry.parameters[2 + count :]]
        self._types = [PTR, PTR, I64, I64, I64, PTR, PTR, I1]
        self._types += [*[PTR] * count, *[I64] * count, *words]

    def functions(self) -> list[Function]:
        whole = self._function(self._loop.name, [], self._whole)
        plain = self._function(f"{self._loop.name}_plain", [PTR, I64], self._plain)
        plain.inline = False
        plain.distinct = [plain.entry.parameters[0], self._given.static, *self._starts]
        return [whole, plain]

    def _function(self, name: str, before: list[str], body: Callable[..., Operand]) -> Function:
        ir, count = self._ir, len(self._loop.columns)
        entry = ir.block = ir.new_block(*before, *self._types)
        self._all = rest = entry.parameters[len(before) :]
        self._given = given = _Given(*rest[: len(_Given._fields)])
        rest = rest[len(given) :]
        self._starts, self._strides = rest[:count], rest[count : 2 * count]
        self._words = rest[2 * count :]
        ir.effect("return", body(*entry.parameters[: len(before)]))
        return Function(name, I64, entry)

    def _whole(self) -> Operand:
        ir, loop, count = self._ir, self._loop, self._given.rows

        def plain(listed: Operand, length: Operand) -> Operand:
            return ir.emit(I64, "call", listed, length, *self._all, detail=f"{loop.name}_plain")

        if not self._lists_rows:
            return plain(NULL, count)
        if loop.is_sparse:
            return plain(self._given.chosen, count)
        listed = ir.emit(PTR, "alloca", detail=TILE * WORD)
        rest: Operand = word(0)
        length: Operand = word(0)
        if self._vectors:
            rest = ir.binary("and", count, word(-ROWS_AT_ONCE))
            if False not in self._vectors:
                rest = ir.select(self._given.alike, rest, word(0))
            length = self._run_vectors(rest, listed)
        length = self._list(listed, length, rest, count, lambda _: TRUE)
        return self._when(length, lambda: plain(listed, length))

    def _run_vectors(self, rows: Operand, listed: Operand) -> Operand:
        """Lists the rows that must run again, and returns how many there are."""
        ir, given = self._ir, self._given
        again = ir.emit(PTR, "alloca", detail=TILE)
        arguments = VectorArguments(again, given.static, rows, given.skipped)

        def run(alike: bool) -> Operand:
            # If only one is there, it either serves all rows, or is given none that it does not.
            name = self._vectors.get(alike) or self._vectors[not alike]
            ir.effect("call", *arguments, *self._starts, *self._strides, detail=name)
            return word(0)

        def has_failed(row: Operand) -> Operand:
            return ir.load(I1, element(ir, again, row, 1))

        self._either(given.alike, lambda: run(True), lambda: run(False))
        words = ir.binary("udiv", rows, word(WORD))
        failures = self._count(words, lambda at: ir.load(I64, element(ir, again, at, WORD)))
        return self._when(failures, lambda: self._list(listed, word(0), word(0), rows, has_failed))

    def _list(
        self,
        listed: Operand,
        length: Operand,
        start: Operand,
        stop: Operand,
        is_wanted: Callable[[Operand], Operand],
    ) -> Operand:
        """Add rows that are not skipped, with no branch to guess for each. Returns the length."""
        ir = self._ir

        def turn(row: Operand, so_far: Operand) -> Operand:
            ir.store(element(ir, listed, so_far, WORD), row)
            wanted = is_wanted(row)
            if self._loop.skips:
                runs = ir.binary("xor", is_skipped(ir, self._given.skipped, row), TRUE)
                wanted = ir.binary("and", wanted, runs)
            return ir.binary("add", so_far, ir.emit(I64, "zext", wanted))

        return self._fold(start, stop, length, turn)

    def _plain(self, listed: Var, length: Var) -> Operand:
        ir, loop, given = self._ir, self._loop, self._given

        def turn(index: Operand) -> Operand:
            if self._lists_rows:
                index = ir.load(I64, element(ir, listed, index, WORD))

            def note_row() -> None:
                self._put(tables.ROW_NUMBER, ir.binary("add", given.first, index))

            def report() -> Operand:
                note_row()
                self._put(abi.DEPTH, word(0))
                call_out = ir.load(PTR, ir.offset(given.context, abi.CALL_OUT * WORD))
                request = map(word, (tables.REPORT_FAULT, 0, 0))
                ir.emit(I64, "call_indirect", call_out, given.context, *request)
                return word(1)

            if self._takes_memory:
                note_row()
            columns = zip(loop.columns, self._starts, self._strides, strict=True)
            entries = (
                element(ir, at, index, each.stride or stride) for each, at, stride in columns
            )
            args = given.context, index, *entries, *self._words
            failed = self._when(ir.emit(I64, "call", *args, detail=loop.row.name), report)
            if self._takes_memory:
                address = ir.emit(I64, "ptrtoint", given.context)
                ir.effect("call_indirect", ir.emit(PTR, "inttoptr", given.recycle), address)
            return failed

        return self._count(length, turn)

    def _put(self, index: int, value: Operand) -> None:
        self._ir.store(self._ir.offset(self._given.context, index * WORD), value)

    def _when(self, number: Operand, body: Callable[[], Operand]) -> Operand:
        """The value of `body` if the number is not 0, and otherwise 0."""
        is_set = self._ir.compare("ne", number, word(0))
        return self._either(is_set, body, lambda: word(0))

    def _either(self, condition: Operand, *arms: Callable[[], Operand]) -> Operand:
        ir, after = self._ir, self._ir.new_block(I64)
        for block, arm in zip(ir.branch(condition), arms, strict=True):
            ir.block = block
            ir.jump(after, arm())
        ir.block = after
        return after.parameters[0]

    def _count(self, stop: Operand, body: Callable[[Operand], Operand]) -> Operand:
        """The bitwise or of `body` at each position."""
        return self._fold(
            word(0), stop, word(0), lambda at, joined: self._ir.binary("or", joined, body(at))
        )

    def _fold(
        self,
        start: Operand,
        stop: Operand,
        first: Operand,
        body: Callable[[Operand, Operand], Operand],
    ) -> Operand:
        """`body(position, value)` gives the next value. Returns the last."""
        ir, head = self._ir, self._ir.new_block(I64, I64)
        ir.jump(head, start, first)
        ir.block, (position, value) = head, head.parameters
        ir.block, done = ir.branch(ir.compare("slt", position, stop))
        result = body(position, value)
        ir.jump(head, ir.binary("add", position, word(1)), result)
        ir.block = done
        return value
