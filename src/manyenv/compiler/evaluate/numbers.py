"""Operators on scalars. Python and NumPy themselves, run on samples, give each result's class."""

import functools
import operator as op
from typing import Any

import numpy as np

from manyenv.compiler.abi import INT_MAX, INT_MIN
from manyenv.compiler.analysis.values import MACHINE_TYPES, Scalar, Union, Value, WideInt, class_of
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import wide_ints
from manyenv.compiler.evaluate.control import branch, side_exit
from manyenv.compiler.evaluate.faults import abort, abort_if, fail, fail_as, fail_if, message
from manyenv.compiler.evaluate.promotion import weak_class
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import as_wide, operand
from manyenv.compiler.ir.builder import TRUE, word
from manyenv.compiler.ir.nodes import BITS, F32, F64, I1, I64, I128, Imm, Operand
from manyenv.compiler.library import arithmetic

COMPARISONS = {op.lt: "lt", op.le: "le", op.gt: "gt", op.ge: "ge", op.eq: "eq", op.ne: "ne"}
MIRRORED = {op.lt: op.gt, op.le: op.ge, op.gt: op.lt, op.ge: op.le, op.eq: op.eq, op.ne: op.ne}
_FLOAT_OPS = {op.add: "fadd", op.sub: "fsub", op.mul: "fmul", op.truediv: "fdiv"}
_WRAPPING = {op.add: "add", op.sub: "sub", op.mul: "mul"}
_BITWISE = {op.and_: "and", op.or_: "or", op.xor: "xor"}
# The constant that leaves the other operand as it is, and the one that decides the result.
_IDENTITIES: dict[Any, tuple[int, int | None]] = {(op.add, int): (0, None), (op.mul, int): (1, 0)}
_IDENTITIES |= {(op.and_, bool): (True, False), (op.or_, bool): (False, True)}
_EXACT_IN_FLOAT = 2**53


def is_float(cls: type) -> bool:
    return MACHINE_TYPES[cls] in (F32, F64)


def is_signed(cls: type) -> bool:
    return cls is int or issubclass(cls, np.signedinteger)


def may_pass_int(cls: type) -> bool:
    """Whether a number of this class may be too large for a Python int in compiled code."""
    return issubclass(cls, np.unsignedinteger) and MACHINE_TYPES[cls] == I64


def cast(ev: Evaluator, number: Any, cls: type) -> Any:
    """Convert as C does. A wide int must first fit in 64 bits, unless it becomes a float."""
    if type(number) is WideInt:
        number = wide_ints.for_cast(ev, number, cls)
    source = class_of(number)
    if source is cls:
        return number
    if type(number) is not Scalar:
        if cls is bool or is_float(cls) or cls is np.bool_:
            return cls(number)
        if source in (int, bool, np.bool_) or number - number == 0:
            bits = np.uint64(int(number) % 2**64)
            return int(bits.astype(np.int64)) if cls is int else bits.astype(cls)
    return Scalar(cls, _convert(ev, operand(number), source, MACHINE_TYPES[cls], is_signed(cls)))


def _convert(ev: Evaluator, value: Operand, source: type, to: str, signed: bool = True) -> Operand:
    ir = ev.ir
    if value.type == to:
        return value
    if to == I1:
        return ir.compare("une" if is_float(source) else "ne", value, Imm(value.type, 0))
    if to in (F32, F64):
        if is_float(source):
            return ir.emit(to, "fpext" if to == F64 else "fptrunc", value)
        return ir.emit(to, "sitofp" if is_signed(source) else "uitofp", value)
    if is_float(source):
        return _float_to_integer(ev, value, to, signed)
    if BITS[to] < BITS[value.type]:
        return ir.emit(to, "trunc", value)
    return ir.emit(to, "sext" if is_signed(source) else "zext", value)


