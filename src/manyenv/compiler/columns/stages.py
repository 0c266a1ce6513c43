"""Splits a loop so that what has no vector form leaves the rest of it in vectors."""

from collections.abc import Callable, Container

from manyenv.compiler.columns.calls import scalar_call
from manyenv.compiler.columns.expressions import Node, reachable
from manyenv.compiler.ir.nodes import BITS


class Stages:
    """The odd ones take the nodes that are scalar, and the even ones do all else.

    Attributes:
        last: The stage that has the results.
        earliest: The first stage in which each node could be made.
        waiting: For each value that later stages use, the stage that makes it and those stages.
    """

    def __init__(
        self,
        results: list[Node],
        is_scalar: Callable[[Node], bool] = scalar_call,
        early: Container[Node] = (),
    ) -> None:
        """Unless it is `early`, a node is made as late as it can be, so that few values wait."""
        # What is only a load, or is the same for all rows, is had anew in each stage.
        nodes = [n for n in reachable(results) if n.per_row]
        nodes = [n for n in nodes if (n.args and n.op != "read") or is_scalar(n)]
        stages: dict[Node, int] = {}
        for node in nodes:
            stage = max((stages.get(arg, 0) for arg in node.args), default=0)
            stages[node] = stage | 1 if is_scalar(node) else stage + stage % 2
        self.earliest = dict(stages)
        self.last = (max(stages.values(), default=0) + 1) & -2
        users = {node: {self.last} for node in results}
        for node in nodes[::-1]:
            if node not in users:
                nodes.remove(node)  # It is part of an address.
                continue
            if not (is_scalar(node) or node in early):
                stages[node] = min(users[node]) & -2
            for arg in node.args:
                users.setdefault(arg, set()).update(
                    users[node] if is_wide(node) else [stages[node]]
                )
        self.waiting = {
            node: (stages[node], users[node] - {stages[node]})
            for node in nodes
            if max(users[node]) > stages[node] and not is_wide(node)
        }
        self.in_use = sorted({self.last, *(made for made, _ in self.waiting.values())})


def is_wide(node: Node) -> bool:
    """It would not fit in a column, so each stage that uses it makes it anew."""
    return BITS[node.type] > 64
