"""Expressions such as `(x * 6364136223846793005 + 1) % 2**32`, of hashes and simple generators.

Their ints pass 64 bits on the way. The low bits of a sum or product depend only on the low bits
of its operands, so wrapping arithmetic gives the exact result.
"""

import ast
import operator as op
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.analysis.values import Scalar, class_of
from manyenv.compiler.evaluate import numbers
from manyenv.compiler.evaluate.state import Evaluator

_KEEP_LOW_BITS: dict[type, Any] = {ast.Add: op.add, ast.Sub: op.sub, ast.Mult: op.mul}
_KEEP_LOW_BITS |= {ast.BitXor: op.xor, ast.BitOr: op.or_, ast.LShift: op.lshift}


class _Postponed(NamedTuple):
    operator: Any
    left: Any
    right: Any


def may_drop_high_bits(node: ast.BinOp) -> bool:
    inner = node.left
    is_cut = type(node.op) in (ast.BitAnd, ast.Mod)
    return is_cut and type(inner) is ast.BinOp and type(inner.op) in _KEEP_LOW_BITS


def evaluate_cut(ev: Evaluator, node: ast.BinOp) -> Any:
    left, right = _postponed(ev, node.left), ev.evaluate(node.right)
    is_mod = type(node.op) is ast.Mod
    if type(left) is _Postponed and type(right) is int:
        mask = right - is_mod
        if 0 <= mask < 2**63 and not (is_mod and right & mask):
            low = numbers.binary(ev, op.and_, _wrapped(ev, left), np.int64(mask))
            return numbers.cast(ev, low, int)
    return ev.binary(op.mod if is_mod else op.and_, _exact(ev, left), right)


def _postponed(ev: Evaluator, node: ast.expr) -> Any:
    """Only arithmetic on ints is put off, which has no effect that its order could show."""
    if type(node) is not ast.BinOp or type(node.op) not in _KEEP_LOW_BITS:
        return ev.evaluate(node)
    operator = _KEEP_LOW_BITS[type(node.op)]
    left, right = _postponed(ev, node.left), _postponed(ev, node.right)
    are_ints = all(class_of(x) in (int, _Postponed) for x in (left, right))
    varies = any(type(x) in (Scalar, _Postponed) for x in (left, right))
    is_safe = operator is not op.lshift or (type(right) is int and 0 <= right < 64)
    if are_ints and varies and is_safe:
        return _Postponed(operator, left, right)
    outer, ev.node = ev.node, node
    value = ev.binary(operator, _exact(ev, left), _exact(ev, right))
    ev.node = outer
    return value


def _exact(ev: Evaluator, value: Any) -> Any:
    if type(value) is not _Postponed:
        return value
    return ev.binary(value.operator, _exact(ev, value.left), _exact(ev, value.right))


def _wrapped(ev: Evaluator, value: Any) -> Any:
    if type(value) is int:
        return np.int64((value + 2**63) % 2**64 - 2**63)
    if type(value) is Scalar:
        return numbers.cast(ev, value, np.int64)
    return numbers.binary(ev, value.operator, _wrapped(ev, value.left), _wrapped(ev, value.right))
