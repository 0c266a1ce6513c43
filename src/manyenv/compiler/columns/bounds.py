"""The least and the greatest value of an index, from the checks that a path has passed."""

import math

from manyenv.compiler.columns.expressions import MIRRORED, OPPOSITE, Expressions, Node, signed
from manyenv.compiler.ir.nodes import I64

Bounds = tuple[float, float]
_DEEPEST = 6
# Numbers within this cannot wrap around in a sum.
_SMALL = 2**32


def bounds(x: Expressions, node: Node, known: dict[Node, Node], depth: int = 0) -> Bounds:
    """As a signed word."""
    low, high = _from_parts(x, node, known, depth) if depth < _DEEPEST else (-math.inf, math.inf)
    for test, outcome in known.items():
        if test.op != "icmp" or node not in test.args or test.detail[1:] not in OPPOSITE:
            continue
        relation, other = test.detail[1:], test.args[1]
        if other is node:
            relation, other = MIRRORED[relation], test.args[0]
        if other.op != "constant":
            continue
        relation, limit = relation if outcome is x.true else OPPOSITE[relation], signed(other)
        if relation in ("gt", "ge") and test.detail[0] == "s":
            low = max(low, limit + (relation == "gt"))
        elif relation in ("lt", "le") and (test.detail[0] == "s" or limit >= 0):
            high = min(high, limit - (relation == "lt"))
            low = max(low, 0) if test.detail[0] == "u" else low
    return low, high


def _from_parts(x: Expressions, node: Node, known: dict[Node, Node], depth: int) -> Bounds:
    if node.op == "constant":
        return signed(node), signed(node)
    if node.op == "and" and node.args[1].op == "constant" and signed(node.args[1]) >= 0:
        return 0, signed(node.args[1])
    if node.op == "select":
        test, *arms = node.args
        a, b = (
            bounds(x, arm, known | dict(x.implied(test, holds)), depth + 1)
            for arm, holds in zip(arms, (True, False), strict=True)
        )
        return min(a[0], b[0]), max(a[1], b[1])
    if node.op in ("add", "mul") and node.type == I64:
        a, b = (bounds(x, arg, known, depth + 1) for arg in node.args)
        if max(map(abs, a + b)) < (_SMALL if node.op == "add" else _SMALL**0.5):
            corners = [m + n if node.op == "add" else m * n for m in a for n in b]
            return min(corners), max(corners)
    return -math.inf, math.inf
