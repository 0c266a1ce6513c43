"""Pure expressions over a row's state before the entry. Equal ones are one object."""

import operator
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from manyenv.compiler.ir.nodes import BITS, F32, F64, I1, I64


class Untraceable(Exception):
    """This path is left to the entry itself. The text, if any, completes "its step ..."."""


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """Pointers are words here. Beside the IR's pure operations, `op` is one of these:

    | op | args | detail |
    | constant | | Its bits |
    | parameter | | Its name |
    | base | | The block that it points to, as `memory.py` names them |
    | cell | | The block and the offset of a word of the row |
    | address | | A block of the row, as it was when the row entered the columns |
    | read | an address in the caller's arrays | |
    | static | an offset in the memory that rows share | |
    | entry | | A loop's column, and an element of the row's entry, or None for its address |
    | setting | | The same, if all rows have the first one's |
    | look_up | a table's address, a 32-bit offset within it | More bytes to add |
    | extract | a word | The first bit |
    | insert | a word, a narrower number | The first bit |
    | ufunc | NumPy's inner loop, its data, and a word for each input | |
    """

    op: str
    type: str
    args: tuple["Node", ...]
    detail: Any
    number: int
    per_row: bool
    is_data: bool  # If not, it follows from the entry's two parameters and the caller's tables.
    has_base: bool


Terms = dict[Node, int]
# A comparison's relation when it fails, and with its sides swapped.
OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    **{"and": operator.and_, "or": operator.or_},
}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "or": 0, "xor": 0, "shl": 0, "lshr": 0, "ashr": 0}
_DATA = frozenset(("cell", "address", "static", "entry", "setting"))
_COMMUTATIVE = frozenset(("add", "mul", "and", "or", "xor"))


def signed(node: Node) -> int:
    half = 1 << BITS[node.type] - 1
    return int((node.detail + half) % (2 * half) - half)


def bits_in_memory(type: str) -> int:
    return max(BITS[type], 8)


def reachable(roots: Iterable[Node]) -> list[Node]:
    """Each after its arguments."""
    found, stack = set(), list(roots)
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += node.args
    return sorted(found, key=lambda node: node.number)


def leaves(node: Node) -> list[Node]:
    """The values that a tree of selects can have."""
    found, stack = {node: None}, [node]
    while stack:
        if (current := stack.pop()).op == "select":
            stack += (arm for arm in current.args[1:] if arm not in found)
            found |= dict.fromkeys(current.args[1:])
    return [each for each in found if each.op != "select"]


