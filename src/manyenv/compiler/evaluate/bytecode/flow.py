"""The control flow of a code object: its basic blocks, its loops and where its paths meet."""

import dis
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_WITHOUT_EFFECT = ("PUSH_EXC_INFO", "EXTENDED_ARG", "NOP")
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)


class Clause(NamedTuple):
    """An `except` or a `finally`, which starts with `depth` values of the stack kept."""

    classes: list[dis.Instruction]  # They compute what it catches. With none, it catches all.
    body: "BasicBlock"
    depth: int


@dataclass(eq=False)
class BasicBlock:
    """A node of the flow graph. Its successors are the next block and then a jump's target.

    The code of an inner node follows that of its parent, and the code of an outer one follows the
    loop that its parent heads. Any other node has one predecessor, and stands in place of the jump.
    """

    instructions: list[dis.Instruction]
    handler: Any = None  # The entry of the exception table that covers it.
    successors: list["BasicBlock"] = field(default_factory=list)
    clauses: list[Clause] = field(default_factory=list)  # Those around it, innermost first.
    predecessors: list["BasicBlock"] = field(default_factory=list)
    loop: set["BasicBlock"] = field(default_factory=set)  # If it heads one, all of it.
    inner: list["BasicBlock"] = field(default_factory=list)
    outer: list["BasicBlock"] = field(default_factory=list)

    @property
    def targets(self) -> list["BasicBlock"]:
        return [*self.successors, *(clause.body for clause in self.clauses)]


def flow_of(code: types.CodeType) -> BasicBlock:
    """The entry. The nesting is that of Ramsey's "Beyond Relooper" (ICFP 2022)."""
    order = _reverse_postorder(_basic_blocks(code))
    rank = {node: i for i, node in enumerate(order)}
    dominators: dict[BasicBlock, list[BasicBlock]] = {order[0]: [order[0]]}
    for node in order:
        for target in node.targets:
            target.predecessors.append(node)
    for node in order:
        _find_loop(node, [each for each in node.predecessors if rank[each] >= rank[node]])
    for node in order[1:]:
        before = [each for each in node.predecessors if rank[each] < rank[node]]
        common = [d for d in dominators[before[0]] if all(d in dominators[e] for e in before)]
        dominators[node] = [*common, node]
        left = [head for head in common if common[-1] in head.loop and node not in head.loop]
        if left:
            left[0].outer.append(node)
        elif len(before) > 1:
            common[-1].inner.append(node)
    return order[0]


def _basic_blocks(code: types.CodeType) -> BasicBlock:
    instructions = list(dis.get_instructions(code))
    targets = {each.argval for each in instructions if each.opcode in _JUMPS}
    table = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    targets |= {offset for entry in table for offset in (entry.start, entry.end, entry.target)}
    nodes: dict[int, BasicBlock] = {}
    last, is_first = None, True
    for each in instructions:
        if is_first or each.offset in targets or each.opname == "FOR_ITER":
            # A long jump goes to the prefix of its target, which is then a block of its own.
            is_prefix = last and all(i.opname == "EXTENDED_ARG" for i in last.instructions)
            last = nodes[each.offset] = last if last and is_prefix else BasicBlock([])
            last.handler = next((e for e in table if e.start <= each.offset < e.end), None)
        assert last is not None
        last.instructions.append(each)
        is_first = each.opcode in _JUMPS or each.opname in _ENDS
    blocks = list(dict.fromkeys(nodes.values()))
    for node, following in zip(blocks, [*blocks[1:], None], strict=True):
        end = node.instructions[-1]
        always_jumps = end.opname.startswith(("JUMP_FORWARD", "JUMP_BACKWARD"))
        if following and not (always_jumps or end.opname in _ENDS):
            node.successors.append(following)
        if end.opcode in _JUMPS:
            node.successors.append(nodes[end.argval])
    for node in blocks:
        node.clauses = list(_clauses(node.handler, nodes))
    return blocks[0]


def _clauses(handler: Any, nodes: dict[int, BasicBlock]) -> Iterator[Clause]:
    """Follow an exception through the tests of `except`, and outwards if it passes them all."""
    while handler is not None:
        node = nodes[handler.target]
        # Any other handler only tidies the interpreter's own state, and raises again.
        is_written = node.instructions[0].opname == "PUSH_EXC_INFO"
        while is_written:
            body = [each for each in node.instructions if each.opname not in _WITHOUT_EFFECT]
            names = [each.opname for each in body]
            if names == ["RERAISE"]:
                break
            if names[-2:-1] != ["CHECK_EXC_MATCH"]:
                yield Clause([], node, handler.depth)
                return
            yield Clause(body[:-2], node.successors[0], handler.depth)
            node = node.successors[1]
        handler = node.handler


def _reverse_postorder(entry: BasicBlock) -> list[BasicBlock]:
    order, seen, path = [], {entry}, [(entry, reversed(entry.targets))]
    while path:
        following = next((each for each in path[-1][1] if each not in seen), None)
        if following is None:
            order.append(path.pop()[0])
        else:
            seen.add(following)
            path.append((following, reversed(following.targets)))
    return order[::-1]


def _find_loop(head: BasicBlock, pending: list[BasicBlock]) -> None:
    """`pending` are the nodes that jump back to it. A `for` whose body always leaves has none."""
    if pending or head.instructions[-1].opname == "FOR_ITER":
        head.loop.add(head)
    while pending:
        if (node := pending.pop()) not in head.loop:
            head.loop.add(node)
            pending += node.predecessors
