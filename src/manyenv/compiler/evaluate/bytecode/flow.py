"""The control flow of a code object: its basic blocks, its loops and where its paths meet."""

import dis
import types
from dataclasses import dataclass, field

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)


@dataclass(eq=False)
class Node:
    """A basic block. Its successors are the next block and then a jump's target.

    The code of an inner node follows that of its parent, and the code of an outer one follows the
    loop that its parent heads. Any other node has one predecessor, and stands in place of the jump.
    """

    instructions: list[dis.Instruction]
    successors: list["Node"] = field(default_factory=list)
    predecessors: list["Node"] = field(default_factory=list)
    loop: set["Node"] = field(default_factory=set)  # If it heads one, all of it.
    inner: list["Node"] = field(default_factory=list)
    outer: list["Node"] = field(default_factory=list)


def flow_of(code: types.CodeType) -> Node:
    """The entry. The nesting is that of Ramsey's "Beyond Relooper" (ICFP 2022)."""
    order = _reverse_postorder(_basic_blocks(code))
    rank = {node: i for i, node in enumerate(order)}
    dominators: dict[Node, list[Node]] = {order[0]: [order[0]]}
    for node in order:
        for successor in node.successors:
            successor.predecessors.append(node)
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


def _basic_blocks(code: types.CodeType) -> Node:
    instructions = list(dis.get_instructions(code))
    targets = {each.argval for each in instructions if each.opcode in _JUMPS}
    nodes: dict[int, Node] = {}
    last, is_first = None, True
    for each in instructions:
        if is_first or each.offset in targets or each.opname == "FOR_ITER":
            # A long jump goes to the prefix of its target, which is then a block of its own.
            is_prefix = last and all(i.opname == "EXTENDED_ARG" for i in last.instructions)
            last = nodes[each.offset] = last if last and is_prefix else Node([])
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
    return blocks[0]


def _reverse_postorder(entry: Node) -> list[Node]:
    order, seen, path = [], {entry}, [(entry, reversed(entry.successors))]
    while path:
        following = next((each for each in path[-1][1] if each not in seen), None)
        if following is None:
            order.append(path.pop()[0])
        else:
            seen.add(following)
            path.append((following, reversed(following.successors)))
    return order[::-1]


def _find_loop(head: Node, pending: list[Node]) -> None:
    """`pending` are the nodes that jump back to it. A `for` whose body always leaves has none."""
    if pending or head.instructions[-1].opname == "FOR_ITER":
        head.loop.add(head)
    while pending:
        if (node := pending.pop()) not in head.loop:
            head.loop.add(node)
            pending += node.predecessors
