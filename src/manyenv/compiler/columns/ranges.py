"""Simplifies integer arithmetic by the ranges that a trace's guards give its numbers.

Python's ints bring a test for overflow, a negative index or a negative remainder with most
operations. LLVM cannot remove them, since it does not know that a row counts only if its guards
hold. Only 64-bit numbers are touched, so the 32-bit limit on a look-up's offset always stays.
"""

import operator

from manyenv.compiler.abi import INT_MAX, INT_MIN
from manyenv.compiler.columns.expressions import MIRRORED, OPPOSITE, Expressions, Node, signed
from manyenv.compiler.ir.nodes import BITS, I32, I64

Range = tuple[int, int]  # The least and the greatest value, as a signed word.
_ANY = INT_MIN, INT_MAX


class Ranges:
    """Give it the guards in the order in which the trace has met them, and then the values."""

    def __init__(self, x: Expressions) -> None:
        self._x = x
        self._done: dict[Node, Node] = {}
        self._known: dict[Node, Node] = {}
        self._ranges: dict[Node, Range] = {}

    def guard(self, condition: Node) -> Node:
        """Its simpler form. All that follows takes it for granted."""
        condition = self.value(condition)
        for test, outcome in self._x.implied(condition):
            self._known[test] = outcome
            self._ranges |= self._given(test, outcome is self._x.true)
        return condition

    def value(self, node: Node) -> Node:
        if node not in self._done:
            args = [self.value(arg) for arg in node.args]
            self._done[node] = self._simpler(
                self._x.make(node.op, node.type, *args, detail=node.detail)
            )
        return self._known.get(self._done[node], self._done[node])

    def _simpler(self, node: Node) -> Node:
        x = self._x
        if len(node.args) != 2 or any(arg.type != I64 for arg in node.args):
            return node
        a, b = map(self._range, node.args)
        if node.op == "overflows" and _fits(_corners(node.detail[1:], a, b)):
            return x.false
        if node.op == "icmp" and (answer := _compared(node.detail, a, b)) is not None:
            return x.true if answer else x.false
        is_short = 0 <= a[0] <= a[1] < 2**32 and 0 < b[0] == b[1] < 2**32
        if node.op in ("sdiv", "srem") and is_short:
            # Vectors can divide such numbers by a constant, with one multiplication.
            short = (x.make("trunc", I32, arg) for arg in node.args)
            node, op = x.make("zext", I64, x.make(f"u{node.op[1:]}", I32, *short)), node.op
            own = (0, a[1] // b[0]) if op == "sdiv" else (0, b[0] - 1)
            self._ranges[node] = _both(self._range(node), own)
        return node

    def _range(self, node: Node) -> Range:
        if node not in self._ranges:
            found = self._from_parts(node)
            self._ranges[node] = found if _fits(found) else _ANY
        return self._ranges[node]

    def _from_parts(self, node: Node) -> Range:
        match node.op:
            case "constant":
                return signed(node), signed(node)
            case "zext":
                return 0, 2 ** BITS[node.args[0].type] - 1
            case "sext":
                half = 2 ** (BITS[node.args[0].type] - 1)
                return -half, half - 1
            case "add" | "sub" | "mul":
                return _corners(node.op, *map(self._range, node.args))
            case "and":
                limits = [high for low, high in map(self._range, node.args) if low >= 0]
                return (0, min(limits)) if limits else _ANY
            case "or" | "xor":
                lows, highs = zip(*map(self._range, node.args), strict=True)
                return (0, 2 ** max(highs).bit_length() - 1) if min(lows) >= 0 else _ANY
            case "lshr" | "ashr" if node.args[1].op == "constant" and 0 < node.args[1].detail < 64:
                (low, high), by = self._range(node.args[0]), node.args[1].detail
                is_signed = node.op == "ashr" or low >= 0
                return (low >> by, high >> by) if is_signed else (0, 2 ** (64 - by) - 1)
            case "select":
                test, *arms = node.args
                a, b = (
                    self._given(test, holds).get(arm) or self._range(arm)
                    for arm, holds in zip(arms, (True, False), strict=True)
                )
                return min(a[0], b[0]), max(a[1], b[1])
        return _ANY

    def _given(self, test: Node, holds: bool) -> dict[Node, Range]:
        """What the outcome of a comparison tells of its two sides."""
        if test.op != "icmp" or test.args[0].type != I64:
            return {}
        a, b = map(self._range, test.args)
        if test.detail == "eq":
            return dict.fromkeys(test.args, _both(a, b)) if holds else {}
        first, second = test.args
        relation = test.detail[1:] if holds else OPPOSITE[test.detail[1:]]
        if relation[0] == "g":
            first, second, a, b, relation = second, first, b, a, MIRRORED[relation]
        gap = relation == "lt"
        if test.detail[0] == "u":
            return {first: _both(a, (0, b[1] - gap))} if b[0] >= 0 else {}
        return {first: _both(a, (INT_MIN, b[1] - gap)), second: _both(b, (a[0] + gap, INT_MAX))}


def _corners(op: str, a: Range, b: Range) -> Range:
    results = [getattr(operator, op)(m, n) for m in a for n in b]
    return min(results), max(results)


def _fits(range: Range) -> bool:
    return range[0] >= INT_MIN and range[1] <= INT_MAX


def _both(a: Range, b: Range) -> Range:
    """With nothing in common, the case never arises, and any answer will do."""
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else a


def _compared(predicate: str, a: Range, b: Range) -> bool | None:
    if predicate == "eq":
        return False if a[1] < b[0] or b[1] < a[0] else None
    if predicate[0] == "u" and min(a[0], b[0]) < 0:
        return None
    answers = {getattr(operator, predicate[1:])(m, n) for m in a for n in b}
    return answers.pop() if len(answers) == 1 else None
