"""Code such as `(x * 6364136223846793005 + 1) % 2**32`, of hashes and simple generators.

Its ints pass 64 bits on the way. The low bits of a sum or product depend only on the low bits
of its operands, so wrapping arithmetic gives the exact result.
"""

import ast
import operator as op
from typing import Any, NamedTuple

from manyenv.compiler.analysis.values import Scalar, class_of
from manyenv.compiler.evaluate import numbers
from manyenv.compiler.evaluate.names import load_name, load_wrapped, store_name, store_wrapped
from manyenv.compiler.evaluate.operators import in_place
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.wrapping import CUT, KEEP_LOW_BITS, OPERATORS

_BITS = 64


class _Wrapped(NamedTuple):
    low: Any
    overflowed: Any


class _Postponed(NamedTuple):
    operator: Any
    left: Any
    right: Any
    bits: int  # How many low bits wrapping arithmetic gets right.


def evaluate_cut(ev: Evaluator, node: ast.BinOp) -> Any:
    return _exact(ev, _postponed(ev, node))


def assign(ev: Evaluator, name: str, node: ast.expr) -> None:
    """To one of the function's `wrapping` variables."""
    _store(ev, name, _postponed(ev, node))


def augment(ev: Evaluator, name: str, kind: type, operator: Any, node: ast.expr) -> None:
    left, right = _variable(ev, name), _postponed(ev, node)
    if (value := _combined(ev, kind, left, right)) is None:
        value = in_place(ev, operator, _exact(ev, left), _exact(ev, right))
    _store(ev, name, value)


def _store(ev: Evaluator, name: str, value: Any) -> None:
    if _is_put_off(value) and _bits_of(value) == _BITS:
        store_wrapped(ev, name, *_wrapped(ev, value))
    else:
        store_name(ev, name, _exact(ev, value))


def _variable(ev: Evaluator, name: str) -> Any:
    found = load_wrapped(ev, name)
    return load_name(ev, name) if found is None else _Wrapped(*found)


def _combined(ev: Evaluator, kind: type, left: Any, right: Any) -> Any:
    return _cut(ev, CUT[kind], left, right) if kind in CUT else _put_off(kind, left, right)


def _cut(ev: Evaluator, operator: Any, left: Any, right: Any) -> Any:
    """None unless only bits are left that wrapping arithmetic gets right."""
    if operator is op.and_ and type(left) is int:
        left, right = right, left
    if not _is_put_off(left) or type(right) is not int:
        return None
    mask = right - (operator is op.mod)
    if not 0 <= mask < 2 ** _bits_of(left) or (operator is op.mod and right & mask):
        return None
    low = numbers.binary(ev, op.and_, _wrapped(ev, left).low, _wrapped(ev, mask).low)
    return low if mask < 2 ** (_BITS - 1) else _Wrapped(low, numbers.binary(ev, op.lt, low, 0))


def _postponed(ev: Evaluator, node: ast.expr) -> Any:
    """Only arithmetic on ints is put off, which has no effect that its order could show."""
    if type(node) is ast.Name:
        found = load_wrapped(ev, node.id)
        return ev.evaluate(node) if found is None else _Wrapped(*found)
    if type(node) is not ast.BinOp or (kind := type(node.op)) not in OPERATORS:
        return ev.evaluate(node)
    left, right = _postponed(ev, node.left), _postponed(ev, node.right)
    if (value := _combined(ev, kind, left, right)) is None:
        outer, ev.node = ev.node, node
        value = ev.binary(OPERATORS[kind], _exact(ev, left), _exact(ev, right))
        ev.node = outer
    return value


def _put_off(kind: type, left: Any, right: Any) -> _Postponed | None:
    are_ints = all(_is_put_off(x) or class_of(x) is int for x in (left, right))
    if not are_ints or (type(left) is int and type(right) is int):
        return None
    bits = min(_bits_of(left), _bits_of(right))
    if kind is ast.FloorDiv and type(right) is int and right > 0 and not right & right - 1:
        kind, right = ast.RShift, right.bit_length() - 1
    if kind in (ast.LShift, ast.RShift) and not (type(right) is int and 0 <= right < _BITS):
        return None
    if kind is ast.RShift:
        return (
            _Postponed(op.rshift, left, right, max(bits - right, 0)) if _is_put_off(left) else None
        )
    return _Postponed(KEEP_LOW_BITS[kind], left, right, bits) if kind in KEEP_LOW_BITS else None


def _is_put_off(value: Any) -> bool:
    return type(value) in (_Postponed, _Wrapped)


def _bits_of(value: Any) -> int:
    return value.bits if type(value) is _Postponed else _BITS


def _exact(ev: Evaluator, value: Any) -> Any:
    if type(value) is _Wrapped:
        numbers.check_fits(ev, value.overflowed)
        return value.low
    if type(value) is not _Postponed:
        return value
    return ev.binary(value.operator, _exact(ev, value.left), _exact(ev, value.right))


def _wrapped(ev: Evaluator, value: Any) -> _Wrapped:
    if type(value) is int:
        low = (value + 2 ** (_BITS - 1)) % 2**_BITS - 2 ** (_BITS - 1)
        return _Wrapped(low, low != value)
    if type(value) is Scalar:
        return _Wrapped(value, False)
    if type(value) is _Wrapped:
        return value
    left, right = _wrapped(ev, value.left), _wrapped(ev, value.right)
    low, overflowed = numbers.wrapping(ev, value.operator, left.low, right.low)
    for earlier in left.overflowed, right.overflowed:
        overflowed = numbers.binary(ev, op.or_, overflowed, earlier)
    return _Wrapped(low, overflowed)
