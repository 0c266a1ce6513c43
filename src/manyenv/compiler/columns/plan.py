"""Decides from an entry's traces which words of a row go to columns, and what each becomes.

An entry may point a field at a new block of the same shape as the old. A trace overwrites the old
block instead, so a row enters the columns only if nothing else points to that block.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from manyenv.compiler.abi import HEADER, WORD
from manyenv.compiler.columns.expressions import Expressions, Node, Untraceable, leaves, reachable
from manyenv.compiler.columns.memory import Local, Memory, Path
from manyenv.compiler.columns.tracing import Trace
from manyenv.compiler.ir.nodes import I64

Shape = tuple[int, int]  # A block's header: the index of its layout, and its size.
SHARES = "keeps an object in two places, or replaces one with another of a different kind"


class Update(NamedTuple):
    """If all the guards hold, these `cell` and `read` nodes take these values."""

    guards: list[Node]
    values: dict[Node, Node]

    def nodes(self) -> list[Node]:
        return reachable([*self.guards, *self.values, *self.values.values()])


@dataclass
class ColumnPlan:
    updates: list[Update] = field(default_factory=list)
    blocks: dict[Path, None] = field(default_factory=dict)  # Each after its parent.
    replaced: dict[Path, Shape] = field(default_factory=dict)
    # The blocks whose pointers an update may clear. Each such pointer is a cell too.
    cleared: set[Path] = field(default_factory=set)
    # Cells that every update leaves at one value. A row enters only if they have it.
    fixed: dict[Node, Node] = field(default_factory=dict)
    cells: list[Node] = field(default_factory=list)  # The others, which have a column each.

    def add_block(self, path: Path) -> None:
        self.blocks |= dict.fromkeys(path[:length] for length in range(len(path) + 1))


def make_plan(x: Expressions, traces: list[Trace]) -> ColumnPlan:
    """The first trace is the usual one. Any other is dropped if its guards never hold."""
    plan, count = ColumnPlan(), -1
    plan.add_block(())
    while count < (count := len(plan.blocks) + len(plan.cleared)):
        plan.updates = [_simplified(x, _Settler(x, plan, trace).update(), {}) for trace in traces]
        for cell in _cells(plan.updates):
            plan.add_block(cell.detail[0])
    if any((*cell.detail[0], *cell.detail[1:]) in plan.blocks for cell in _cells(plan.updates)):
        # A pointer is copied as if it were a number.
        raise Untraceable(SHARES)
    while True:
        if x.false in plan.updates[0].guards:
            raise Untraceable(SHARES)
        plan.updates = [update for update in plan.updates if x.false not in update.guards]
        if not (fixed := _fixed_cells(plan.updates)):
            break
        plan.fixed |= fixed
        plan.updates = [_simplified(x, update, fixed) for update in plan.updates]
    plan.cells = _cells(plan.updates)
    return plan


def _cells(updates: list[Update]) -> list[Node]:
    return list({node: None for update in updates for node in update.nodes() if node.op == "cell"})


def _fixed_cells(updates: list[Update]) -> dict[Node, Node]:
    """Such as the tag of a field that is None only until the first reset."""
    fixed = {}
    for cell in _cells(updates[:1]):
        written = [update.values[cell] for update in updates if cell in update.values]
        constant = next((value for value in written if value.op == "constant"), None)
        if constant and all({*leaves(value)} <= {cell, constant} for value in written):
            fixed[cell] = constant
    return fixed


def _simplified(x: Expressions, update: Update, fixed: dict[Node, Node]) -> Update:
    """Each guard takes the simpler ones for granted, and the values take them all."""
    guards, before = update.guards, None
    while guards != before:
        before, guards, known = guards, [], dict(fixed)
        done: dict[Node, Node] = {}
        for guard in sorted(before, key=lambda guard: len(reachable([guard]))):
            if (simple := x.substituted(guard, known, done)) is x.false:
                return Update([simple], {})
            if simple is not x.true:
                guards.append(simple)
                known.update(x.implied(simple))
    done.clear()
    values = {place: x.substituted(value, known, done) for place, value in update.values.items()}
    return Update(guards, {p: v for p, v in values.items() if v is not fixed.get(p, p)})


class _Settler:
    """Works out what a trace leaves in the row, following its pointers as they are at the end."""

    def __init__(self, x: Expressions, plan: ColumnPlan, trace: Trace) -> None:
        self._x, self._plan = x, plan
        self._memory: Memory = trace.memory
        self._guards = list(trace.guards)
        self._values = {
            key: value for key, value in trace.memory.words.items() if type(key) is Node
        }
        self._homes: dict[Local, Path] = {}
        self._written: dict[Path, set[int]] = {}
        for key in trace.memory.words:
            if type(key) is tuple and type(key[0]) is tuple:
                self._written.setdefault(key[0], set()).add(key[1])
                plan.add_block(key[0])

    def update(self) -> Update:
        self._settle((), self._memory.base(()))
        return Update(self._guards, self._values)

    def _settle(self, path: Path, pointer: Node) -> None:
        x, plan, memory = self._x, self._plan, self._memory
        offsets = self._written.get(path, set()) | {
            p[-1] for p in plan.blocks if p and p[:-1] == path
        }
        if pointer is not memory.base(path):
            offsets |= set(range(-HEADER, plan.replaced[path][1], WORD))
        for offset in sorted(offsets):
            value = memory.load(x.make("add", I64, pointer, x.constant(offset)), I64)
            if value.has_base or (*path, offset) in plan.blocks:
                plan.add_block((*path, offset))
                self._follow((*path, offset), memory.as_pointer(value))
            else:
                self._values[x.make("cell", I64, detail=(path, offset))] = value

    def _follow(self, path: Path, pointer: Node) -> None:
        x, own = self._x, self._memory.base(path)
        new = {leaf for leaf in leaves(pointer) if self._replaces(path, leaf)}
        fit = {own, x.zero, *new}
        self._guards.append(x.on_leaves(pointer, lambda leaf: x.true if leaf in fit else x.false))
        if x.zero in leaves(pointer):
            self._plan.cleared.add(path)
        if path in self._plan.cleared:
            cell = x.make("cell", I64, detail=(path[:-1], path[-1], "pointer"))
            values = {x.zero: x.zero} | dict.fromkeys(new, x.make("address", I64, detail=path))
            self._values[cell] = x.on_leaves(pointer, lambda leaf: values.get(leaf, cell))
        self._settle(path, x.on_leaves(pointer, lambda leaf: leaf if leaf in new else own))

    def _replaces(self, path: Path, pointer: Node) -> bool:
        terms, offset = self._x.terms(pointer)
        block = next(iter(terms)).detail if len(terms) == 1 and offset == HEADER else None
        if type(block) is not Local or self._homes.setdefault(block, path) != path:
            return False
        layout = self._memory.word(block, 0)
        shape = layout.detail, block.size - HEADER
        return layout.op == "constant" and self._plan.replaced.setdefault(path, shape) == shape
