"""The builtins that take numbers, and the methods of `int` and `float`."""

import operator
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import FLOATS, INTEGERS, NUMBERS
from manyenv.compiler.library.formatting import parsed_integer
from manyenv.compiler.library.objects import type_name
from manyenv.compiler.library.primitives import (
    call_out,
    cast,
    dynamic,
    intrinsic,
    is_choice,
    is_constant,
    is_wide,
    lookup,
    select,
)
from manyenv.compiler.library.registry import methods_of, models, outlined, specialized, static

INFINITY = float("inf")
_TOO_LARGE = "the integer does not fit in the 64 bits that compiled code has for it"
# The powers of ten that a float holds exactly.
_POWERS_OF_TEN = tuple(float(10**digits) for digits in range(23))


def truncated(number: float) -> Any:
    if not -(2.0**63) <= number < 2.0**63:
        if number != number:
            raise ValueError("cannot convert float NaN to integer")
        if number == INFINITY or number == -INFINITY:
            raise OverflowError("cannot convert float infinity to integer")
        raise OverflowError(_TOO_LARGE)
    return cast(number, int)


@static
def _may_not_fit(cls: type) -> bool:
    return issubclass(cls, np.unsignedinteger) and np.dtype(cls).itemsize == 8


def _widened(number: Any) -> Any:
    found = cast(number, int)
    if _may_not_fit(type(number)) and found < 0:
        raise OverflowError(_TOO_LARGE)
    return found


@models(operator.index)
@specialized
def index(value: Any, /) -> Any:
    if type(value) is int:
        return value
    if isinstance(value, (int, np.integer)):
        return lookup(int, value) if is_choice(value) else _widened(value)
    if not hasattr(type(value), "__index__"):
        name = type_name(type(value))
        raise TypeError(f"'{name}' object cannot be interpreted as an integer")
    return value.__index__()


@models(int)
@specialized
def int_(value: Any = 0, /, base: Any = None) -> Any:
    if base is not None:
        if not isinstance(value, str):
            raise NotImplementedError("a base for anything but a string")
        return parsed_integer(value, index(base))
    if type(value) is int:
        return value
    if is_choice(value):
        return lookup(int, value)
    if isinstance(value, INTEGERS):
        return _widened(value)
    if isinstance(value, FLOATS):
        return truncated(cast(value, float))
    if isinstance(value, str):
        return parsed_integer(value, 10)
    if hasattr(type(value), "__int__"):
        return value.__int__()
    if hasattr(type(value), "__index__"):
        return value.__index__()
    raise TypeError(
        "int() argument must be a string, a bytes-like object or a real number, "
        f"not '{type_name(type(value))}'"
    )


@models(float)
@specialized
def float_(value: Any = 0.0, /) -> Any:
    if is_choice(value):
        return lookup(float, value)
    if isinstance(value, NUMBERS):
        return cast(value, float)
    if isinstance(value, str):
        return call_out(float, value)
    if hasattr(type(value), "__float__"):
        return value.__float__()
    if hasattr(type(value), "__index__"):
        return cast(value.__index__(), float)
    name = type_name(type(value))
    raise TypeError(f"float() argument must be a string or a real number, not '{name}'")


@models(abs, operator.abs)
@specialized
def abs_(value: Any, /) -> Any:
    if isinstance(value, FLOATS):
        return intrinsic("fabs", value)
    if isinstance(value, (np.bool_, np.unsignedinteger)):
        return value
    if isinstance(value, (int, np.integer)):
        return -value if value < 0 else +value
    if not hasattr(type(value), "__abs__"):
        raise TypeError(f"bad operand type for abs(): '{type_name(type(value))}'")
    return value.__abs__()