def _float_to_integer(ev: Evaluator, value: Operand, to: str, signed: bool) -> Operand:
    """Out of range, C leaves the result to the processor. NumPy shows what this one does."""
    ir = ev.ir
    if to == I64 and not signed:
        negative = ir.compare("olt", value, Imm(value.type, 0.0))
        return ir.select(negative, ir.emit(I64, "fptosi", value), ir.emit(I64, "fptoui", value))
    # Narrow integers go through an int, as in C.
    wide = I64 if BITS[to] == 64 or (BITS[to] == 32 and not signed) else "i32"
    result: Operand = ir.emit(wide, "fptosi", value)
    limit = 2 ** (BITS[wide] - 1)
    if np.array(np.inf).astype(f"i{BITS[wide] // 8}") == -limit:
        fits = ir.compare("olt", value, Imm(value.type, float(limit)))
        result = ir.select(fits, result, Imm(wide, -limit))
    return result if wide == to else ir.emit(to, "trunc", result)


@functools.cache
def _result_class(operator: Any, *classes: type) -> type:
    return type(operator(*(cls(1) for cls in classes)))


def _class_for(ev: Evaluator, operator: Any, *operands: Any) -> type:
    try:
        cls = _result_class(operator, *map(class_of, operands))
    except TypeError as error:
        fail_as(ev, error)
    if cls not in MACHINE_TYPES:
        raise Uncompilable(f"compiled code has no numbers of the class {cls.__name__}")
    return cls


def _promote(ev: Evaluator, number: Any, cls: type) -> Any:
    """NumPy takes a Python int as the other operand's class, but only if it fits."""
    if class_of(number) is int and cls is not int:
        if is_float(cls):
            number = cast(ev, number, float)
        elif type(number) is int:
            try:
                return cls(number)
            except OverflowError as error:
                fail_as(ev, error)
        elif MACHINE_TYPES[cls] != I64 or not is_signed(cls):
            limits = np.iinfo(cls)
            span = word(min(limits.max - limits.min, INT_MAX))
            outside = ev.ir.compare(
                "ugt", ev.ir.binary("sub", number.operand, word(limits.min)), span
            )
            text = message("Python integer ", number, f" out of bounds for {limits.dtype}")
            fail_if(ev, outside, OverflowError, text)
    return cast(ev, number, cls)