class Expressions:
    """Makes nodes, and folds them. Float arithmetic is never folded or reordered."""

    def __init__(self) -> None:
        self._nodes: dict[Any, Node] = {}
        self.places = 0  # How many addresses have been resolved.
        self.true, self.false = self.constant(1, I1), self.constant(0, I1)
        self.zero = self.constant(0)
        self.number = self.make("parameter", I64, detail="number")

    def constant(self, bits: int, type: str = I64) -> Node:
        return self.make("constant", type, detail=bits % (1 << BITS[type]))

    def immediate(self, value: Any, type: str) -> Node:
        if type in (F32, F64):
            value = int.from_bytes(struct.pack("<f" if type == F32 else "<d", value), "little")
        return self.constant(int(value), type)

    def make(self, op: str, type: str, *args: Node, detail: Any = None) -> Node:
        if op in _COMMUTATIVE and args[0].op == "constant":
            args = args[::-1]
        key = op, type, args, detail
        if (node := self._nodes.get(key)) is None:
            node = self._folded(op, type, args, detail) or self._new(op, type, args, detail)
            self._nodes[key] = node
        return node

    def _new(self, op: str, type: str, args: tuple[Node, ...], detail: Any) -> Node:
        has_base = op == "base" or any(arg.has_base for arg in args)
        if has_base and op not in ("base", "add", "select"):
            raise Untraceable("compares objects by identity, or hands memory to a library")
        per_row = op in ("cell", "address", "entry") or (op, detail) == ("parameter", "number")
        per_row |= any(arg.per_row for arg in args)
        is_data = op in _DATA or (op == "read" and per_row)
        is_data |= any(arg.is_data for arg in args)
        return Node(op, type, args, detail, len(self._nodes), per_row, is_data, has_base)

    def select(self, condition: Node, a: Node, b: Node) -> Node:
        return self.make("select", a.type, condition, a, b)

    def negated(self, condition: Node) -> Node:
        return self.make("xor", I1, condition, self.true)

    def compare(self, predicate: str, a: Node, b: Node) -> Node:
        return self.make("fcmp" if a.type in (F32, F64) else "icmp", I1, a, b, detail=predicate)

    def on_leaves(self, node: Node, function: Callable[[Node], Node]) -> Node:
        """A tree of selects with each of its values replaced."""
        done: dict[Node, Node] = {}

        def visit(each: Node) -> Node:
            if each not in done:
                if each.op == "select":
                    done[each] = self.select(each.args[0], *map(visit, each.args[1:]))
                else:
                    done[each] = function(each)
            return done[each]

        return visit(node)

    def substituted(self, node: Node, known: dict[Node, Node], done: dict[Node, Node]) -> Node:
        if node in known:
            return known[node]
        if node not in done:
            args = (self.substituted(arg, known, done) for arg in node.args)
            done[node] = self.make(node.op, node.type, *args, detail=node.detail)
        return known.get(done[node], done[node])

    def implied(self, condition: Node, holds: bool = True) -> Iterator[tuple[Node, Node]]:
        """The nodes whose values follow from that of a condition."""
        yield condition, self.true if holds else self.false
        if condition.op == "xor" and condition.args[1] is self.true:
            yield from self.implied(condition.args[0], not holds)
        elif condition.op == ("and" if holds else "or"):
            for arg in condition.args:
                yield from self.implied(arg, holds)

    def terms(self, node: Node) -> tuple[Terms, int]:
        """A word as a sum of multiples of other nodes, and a constant."""
        terms: Terms = {}
        constant, stack = 0, [(node, 1)]
        while stack:
            each, times = stack.pop()
            if each.op == "constant":
                constant += times * signed(each)
            elif each.op in ("add", "sub"):
                sign = 1 if each.op == "add" else -1
                stack += (each.args[0], times), (each.args[1], sign * times)
            elif each.op == "mul" and each.args[1].op == "constant":
                stack.append((each.args[0], times * signed(each.args[1])))
            else:
                terms[each] = terms.get(each, 0) + times
        return {each: times for each, times in terms.items() if times}, constant

    def sum(self, terms: Terms, constant: int = 0) -> Node:
        total = self.zero
        for each in sorted(terms, key=lambda node: node.number):
            term = self.make("mul", I64, each, self.constant(terms[each]))
            total = self.make("add", I64, total, term)
        return self.make("add", I64, total, self.constant(constant))

    def _folded(self, op: str, type: str, args: tuple[Node, ...], detail: Any) -> Node | None:
        if op == "select":
            return self._folded_select(*args)
        if op == "overflows" and not all(arg.op == "constant" for arg in args):
            # Addresses do not overflow.
            is_address = any(a.has_base for a in args) or not any(a.is_data for a in args)
            return self.false if is_address else None
        unknown = [arg for arg in args if arg.op != "constant"]
        if args and not unknown and (bits := _computed(op, type, args, detail)) is not None:
            return self.constant(bits, type)
        if op in ("icmp", "extract") and len(unknown) == 1 and unknown[0].op == "select":
            (tree,) = unknown
            if op == "extract" or all(x.op == "constant" or x.has_base for x in leaves(tree)):

                def on_leaf(leaf: Node) -> Node:
                    given = (leaf if arg is tree else arg for arg in args)
                    return self.make(op, type, *given, detail=detail)

                return self.on_leaves(tree, on_leaf)
        if op == "icmp":
            return self._folded_comparison(detail, *args)
        if op == "bitcast" and args[0].op == "bitcast":
            return args[0].args[0]
        if op == "extract" and (word := args[0]).op == "insert":
            inner, value = word.args
            if (word.detail, value.type) == (detail, type):
                return value
            ends = word.detail + bits_in_memory(value.type), detail + bits_in_memory(type)
            if ends[0] <= detail or ends[1] <= word.detail:
                return self.make(op, type, inner, detail=detail)
        return self._folded_arithmetic(op, *args) if len(args) == 2 else None

    def _folded_arithmetic(self, op: str, a: Node, b: Node) -> Node | None:
        if op == "or" and (whole := _rejoined(a, b)):
            return whole
        if b.op != "constant":
            return a if a is b and op in ("and", "or") else None
        if _NEUTRAL.get(op) == b.detail or (op == "and" and signed(b) == -1):
            return a
        if (op in ("and", "mul") and b.detail == 0) or (op == "or" and signed(b) == -1):
            return b
        return a.args[0] if op == a.op == "xor" and a.args[1] is b else None

    def _folded_select(self, condition: Node, a: Node, b: Node) -> Node | None:
        if condition.op == "constant" or a is b:
            return a if condition is self.true else b
        if a.op == "select" and a.args[0] is condition:
            return self.select(condition, a.args[1], b)
        if b.op == "select" and b.args[0] is condition:
            return self.select(condition, a, b.args[2])
        if a is self.true or a is condition:
            return self.make("or", I1, condition, b)
        if b is self.false or b is condition:
            return self.make("and", I1, condition, a)
        if a is self.false:
            return self.make("and", I1, self.negated(condition), b)
        return self.make("or", I1, self.negated(condition), a) if b is self.true else None

    def _folded_comparison(self, predicate: str, a: Node, b: Node) -> Node | None:
        if predicate == "ne":
            return self.negated(self.compare("eq", a, b))
        if predicate != "eq":
            return None
        if a is b:
            return self.true
        if a.op == "constant":
            return self.compare("eq", b, a)
        is_new = a.op == "base" and type(a.detail) is not tuple
        return self.false if is_new and b is self.zero else None


