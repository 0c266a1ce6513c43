"""Python's ints beyond 64 bits, as hashes and hand-written generators have them.

A `WideInt` is exact up to `WIDE_BITS`. Beyond that it still has the right low bits, which are all
that a sum, a product or a mask needs. Any other use of such a value ends in an OverflowError.
"""

import functools
import operator as op
from typing import Any

import numpy as np

from manyenv.compiler.abi import ALL_BITS, WIDE_BITS
from manyenv.compiler.analysis.values import Scalar, WideInt
from manyenv.compiler.evaluate.control import branch
from manyenv.compiler.evaluate.faults import abort_if, fail_if
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import as_wide, operand
from manyenv.compiler.ir.builder import FALSE, Builder, word
from manyenv.compiler.ir.nodes import F64, I64, I192, I384, Imm, Operand

TOO_LARGE = "an int in compiled code must fit in 64 bits"
_LOST = "this int has grown so large that compiled code kept only its lowest bits: mask it earlier"
_ARITHMETIC = {op.add: "add", op.sub: "sub", op.mul: "mul"}
_BITWISE = {op.or_: "or", op.xor: "xor"}
_ZERO, _ONE = Imm(I192, 0), Imm(I192, 1)
# A float's 53 bits, one to round by, and two to spare.
_QUOTIENT_BITS = 56


def _result(
    ev: Evaluator, value: Operand, bits: int, *operands: WideInt, lost: Operand | None = None
) -> Any:
    """It has lost bits if an operand has, or where `lost` is true."""
    counts = [x.valid for x in operands if x.valid is not None]
    if lost is not None:
        counts.append(ev.ir.select(lost, word(WIDE_BITS), word(ALL_BITS)))
    if counts:
        valid = functools.reduce(functools.partial(_least, ev.ir), counts)
        return WideInt(value, WIDE_BITS, valid, min(x.known for x in operands))
    return Scalar(int, ev.ir.emit(I64, "trunc", value)) if bits <= 64 else WideInt(value, bits)


def _least(ir: Builder, first: Operand, second: Operand) -> Operand:
    return ir.select(ir.compare("ult", first, second), first, second)


def require_bits(ev: Evaluator, number: WideInt, count: int) -> None:
    if number.valid is not None and number.known < count:
        abort_if(ev, ev.ir.compare("ult", number.valid, word(count)), OverflowError, _LOST)


def exact(ev: Evaluator, number: Any) -> WideInt:
    require_bits(ev, number := as_wide(ev, number), ALL_BITS)
    return WideInt(number.operand, number.bits)


def narrow(ev: Evaluator, number: WideInt, cls: type = int) -> Scalar:
    """As an int of 64 bits, or as an `np.uint64`."""
    ir, value = ev.ir, exact(ev, number).operand
    low = ir.emit(I64, "trunc", value)
    outside = ir.compare("ne", ir.emit(I192, "sext" if cls is int else "zext", low), value)
    text = TOO_LARGE if cls is int else "Python integer out of bounds for uint64"
    abort_if(ev, outside, OverflowError, text)
    return Scalar(cls, low)


def compare(ev: Evaluator, predicate: str, a: Any, b: Any) -> Operand:
    x, y = exact(ev, a).operand, exact(ev, b).operand
    return ev.ir.compare(predicate if predicate in ("eq", "ne") else "s" + predicate, x, y)


def mask_of(operator: Any, number: Any) -> int | None:
    """The mask that `x & number` or `x % number` applies, if it is a constant one."""
    if type(number) is not int or number < 0:
        return None
    if operator is op.mod:
        return number - 1 if number.bit_count() == 1 else None
    return number if operator is op.and_ else None