def binary(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    """Each is a number, or a constant int of any size."""
    if type(a) is WideInt or type(b) is WideInt:
        return _with_wide_int(ev, operator, a, b)
    if (weak := weak_class(ev, a, b)) and (operator not in COMPARISONS or is_float(weak)):
        is_quotient = operator is op.truediv and not is_float(weak)
        if not (is_quotient or (operator is op.pow and ev.facts.fast_math and is_float(weak))):
            a, b = _promote(ev, a, weak), _promote(ev, b, weak)
    if type(a) is not Scalar and type(b) is not Scalar:
        try:
            return operator(a, b)
        except Exception as error:
            fail_as(ev, error)
    if (known := _simplified(operator, a, b)) is not None:
        return known
    cls = _class_for(ev, operator, a, b)
    if operator in COMPARISONS:
        return _compare(ev, operator, a, b, cls)
    if _is_wide(a) or _is_wide(b):
        if {class_of(a), class_of(b)} <= {int, bool}:
            return _with_wide_int(ev, operator, a, b)
    elif operator is op.truediv and {class_of(a), class_of(b)} <= {int, bool}:
        _check_divisor(ev, operator, a, b)
        return ev.call(arithmetic.true_divide, cast(ev, a, int), cast(ev, b, int))
    if cls is int or cls is float:
        _check_divisor(ev, operator, a, b)
    if operator is op.pow and ev.facts.fast_math and is_float(cls) and _is_whole(b):
        return ev.call(arithmetic.power_by_products, _promote(ev, a, cls), cast(ev, b, int))
    a, b = _promote(ev, a, cls), _promote(ev, b, cls)
    if is_float(cls):
        return _float_operation(ev, operator, a, b, cls)
    if MACHINE_TYPES[cls] == I1:
        name = _BITWISE.get(operator) or ("or" if operator is op.add else "and")
        return Scalar(cls, ev.ir.binary(name, operand(a), operand(b)))
    return _integer_operation(ev, operator, a, b, cls)


def _simplified(operator: Any, a: Any, b: Any) -> Any:
    """The result, if it takes no code. This keeps the geometry of many arrays constant."""
    if a is b and a.cls is int and operator in (op.eq, op.ne):
        return operator is op.eq
    constant, other = (b, a) if type(a) is Scalar else (a, b)
    if type(constant) is other.cls and (rule := _IDENTITIES.get((operator, other.cls))):
        return other if constant == rule[0] else constant if constant == rule[1] else None
    return None


def _is_whole(exponent: Any) -> bool:
    if is_float(class_of(exponent)):
        return type(exponent) is not Scalar and exponent in (2, -1)
    return class_of(exponent) is not np.uint64 and not _is_wide(exponent)


def _is_wide(number: Any) -> bool:
    return type(number) is int and not INT_MIN <= number <= INT_MAX


def _with_wide_int(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    cls, other = _class_for(ev, operator, a, b), class_of(b if class_of(a) is int else a)
    if operator in COMPARISONS and not is_float(other):
        return Scalar(cls, wide_ints.compare(ev, COMPARISONS[operator], a, b))
    if other is int or other is bool:
        _check_divisor(ev, operator, a, b)
        if operator is op.pow:
            return _integer_power(ev, as_wide(ev, a), b, int)
        return wide_ints.binary(ev, operator, a, b)

    def taken_as(to: type) -> Any:
        convert = cast if to is float else wide_ints.narrow
        return binary(
            ev, operator, *(convert(ev, x, to) if type(x) is WideInt else x for x in (a, b))
        )

    if operator in COMPARISONS and other is float:
        # Python does not round the int, which matters only in a tie.
        is_tie = binary(ev, op.eq, cast(ev, a, float), cast(ev, b, float))
        return branch(ev, is_tie, lambda: taken_as(int), lambda: taken_as(float))
    if is_float(other):
        return taken_as(float)
    return taken_as(np.uint64 if may_pass_int(cls) else int)


def _check_divisor(ev: Evaluator, operator: Any, a: Any, b: Any) -> None:
    if operator in (op.truediv, op.floordiv, op.mod) and (isinstance(b, Value) or b == 0):
        try:
            operator(class_of(a)(1), class_of(b)(0))
        except ZeroDivisionError as error:
            if not isinstance(b, Value):
                fail_as(ev, error)
            fail_if(ev, binary(ev, op.eq, b, 0).operand, ZeroDivisionError, *error.args)


def _float_operation(ev: Evaluator, operator: Any, a: Any, b: Any, cls: type) -> Any:
    if operator in _FLOAT_OPS:
        return Scalar(cls, ev.ir.binary(_FLOAT_OPS[operator], operand(a), operand(b)))
    if operator is op.mod:
        return ev.call(arithmetic.float_remainder, a, b)
    if operator is op.floordiv:
        return ev.call(arithmetic.float_floor_divide, a, b)
    if cls is float:
        text = "compiled code has no complex numbers, as this power would be"
        is_complex = ev.truth(ev.call(arithmetic.has_complex_power, a, b))
        branch(ev, is_complex, lambda: abort(ev, ValueError, text), lambda: None)
        return ev.call(arithmetic.float_power, a, b)
    name = "powf" if cls is np.float32 else "pow"
    return Scalar(cls, ev.ir.emit(MACHINE_TYPES[cls], "call", operand(a), operand(b), detail=name))


def _integer_operation(ev: Evaluator, operator: Any, a: Any, b: Any, cls: type) -> Any:
    ir, x, y = ev.ir, operand(a), operand(b)
    if operator in _WRAPPING:
        if cls is int:
            _check_overflow(ev, ir.emit(I1, "overflows", x, y, detail=f"s{_WRAPPING[operator]}"))
        return Scalar(cls, ir.binary(_WRAPPING[operator], x, y))
    if operator in _BITWISE:
        return Scalar(cls, ir.binary(_BITWISE[operator], x, y))
    if operator is op.pow:
        return _integer_power(ev, a, b, cls)
    if operator in (op.lshift, op.rshift):
        return Scalar(cls, _shift(ev, operator is op.lshift, x, y, cls))
    return Scalar(cls, _divide(ev, operator is op.mod, x, y, cls))


def _check_overflow(ev: Evaluator, overflows: Operand) -> None:
    if ev.current.context is not None:
        abort_if(ev, overflows, OverflowError, wide_ints.TOO_LARGE)


def _integer_power(ev: Evaluator, a: Any, b: Any, cls: type) -> Any:
    def negative() -> Any:
        if cls is not int:
            fail(ev, ValueError, "Integers to negative integer powers are not allowed.")
        return ev.call(arithmetic.float_power, cast(ev, a, float), cast(ev, b, float))

    if not isinstance(b, Value) and b == 2:
        return binary(ev, op.mul, a, a)
    is_negative = ev.truth(binary(ev, op.lt, b, 0))
    return branch(ev, is_negative, negative, lambda: ev.call(arithmetic.integer_power, a, b))


def _shift(ev: Evaluator, left: bool, x: Operand, y: Operand, cls: type) -> Operand:
    ir, zero, bits = ev.ir, Imm(x.type, 0), BITS[x.type]
    if cls is int and not (isinstance(y, Imm) and y.value >= 0):
        fail_if(ev, ir.compare("slt", y, zero), ValueError, "negative shift count")
    within = ir.compare("ult", y, Imm(x.type, bits))
    count = ir.select(within, y, Imm(x.type, bits - 1))
    if not left and is_signed(cls):
        return ir.binary("ashr", x, count)
    shifted = ir.select(within, ir.binary("shl" if left else "lshr", x, count), zero)
    if cls is int:
        _check_overflow(ev, ir.compare("ne", ir.binary("ashr", shifted, count), x))
    return shifted


def _divide(ev: Evaluator, remainder: bool, x: Operand, y: Operand, cls: type) -> Operand:
    """Towards minus infinity. NumPy gives 0 for a divisor of 0, and wraps the one overflow."""
    ir, zero, one = ev.ir, Imm(x.type, 0), Imm(x.type, 1)
    if isinstance(y, Imm) and y.value > 0 and y.value & (y.value - 1) == 0:
        if remainder:
            return ir.binary("and", x, Imm(x.type, y.value - 1))
        count = Imm(x.type, y.value.bit_length() - 1)
        return ir.binary("ashr" if is_signed(cls) else "lshr", x, count)
    by_zero = ir.compare("eq", y, zero)
    if not is_signed(cls):
        result = ir.binary("urem" if remainder else "udiv", x, ir.select(by_zero, one, y))
        return ir.select(by_zero, zero, result)
    lowest = ir.compare("eq", x, Imm(x.type, -(2 ** (BITS[x.type] - 1))))
    overflows = ir.binary("and", lowest, ir.compare("eq", y, Imm(x.type, -1)))
    if cls is int and not remainder and not (isinstance(y, Imm) and y.value > 0):
        _check_overflow(ev, overflows)
    y = ir.select(ir.binary("or", by_zero, overflows), one, y)
    rest = ir.binary("srem", x, y)
    signs_differ = ir.compare("slt", ir.binary("xor", rest, y), zero)
    adjust = ir.binary("and", ir.compare("ne", rest, zero), signs_differ)
    if remainder:
        return ir.select(adjust, ir.binary("add", rest, y), rest)
    quotient = ir.binary("sub", ir.binary("sdiv", x, y), ir.select(adjust, one, zero))
    return ir.select(by_zero, zero, quotient)


def _compare(ev: Evaluator, operator: Any, a: Any, b: Any, cls: type) -> Any:
    first, second = class_of(a), class_of(b)
    if (first, second) == (float, int):
        return _compare(ev, MIRRORED[operator], b, a, cls)
    name = COMPARISONS[operator]
    if is_float(first) or is_float(second):
        if (first, second) == (int, float) and not (type(a) is int and float(a) == a):
            return _compare_exactly(ev, operator, a, b)
        common = _result_class(op.add, first, second)
        x, y = operand(_promote(ev, a, common)), operand(_promote(ev, b, common))
        return Scalar(cls, ev.ir.compare("une" if name == "ne" else f"o{name}", x, y))
    if first is second and type(a) is type(b) is Scalar and MACHINE_TYPES[first] != I1:
        x, y, sign = a.operand, b.operand, "s" if is_signed(first) else "u"
    else:
        wide = any(_is_wide(n) or np.dtype(class_of(n)) == np.uint64 for n in (a, b))
        x, y = (_widened(ev, number, I128 if wide else I64) for number in (a, b))
        sign = "s"
    return Scalar(cls, ev.ir.compare(name if name in ("eq", "ne") else sign + name, x, y))


def _widened(ev: Evaluator, number: Any, to: str) -> Operand:
    if type(number) is Scalar:
        return _convert(ev, number.operand, number.cls, to)
    return Imm(to, max(-(2**126), min(int(number), 2**126)))


def _compare_exactly(ev: Evaluator, operator: Any, whole: Any, real: Any) -> Any:
    """Python compares an int with a float without rounding it. Rounding matters only in a tie."""
    rounded = _compare(ev, operator, cast(ev, whole, float), real, bool)
    if type(real) is float and not _EXACT_IN_FLOAT <= abs(real) <= 2**63:
        return rounded
    if _is_wide(whole):
        return _with_wide_int(ev, operator, as_wide(ev, whole), real)
    ir = ev.ir
    tie = _compare(ev, op.eq, cast(ev, whole, float), real, bool).operand
    exact = _compare(ev, operator, whole, Scalar(int, ir.emit(I64, "fptosi", operand(real))), bool)
    beyond = ir.compare("oge", operand(real), Imm(F64, 2.0**63))
    tied = ir.select(beyond, Imm(I1, int(operator(0, 1))), exact.operand)
    return Scalar(bool, ir.select(tie, tied, rounded.operand))


def unary(ev: Evaluator, operator: Any, number: Scalar | WideInt) -> Any:
    if type(number) is WideInt:
        return (
            number if operator is op.pos else binary(ev, op.sub, -(operator is op.invert), number)
        )
    cls = _class_for(ev, operator, number)
    number = cast(ev, number, cls)
    if operator is op.pos:
        return number
    if operator is op.invert:
        ones = TRUE if MACHINE_TYPES[cls] == I1 else Imm(MACHINE_TYPES[cls], -1)
        return Scalar(cls, ev.ir.binary("xor", number.operand, ones))
    if is_float(cls):
        return Scalar(cls, ev.ir.emit(MACHINE_TYPES[cls], "fneg", number.operand))
    return _integer_operation(ev, op.sub, cls(0), number, cls)


def negation(ev: Evaluator, truth: Any) -> Any:
    if type(truth) is Scalar:
        return Scalar(bool, ev.ir.binary("xor", truth.operand, TRUE))
    return not truth


def unchecked(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    """Arithmetic on ints that are known to fit, such as sizes and counters."""
    if type(a) is not Scalar and type(b) is not Scalar:
        return operator(a, b)
    if (known := _simplified(operator, a, b)) is not None:
        return known
    return Scalar(int, ev.ir.binary(_WRAPPING[operator], operand(a), operand(b)))


def require(ev: Evaluator, truth: Any, cls: type[BaseException], *args: Any) -> None:
    if type(truth) is Scalar:
        side_exit(ev, truth.operand, functools.partial(fail, ev, cls, *args), when=False)
    elif not truth:
        fail(ev, cls, *args)


def has_tag(ev: Evaluator, union: Union, tag: int) -> Scalar:
    return Scalar(bool, ev.ir.compare("eq", union.scalars[0], word(tag)))
