"""Evaluates a program again and again, until a pass learns nothing new. Its code is the result.

The first pass takes everything for constant, and each write that it meets widens some type.
"""

import contextlib
import sys
import threading
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any, cast

import numpy as np

from manyenv.compiler.analysis.aliases import move_aliased_to_heap
from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.layout import HeapLayout
from manyenv.compiler.analysis.overflows import meant_to_overflow
from manyenv.compiler.analysis.sizes import most_live_bytes
from manyenv.compiler.analysis.values import Scalar
from manyenv.compiler.columns.derive import add_columns
from manyenv.compiler.errors import ForbiddenWrite, NeedsStreams, Obstacle, Refused
from manyenv.compiler.evaluate import (
    attributes,
    calls,
    expressions,
    operators,
    reflection,  # noqa: F401  (It registers intrinsics, as the primitives do.)
    row_loops,  # noqa: F401
    statements,
)
from manyenv.compiler.evaluate.faults import fault_reporter
from manyenv.compiler.evaluate.functions import (
    LARGEST_PROGRAM,
    MOST_WORK,
    SizeLimitReached,
    closure_of,
    enter,
)
from manyenv.compiler.evaluate.memory import allocators, place_in_memory
from manyenv.compiler.evaluate.outlining import emit_function
from manyenv.compiler.evaluate.primitives import (  # noqa: F401
    borrowed,
    characters,
    constants,
    machine,
    object_arrays,
    objects,
    wide,
)
from manyenv.compiler.evaluate.state import Evaluator, Facts, SharingFacts
from manyenv.compiler.ir.builder import word
from manyenv.compiler.ir.nodes import I64, PTR, Function, Imm
from manyenv.compiler.library import load_models
from manyenv.compiler.library.objects import Counterparts
from manyenv.compiler.loops.column_loops import add_loops
from manyenv.compiler.program import Entry, Program

_MOST_PASSES = 80
_RECURSION_LIMIT = 50_000
_lock = threading.RLock()


class _Pass(Evaluator):
    evaluate = expressions.evaluate
    execute = statements.execute
    assign = statements.assign
    apply = calls.apply
    attribute = attributes.get_attribute
    binary = operators.binary
    truth = operators.truth

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return calls.apply(self, function, args, keywords)

    def run(self, name: str, entry: Entry) -> None:
        block = self.ir.new_block(PTR, *[I64] * entry.parameters)

        def body() -> None:
            self.site = self.facts.site(name)
            root = closure_of(self, cast(FunctionType, _outermost))
            enter(self, root.syntax, root, None)
            ints = (Scalar(int, parameter) for parameter in block.parameters[1:])
            self.call(entry.function, *entry.constants, *ints)
            self.ir.effect("return", word(0))

        emit_function(self, Function(name, I64, block, exported=True), body, "entry")


def _outermost() -> None:
    """The frame that entries are called from."""


def build_program(
    entries: Mapping[str, Entry], counterparts: Counterparts, generators: Any = None
) -> Program:
    load_models()
    try:
        return _build(entries, counterparts, generators, is_compact=False)
    except _Oversized:
        return _build(entries, counterparts, generators, is_compact=True)


class _Oversized(Refused):
    """The program is too large as it is, but may fit with fewer functions inlined."""


def _build(
    entries: Mapping[str, Entry], counterparts: Counterparts, generators: Any, is_compact: bool
) -> Program:
    facts = Facts(Heap(counterparts), {} if generators is None else generators)
    facts.is_compact = is_compact
    facts.fast_math = any(entry.fast_math for entry in entries.values())
    facts.numba_extras = any(entry.numba_extras for entry in entries.values())
    facts.room = max(entry.room for entry in entries.values())
    facts.models = {id(real): model for e in entries.values() for real, model in e.models}
    with _deep_recursion(), np.errstate(all="ignore"):
        for _ in range(_MOST_PASSES):
            ev = _run_pass(facts, entries)
            move_aliased_to_heap(facts.heap, facts.stored_again)
            if facts.heap.changed or _finds_wide_operations(ev):
                continue
            if facts.sharing or not any(o.write is ForbiddenWrite.SHARED for o in ev.obstacles):
                break
            facts.sharing = SharingFacts()
        else:
            problem = f"the types of the env's state still grow after {_MOST_PASSES} passes"
            remedy = "look for a tuple or a list that is nested deeper at each step"
            raise Refused([*_distinct(ev.obstacles), Obstacle(None, problem, remedy)])
    if ev.obstacles:
        raise Refused(_distinct(ev.obstacles))
    layout = HeapLayout(facts.heap, ev.used.values())
    sizes = [(each.target, each.instruction.args[1]) for each in ev.allocations]
    place_in_memory(ev, layout)
    live = most_live_bytes(layout, [(t, n.value if isinstance(n, Imm) else None) for t, n in sizes])
    module = [*ev.module, *allocators(), fault_reporter()]
    with _deep_recursion():
        add_loops(module, ev.column_loops, layout.static_size)
    program = Program(module, facts.heap, layout, ev.faults, [*ev.locations], ev.call_outs, live)
    program.read_only = frozenset(
        name
        for name, targets in ev.entry_writes.items()
        if not any(t is None or t.find().lent or layout.is_persistent(t) for t in set(targets))
    )
    for name, entry in entries.items():
        if entry.paths:
            with _deep_recursion():
                program.columns = add_columns(program, name, entry.paths)
    return program


def _finds_wide_operations(ev: _Pass) -> bool:
    if ev.obstacles:
        return False
    found = meant_to_overflow(ev.int_flow, ev.module) - ev.facts.wide_operations
    ev.facts.wide_operations |= found
    return bool(found)


def _run_pass(facts: Facts, entries: Mapping[str, Entry]) -> _Pass:
    facts.begin_pass()
    ev = _Pass(facts)
    try:
        for name, entry in entries.items():
            before = len(ev.written)
            ev.run(name, entry)
            ev.entry_writes[name] = ev.written[before:]
    except NeedsStreams as need:
        need.heap = facts.heap
        raise
    except SizeLimitReached:
        problem = (
            f"the program is too large: it has over {facts.room * LARGEST_PROGRAM:,} operations, "
            f"or over {facts.room * MOST_WORK:,} in all passes of the compiler"
        )
        remedy = "call its large functions from fewer places"
        raise _Oversized([Obstacle(ev.location(), problem, remedy)]) from None
    facts.operations += ev.ir.count
    return ev


# CPython keeps frames in chunks of 16 KiB, and maps and unmaps one whenever a call crosses an edge.
# A frame of 1 MiB gets a chunk of 2 MiB, and the evaluator's deep calls fit in the rest of it.
_run_pass.__code__ = _run_pass.__code__.replace(co_stacksize=2**17)


def _distinct(obstacles: list[Obstacle]) -> list[Obstacle]:
    """Without those that only follow from another."""
    return list(dict.fromkeys(obstacle for obstacle in obstacles if obstacle.problem))


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    """Each call that is inlined takes some twenty of the evaluator's own."""
    with _lock:
        before = sys.getrecursionlimit()
        sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(before)
