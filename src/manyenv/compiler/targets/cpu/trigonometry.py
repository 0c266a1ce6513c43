"""Sine and cosine as inline code for any vector width, since a call to libm takes one number.

Every width does the same operations in the same order, so a row gets the same bits wherever it
falls in a loop. The argument is reduced to [-pi/4, pi/4] by Cody and Waite's method, and Taylor
series do the rest, to within two units in the last place. Large arguments go to libm.

Code calls `manyenv_sin` and `manyenv_cos`, which are defined only once LLVM has chosen the widths.
"""

import math
import re
import struct
from fractions import Fraction

from manyenv.compiler.abi import LARGEST_NEAR_ANGLE

FUNCTIONS = ("manyenv_sin", "manyenv_cos", "manyenv_sin_near", "manyenv_cos_near")
_WIDTHS = (2, 4, 8, 16)
_RARELY = '!"branch_weights", i32 1, i32 2000'
_CALL = re.compile(r"call [^@\n]*@manyenv_(sin|cos)(_near|)(\d*)\(")

_HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529")
# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(1, 9)]


def declarations() -> list[str]:
    """They tell the vectoriser of each function's wider forms."""
    lines, wide = [], []
    for name in FUNCTIONS:
        pure = "nounwind willreturn speculatable memory(none)"
        forms = ",".join(f"_ZGV_LLVM_N{n}v_{name}({name}{n})" for n in _WIDTHS)
        lines.append(
            f'declare double @{name}(double) {pure} "vector-function-abi-variant"="{forms}"'
        )
        lines += [f"declare <{n} x double> @{name}{n}(<{n} x double>) {pure}" for n in _WIDTHS]
        wide += [f"ptr @{name}{n}" for n in _WIDTHS]
    kept = f'[{len(wide)} x ptr] [{", ".join(wide)}], section "llvm.metadata"'
    return [*lines, f"@llvm.compiler.used = appending global {kept}"]


def definitions(text: str) -> str:
    """Those that this optimised module calls."""
    used = sorted(set(_CALL.findall(text)))
    return "\n".join(_Definition(int(n or 0)).text(which, near) for which, near, n in used)


def _pieces_of_half_pi() -> list[float]:
    """A near angle's quadrant count has 20 bits, so its product with a 33-bit piece is exact."""
    first = Fraction(math.floor(_HALF_PI * 2**32), 2**32)
    second = Fraction(math.floor((_HALF_PI - first) * 2**65), 2**65)
    return [float(first), float(second), float(_HALF_PI - first - second)]


class _Definition:
    def __init__(self, width: int) -> None:
        self._width = width
        self._lines: list[str] = []
        self._real, self._whole, self._flags = (
            f"<{width} x {element}>" if width else element for element in ("double", "i64", "i1")
        )

    def text(self, which: str, near: str) -> str:
        result = self._near(which)
        result = result if near else self._with_large(which, result)
        name = f"manyenv_{which}{near}{self._width or ''}"
        head = f"define available_externally {self._real} @{name}({self._real} %x) alwaysinline {{"
        return "\n".join([head, *self._lines, f"ret {self._real} {result}", "}"])

    def _near(self, which: str) -> str:
        real, whole, emit, number = self._real, self._whole, self._emit, self._number
        shifted = self._multiply_add("%x", number(2 / math.pi), number(_ROUNDER))
        turns, r = emit(f"fsub {real} {shifted}, {number(_ROUNDER)}"), "%x"
        for piece in _pieces_of_half_pi():
            r = self._multiply_add(turns, number(-piece), r)
        square = emit(f"fmul {real} {r}, {r}")
        cube = emit(f"fmul {real} {r}, {square}")
        sine = self._multiply_add(cube, self._series(square, _SINE), r)
        cosine = self._multiply_add(square, self._series(square, _COSINE), number(1.0))

        bits = emit(f"bitcast {real} {shifted} to {whole}")
        quadrant = emit(f"add {whole} {bits}, {number(int(which == 'cos'))}")
        odd = emit(f"icmp slt {whole} {emit(f'shl {whole} {quadrant}, {number(63)}')}, {number(0)}")
        sign = emit(f"shl {whole} {emit(f'and {whole} {quadrant}, {number(2)}')}, {number(62)}")
        magnitude = emit(f"bitcast {real} {self._select(odd, cosine, sine)} to {whole}")
        return emit(f"bitcast {whole} {emit(f'xor {whole} {magnitude}, {sign}')} to {real}")

    def _with_large(self, which: str, result: str) -> str:
        real, emit, number = self._real, self._emit, self._number
        large = emit(f"fcmp ogt {real} {self._call('fabs', '%x')}, {number(LARGEST_NEAR_ANGLE)}")
        lanes = f"i{self._width or 1}"
        some = emit(f"icmp ne {lanes} {emit(f'bitcast {self._flags} {large} to {lanes}')}, 0")
        self._lines.append(f"br i1 {some}, label %large, label %small, !prof !{{{_RARELY}}}")
        self._lines += ["small:", f"ret {real} {result}", "large:"]
        return self._select(large, self._call(which, "%x"), result)

    def _series(self, square: str, coefficients: list[float]) -> str:
        """`c0 + c1 z + c2 z^2 ...` by Estrin's scheme, whose steps can overlap."""
        terms = [self._number(c) for c in coefficients]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=True)
            terms = [self._multiply_add(high, square, low) for low, high in pairs]
            square = self._emit(f"fmul {self._real} {square}, {square}")
        return terms[0]

    def _multiply_add(self, a: str, b: str, c: str) -> str:
        # One instruction at every width, or at none: it depends on the processor alone.
        return self._call("fmuladd", a, b, c)

    def _select(self, flags: str, a: str, b: str) -> str:
        return self._emit(f"select {self._flags} {flags}, {self._real} {a}, {self._real} {b}")

    def _call(self, intrinsic: str, *args: str) -> str:
        name = f"llvm.{intrinsic}.{f'v{self._width}' if self._width else ''}f64"
        listed = ", ".join(f"{self._real} {arg}" for arg in args)
        return self._emit(f"call {self._real} @{name}({listed})")

    def _number(self, value: float) -> str:
        is_real = type(value) is float
        text = "0x" + struct.pack(">d", value).hex() if is_real else str(value)
        return f"splat ({'double' if is_real else 'i64'} {text})" if self._width else text

    def _emit(self, instruction: str) -> str:
        self._lines.append(f"%t{len(self._lines)} = {instruction}")
        return f"%t{len(self._lines) - 1}"
