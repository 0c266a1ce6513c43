"""The primitives for ints beyond 64 bits."""

from typing import Any

from manyenv.compiler.abi import ALL_BITS, LOST_CARRY, WIDE_BITS
from manyenv.compiler.analysis.values import Scalar, WideInt, class_of, is_number
from manyenv.compiler.evaluate.primitives.common import for_variants
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.wide_ints import require_bits
from manyenv.compiler.evaluate.words import as_wide, from_limbs, operand
from manyenv.compiler.ir.builder import word
from manyenv.compiler.ir.nodes import I64, I192, Imm


@for_variants
def is_wide(ev: Evaluator, value: Any) -> bool:
    return class_of(value) is int and not is_number(value)


@for_variants
def widened(ev: Evaluator, number: Any) -> WideInt:
    return as_wide(ev, number)


@for_variants
def low_and_carry(ev: Evaluator, number: Any) -> tuple[Any, Any]:
    if is_number(number):
        return number, 0
    ir, number = ev.ir, as_wide(ev, number)
    require_bits(ev, number, 64)
    low = ir.emit(I64, "trunc", number.operand)
    high = ir.binary("sub", number.operand, ir.emit(I192, "sext", low))
    high = ir.binary("ashr", high, Imm(I192, 64))
    carry = ir.emit(I64, "trunc", high)
    lost = ir.compare("ne", ir.emit(I192, "sext", carry), high)
    if number.valid is not None:
        lost = ir.binary("or", lost, ir.compare("ne", number.valid, word(ALL_BITS)))
    return Scalar(int, low), Scalar(int, ir.select(lost, word(LOST_CARRY), carry))


@for_variants
def with_carry(ev: Evaluator, low: Any, carry: Any) -> WideInt:
    ir = ev.ir
    high = from_limbs(ev, [word(0), operand(carry)])
    value = ir.binary("add", high, as_wide(ev, low).operand)
    lost = ir.compare("eq", operand(carry), word(LOST_CARRY))
    return WideInt(value, WIDE_BITS, ir.select(lost, word(64), word(ALL_BITS)), 64)