def _rejoined(high: Node, low: Node) -> Node | None:
    """`n`, if these are `n >> k << k` and the `k` low bits of `n`."""
    if (high.op, low.op) != ("shl", "and") or high.args[0].op != "lshr":
        return None
    (whole, mask), by = low.args, high.args[1]
    if high.args[0].args != (whole, by) or (by.op, mask.op) != ("constant", "constant"):
        return None
    return whole if by.detail < BITS[whole.type] and mask.detail == 2**by.detail - 1 else None


def _real(node: Node) -> Any:
    data = node.detail.to_bytes(BITS[node.type] // 8, "little")
    return struct.unpack("<f" if node.type == F32 else "<d", data)[0]


def _computed(op: str, type: str, args: tuple[Node, ...], detail: Any) -> int | None:
    a, b = args[0], args[-1]
    if op in _ARITHMETIC:
        return _ARITHMETIC[op](a.detail, b.detail)
    match op:
        case "icmp":
            x, y = (signed(a), signed(b)) if detail[0] == "s" else (a.detail, b.detail)
            return int(getattr(operator, detail[-2:])(x, y))
        case "fcmp" if detail in ("oeq", "ogt", "oge", "olt", "ole"):
            return int(getattr(operator, detail[1:])(_real(a), _real(b)))
        case "overflows":
            half = 1 << BITS[a.type] - 1
            return int(not -half <= _ARITHMETIC[detail[1:]](signed(a), signed(b)) < half)
        case "zext" | "trunc" | "bitcast":
            return int(a.detail)
        case "sext":
            return signed(a)
        case "shl" if b.detail < BITS[type]:
            return int(a.detail << b.detail)
        case "lshr" | "ashr":
            return int((a.detail if op == "lshr" else signed(a)) >> b.detail)
        case "sdiv" | "udiv" | "srem" | "urem" if signed(a) >= 0 and signed(b) > 0:
            return int(divmod(a.detail, b.detail)[op.endswith("rem")])
        case "extract":
            return int(a.detail >> detail & 0xFF != 0 if type == I1 else a.detail >> detail)
        case "insert":
            mask = (1 << bits_in_memory(b.type)) - 1 << detail
            return int(a.detail & ~mask | b.detail << detail)
    return None
