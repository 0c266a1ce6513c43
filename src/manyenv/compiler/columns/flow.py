"""Where the arms of each branch meet again, if faults are left out."""

from collections.abc import Container

from manyenv.compiler.ir.nodes import Block, Function


def post_dominators(function: Function, cold: Container[str]) -> dict[Block, Block | None]:
    """The nearest block on every way from each block to a return, or None if there is none.

    Blocks from which every way calls a `cold` function, as a fault does, are missing. The method
    is Cooper, Harvey and Kennedy's, on the reversed graph.
    """
    following: dict[Block, list[Block | None]] = {}
    preceding: dict[Block | None, list[Block]] = {}
    for block in function.blocks():
        if not any(each.op == "call" and each.detail in cold for each in block.instructions):
            returns = block.instructions[-1].op == "return"
            following[block] = [None] if returns else [*block.successors()]
            for successor in following[block]:
                preceding.setdefault(successor, []).append(block)

    rank: dict[Block | None, int] = {}
    seen: set[Block] = set()
    stack: list[Block | None] = [None]
    while stack:
        if not preceding.get(stack[-1]):
            rank[stack.pop()] = len(rank)
        elif (block := preceding[stack[-1]].pop()) not in seen:
            seen.add(block)
            stack.append(block)

    found: dict[Block, Block | None] = {}

    def meet(a: Block | None, b: Block | None) -> Block | None:
        while a is not b:
            a, b = (a, b) if rank[a] < rank[b] else (b, a)
            assert a is not None
            a = found[a]
        return a

    changed = True
    while changed:
        changed = False
        for block in filter(None, reversed(rank)):
            nearest, *others = (each for each in following[block] if not each or each in found)
            for other in others:
                nearest = meet(nearest, other)
            changed |= found.get(block, block) is not nearest
            found[block] = nearest
    return found
