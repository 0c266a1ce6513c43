"""The program's own arithmetic on ints, which may pass 64 bits on its way to a mask.

Within one expression, such as `(x * K + 1) % 2**32`, the arithmetic waits until the mask is known.
Elsewhere it is noted for `analysis/overflows.py`, which picks the operations that must be wide.
"""

import ast
import operator as op
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.analysis.overflows import Growth, Mask
from manyenv.compiler.analysis.values import Scalar, Union, WideInt, class_of, is_number
from manyenv.compiler.evaluate import numbers, wide_ints
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import as_wide
from manyenv.compiler.ir.nodes import I64

MASKS: dict[type, Any] = {ast.BitAnd: op.and_, ast.Mod: op.mod}
# The low bits of their results depend only on the low bits of their operands.
_LOW_BITS_SUFFICE: dict[type, Any] = {ast.Add: op.add, ast.Sub: op.sub, ast.Mult: op.mul}
_LOW_BITS_SUFFICE |= {ast.BitXor: op.xor, ast.BitOr: op.or_, ast.LShift: op.lshift}
_OPERATORS = _LOW_BITS_SUFFICE | MASKS | {ast.RShift: op.rshift, ast.FloorDiv: op.floordiv}
_GROWING = (op.add, op.sub, op.mul, op.lshift, op.pow)


def binary(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    """An operator of the program's own, on numbers."""
    given = [x for x in (a, b) if type(x) is Scalar or type(x) is WideInt]
    if not given or class_of(a) not in (int, bool) or class_of(b) not in (int, bool):
        return numbers.binary(ev, operator, a, b)
    if operator in _GROWING and ev.node in ev.facts.wide_operations:
        a = as_wide(ev, a)
    result = numbers.binary(ev, operator, a, b)
    constant = next((x for x in (b, a) if type(x) is int), None)
    if operator is op.and_ or operator is op.mod:
        masked = given if operator is op.and_ else [x for x in given if x is a]
        right = constant if operator is op.and_ or constant is b else None
        ev.int_flow.masks += [Mask(x.operand, operator, right) for x in masked]
    elif operator in _GROWING and type(result) in (Scalar, Union) and result not in given:
        # A power is a float if its exponent is negative.
        value = result.operand if type(result) is Scalar else result.scalars[1]
        right = None if operator is op.lshift and constant is not b else constant
        inputs = [x.operand for x in given]
        ev.int_flow.growths.append(Growth(ev.node, operator, value, inputs, right))
    return result


class _Postponed(NamedTuple):
    """Arithmetic on ints, which has no effect that its order could show."""

    node: ast.BinOp
    operator: Any
    left: Any
    right: Any
    bits: int  # How many of its low bits arithmetic in 64 bits gets right.


def evaluate_masked(ev: Evaluator, node: ast.BinOp) -> Any:
    return _as_written(ev, _postponed(ev, node))


def _postponed(ev: Evaluator, node: ast.expr) -> Any:
    if type(node) is not ast.BinOp or (kind := type(node.op)) not in _OPERATORS:
        return ev.evaluate(node)
    left, right = _postponed(ev, node.left), _postponed(ev, node.right)
    outer, ev.node = ev.node, node
    value = _masked(ev, MASKS[kind], left, right) if kind in MASKS else _postpone(node, left, right)
    if value is None:
        value = ev.binary(_OPERATORS[kind], _as_written(ev, left), _as_written(ev, right))
    ev.node = outer
    return value


def _postpone(node: ast.BinOp, left: Any, right: Any) -> _Postponed | None:
    are_ints = all(type(x) is _Postponed or class_of(x) is int for x in (left, right))
    if not are_ints or type(left) is type(right) is int:
        return None
    operator = _OPERATORS[type(node.op)]
    bits = min(_bits_of(x) for x in (left, right))
    if operator is op.floordiv and wide_ints.mask_of(op.mod, right) is not None:
        operator, right = op.rshift, right.bit_length() - 1
    if operator is op.floordiv or (operator is op.rshift and type(left) is not _Postponed):
        return None
    if operator is op.rshift:
        bits = max(bits - right, 0) if type(right) is int and right >= 0 else 0
    return _Postponed(node, operator, left, right, bits)


def _bits_of(value: Any) -> int:
    if type(value) is WideInt:
        return min(value.known, 64)
    return value.bits if type(value) is _Postponed else 64


def _masked(ev: Evaluator, operator: Any, left: Any, right: Any) -> Any:
    """None unless a constant mask is applied to postponed arithmetic."""
    if operator is op.and_ and type(left) is int:
        left, right = right, left
    if type(left) is not _Postponed or (mask := wide_ints.mask_of(operator, right)) is None:
        return None
    if mask.bit_length() > left.bits:
        value = numbers.binary(ev, op.and_, wide := _in_wide_ints(ev, left), mask)
        ev.int_flow.masks.append(Mask(as_wide(ev, wide).operand, op.and_, mask))
        return value
    low = _low_word(ev, left)
    ev.int_flow.masks.append(Mask(low.operand, op.and_, mask))
    kept = numbers.binary(ev, op.and_, low, np.uint64(mask))
    return numbers.cast(ev, kept, int) if is_number(mask) else as_wide(ev, kept)


def _as_written(ev: Evaluator, value: Any) -> Any:
    if type(value) is not _Postponed:
        return value
    left, right = _as_written(ev, value.left), _as_written(ev, value.right)
    outer, ev.node = ev.node, value.node
    result = ev.binary(value.operator, left, right)
    ev.node = outer
    return result


def _in_wide_ints(ev: Evaluator, value: Any) -> Any:
    if type(value) is not _Postponed:
        return value
    left, right = _in_wide_ints(ev, value.left), _in_wide_ints(ev, value.right)
    return wide_ints.binary(ev, value.operator, left, right)


def _low_word(ev: Evaluator, value: Any) -> Any:
    """As an `np.uint64`, whose arithmetic wraps."""
    if type(value) is int:
        return np.uint64(value % 2**64)
    if type(value) is WideInt:
        return Scalar(np.uint64, ev.ir.emit(I64, "trunc", value.operand))
    if type(value) is Scalar:
        return Scalar(np.uint64, value.operand)
    left, right = _low_word(ev, value.left), value.right
    if value.operator in (op.lshift, op.rshift):
        right = wide_ints.checked_count(ev, _as_written(ev, right))
    return numbers.binary(ev, value.operator, left, _low_word(ev, right))
