"""Finds the variables of hashes and simple generators, which may pass 64 bits until a later mask.

Such a variable holds the low bits of its value. A second one says whether any others were lost.
"""

import ast
import operator as op
from collections.abc import Callable, Iterator
from typing import Any

KEEP_LOW_BITS: dict[type, Any] = {ast.Add: op.add, ast.Sub: op.sub, ast.Mult: op.mul}
KEEP_LOW_BITS |= {ast.BitXor: op.xor, ast.BitOr: op.or_, ast.LShift: op.lshift}
CUT: dict[type, Any] = {ast.BitAnd: op.and_, ast.Mod: op.mod}
OPERATORS = KEEP_LOW_BITS | CUT | {ast.RShift: op.rshift, ast.FloorDiv: op.floordiv}


def flag_of(name: str) -> str:
    return f"{name} overflowed"


def wrapping_variables(nodes: list[ast.AST]) -> set[str]:
    """Those on the way from a product to a mask, among a function's operations and assignments."""
    masked: set[str] = set()
    flows: list[tuple[str, list[ast.expr]]] = []
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                flows.append((name, [*_parts(value)] if value else []))
            case ast.AugAssign(ast.Name(name), operator, value) if type(operator) not in CUT:
                flows.append((name, [*_parts(ast.BinOp(ast.Name(name), operator, value))]))
            case ast.AugAssign(ast.Name(name)):
                masked.add(name)
            case ast.BinOp(left, operator, right) if type(operator) in CUT:
                masked |= _names([*_parts(left), *_parts(right)])
    if not masked:
        return set()
    large = {name for name, parts in flows if any(map(_can_grow, parts))}
    _close(large, lambda: {name for name, parts in flows if _names(parts) & large})
    _close(masked, lambda: {x for name, parts in flows if name in masked for x in _names(parts)})
    return large & masked


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    yield node
    if type(node) is ast.BinOp and type(node.op) in OPERATORS:
        yield from _parts(node.left)
        yield from _parts(node.right)


def _names(parts: list[ast.expr]) -> set[str]:
    return {part.id for part in parts if type(part) is ast.Name}


def _can_grow(node: ast.expr) -> bool:
    return type(node) is ast.BinOp and type(node.op) in (ast.Mult, ast.LShift)


def _close(names: set[str], following: Callable[[], set[str]]) -> None:
    while more := following() - names:
        names |= more
