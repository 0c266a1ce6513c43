"""The least and the greatest value that a trace's integers can have, given its conditions."""

import operator
from collections.abc import Callable

from manyenv.compiler.abi import INT_MAX, INT_MIN
from manyenv.compiler.columns.expressions import MIRRORED, OPPOSITE, Expressions, Node, signed
from manyenv.compiler.ir.nodes import BITS, I32, I64

Range = tuple[int, int]  # The least and the greatest value, as a signed word.
RangeOf = Callable[[Node], Range]
RangeIf = Callable[[Node, Node, bool], Range]  # Of a node, given the outcome of a test.
_ANY = INT_MIN, INT_MAX
_OFFSET_OPS = frozenset(("constant", "add", "mul", "and", "select"))
_DEEPEST = 6


class Ranges:
    """Simplifies integer arithmetic by the ranges that a trace's guards give its numbers.

    Python's ints bring a test for overflow, a negative index or a negative remainder with most
    operations. LLVM cannot remove them, since it does not know that a row counts only if its guards
    hold. Only 64-bit numbers are touched, so the 32-bit limit on a look-up's offset always stays.

    Give it the guards in the order in which the trace has met them, and then the values.
    """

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
            self._ranges |= _given(test, outcome is self._x.true, self._range)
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
            found = _from_parts(node, self._range, self._range_if)
            self._ranges[node] = found if _fits(found) else _ANY
        return self._ranges[node]

    def _range_if(self, node: Node, test: Node, holds: bool) -> Range:
        return _given(test, holds, self._range).get(node) or self._range(node)


def offset_range(x: Expressions, node: Node, known: dict[Node, Node], depth: int = 0) -> Range:
    """The range of an offset into memory, on a path where the conditions in `known` are decided.

    Nothing is remembered, since each path and each arm of a select knows something else.
    """

    def range_of(part: Node) -> Range:
        return offset_range(x, part, known, depth + 1)

    def range_if(arm: Node, test: Node, holds: bool) -> Range:
        return offset_range(x, arm, known | dict(x.implied(test, holds)), depth + 1)

    is_followed = depth < _DEEPEST and node.op in _OFFSET_OPS
    found = _from_parts(node, range_of, range_if) if is_followed else _ANY
    low, high = found if _fits(found) else _ANY
    for test, outcome in known.items():
        if node in test.args:
            least, most = _given(test, outcome is x.true, _if_constant).get(node, _ANY)
            low, high = max(low, least), min(high, most)
    return low, high


def _if_constant(node: Node) -> Range:
    return (signed(node), signed(node)) if node.op == "constant" else _ANY


def _from_parts(node: Node, range_of: RangeOf, range_if: RangeIf) -> Range:
    match node.op:
        case "constant":
            return signed(node), signed(node)
        case "zext":
            return 0, 2 ** BITS[node.args[0].type] - 1
        case "sext":
            half = 2 ** (BITS[node.args[0].type] - 1)
            return -half, half - 1
        case "add" | "sub" | "mul":
            return _corners(node.op, *map(range_of, node.args))
        case "and":
            limits = [high for low, high in map(range_of, node.args) if low >= 0]
            return (0, min(limits)) if limits else _ANY
        case "or" | "xor":
            lows, highs = zip(*map(range_of, node.args), strict=True)
            return (0, 2 ** max(highs).bit_length() - 1) if min(lows) >= 0 else _ANY
        case "lshr" | "ashr" if node.args[1].op == "constant" and 0 < node.args[1].detail < 64:
            (low, high), by = range_of(node.args[0]), node.args[1].detail
            is_signed = node.op == "ashr" or low >= 0
            return (low >> by, high >> by) if is_signed else (0, 2 ** (64 - by) - 1)
        case "select":
            test, *arms = node.args
            a, b = (
                range_if(arm, test, holds) for arm, holds in zip(arms, (True, False), strict=True)
            )
            return min(a[0], b[0]), max(a[1], b[1])
    return _ANY


def _given(test: Node, holds: bool, range_of: RangeOf) -> dict[Node, Range]:
    """What the outcome of a comparison tells of its two sides."""
    if test.op != "icmp" or test.args[0].type != I64:
        return {}
    a, b = map(range_of, test.args)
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
