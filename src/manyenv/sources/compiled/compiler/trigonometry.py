"""Sine and cosine as inline code for any vector width, since a call to libm takes one number.

Every width does the same operations in the same order, so a row gets the same bits wherever it
falls in a loop. The argument is reduced to [-pi/4, pi/4] by Cody and Waite's method, and Taylor
series do the rest, to within two units in the last place. Large arguments go to libm.
"""

import math
from fractions import Fraction
from typing import Any

from llvmlite import ir

_HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529")
# Up to here the quadrant count has 20 bits, so its product with a 33-bit piece is exact.
_LARGEST = 2.0**20
# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(1, 9)]


def _pieces_of_half_pi() -> list[float]:
    first = Fraction(math.floor(_HALF_PI * 2**32), 2**32)
    second = Fraction(math.floor((_HALF_PI - first) * 2**65), 2**65)
    return [float(first), float(second), float(_HALF_PI - first - second)]


def define(module: ir.Module, name: str, which: str, width: int | None) -> None:
    """Define `name` as "sin" or "cos" of one double, or of a vector of `width`."""

    def spread(element: ir.Type) -> ir.Type:
        return ir.VectorType(element, width) if width else element

    real, whole = spread(ir.DoubleType()), spread(ir.IntType(64))

    def constant(kind: ir.Type, value: float) -> ir.Constant:
        return ir.Constant(kind, [value] * width if width else value)

    def call(intrinsic: str, *arguments: Any) -> Any:
        full = f"llvm.{intrinsic}.{f'v{width}' if width else ''}f64"
        kind = ir.FunctionType(real, [real] * len(arguments))
        return builder.call(module.globals.get(full) or ir.Function(module, kind, full), arguments)

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        # One instruction at every width, or at none: it depends on the processor alone.
        return call("fmuladd", a, b, c)

    def series(square: Any, coefficients: list[float]) -> Any:
        """`c0 + c1 z + c2 z^2 ...` by Estrin's scheme, whose steps can overlap."""
        terms: list[Any] = [constant(real, c) for c in coefficients]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=True)
            terms = [multiply_add(high, square, low) for low, high in pairs]
            square = builder.fmul(square, square)
        return terms[0]

    function = ir.Function(module, ir.FunctionType(real, [real]), name)
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    (x,) = function.args

    shifted = multiply_add(x, constant(real, 2 / math.pi), constant(real, _ROUNDER))
    turns, r = builder.fsub(shifted, constant(real, _ROUNDER)), x
    for piece in _pieces_of_half_pi():
        r = multiply_add(turns, constant(real, -piece), r)
    square = builder.fmul(r, r)
    sine = multiply_add(builder.fmul(r, square), series(square, _SINE), r)
    cosine = multiply_add(square, series(square, _COSINE), constant(real, 1.0))

    quadrant = builder.add(builder.bitcast(shifted, whole), constant(whole, int(which == "cos")))
    odd = builder.icmp_signed("<", builder.shl(quadrant, constant(whole, 63)), constant(whole, 0))
    sign = builder.shl(builder.and_(quadrant, constant(whole, 2)), constant(whole, 62))
    magnitude = builder.bitcast(builder.select(odd, cosine, sine), whole)
    result = builder.bitcast(builder.xor(magnitude, sign), real)

    large = builder.fcmp_ordered(">", call("fabs", x), constant(real, _LARGEST))
    lanes = builder.bitcast(large, ir.IntType(width or 1))
    with builder.if_then(builder.icmp_unsigned("!=", lanes, lanes.type(0)), likely=False):
        builder.ret(builder.select(large, call(which, x), result))
    builder.ret(result)