@models(round)
@specialized
def round_(number: Any, ndigits: Any = None) -> Any:
    if not hasattr(type(number), "__round__"):
        raise TypeError(f"type {type_name(type(number))} doesn't define __round__ method")
    if not isinstance(number, NUMBERS):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is None:
        if isinstance(number, FLOATS):
            return truncated(intrinsic("rint", cast(number, float)))
        return int_(number)
    ndigits = index(ndigits)
    if isinstance(number, np.generic):
        return np.round(number, ndigits)
    if isinstance(number, int):
        return int_(number) if ndigits >= 0 else _round_integer(int_(number), 10**-ndigits)
    if 0 <= ndigits < len(_POWERS_OF_TEN):
        return _round_float(number, _POWERS_OF_TEN[ndigits])
    return call_out(round, number, ndigits)


def _round_integer(number: int, unit: int) -> int:
    quotient, rest = number // unit, number % unit
    is_up = rest > unit - rest or (rest == unit - rest and quotient & 1 == 1)
    return (quotient + is_up) * unit


def _round_float(number: float, scale: float) -> Any:
    """Python rounds the exact decimal value. A product that looks like a tie may not be one."""
    scaled = number * scale
    if not intrinsic("fabs", scaled) < 2.0**53:
        return number
    whole = intrinsic("rint", scaled)
    if intrinsic("fabs", scaled - whole) == 0.5:
        error = intrinsic("fma", number, scale, -scaled)
        if error != 0.0:
            whole = intrinsic("copysign", scaled + intrinsic("copysign", 0.5, error), scaled)
    return whole / scale


@models(divmod)
@specialized
def divmod_(first: Any, second: Any, /) -> Any:
    if not isinstance(first, NUMBERS) or not isinstance(second, NUMBERS):
        if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
            return first // second, first % second
        return first.__divmod__(second)
    is_python = not isinstance(first, np.generic) and not isinstance(second, np.generic)
    if is_python and second == 0:
        raise ZeroDivisionError(_divmod_message(type(first), type(second)))
    return operator.floordiv(first, second), operator.mod(first, second)


@static
def _divmod_message(first: type, second: type) -> str:
    try:
        divmod(1.0 if float in (first, second) else 1, 0)
    except ZeroDivisionError as error:
        return str(error)
    raise AssertionError


@models(pow)
@specialized
def pow_(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if not (isinstance(base, int) and isinstance(exp, int) and isinstance(mod, int)):
        raise NotImplementedError("`pow` with a modulus, on anything but Python's ints")
    if not is_constant(mod) or not 0 < mod < 2**31:
        return call_out(pow, base, exp, mod)
    if exp < 0:
        return call_out(pow, base, exp, mod)
    return _modular_power(base % mod, exp, mod)


@outlined
def _modular_power(base: int, exponent: int, modulus: int) -> int:
    result = 1 % modulus
    while exponent:
        result = select(exponent & 1 == 1, result * base % modulus, result)
        base, exponent = base * base % modulus, exponent >> 1
    return result


class Number:
    @property
    def real(self: Any) -> Any:
        return +self

    def conjugate(self: Any) -> Any:
        return +self

    def __int__(self) -> Any:
        return int_(self)

    def __float__(self) -> Any:
        return float_(self)

    def __abs__(self) -> Any:
        return abs_(self)

    def __round__(self, ndigits: Any = None, /) -> Any:
        return round_(self, ndigits)

    def __hash__(self) -> int:
        return hash(self)


@methods_of(int)
class Int(Number):
    @property
    def imag(self) -> int:
        return 0

    @property
    def numerator(self) -> Any:
        return int_(self)

    @property
    def denominator(self) -> int:
        return 1

    def __index__(self) -> Any:
        return int_(self)

    def bit_length(self) -> Any:
        length, rest = dynamic(0), abs_(self)
        while rest:
            length, rest = length + 1, rest >> 1
        return length

    def bit_count(self) -> Any:
        if not is_wide(self):
            return intrinsic("ctpop", abs_(self))
        count, rest = 0, abs_(self)
        while rest:
            count, rest = count + intrinsic("ctpop", cast(rest & 2**63 - 1, int)), rest >> 63
        return count


@methods_of(float)
class Float(Number):
    @property
    def imag(self) -> float:
        return 0.0

    def is_integer(self) -> Any:
        number = cast(self, float)
        return number - intrinsic("floor", number) == 0.0