def binary(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    """Any operator but a comparison or a power, on ints and bools. A divisor is not zero."""
    if operator is op.and_ and type(a) is int:
        a, b = b, a
    if (mask := mask_of(operator, b)) is not None:
        return _masked(ev, as_wide(ev, a), mask)
    if operator in (op.floordiv, op.truediv) and mask_of(op.mod, b) is not None:
        if operator is op.truediv:
            rounded = to_float(ev, a).operand
            return Scalar(float, ev.ir.binary("fmul", rounded, Imm(F64, 1 / b)))
        operator, b = op.rshift, b.bit_length() - 1
    if operator in (op.lshift, op.rshift):
        return _shift(ev, operator is op.lshift, as_wide(ev, a), b)
    if operator is op.truediv:
        return _true_divide(ev, exact(ev, a), exact(ev, b))
    if operator in (op.floordiv, op.mod):
        return _floor_divide(ev, operator is op.mod, exact(ev, a), exact(ev, b))
    x, y = as_wide(ev, a), as_wide(ev, b)
    if operator in _BITWISE:
        value = ev.ir.binary(_BITWISE[operator], x.operand, y.operand)
        return _result(ev, value, max(x.bits, y.bits), x, y)
    return _and(ev, x, y) if operator is op.and_ else _arithmetic(ev, _ARITHMETIC[operator], x, y)


def _arithmetic(ev: Evaluator, name: str, x: WideInt, y: WideInt) -> Any:
    ir, bits = ev.ir, x.bits + y.bits if name == "mul" else max(x.bits, y.bits) + 1
    value, lost = ir.binary(name, x.operand, y.operand), None
    if bits > WIDE_BITS:
        whole = ir.binary(name, *(ir.emit(I384, "sext", each.operand) for each in (x, y)))
        lost = ir.compare("ne", whole, ir.emit(I384, "sext", value))
    return _result(ev, value, bits, x, y, lost=lost)


def _masked(ev: Evaluator, x: WideInt, mask: int) -> Any:
    ir, size = ev.ir, mask.bit_length()
    if size >= WIDE_BITS:
        return _and(ev, x, as_wide(ev, mask))
    require_bits(ev, x, size)
    return _result(ev, ir.binary("and", x.operand, Imm(I192, mask)), size + 1)


def _and(ev: Evaluator, x: WideInt, y: WideInt) -> Any:
    ir, value = ev.ir, ev.ir.binary("and", x.operand, y.operand)
    if (x.valid is None) == (y.valid is None):
        return _result(ev, value, max(x.bits, y.bits), x, y)
    number, mask = (y, x) if x.valid is None else (x, y)
    assert number.valid is not None
    count = ir.emit(I192, "zext", _least(ir, number.valid, word(WIDE_BITS - 1)))
    is_covered = ir.compare("eq", ir.binary("lshr", mask.operand, count), _ZERO)
    valid = ir.select(is_covered, word(ALL_BITS), number.valid)
    return WideInt(value, WIDE_BITS, valid, number.known)


def checked_count(ev: Evaluator, count: Any) -> Any:
    """That of a shift, as an int of 64 bits."""
    if type(count) not in (int, bool) or not 0 <= count < 2**63:
        count = narrow(ev, as_wide(ev, count))
        negative = ev.ir.compare("slt", count.operand, word(0))
        fail_if(ev, negative, ValueError, "negative shift count")
    return count if type(count) is Scalar else int(count)


def _shift(ev: Evaluator, left: bool, x: WideInt, count: Any) -> Any:
    ir, count = ev.ir, checked_count(ev, count)
    most = WIDE_BITS if type(count) is Scalar else count
    if left and x.bits + most <= WIDE_BITS:
        return _result(ev, ir.binary("shl", x.operand, Imm(I192, most)), x.bits + most, x)
    within = ir.compare("ult", operand(count), word(WIDE_BITS)) if type(count) is Scalar else None
    by: Operand = Imm(I192, min(most, WIDE_BITS - 1))
    if within is not None:
        by = ir.select(within, ir.emit(I192, "zext", count.operand), by)
    if not left:
        value = ir.binary("ashr", x.operand, by)
        if x.valid is not None:
            fewer = ir.binary("sub", x.valid, _least(ir, x.valid, operand(count)))
            valid = ir.select(ir.compare("eq", x.valid, word(ALL_BITS)), x.valid, fewer)
            return WideInt(value, WIDE_BITS, valid, max(x.known - most, 0))
        return _result(ev, value, x.bits if within is not None else max(x.bits - most, 1))
    shifted: Operand = ir.binary("shl", x.operand, by)
    if most >= WIDE_BITS:
        shifted = _ZERO if within is None else ir.select(within, shifted, _ZERO)
    lost = ir.compare("ne", ir.binary("ashr", shifted, by), x.operand)
    return _result(ev, shifted, WIDE_BITS, x, lost=lost)


def _sign_and_magnitude(ir: Builder, x: WideInt) -> tuple[Operand, Operand]:
    negative = ir.compare("slt", x.operand, _ZERO)
    return negative, _negated_if(ir, negative, x.operand)


def _negated_if(ir: Builder, condition: Operand, value: Operand) -> Operand:
    return ir.select(condition, ir.binary("sub", _ZERO, value), value)


def _length(ir: Builder, magnitude: Operand) -> Operand:
    zeros = ir.emit(I192, "call", magnitude, FALSE, detail=f"llvm.ctlz.{I192}")
    return ir.binary("sub", Imm(I192, WIDE_BITS), zeros)


def _excess(ir: Builder, first: Operand, second: Operand) -> Operand:
    """`max(first - second, 0)`."""
    return ir.select(ir.compare("ugt", first, second), ir.binary("sub", first, second), _ZERO)


def _long_division(ir: Builder, top: Operand, bottom: Operand) -> tuple[Operand, Operand]:
    """Of magnitudes. LLVM's own division would need a library beyond 64 bits."""
    done, below = ir.new_block(I192, I192), ir.binary("sub", bottom, _ONE)
    # A generator's modulus is often a power of two, even where it is not a constant.
    ir.block, other = ir.branch(ir.compare("eq", ir.binary("and", bottom, below), _ZERO))
    ir.jump(done, ir.binary("lshr", top, _length(ir, below)), ir.binary("and", top, below))
    ir.block = other
    ir.block, large = ir.branch(ir.compare("ult", ir.binary("or", top, bottom), Imm(I192, 2**64)))
    ir.jump(done, *(_divide_words(ir, name, top, bottom) for name in ("udiv", "urem")))
    ir.block = large
    ir.jump(done, *_by_estimates(ir, top, bottom))
    ir.block = done
    return done.parameters[0], done.parameters[1]


def _divide_words(ir: Builder, name: str, top: Operand, bottom: Operand) -> Operand:
    words = (ir.emit(I64, "trunc", each) for each in (top, bottom))
    return ir.emit(I192, "zext", ir.binary(name, *words))


def _by_estimates(ir: Builder, top: Operand, bottom: Operand) -> list[Operand]:
    """The top 64 bits of the rest, over the divisor's top 32 rounded up, give some 31 more bits."""
    dropped = _excess(ir, _length(ir, bottom), Imm(I192, 32))
    rounding = ir.emit(I192, "zext", ir.compare("ne", dropped, _ZERO))
    divisor = ir.binary("add", ir.binary("lshr", bottom, dropped), rounding)
    ir.jump(head := ir.new_block(I192, I192), _ZERO, top)
    ir.block, (quotient, rest) = head, head.parameters
    ir.block, finished = ir.branch(ir.compare("uge", rest, bottom))
    scale = _excess(ir, _length(ir, rest), Imm(I192, 64))
    estimate = _divide_words(ir, "udiv", ir.binary("lshr", rest, scale), divisor)
    estimate = ir.binary("lshr", ir.binary("shl", estimate, scale), dropped)
    estimate = ir.select(ir.compare("eq", estimate, _ZERO), _ONE, estimate)
    taken = ir.binary("mul", estimate, bottom)
    ir.jump(head, ir.binary("add", quotient, estimate), ir.binary("sub", rest, taken))
    ir.block = finished
    return [quotient, rest]


def _floor_divide(ev: Evaluator, for_remainder: bool, x: WideInt, y: WideInt) -> Any:
    ir = ev.ir
    (x_negative, top), (y_negative, bottom) = (_sign_and_magnitude(ir, n) for n in (x, y))
    quotient, rest = _long_division(ir, top, bottom)
    signs_differ = ir.binary("xor", x_negative, y_negative)
    rounds_down = ir.binary("and", signs_differ, ir.compare("ne", rest, _ZERO))
    if for_remainder:
        rest = ir.select(rounds_down, ir.binary("sub", bottom, rest), rest)
        return _result(ev, _negated_if(ir, y_negative, rest), y.bits)
    quotient = ir.binary("add", quotient, ir.emit(I192, "zext", rounds_down))
    quotient = _negated_if(ir, signs_differ, quotient)
    if x.bits == WIDE_BITS:
        # Only the least int over -1 does not fit.
        overflows = ir.compare("ugt", ir.compare("slt", quotient, _ZERO), signs_differ)
        abort_if(ev, overflows, OverflowError, _LOST)
    return _result(ev, quotient, min(x.bits + 1, WIDE_BITS))


def _true_divide(ev: Evaluator, x: WideInt, y: WideInt) -> Scalar:
    """Python rounds the quotient once."""
    ir = ev.ir
    (x_negative, top), (y_negative, bottom) = (_sign_and_magnitude(ir, n) for n in (x, y))
    needed = ir.binary("add", _length(ir, bottom), Imm(I192, _QUOTIENT_BITS))
    too_large = ir.compare("ugt", needed, Imm(I192, WIDE_BITS))
    text = f"a divisor in compiled code must fit in {WIDE_BITS - _QUOTIENT_BITS} bits"
    abort_if(ev, too_large, OverflowError, text)
    shift = _excess(ir, needed, _length(ir, top))
    quotient, rest = _long_division(ir, ir.binary("shl", top, shift), bottom)
    rounded = _rounded(ir, _with_sticky_bit(ir, quotient, rest))
    value = ir.binary("fdiv", rounded, _power_of_two(ir, shift))
    return _signed_float(ir, ir.binary("xor", x_negative, y_negative), value)


def to_float(ev: Evaluator, number: Any) -> Scalar:
    if type(number) is Scalar and number.cls is int:
        return Scalar(float, ev.ir.emit(F64, "sitofp", number.operand))
    negative, magnitude = _sign_and_magnitude(ev.ir, exact(ev, number))
    return _signed_float(ev.ir, negative, _rounded(ev.ir, magnitude))


def _signed_float(ir: Builder, negative: Operand, value: Operand) -> Scalar:
    return Scalar(float, ir.select(negative, ir.emit(F64, "fneg", value), value))


def _rounded(ir: Builder, magnitude: Operand) -> Operand:
    shift = _excess(ir, _length(ir, magnitude), Imm(I192, 64))
    top = ir.binary("lshr", magnitude, shift)
    rest = ir.binary("xor", magnitude, ir.binary("shl", top, shift))
    low = ir.emit(I64, "trunc", _with_sticky_bit(ir, top, rest))
    return ir.binary("fmul", ir.emit(F64, "uitofp", low), _power_of_two(ir, shift))


def _with_sticky_bit(ir: Builder, value: Operand, rest: Operand) -> Operand:
    """The last bit stands for all that follow, so that a conversion rounds the right way."""
    return ir.binary("or", value, ir.emit(I192, "zext", ir.compare("ne", rest, _ZERO)))


def _power_of_two(ir: Builder, exponent: Operand) -> Operand:
    biased = ir.binary("add", ir.emit(I64, "trunc", exponent), word(1023))
    return ir.emit(F64, "bitcast", ir.binary("shl", biased, word(52)))


def for_cast(ev: Evaluator, number: WideInt, cls: type) -> Any:
    """A number of 64 bits or fewer that converts to the class as this one should."""
    if cls is bool or cls is np.bool_:
        return Scalar(bool, compare(ev, "ne", number, 0))
    if issubclass(cls, float | np.floating):
        return to_float(ev, number)
    if not issubclass(cls, np.unsignedinteger):
        return narrow(ev, number)
    # A negative one wraps, as an int of 64 bits does.
    is_negative = Scalar(bool, compare(ev, "lt", number, 0))
    return branch(
        ev,
        is_negative,
        lambda: Scalar(np.uint64, narrow(ev, number).operand),
        lambda: narrow(ev, number, np.uint64),
    )
