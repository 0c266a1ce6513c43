"""A row's function without branches, as vector instructions need it.

The trace counts only for a row whose guards hold. Any other runs in the function itself, which
finds the exact fault.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from manyenv.compiler import abi
from manyenv.compiler.columns.calls import scalar_call
from manyenv.compiler.columns.cost import is_small, saves_work
from manyenv.compiler.columns.expressions import Expressions, Node, Untraceable, reachable
from manyenv.compiler.columns.memory import STATIC, Local, Memory, Table
from manyenv.compiler.columns.ranges import Ranges
from manyenv.compiler.columns.stages import Stages, is_wide
from manyenv.compiler.columns.tracing import TooLong, Tracer
from manyenv.compiler.ir.nodes import BITS, F32, F64, I1, I64, Function, Module

# Whatever a trace reads this way, other code may write while the loop runs.
_OTHER_MEMORY = ("cell", "read", "parameter")
# The share of the operations. With more, passing values between stages costs what vectors save.
_MOST_SCALAR = 0.4


class LoopColumn(NamedTuple):
    use: int
    element: str
    size: int  # The elements in an entry.
    stride: int | None  # From row to row, if it is known.
    usual: int | None = None  # The bits of its one element, whenever the rows are alike.

    @property
    def element_bytes(self) -> int:
        return BITS[self.element] // 8


class RowTrace(NamedTuple):
    """If the guard holds, these `entry` nodes take these values."""

    guard: Node
    values: dict[Node, Node]
    stages: Stages


def trace_row(
    module: Module, row: Function, columns: Sequence[LoopColumn], static_size: int, alike: bool
) -> RowTrace | None:
    """None if the row is better off with its branches.

    With `alike`, all rows have the first one's parameters and tables.
    """
    if any(column.use == abi.IN_PLACE for column in columns):
        return None
    x = Expressions()
    memory = Memory(x, {}, Table(x.make("setting", I64, detail=STATIC), static_size))
    entries, places = [], dict[Node, Node]()
    for number, column in enumerate(columns):
        op = "setting" if alike and column.use in (abi.PARAMETER, abi.TABLE) else "entry"
        size = column.size * column.element_bytes
        if column.use == abi.TABLE:
            entries.append(memory.base(Table(x.make(op, I64, detail=(number, None)), size)))
            continue
        entries.append(memory.base(Local(size)))
        for i in range(column.size):
            place = x.make(op, column.element, detail=(number, i))
            places[place] = x.make("add", I64, entries[-1], x.constant(i * column.element_bytes))
            if alike and column.usual is not None:
                memory.store(places[place], x.constant(column.usual, column.element))
            elif column.use != abi.WRITE:
                memory.store(places[place], place)
    words = len(row.entry.parameters) - 2 - len(columns)
    unknown = [x.make("parameter", I64, detail=i) for i in range(words)]
    tracer = Tracer(x, module, memory, frozenset())
    try:
        trace = tracer.trace(row, [*entries, *unknown])
        values = {
            place: memory.load(address, place.type)
            for place, address in places.items()
            if columns[place.detail[0]].use in (abi.UPDATE, abi.WRITE)
        }
    except (Untraceable, TooLong):
        return None
    # Rows may often take an arm that cannot be followed, and would then run twice.
    if tracer.obstacle or any(type(key) is Node or type(key[0]) is tuple for key in memory.words):
        return None
    guards, values = _without_rare_cases(x, trace.guards, values)
    ranges = Ranges(x)
    guards = [*map(ranges.guard, guards)]
    values = {place: ranges.value(value) for place, value in values.items() if value is not place}
    old = [place for place in values if columns[place.detail[0]].use == abi.UPDATE]
    nodes = reachable([*guards, *values.values(), *old])
    if x.false in guards or any(node.op in _OTHER_MEMORY or node.has_base for node in nodes):
        return None
    scalars = _lane_by_lane(nodes, columns)
    work = [node in scalars for node in nodes if node.per_row and node.args]
    # A function that changes no state mostly copies, which stages would only make it do twice.
    if sum(work) > (_MOST_SCALAR * len(work) if old else 0):
        return None
    is_scalar = scalars.__contains__
    # Each guard joins the others as soon as it can, so that only one flag waits.
    earliest, joined = Stages(guards, is_scalar).earliest, [x.true]
    for guard in sorted(guards, key=lambda guard: earliest.get(guard, 0)):
        joined.append(x.make("and", I1, joined[-1], guard))
    stages = Stages([joined[-1], *values.values(), *old], is_scalar, set(joined))
    if not (is_small(nodes, stages) and saves_work(nodes, trace.length)):
        return None
    return RowTrace(joined[-1], values, stages)


def _lane_by_lane(nodes: list[Node], columns: Sequence[LoopColumn]) -> set[Node]:
    """The nodes that have no vector form. In a vector loop, LLVM would take all that leads to a
    look-up out of the vectors too."""
    wide = [node for node in nodes if is_wide(node)]
    # A generator's words lie row by row, so its whole draw is best left where they are.
    strided = {n.detail[0] for n in reachable(wide) if n.op == "entry" and n.detail[1] is not None}
    strided = {number for number in strided if columns[number].size > 1}
    draws: set[Node] = set()
    for node in nodes:
        if node.op == "entry":
            is_draw = node.detail[0] in strided
        else:
            is_draw = all(arg in draws for arg in node.args if arg.per_row)
            is_draw &= all(arg.type not in (F32, F64) for arg in node.args)
        if is_draw and node.per_row:
            draws.add(node)
    return draws | {
        node
        for node in nodes
        if node.op == "look_up" or scalar_call(node) or any(map(is_wide, (node, *node.args)))
    }


def _without_rare_cases(
    x: Expressions, guards: list[Node], values: dict[Node, Node]
) -> tuple[list[Node], dict[Node, Node]]:
    """Stricter guards that take less to test: no large angle, and no result that is infinite."""
    stricter, known = [], dict[Node, Node]()
    done: dict[Node, Node] = {}
    infinity, largest = (x.immediate(n, F64) for n in (math.inf, abi.LARGEST_NEAR_ANGLE))

    def size(angle: Node) -> Node:
        return x.make("call", F64, angle, detail="llvm.fabs.f64")

    for node in reachable([*guards, *values.values()]):
        if node.op == "call" and node.detail in ("manyenv_sin", "manyenv_cos"):
            angle = x.substituted(node.args[0], known, done)
            stricter.append(x.negated(x.compare("ogt", size(angle), largest)))
            known[node] = x.make("call", F64, angle, detail=f"{node.detail}_near")
            known[x.compare("oeq", size(node.args[0]), infinity)] = x.false
    done.clear()
    for guard in guards:
        failure = x.negated(x.substituted(guard, known, done))
        if failure.op == "and" and infinity in failure.args[0].args:
            failure = failure.args[0]
        stricter.append(x.negated(failure))
    values = {place: x.substituted(value, known, done) for place, value in values.items()}
    return [guard for guard in dict.fromkeys(stricter) if guard is not x.true], values
