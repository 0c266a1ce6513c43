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
_PURE = "nounwind willreturn speculatable readnone"
_WIDTHS = (2, 4, 8, 16)
_RARELY = '!"branch_weights", i32 1, i32 2000'
_CALL = re.compile(r"call [^@\n]*@manyenv_(sin|cos)(_near|)(\d*)\(")
_INTRINSIC = re.compile(r"call ([^@\n]*) (@llvm\.[\w.]+)(\(.*)")

_HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529")
_SMALL = 0.78  # Just under pi/4.
# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(1, 9)]


def declarations() -> list[str]:
    """They tell the vectoriser of each function's wider forms."""
    lines, wide = [], []
    for name in FUNCTIONS:
        forms = ",".join(f"_ZGV_LLVM_N{n}v_{name}({name}{n})" for n in _WIDTHS)
        lines.append(
            f'declare double @{name}(double) {_PURE} "vector-function-abi-variant"="{forms}"'
        )
        lines += [f"declare <{n} x double> @{name}{n}(<{n} x double>) {_PURE}" for n in _WIDTHS]
        wide += [f"ptr @{name}{n}" for n in _WIDTHS]
    kept = f'[{len(wide)} x ptr] [{", ".join(wide)}], section "llvm.metadata"'
    return [*lines, f"@llvm.compiler.used = appending global {kept}"]


def definitions(text: str) -> list[str]:
    """Those that this optimised module calls, in two modules to be inlined one after the other.

    The first gets a sine and a cosine from one function, whose calls LLVM can then merge.
    """
    used = sorted(set(_CALL.findall(text)))
    widths = sorted({int(n or 0) for _, _, n in used})
    each = [_Definition(int(n or 0)).one(which, near) for which, near, n in used]
    each += [f"declare {_Definition(n).both_head()} {_PURE}" for n in widths]
    both = [_Definition(n).both() for n in widths]
    return [_with_intrinsics("\n".join(module)) for module in (each, both)] if used else []


def _with_intrinsics(text: str) -> str:
    """Older LLVM does not declare them by itself."""
    calls = sorted(
        {(real, name, rest.count(real)) for real, name, rest in _INTRINSIC.findall(text)}
    )
    lines = [f"declare {real} {name}({', '.join([real] * count)})" for real, name, count in calls]
    return "\n".join([text, *lines])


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
        self._pair = f"{{{self._real}, {self._real}}}"

    def one(self, which: str, near: str) -> str:
        pair = self._emit(f"call {self.both_head()}")
        result = self._emit(f"extractvalue {self._pair} {pair}, {int(which == 'cos')}")
        result = result if near else self._with_large(which, result)
        self._lines.append(f"ret {self._real} {result}")
        name = f"manyenv_{which}{near}{self._width or ''}"
        return self._define(f"{self._real} @{name}({self._real} %x)")

    def both_head(self) -> str:
        return f"{self._pair} @manyenv_both{self._width}({self._real} %x)"

    def both(self) -> str:
        real, whole, emit, number = self._real, self._whole, self._emit, self._number
        # A small angle comes out of the reduction as it went in, so the short way has its bits.
        far = emit(f"fcmp ugt {real} {self._call('fabs', '%x')}, {number(_SMALL)}")
        self._lines += [f"br i1 {self._any(far)}, label %reduced, label %small", "small:"]
        self._return(*self._polynomials("%x"))

        self._lines.append("reduced:")
        shifted = self._multiply_add("%x", number(2 / math.pi), number(_ROUNDER))
        turns, r = emit(f"fsub {real} {shifted}, {number(_ROUNDER)}"), "%x"
        for piece in _pieces_of_half_pi():
            r = self._multiply_add(turns, number(-piece), r)
        values, quadrant = self._polynomials(r), emit(f"bitcast {real} {shifted} to {whole}")
        following = emit(f"add {whole} {quadrant}, {number(1)}")
        self._return(self._in_quadrant(quadrant, *values), self._in_quadrant(following, *values))
        return self._define(self.both_head())

    def _polynomials(self, r: str) -> tuple[str, str]:
        square = self._emit(f"fmul {self._real} {r}, {r}")
        cube = self._emit(f"fmul {self._real} {r}, {square}")
        sine = self._multiply_add(cube, self._series(square, _SINE), r)
        return sine, self._multiply_add(square, self._series(square, _COSINE), self._number(1.0))

    def _in_quadrant(self, quadrant: str, sine: str, cosine: str) -> str:
        real, whole, emit, number = self._real, self._whole, self._emit, self._number
        odd = emit(f"icmp slt {whole} {emit(f'shl {whole} {quadrant}, {number(63)}')}, {number(0)}")
        sign = emit(f"shl {whole} {emit(f'and {whole} {quadrant}, {number(2)}')}, {number(62)}")
        magnitude = emit(f"bitcast {real} {self._select(odd, cosine, sine)} to {whole}")
        return emit(f"bitcast {whole} {emit(f'xor {whole} {magnitude}, {sign}')} to {real}")

    def _return(self, sine: str, cosine: str) -> None:
        pair = self._emit(f"insertvalue {self._pair} poison, {self._real} {sine}, 0")
        pair = self._emit(f"insertvalue {self._pair} {pair}, {self._real} {cosine}, 1")
        self._lines.append(f"ret {self._pair} {pair}")

    def _define(self, head: str) -> str:
        return "\n".join([f"define available_externally {head} alwaysinline {{", *self._lines, "}"])

    def _any(self, flags: str) -> str:
        lanes = f"i{self._width or 1}"
        bits = self._emit(f"bitcast {self._flags} {flags} to {lanes}")
        return self._emit(f"icmp ne {lanes} {bits}, 0")

    def _with_large(self, which: str, result: str) -> str:
        real, emit, number = self._real, self._emit, self._number
        large = emit(f"fcmp ogt {real} {self._call('fabs', '%x')}, {number(LARGEST_NEAR_ANGLE)}")
        some = self._any(large)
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
        lanes = [f"{'double' if is_real else 'i64'} {text}"] * self._width
        return f"<{', '.join(lanes)}>" if self._width else text

    def _emit(self, instruction: str) -> str:
        self._lines.append(f"%t{len(self._lines)} = {instruction}")
        return f"%t{len(self._lines) - 1}"
