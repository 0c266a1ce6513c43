"""Gives a program its code for columns, where its entry allows that."""

import contextlib
from collections.abc import Sequence

from manyenv.compiler.columns.calls import scalar_call
from manyenv.compiler.columns.code import row_function, tile_functions
from manyenv.compiler.columns.cost import is_small, saves_work
from manyenv.compiler.columns.expressions import Expressions, Untraceable, signed
from manyenv.compiler.columns.memory import Memory
from manyenv.compiler.columns.plan import ColumnPlan, make_plan
from manyenv.compiler.columns.stages import Stages
from manyenv.compiler.columns.tracing import TooLong, Tracer
from manyenv.compiler.ir.nodes import I64
from manyenv.compiler.program import ColumnTable, Program
from manyenv.compiler.runtime import tables

_MOST_COLUMNS = 128
_LARGEST_CONSTANT = 1024
_TOO_LONG = "is too long to run without branches"


def add_columns(program: Program, name: str, paths: Sequence[Sequence[str]]) -> ColumnTable | str:
    """Adds functions for the entry of this name, or says what its usual path does to prevent it."""
    if any(block.target.lent for block in program.layout.blocks):
        return "works on a library's own memory"
    x, module, constants = Expressions(), program.module, _constant_bytes(program)
    entry = next(function for function in module if function.name == name)
    usual, *others = (Tracer(x, module, Memory(x, constants), frozenset(marks)) for marks in paths)
    table = x.make("parameter", I64, detail="table")
    try:
        traces = [usual.trace(entry, [table])]
        plan = _small(make_plan(x, traces))
        if not saves_work(plan.updates[0].nodes(), traces[0].length):
            return "has so many branches that taking them all would be slower"
    except Untraceable as failure:
        return str(failure) or usual.obstacle or "always raises"
    except TooLong:
        return _TOO_LONG
    for tracer in others:
        with contextlib.suppress(Untraceable, TooLong):
            trace = tracer.trace(entry, [table])
            plan = _small(make_plan(x, [*traces, trace]))
            traces.append(trace)
    module += *tile_functions(x, plan), row_function(x, plan)
    calls = [node for node in plan.updates[0].nodes() if node.per_row and scalar_call(node)]
    return ColumnTable(name, _table(plan), len(calls))


def _constant_bytes(program: Program) -> dict[int, int]:
    """Those of small arrays that were computed while compiling, such as an `np.arange`."""
    heap, found = program.heap, dict[int, int]()
    from_host = {id(value.cell) for value in heap.host_values}
    for key, (obj, offset) in program.layout.static.items():
        if heap.is_made(obj) and key not in from_host and obj.nbytes <= _LARGEST_CONSTANT:
            found.update(enumerate(obj.tobytes() if obj.flags.c_contiguous else b"", offset))
    return found


def _small(plan: ColumnPlan) -> ColumnPlan:
    longest = max((update.nodes() for update in plan.updates), key=len)
    stages = Stages([*plan.updates[0].guards, *plan.updates[0].values.values()])
    if len(plan.cells) > _MOST_COLUMNS or not is_small(longest, stages):
        raise TooLong
    return plan


def _table(plan: ColumnPlan) -> list[int]:
    """From `tables.BLOCK_COUNT` on."""
    numbers = {path: number for number, path in enumerate(plan.blocks)}
    written = {p.detail[0] for update in plan.updates for p in update.values if p.op == "cell"}
    # The address of each block has a column too.
    size = tables.TILE + tables.COLUMN_SIZE * (len(plan.cells) + len(numbers))
    words = [len(numbers), len(plan.cells), len(plan.fixed), size]
    for path in numbers:
        use = tables.WRITTEN if path in written else tables.READ
        use = tables.REPLACED if path in plan.replaced else use
        words += numbers[path[:-1]], path[-1] if path else 0, use, *plan.replaced.get(path, (0, 0))
    for cell in (*plan.cells, *plan.fixed):
        path, offset = cell.detail[:2]
        words += numbers[path], offset, signed(plan.fixed[cell]) if cell in plan.fixed else 0
    return words
