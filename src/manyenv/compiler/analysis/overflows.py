"""Finds the operations on ints that are meant to pass 64 bits, by the masks that they flow to.

It decides only which operations are wide. One that it misses raises OverflowError if it overflows,
and one that it picks in vain is slower. It therefore leaves the arithmetic of grids alone, such as
`(row * width + column) % 2`.
"""

import collections
import operator as op
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from manyenv.compiler.ir.nodes import Imm, Module, Operand, Var

# In bits: the least mask or factor that only a hash would have, what a factor or a mask that is not
# constant counts as, and the least mask whose results can overflow in a sum.
_HASH_SIZE, _UNKNOWN_SIZE, _SUM_SIZE = 25, 8, 62
_FOLLOWED = frozenset("add sub mul shl or xor and ashr lshr srem urem sext zext trunc".split())  # noqa: SIM905


class Growth(NamedTuple):
    """A sum, a product, a power or a left shift."""

    node: Any
    operator: Any
    result: Operand
    inputs: list[Operand]
    constant: int | None  # The operand that is one. Of a shift, only its count.


class Mask(NamedTuple):
    """An `&` or a `%`."""

    operand: Operand
    operator: Any
    constant: int | None


@dataclass
class IntFlow:
    """What one pass has noted. A slot is any name for some memory, and comes with its words."""

    growths: list[Growth] = field(default_factory=list)
    masks: list[Mask] = field(default_factory=list)
    loads: list[tuple[Hashable, Sequence[Operand]]] = field(default_factory=list)
    stores: list[tuple[Hashable, Sequence[Operand]]] = field(default_factory=list)


def meant_to_overflow(flow: IntFlow, module: Module) -> set[Any]:
    """The nodes of those operations."""
    by_size = collections.defaultdict(list)
    for mask in flow.masks:
        if (size := _size_of_mask(mask)) is not None:
            by_size[size].append(mask.operand)
    largest = max(by_size, default=-1)
    growths = [g for g in flow.growths if largest >= 0 and _may_overflow(g, largest)]
    if not growths:
        return set()
    graph, found = _Graph(flow, module), set()
    for size, operands in by_size.items():
        masked = graph.sources(operands, graph.masked)
        for growth in growths:
            if growth.result in masked and _may_overflow(growth, size):
                feeds_itself = growth.result in graph.sources(growth.inputs, graph.shifted_right)
                if feeds_itself or _is_for_a_hash(growth, size):
                    found.add(growth.node)
    return found


def _size_of_mask(mask: Mask) -> int | None:
    """None for a small modulus, whose products are made to fit, as in `x * 16807 % (2**31 - 1)`."""
    if mask.constant is None:
        return _UNKNOWN_SIZE if mask.operator is op.and_ else 0
    if mask.operator is op.and_:
        return mask.constant.bit_length()
    is_mask = mask.constant.bit_count() == 1 or mask.constant > 2**32
    return (mask.constant - 1).bit_length() if is_mask else None


def _size_of_factor(growth: Growth) -> int:
    if growth.operator is op.lshift:
        return growth.constant or 0
    return _UNKNOWN_SIZE if growth.constant is None else (abs(growth.constant) - 1).bit_length()


def _may_overflow(growth: Growth, mask_size: int) -> bool:
    if growth.operator in (op.add, op.sub):
        return mask_size >= _SUM_SIZE and _size_of_factor(growth) >= _UNKNOWN_SIZE
    if growth.operator is op.mul and growth.constant in (-1, 0, 1):
        return False
    return mask_size > 0 or _size_of_factor(growth) >= _UNKNOWN_SIZE


def _is_for_a_hash(growth: Growth, mask_size: int) -> bool:
    if growth.operator is op.mul and growth.constant is None and mask_size >= _UNKNOWN_SIZE:
        return True
    return max(mask_size, _size_of_factor(growth)) >= _HASH_SIZE


class _Graph:
    """Where each int comes from, through arithmetic, jumps, calls and memory."""

    def __init__(self, flow: IntFlow, module: Module) -> None:
        self._edges: dict[Any, list[Any]] = collections.defaultdict(list)
        self.masked: set[Any] = set()
        self.shifted_right: set[Any] = set()
        for slot, words in flow.loads:
            self._add(words, [(slot, i) for i in range(len(words))])
        for slot, words in flow.stores:
            self._add([(slot, i) for i in range(len(words))], words)
        parameters = {function.name: function.entry.parameters for function in module}
        for block in (block for function in module for block in function.blocks()):
            for each in block.instructions:
                if each.op in _FOLLOWED:
                    self._edges[each.result] += each.args[: 1 if "sh" in each.op else 2]
                    if each.op in ("ashr", "lshr"):
                        self.shifted_right.add(each.result)
                    elif "rem" in each.op or (each.op == "and" and type(each.args[1]) is Imm):
                        self.masked.add(each.result)
                elif each.op == "select":
                    self._edges[each.result] += each.args[1:]
                elif each.op == "jump":
                    self._add(each.detail.parameters, each.args)
                elif each.op == "call" and each.detail in parameters:
                    self._add(parameters[each.detail], each.args)

    def _add(self, results: Sequence[Any], sources: Sequence[Any]) -> None:
        for result, source in zip(results, sources, strict=True):
            self._edges[result].append(source)

    def sources(self, start: Iterable[Operand], barriers: set[Any]) -> set[Any]:
        found: set[Any] = set()
        stack: list[Any] = [each for each in start if type(each) is Var]
        while stack:
            if (each := stack.pop()) not in found and each not in barriers:
                found.add(each)
                stack += self._edges.get(each, ())
        return found
