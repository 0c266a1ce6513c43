"""Splits a loop so that calls with no vector form leave the rest of it in vectors."""

from manyenv.compiler.columns.calls import scalar_call
from manyenv.compiler.columns.expressions import Node, reachable
from manyenv.compiler.ir.nodes import BITS


class Stages:
    """The odd ones make such calls, and the even ones do all else. The last has the results."""

    def __init__(self, results: list[Node]) -> None:
        # What is only a load, or is the same for all rows, is had anew in each stage.
        nodes = [n for n in reachable(results) if n.per_row and n.args and n.op != "read"]
        stages: dict[Node, int] = {}
        for node in nodes:
            stage = max(stages.get(arg, 0) for arg in node.args)
            stages[node] = stage | 1 if scalar_call(node) else stage + stage % 2
        self.last = (max(stages.values(), default=0) + 1) & -2
        users = {node: {self.last} for node in results}
        for node in nodes[::-1]:
            if node not in users:
                nodes.remove(node)  # It is part of an address.
                continue
            if not scalar_call(node):
                # As late as it can be, so that fewer values wait.
                stages[node] = min(users[node]) & -2
            for arg in node.args:
                users.setdefault(arg, set()).update(
                    users[node] if _is_wide(node) else [stages[node]]
                )
        # The stage that makes each value that later ones use, and those that use it.
        self.waiting = {
            node: (stages[node], users[node] - {stages[node]})
            for node in nodes
            if max(users[node]) > stages[node] and not _is_wide(node)
        }
        self.in_use = sorted({self.last, *(made for made, _ in self.waiting.values())})


def _is_wide(node: Node) -> bool:
    """It would not fit in a column, so each stage that uses it makes it anew."""
    return BITS[node.type] > 64
