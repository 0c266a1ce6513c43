"""What memory holds along one path through an entry, as expressions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from manyenv.compiler.abi import WORD
from manyenv.compiler.columns.expressions import (
    Expressions,
    Node,
    Terms,
    Untraceable,
    bits_in_memory,
    leaves,
)
from manyenv.compiler.columns.ranges import offset_range
from manyenv.compiler.ir.nodes import I32, I64

# A block of the row, as the offsets of the pointers that lead to it. The pinned blocks are `()`.
Path = tuple[int, ...]
STATIC = "static"
_MOST_CHOICES, _FEW_CHOICES = 32, 4
_MOST_PLACES = 40_000  # In all. Each select in an address doubles them.


@dataclass(eq=False)
class Local:
    """Memory that the entry has taken itself, of `size` bytes with any header."""

    size: int
    start: int = 0  # No index reaches below this.


@dataclass(eq=False)
class Table:
    """Memory that is only read, of `size` bytes."""

    address: Node
    size: int


def _is_read_only(block: Any) -> bool:
    return block is STATIC or isinstance(block, Table)


class Memory:
    """`words` has what has been written: a word by its block and offset, or an element of the
    caller's arrays by its `read` node."""

    def __init__(
        self, x: Expressions, constants: dict[int, int], static: Table | None = None
    ) -> None:
        """`constants` are the bytes of static memory that are known, by offset. `static` is that
        memory, if its size is known."""
        self._x, self._constants, self._static_table = x, constants, static
        self.words: dict[Any, Node] = {}
        self.known: dict[Node, Node] = {}  # The conditions that are decided on this path.
        # On a path that all rows take or none, where a table may be null.
        self.under_switch = False
        self._elements: dict[Node, dict[int, str]] = {}  # Their types, by array and offset.

    def base(self, block: Any) -> Node:
        return self._x.make("base", I64, detail=block)

    def word(self, block: Any, offset: int) -> Node:
        return self.words.get((block, offset)) or self._initial((block, offset)) or self._x.zero

    def _initial(self, key: Any) -> Node | None:
        if type(key) is Node:
            return key
        return self._x.make("cell", I64, detail=key) if type(key[0]) is tuple else None

    def merge(self, condition: Node, words: dict[Any, Node]) -> None:
        """Where the condition holds, memory is `words` instead."""
        for key in self.words | words:
            a, b = (each.get(key) or self._initial(key) for each in (words, self.words))
            self.words[key] = self._x.select(condition, a, b) if a and b else a or b  # type: ignore[assignment]

    def as_pointer(self, word: Node) -> Node:
        x = self._x

        def convert(leaf: Node) -> Node:
            if leaf.op == "cell":
                return self.base((*leaf.detail[0], leaf.detail[1]))
            if leaf.op == "static":
                start = x.make("parameter", I64, detail=STATIC)
                return x.make("add", I64, self.base(STATIC), x.make("sub", I64, leaf, start))
            return leaf

        return x.on_leaves(word, convert)

    def load(self, address: Node, type: str) -> Node:
        x = self._x

        def at(block: Any, offset: Any) -> Node:
            if _is_read_only(block):
                return self._look_up(block, *x.terms(offset), type)
            if block is None:
                return x.constant(0, type) if offset is None else self.words.get(offset, offset)
            word = self.word(block, offset - offset % WORD)
            if bits_in_memory(type) < 8 * WORD:
                return x.make("extract", type, word, detail=offset % WORD * 8)
            return word if type == I64 else x.make("bitcast", type, word)

        return self._resolve(*x.terms(address), type, x.true, lambda _, *place: at(*place))

    def _static(self, offset: Node, type: str) -> Node:
        if offset.op == "constant":
            places = range(offset.detail, offset.detail + bits_in_memory(type) // 8)
            if all(place in self._constants for place in places):
                data = bytes(self._constants[place] for place in places)
                return self._x.constant(int.from_bytes(data, "little"), type)
        return self._x.make("static", type, offset)

    def store(self, address: Node, value: Node, fills_word: bool = False) -> None:
        x = self._x

        def at(condition: Node, block: Any, offset: Any) -> Node:
            if _is_read_only(block):
                raise Untraceable("writes to memory that the envs share")
            if block is not None:
                key, new = (block, offset - offset % WORD), value
                if bits_in_memory(value.type) < 8 * WORD:
                    rest = x.zero if fills_word else self.word(*key)
                    new = x.make("insert", I64, rest, value, detail=offset % WORD * 8)
                elif value.type != I64:
                    new = x.make("bitcast", I64, value)
                self.words[key] = x.select(condition, new, self.word(*key))
            elif offset is not None:
                if value.has_base or not (offset.per_row or value.op == "constant"):
                    raise Untraceable("writes where other envs write too")
                self.words[offset] = x.select(condition, value, self.words.get(offset, offset))
            return value

        self._resolve(*x.terms(address), value.type, x.true, at)

    def _resolve(
        self, terms: Terms, constant: int, type: str, condition: Node, at: Callable[..., Node]
    ) -> Node:
        """Calls `at(condition, block, offset)` for each place that an address can be."""
        x, size = self._x, bits_in_memory(type) // 8
        x.places += 1
        if x.places > _MOST_PLACES:
            raise Untraceable("its addresses can be too many places")
        for term, times in terms.items():
            if term.op == "select" and (term.has_base or not any(n.is_data for n in leaves(term))):
                rest, (test, *arms) = {t: n for t, n in terms.items() if t is not term}, term.args
                found = []
                for holds, arm in zip((test, x.negated(test)), arms, strict=True):
                    if term.has_base and arm is x.zero:
                        continue  # No path that can be taken follows a null pointer.
                    inner = x.terms(x.sum(rest | {arm: times + rest.get(arm, 0)}, constant))
                    found.append(
                        self._resolve(*inner, type, x.select(condition, holds, x.false), at)
                    )
                return x.select(test, found[0], found[-1])
        base = next((term for term in terms if term.op == "base"), None)
        if base is None:
            return at(condition, None, self._element(terms, constant, type) if terms else None)
        block, rest = base.detail, {term: n for term, n in terms.items() if term is not base}
        if _is_read_only(block):
            return at(condition, block, x.sum(rest, constant))
        if constant % size or any(times % size for times in rest.values()):
            raise Untraceable("indexes an array whose strides vary")
        if not rest:
            return at(condition, block, constant)
        result, offset = x.constant(0, type), x.sum(rest, constant)
        low, high = offset_range(x, offset, self.known)
        if isinstance(block, Local):
            low, high = max(low, block.start), min(high, block.size - size)
        step = math.gcd(*rest.values())
        if not 0 <= high - low < _MOST_CHOICES * step:
            raise Untraceable("indexes a list or a large array with a number that varies")
        for choice in range(low + (constant - low) % step, high + 1, step):
            chosen = x.compare("eq", offset, x.constant(choice))
            value = at(x.select(condition, chosen, x.false), block, choice)
            result = x.select(chosen, value, result)
        return result

    def _look_up(self, block: Any, terms: Terms, constant: int, type: str) -> Node:
        """A load from memory that is only read."""
        x, offset, step = self._x, self._x.sum(terms, constant), math.gcd(*terms.values())
        low, high = offset_range(x, offset, self.known)
        if 0 <= high - low < _FEW_CHOICES * step:
            # Choosing among a few values is quicker than fetching one for each lane.
            choices = range(low + (constant - low) % step, high + 1, step)
            values = [self._look_up(block, {}, choice, type) for choice in choices]
            result = values.pop() if values else x.constant(0, type)
            for choice, value in zip(choices, values, strict=False):
                result = x.select(x.compare("eq", offset, x.constant(choice)), value, result)
            return result
        table = self._static_table if block is STATIC else block
        if table is None or (block is STATIC and not offset.per_row):
            return self._static(offset, type)
        last = table.size - bits_in_memory(type) // 8
        if not 0 <= last < 2**31:
            raise Untraceable("reads a table that is empty or very large")
        # Neighbouring elements then share the rest of their offsets.
        start = constant if 0 <= constant <= min(low, last) else 0
        # Rows that fail a guard read too. One instruction takes the least of such narrow numbers.
        rest = x.make("trunc", I32, x.sum(terms, constant - start))
        limit = x.constant(last - start, I32)
        rest = x.select(x.compare("ult", rest, limit), rest, limit)
        return x.make("look_up", type, table.address, rest, detail=start)

    def _element(self, terms: Terms, constant: int, type: str) -> Node:
        x = self._x
        if any(term.is_data or (term.per_row and term is not x.number) for term in terms):
            raise Untraceable("gives a result whose size varies, or uses a library's memory")
        known = self._elements.setdefault(x.sum(terms), {})
        if self.under_switch and constant not in known:
            raise Untraceable("depends on a setting of the pool")
        for offset, other in known.items():
            ends = offset + bits_in_memory(other) // 8, constant + bits_in_memory(type) // 8
            if constant < ends[0] and offset < ends[1] and (offset, other) != (constant, type):
                raise Untraceable("writes a result in two forms")
        known[constant] = type
        return x.make("read", type, x.sum(terms, constant))
